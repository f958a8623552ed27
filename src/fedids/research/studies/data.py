"""A study's data sets and saved splits, each read once."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from fedids.errors import InputError
from fedids.federation.protocol.agreement import agree_fields
from fedids.fields import Depth, Field
from fedids.flows.options import Reading
from fedids.flows.read import read_flows
from fedids.flows.table import Flows, Lineage, key
from fedids.recipes.schema import Recipe
from fedids.research.sources import reading_for
from fedids.research.splits import Split
from fedids.research.studies.arms import Arm
from fedids.research.studies.official import with_test_files
from fedids.research.studies.schema import Source
from fedids.research.studies.split_files import SavedSplit, read_split
from fedids.research.studies.stamps import Stamp, stamp_of


@dataclass(frozen=True, eq=False)
class DataSet:
    flows: Flows
    stamp: Stamp
    # The row at which those of its official test file begin, if it has one.
    test_start: int | None = None

    @cached_property
    def digest(self) -> str:
        """It changes when the data does, so that no finished cell outlives its data."""
        flows = self.flows
        digest = hashlib.sha256(repr((flows.fields, flows.classes)).encode())
        for array in (flows.labels, flows.values, *(column.hash().to_numpy() for column in flows.about)):
            digest.update(np.ascontiguousarray(array).data)
        if self.test_start is not None:
            digest.update(b"tested from %d" % self.test_start)
        return digest.hexdigest()


@dataclass
class Library:
    """Reads and prepares each data set once, however many cells use it."""

    sources: Mapping[str, Source]
    _read: dict[tuple, DataSet] = field(default_factory=dict)
    _prepared: dict[tuple, dict[str, DataSet]] = field(default_factory=dict)
    _splits: dict[tuple[str, str], SavedSplit] = field(default_factory=dict)

    def data(self, arm: Arm, recipe: Recipe) -> dict[str, DataSet]:
        """The arm's data sets, with its classes and only the fields that a detector can use on all of them."""
        protocol = arm.protocol
        names = sorted((*arm.sources, *arm.targets))
        by_column = Split.parse(protocol.split).column
        # A column that deals the rows to sites must be kept when they are read.
        splits = {name: protocol.split if by_column and name in arm.sources else None for name in names}
        wanted = *splits.items(), protocol.classes, recipe.data.features, recipe.data.host_context
        if wanted not in self._prepared:
            read = {name: self._data_set(name, recipe, splits[name]) for name in names}
            tables = _relabelled({name: data.flows for name, data in read.items()}, protocol.classes)
            fields = agree_fields({name: flows.fields for name, flows in tables.items()}, recipe)
            narrowed = {name: _narrowed(flows, fields, recipe) for name, flows in tables.items()}
            self._prepared[wanted] = {name: replace(data, flows=narrowed[name]) for name, data in read.items()}
        return self._prepared[wanted]

    def split(self, path: str, name: str, data: DataSet) -> SavedSplit:
        if (path, name) not in self._splits:
            split = read_split(Path(path), name, data.stamp)
            if data.test_start is not None:
                _check_official(path, split, data.test_start)
            self._splits[path, name] = split
        return self._splits[path, name]

    def as_read(self) -> dict[str, Flows]:
        return {name: data.flows for (name, *_), data in self._read.items()}

    def _data_set(self, name: str, recipe: Recipe, split: str | None) -> DataSet:
        wanted = name, recipe.data.host_context, split
        if wanted not in self._read:
            self._read[wanted] = _read(self.sources[name], recipe, split)
        return self._read[wanted]


def _read(source: Source, recipe: Recipe, split: str | None) -> DataSet:
    for path in (*source.path, *source.test):
        if not Path(path).exists():
            raise InputError(f"{path} does not exist. Set FEDIDS_DATA to the data's folder, or change [data].")
    for test in source.test:
        if any(_overlap(Path(test).resolve(), Path(path).resolve()) for path in source.path):
            raise InputError(f"{test} would be both trained and tested on. Give `path` and `test` different files.")
    rules = Path(source.rules) if source.rules else None
    given = Reading(source.label, source.benign, rules=rules, keep_leaks=source.keep_leaks)
    reading = reading_for(given, recipe, split)
    flows = read_flows(source.path, reading)
    if not flows.class_counts():
        raise InputError(f"{flows.source} has no labels to score against. Give its label or rules in [data].")
    if not source.test:
        return DataSet(flows, stamp_of(flows))
    joined = with_test_files(flows, source.test, reading)
    return DataSet(joined, stamp_of(joined), len(flows))


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _check_official(path: str, split: SavedSplit, test_start: int) -> None:
    tested = split.table["part"] == "test"
    if (tested != (split.table["row"] >= test_start)).any():
        raise InputError(
            f"{path} does not keep to the official test file, whose rows count from {test_start:,}. Test on those "
            "alone and train on none of them, or list both files under `path`."
        )


def _relabelled(tables: Mapping[str, Flows], classes: Depth | Literal["four-families"]) -> dict[str, Flows]:
    """At one depth, and with one spelling where data sets write the same class in their own ways."""
    depth: Depth = "family" if classes == "four-families" else classes
    spellings: dict[str, str] = {}
    relabelled = {}
    for name, flows in tables.items():
        lineages = tuple(Lineage(*(spellings.get(key(word), word) for word in line)) for line in flows.lineages)
        relabelled[name] = replace(flows, lineages=lineages).at_depth(depth)
        spellings |= {key(word): word for word in relabelled[name].classes}
    return relabelled


def _narrowed(flows: Flows, fields: tuple[Field, ...], recipe: Recipe) -> Flows:
    """The flows with only these fields, unless training would choose the same by itself."""
    chosen = agree_fields({"": flows.fields}, recipe)
    if [item.key for item in chosen] == [item.key for item in fields]:
        return flows
    return replace(flows, fields=fields, values=flows.matrix(fields), aside={})
