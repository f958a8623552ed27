"""A study's data sets, each read once, and the sites that a cell makes of them."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.federation.protocol.agreement import agree_fields
from fedids.federation.site.holding import PARTS, Holding
from fedids.fields import BENIGN, UNLABELLED, Depth, Field
from fedids.files import write_atomically
from fedids.flows.options import Reading
from fedids.flows.table import Flows, Lineage, key
from fedids.recipes.schema import Recipe
from fedids.research.sources import make_sites, read_sources
from fedids.research.splits import Split
from fedids.research.studies.arms import Arm
from fedids.research.studies.schema import Protocol, Source


@dataclass
class Library:
    """Reads and prepares each data set once, however many cells use it."""

    sources: Mapping[str, Source]
    _read: dict[tuple, Flows] = field(default_factory=dict)
    _prepared: dict[tuple, dict[str, Flows]] = field(default_factory=dict)
    _digests: dict[Flows, str] = field(default_factory=dict)

    def tables(self, arm: Arm, recipe: Recipe) -> dict[str, Flows]:
        """The arm's data sets, with its classes and only the fields that a detector can use on all of them."""
        protocol = arm.protocol
        names = sorted((*arm.sources, *arm.targets))
        by_column = Split.parse(protocol.split).column
        # A column that deals the rows to sites must be kept when they are read.
        splits = {name: protocol.split if by_column and name in arm.sources else None for name in names}
        wanted = *splits.items(), protocol.classes, recipe.data.features, recipe.data.host_context
        if wanted not in self._prepared:
            tables = _relabelled({name: self._flows(name, recipe, splits[name]) for name in names}, protocol.classes)
            fields = agree_fields({name: flows.fields for name, flows in tables.items()}, recipe)
            self._prepared[wanted] = {name: _narrowed(flows, fields, recipe) for name, flows in tables.items()}
        return self._prepared[wanted]

    def digest(self, flows: Flows) -> str:
        """A hash of the flows. It changes when the data does, so that no finished cell outlives its data."""
        if flows not in self._digests:
            digest = hashlib.sha256(repr((flows.fields, flows.classes)).encode())
            for array in (flows.labels, flows.values, *(column.hash().to_numpy() for column in flows.about)):
                digest.update(np.ascontiguousarray(array).data)
            self._digests[flows] = digest.hexdigest()
        return self._digests[flows]

    def as_read(self) -> dict[str, Flows]:
        return {name: flows for (name, *_), flows in self._read.items()}

    def _flows(self, name: str, recipe: Recipe, split: str | None) -> Flows:
        wanted = name, recipe.data.host_context, split
        if wanted not in self._read:
            source = self.sources[name]
            for path in source.path:
                if not Path(path).exists():
                    raise InputError(f"{path} does not exist. Set FEDIDS_DATA to the data's folder, or change [data].")
            rules = Path(source.rules) if source.rules else None
            reading = Reading(source.label, source.benign, rules=rules, keep_leaks=source.keep_leaks)
            flows = read_sources({name: source.path}, reading, recipe, split)[name]
            if not flows.class_counts():
                raise InputError(f"{flows.source} has no labels to score against. Give its label or rules in [data].")
            self._read[wanted] = flows
        return self._read[wanted]


def sites_of(flows: Flows, protocol: Protocol, recipe: Recipe, seed: int, fold: int, deal: bool) -> dict[str, Holding]:
    """One data set as one site or, dealt, as several. Its test rows are the same either way."""
    folded = protocol.folds > 1
    sites = make_sites(
        {"whole": flows},
        # A private site would draw its own test rows, and ignore time. All variants must have the same ones.
        recipe.changed(epsilon=0),
        seed,
        sites=protocol.sites if deal else None,
        split=protocol.split if deal else None,
        test_fraction=1 / protocol.folds if folded else protocol.test_fraction,
        fold=fold if folded else None,
    )
    if protocol.balance == "none":
        return sites
    kept = _balanced(flows, np.concatenate([holding.test for holding in sites.values()]), protocol, seed)
    return {name: holding.where(kept) for name, holding in sites.items()}


def _balanced(flows: Flows, test: np.ndarray, protocol: Protocol, seed: int) -> np.ndarray:
    """Which of all rows to keep, so that every group has as many test rows as the smallest."""
    test = np.sort(test)
    test = np.random.default_rng([seed, 4]).permutation(test[flows.labels[test] != UNLABELLED])
    if protocol.classes == "four-families":
        test = test[in_four_families(flows)[test]]
    groups = flows.labels_as([BENIGN], 1)[test] if protocol.balance == "binary" else flows.labels[test]
    members = [test[groups == group] for group in np.unique(groups)]
    smallest = min(map(len, members), default=0)
    kept = np.ones(len(flows), bool)
    for rows in members:
        kept[rows[smallest:]] = False
    return kept


def in_four_families(flows: Flows) -> np.ndarray:
    return flows.labels_as(list(flows.families)) != UNLABELLED


def save_split(folder: Path, holdings: Mapping[str, Holding]) -> str:
    """Each row's site and part, as Parquet. Cells with the same split share the file."""
    table = pl.concat(
        pl.DataFrame({"row": rows}).select("row", site=pl.lit(site), part=pl.lit(part))
        for site, holding in holdings.items()
        for part, rows in zip(PARTS, holding.parts, strict=True)
    )
    content = io.BytesIO()
    table.write_parquet(content)
    name = f"splits/{hashlib.sha256(content.getvalue()).hexdigest()[:16]}.parquet"
    if not (folder / name).exists():
        write_atomically(folder / name, content.getvalue())
    return name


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
