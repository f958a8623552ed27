"""A site's rows as the plan wants them, and batches of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedids.features.statistics import Labelled
from fedids.fields import ATTACK, UNLABELLED, Field
from fedids.flows.table import Flows
from fedids.runtime import buffer
from fedids.training.loop import Chunk

# Steps in one call of the compiled loop.
_CHUNK = 64


@dataclass(frozen=True, eq=False)
class Rows:
    labels: np.ndarray
    # Positions to values. Rows stay where they are, on disk if they are many, until a step needs them.
    take: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(cls, flows: Flows, rows: np.ndarray, fields: Sequence[Field], classes: Sequence[str]) -> "Rows":
        other = classes.index(ATTACK) if ATTACK in classes else UNLABELLED
        labels = replace(flows, labels=flows.labels[rows]).labels_as(classes, other)
        if isinstance(flows.values, np.memmap):
            flows.matrix(fields, rows[:0])
            return cls(labels, lambda positions: flows.matrix(fields, rows[positions]))
        return cls.in_memory(flows.matrix(fields, rows), labels)

    @classmethod
    def in_memory(cls, values: np.ndarray, labels: np.ndarray) -> "Rows":
        return cls(labels, lambda positions: values.take(positions, axis=0))

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, kept: np.ndarray) -> "Rows":
        if kept.all():
            return self
        positions = np.flatnonzero(kept)
        return Rows(self.labels[positions], lambda chosen: self.take(positions[chosen]))

    def class_counts(self, classes: int) -> np.ndarray:
        return np.pad(self._counts, (0, classes - len(self._counts)))

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0])

    def sample(self, most: int | None = None) -> Labelled:
        """All the rows, or the same `most` of them each time."""
        if most is None or len(self) <= most:
            positions = np.arange(len(self))
        else:
            positions = np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))
        return self.take(positions), self.labels[positions]

    def chunks(self, steps: int, batch: int, rng: np.random.Generator) -> Iterator[Chunk]:
        """Every row is used once before any is used again."""
        passes, rest = divmod(steps * batch, len(self))
        parts = [rng.permutation(len(self)) for _ in range(passes)]
        # Any start of a shuffled pass is a fair sample, and cheaper than drawing one.
        parts.append(parts[0][:rest] if parts else rng.choice(len(self), rest, replace=False))
        order, seed = np.concatenate(parts), int(rng.random() * 2**24)
        for start in range(0, steps, _CHUNK):
            positions = order[start * batch : (start + _CHUNK) * batch]
            values, labels = _padded(self.take(positions), batch), _padded(self.labels[positions], batch)
            yield Chunk(values, labels, np.int32(len(positions) // batch), np.uint32(seed + start))


def _padded(array: np.ndarray, batch: int) -> np.ndarray:
    # The loop stops before the padding, so it need not be cleared.
    padded = buffer((_CHUNK * batch, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded.reshape(_CHUNK, batch, *array.shape[1:])
