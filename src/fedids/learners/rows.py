"""A site's rows as the plan wants them: one column for each of its fields, and labels by its classes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Values and labels. A label of 0 is benign, and -1 is none.
Labelled = tuple[np.ndarray, np.ndarray]

# Statistics, calibration and scores come from at most this many of a site's rows.
MOST_ROWS = 200_000
# A round's check of the model takes at most this many validation rows.
CHECK_ROWS = 1024
# Rows on disk are fetched in runs of neighbours, and this many are fetched and mixed at a time.
RUN_ON_DISK = 64
MIXED_ON_DISK = 65_536


@dataclass(frozen=True, eq=False)
class Rows:
    labels: np.ndarray
    # Positions to values. Rows stay where they are, on disk if they are many, until a step needs them.
    take: Callable[[np.ndarray], np.ndarray]
    # Rows are drawn in runs of this many neighbours. On disk, a run costs little more than one row.
    run: int = 1
    # All the values, if they are one array in memory.
    values: np.ndarray | None = None

    @classmethod
    def in_memory(cls, values: np.ndarray, labels: np.ndarray) -> "Rows":
        return cls(labels, lambda positions: values.take(positions, axis=0), values=values)

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, kept: np.ndarray) -> "Rows":
        if kept.all():
            return self
        positions = np.flatnonzero(kept)
        return Rows(self.labels[positions], lambda chosen: self.take(positions[chosen]), self.run)

    def class_counts(self, classes: int) -> np.ndarray:
        counts = np.zeros(classes, np.int64)
        counts[: len(self._counts)] = self._counts
        return counts

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0])

    def sample(self, most: int | None = None) -> Labelled:
        """All the rows, or the same `most` of them each time."""
        if most is None or len(self) <= most:
            positions = np.arange(len(self))
        else:
            positions = np.sort(self.draw(most, np.random.default_rng(0)))
        return self.take(positions), self.labels[positions]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Positions in random order, none twice."""
        if self.run == 1:
            return rng.permutation(count) if count == len(self) else rng.choice(len(self), count, replace=False)
        runs = -(-len(self) // self.run)
        starts = rng.choice(runs, min(runs, count // self.run + 2), replace=False) * self.run
        positions = (starts[:, None] + np.arange(self.run)).ravel()
        positions = positions[positions < len(self)][:count]
        # Neighbours are often alike, so they are spread over many batches.
        for start in range(0, count, MIXED_ON_DISK):
            rng.shuffle(positions[start : start + MIXED_ON_DISK])
        return positions
