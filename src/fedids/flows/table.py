"""A table of flows: what every reader gives and everything else takes."""

import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import CONTEXT, SHARED, UNLABELLED, Field
from fedids.wording import listed

_MAPPED_BYTES = 1 << 29
_BLOCK = 1 << 16


def key(name: str) -> str:
    """What is left of a name whatever its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.lower())


class Lineage(NamedTuple):
    """One label's class at each of the four depths."""

    binary: str
    family: str
    category: str
    attack: str


@dataclass(frozen=True, eq=False)
class Flows:
    """Flows in input order, with every field that their source can give: its own, the shared ones, host context."""

    source: str
    format: str
    fields: tuple[Field, ...]
    # float32, one row a flow and one column a field. NaN is a missing value; there is no infinity.
    values: np.ndarray
    # int16 indices into `classes`, or UNLABELLED.
    labels: np.ndarray
    # The classes in the data's spelling, with BENIGN for normal traffic.
    classes: tuple[str, ...] = ()
    # Class to shared family, for the classes that have one.
    families: dict[str, str] = field(default_factory=dict)
    # Never features. Those that the source has of: start and end (seconds since 1970), src, dst, src_port,
    # dst_port, proto, answered, handshake; and the columns that the caller asked to keep.
    about: pl.DataFrame = field(default_factory=pl.DataFrame)
    # Column to the reason why it is not a feature.
    dropped: dict[str, str] = field(default_factory=dict)
    # What the user should be told, such as rows that could not be read.
    notes: tuple[str, ...] = ()
    # The labels at every depth: int16 indices into `lineages`, or UNLABELLED.
    finest: np.ndarray = field(default_factory=lambda: np.empty(0, np.int16))
    lineages: tuple[Lineage, ...] = ()
    # Fields that would give the label away here. Nothing learns from them, but a trained detector may ask for them.
    aside: dict[Field, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def class_counts(self) -> dict[str, int]:
        counts = np.bincount(self.labels[self.labels != UNLABELLED], minlength=len(self.classes))
        return {name: int(count) for name, count in zip(self.classes, counts, strict=True) if count}

    def labels_as(self, classes: Sequence[str], other: int = UNLABELLED) -> np.ndarray:
        """The labels as indices into `classes`, with `other` for a class that is not among them."""
        index = {name.casefold(): i for i, name in enumerate(classes)}
        table = [*(index.get(name.casefold(), other) for name in self.classes), UNLABELLED]
        return np.array(table, np.int16)[self.labels]

    def matrix(self, fields: Sequence[Field], rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The values of `fields`, in that order and with their vocabularies."""
        held = (*self.fields, *self.aside)
        own = {item.key: i for i, item in enumerate(held)}
        # A table's own column may have been saved with other case or spacing since.
        loose = {(item.group, key(item.name)): i for i, item in enumerate(held)}
        columns = [own.get(item.key, loose.get((item.group, key(item.name)), -1)) for item in fields]
        if missing := [item for item, column in zip(fields, columns, strict=True) if column < 0]:
            raise self._lacking(missing)
        values = self.values[rows] if isinstance(rows, slice) else self.take(rows)
        if max(columns, default=0) >= len(self.fields):
            values = np.column_stack([values, *(column[rows] for column in self.aside.values())])
        # A batch is stored column by column, and a whole table row by row.
        matrix = values[:, columns] if np.isfortran(values) else values.take(columns, axis=1)
        for i, (wanted, column) in enumerate(zip(fields, columns, strict=True)):
            if wanted.vocabulary != held[column].vocabulary:
                matrix[:, i] = self._recode(matrix[:, i], held[column], wanted)
        return matrix

    def blocks(self, fields: Sequence[Field]) -> Iterator[np.ndarray]:
        """The same for all rows, in bounded memory."""
        for start in range(0, len(self), _BLOCK):
            yield self.matrix(fields, np.arange(start, min(start + _BLOCK, len(self))))

    @property
    def on_disk(self) -> bool:
        return isinstance(self.values, np.memmap)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The values of some rows. A table on disk gives its pages back as it goes, so it never fills the memory."""
        if not self.on_disk:
            return self.values.take(rows, axis=0)
        taken, order = np.empty((len(rows), len(self.fields)), np.float32), np.argsort(rows, kind="stable")
        regions = rows[order] // (_MAPPED_BYTES // taken.itemsize // len(self.fields))
        for part in np.split(order, np.flatnonzero(np.diff(regions)) + 1):
            taken[part] = self.values.take(rows[part], axis=0)
            self._release()
        return taken

    def extended(self, fields: Sequence[Field], values: np.ndarray) -> "Flows":
        return replace(self, fields=(*self.fields, *fields), values=np.concatenate([self.values.T, values.T]).T)

    def _release(self) -> None:
        if mapping := getattr(self.values, "_mmap", None):
            mapping.madvise(mmap.MADV_DONTNEED)

    def setting_aside(self, columns: Sequence[int]) -> "Flows":
        """These flows without the fields at `columns`. The values, which may not fit in memory, move in place."""
        aside = {self.fields[i]: np.empty(len(self), np.float32) for i in columns}
        rest = [i for i in range(len(self.fields)) if i not in columns]
        values = self.values.reshape(-1)[: len(self) * len(rest)].reshape(len(self), len(rest))
        for start in range(0, len(self), _BLOCK):
            block = np.s_[start : start + _BLOCK]
            for i in columns:
                aside[self.fields[i]][block] = self.values[block, i]
            values[block] = self.values[block, rest]
            self._release()
        return replace(self, fields=tuple(self.fields[i] for i in rest), values=values, aside=self.aside | aside)

    def _lacking(self, missing: Sequence[Field]) -> InputError:
        if {item.group for item in missing} - {SHARED, CONTEXT, *(item.group for item in self.fields)}:
            remedy = "Use the format that it was trained on, or train with --set features=shared to score other sensors"
        elif self.format == "nfdump" and {"dst_packets", "opkt"} & {item.name for item in missing}:
            remedy = "These flows have no reply counts. Export them with nfdump -B"
        else:
            remedy = "Give flows that have them, or train with a file like this one among the sites"
        names = listed((item.name for item in missing), 12)
        return InputError(
            f"{self.source} ({self.format}) lacks {len(missing)} of the detector's fields: {names}. {remedy}."
        )

    def _recode(self, codes: np.ndarray, held: Field, wanted: Field) -> np.ndarray:
        if np.isnan(codes).all():
            return codes
        if held.vocabulary is None or wanted.vocabulary is None:
            kinds = ("numbers", "words") if held.vocabulary is None else ("words", "numbers")
            raise InputError(f"{self.source}: {held.name} holds {kinds[0]}, where {kinds[1]} are expected. Fix it.")
        index = {word: i for i, word in enumerate(wanted.vocabulary)}
        table = np.array([*(index.get(word, len(index)) for word in held.vocabulary), len(index), np.nan], np.float32)
        return table[np.nan_to_num(codes, nan=-1).astype(np.intp)]
