"""A table of flows: what every reader gives and everything else takes."""

import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import BENIGN, ENRICHED, SHARED, UNLABELLED, Depth, Field
from fedids.wording import counted, listed

_MAPPED_BYTES = 1 << 29
_BLOCK = 1 << 16
# Confusion matrices and output layers grow with the number of classes. Published data sets have up to 34.
MOST_CLASSES = 500
# The classes that mean the same in every data set.
SHARED_FAMILIES = (BENIGN, "DoS/DDoS", "reconnaissance", "brute force")


def key(name: str) -> str:
    """What is left of a name whatever its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.lower())


class Lineage(NamedTuple):
    """One label's class at each of the four depths."""

    binary: str
    family: str
    category: str
    attack: str


def check_depth(depth: str) -> None:
    if depth not in Lineage._fields:
        raise InputError(f"There are no {depth!r} classes. Choose from {', '.join(Lineage._fields)}.")


def lacking(source: str, format: str, missing: Sequence[Field], held: Sequence[Field]) -> InputError:
    """The error for flows that hold some fields and not others that a detector needs."""
    groups = {item.group for item in missing}
    if groups - {SHARED, *ENRICHED, *(item.group for item in held)}:
        remedy = "Use the format that it was trained on, or train with --set features=shared to score other sensors"
    elif groups <= set(ENRICHED):
        remedy = "These need each flow's source, destination and time. Give flows that have them"
    else:
        remedy = "Give flows that have them, or train with a file like this one among the sites"
    names = listed((item.name for item in missing), 12)
    return InputError(f"{source} ({format}) lacks {len(missing)} of the detector's fields: {names}. {remedy}.")


def _families(lineages: Sequence[Lineage], depth: Depth) -> dict[str, str]:
    """A class is in a family when all its attacks are."""
    found: dict[str, set[str]] = {}
    for lineage in lineages:
        found.setdefault(getattr(lineage, depth), set()).add(lineage.family)
    sole = {name: min(families) for name, families in found.items() if len(families) == 1}
    return {name: family for name, family in sole.items() if family in SHARED_FAMILIES}


@dataclass(frozen=True, eq=False, repr=False)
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
    # Never features: who spoke to whom and when (see parsing/about.py), and the columns that were asked to be kept.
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
    # The depth of `labels` and `classes`.
    depth: Depth = "category"

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        labels = counted(len(self.classes), "class") if self.classes else "no labels"
        return f"<Flows of {self.source}: {len(self):,} in {self.format}, with {labels}>"

    def at_depth(self, depth: Depth) -> "Flows":
        """The same flows with their labels at another depth, as in `flows.at_depth("binary")`."""
        check_depth(depth)
        if not self.lineages:
            if self.classes and depth != self.depth:
                raise InputError(f"{self.source} holds only its {self.depth} classes. Read it with classes={depth!r}.")
            return replace(self, depth=depth)
        names = [getattr(lineage, depth) for lineage in self.lineages]
        classes = tuple(sorted(set(names), key=lambda name: (name != BENIGN, name)))
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"{self.source} has over {MOST_CLASSES} classes, such as {listed(classes[-3:])}. Name the column of "
                "classes with --label, or choose coarser ones with --classes."
            )
        index = {name: i for i, name in enumerate(classes)}
        labels = np.array([*(index[name] for name in names), UNLABELLED], np.int16)[self.finest]
        return replace(self, labels=labels, classes=classes, families=_families(self.lineages, depth), depth=depth)

    def column(self, name: str) -> pl.Series:
        """A column that was kept beside the features, or one of those that `about` always has."""
        for column in self.about:
            if key(column.name) == key(name):
                return column
        raise InputError(
            f"{self.source} was read without keeping the column {name!r}. Give its path or frame instead of what "
            f"read_flows returned, or choose from: {listed(self.about.columns, 30) or 'none'}."
        )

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
            raise lacking(self.source, self.format, missing, self.fields)
        for item, column in zip(fields, columns, strict=True):
            # The unit of a field from earlier flows holds its window.
            if item.group in ENRICHED and item.unit != held[column].unit:
                raise InputError(
                    f"The detector's {item.name} counts {item.unit}, and this fedids counts {held[column].unit}. "
                    "Train it again."
                )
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
        taken = np.empty((len(rows), len(self.fields)), np.float32)
        order = np.argsort(rows, kind="stable")
        regions = rows[order] // (_MAPPED_BYTES // taken.itemsize // len(self.fields))
        for part in np.split(order, np.flatnonzero(np.diff(regions)) + 1):
            taken[part] = self.values.take(rows[part], axis=0)
            self._release()
        return taken

    def extended(self, fields: Sequence[Field], values: np.ndarray) -> "Flows":
        """With more fields after its own."""
        if not self.fields:
            return replace(self, fields=tuple(fields), values=values)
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

    def _recode(self, codes: np.ndarray, held: Field, wanted: Field) -> np.ndarray:
        if np.isnan(codes).all():
            return codes
        if held.vocabulary is None or wanted.vocabulary is None:
            kinds = ("numbers", "words") if held.vocabulary is None else ("words", "numbers")
            raise InputError(f"{self.source}: {held.name} holds {kinds[0]}, where {kinds[1]} are expected. Fix it.")
        index = {word: i for i, word in enumerate(wanted.vocabulary)}
        table = np.array([*(index.get(word, len(index)) for word in held.vocabulary), len(index), np.nan], np.float32)
        return table[np.nan_to_num(codes, nan=-1).astype(np.intp)]
