"""Dealing pooled rows to simulated sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.federation.protocol.agreement import agree_fields
from fedids.federation.site.holding import Holding
from fedids.fields import Field, distinct_classes
from fedids.flows.table import Flows
from fedids.recipes.schema import Recipe

MAX_SITES = 10_000
_DEFAULT_SITES = 10


@dataclass(frozen=True)
class Split:
    """How rows are dealt: by Dirichlet draws with `alpha`, by the values of `column`, or else equally."""

    alpha: float | None = None
    column: str | None = None

    @classmethod
    def parse(cls, text: str | None) -> "Split":
        kind, _, argument = (text or "iid").partition(":")
        if kind == "iid" and not argument:
            return cls()
        if kind == "column" and argument:
            return cls(column=argument)
        try:
            if kind == "dirichlet" and 0 < float(argument) < np.inf:
                return cls(alpha=float(argument))
        except ValueError:
            pass
        raise InputError(f"--split {text} is not understood. Use iid, dirichlet:ALPHA (above 0) or column:NAME.")


def pool(holdings: Mapping[str, Holding], recipe: Recipe, fields: Sequence[Field] | None = None) -> Holding:
    """Several sites' rows as one site's, each row in the part that it was in."""
    held = list(holdings.values())
    tables = list(dict.fromkeys(holding.flows for holding in held))
    # Where each table's rows begin, once the tables are joined.
    starts = dict(zip(tables, np.cumsum([0, *map(len, tables)]), strict=False))
    train, validation, test = (
        np.concatenate([holding.parts[i] + int(starts[holding.flows]) for holding in held]) for i in range(3)
    )
    notes = tuple(dict.fromkeys(note for holding in held for note in holding.notes))
    if len(tables) == 1:
        return Holding(tables[0], train, validation, test, notes)
    fields = fields or agree_fields({flows.source: flows.fields for flows in tables}, recipe)
    classes = distinct_classes(name for flows in tables for name in flows.classes)
    joined = Flows(
        source=", ".join(flows.source for flows in tables),
        format=" and ".join(dict.fromkeys(flows.format for flows in tables)),
        fields=tuple(fields),
        values=np.concatenate([flows.matrix(fields) for flows in tables]),
        labels=np.concatenate([flows.labels_as(classes) for flows in tables]),
        classes=classes,
        families={name: family for flows in tables for name, family in flows.families.items()},
        about=pl.concat([flows.about for flows in tables], how="diagonal_relaxed"),
    )
    return Holding(joined, train, validation, test, notes)


def deal(pooled: Holding, sites: int | None, split: Split, seed: int) -> dict[str, Holding]:
    """A site's validation and test rows have the same class shares as its training rows."""
    rng = np.random.default_rng([seed, 2])
    if sites is not None and not 1 <= sites <= min(len(pooled.train), MAX_SITES):
        raise InputError(
            f"{pooled.flows.source} has {len(pooled.train):,} training rows, which cannot be dealt to {sites} sites. "
            f"Give --sites from 1 to {min(len(pooled.train), MAX_SITES)}."
        )
    if split.column:
        owners = _by_column(pooled.flows, split.column, sites)
        sites = int(owners.max()) + 1
    else:
        sites = sites or min(_DEFAULT_SITES, len(pooled.train))
        owners = _by_class_shares(pooled, sites, split.alpha, rng)
    train, validation, test = (by_owner(rows, owners, sites) for rows in pooled.parts)
    return {f"site-{i + 1}": Holding(pooled.flows, train[i], validation[i], test[i]) for i in range(sites)}


def by_owner(rows: np.ndarray, owners: np.ndarray, sites: int) -> list[np.ndarray]:
    """The rows of each site, in the order that they had."""
    ordered = rows[np.argsort(owners[rows], kind="stable")]
    ends = np.bincount(owners[rows], minlength=sites).cumsum()
    return np.split(ordered, ends)


def _by_class_shares(pooled: Holding, sites: int, alpha: float | None, rng: np.random.Generator) -> np.ndarray:
    """The site of each row. Each class is shared out equally or, with `alpha`, by its own Dirichlet draw."""
    labels = pooled.flows.labels
    owners = np.zeros(len(labels), np.int16)
    for label in np.unique(labels):
        shares = np.full(sites, 1 / sites) if alpha is None else rng.dirichlet(np.full(sites, alpha))
        for part in pooled.parts:
            rows = rng.permutation(part[labels[part] == label])
            places = (np.arange(len(rows)) + rng.random()) / max(len(rows), 1)
            owners[rows] = np.searchsorted(shares.cumsum(), places).clip(max=sites - 1)
    # A small alpha can leave a site with nothing. It gets one row from the largest.
    sizes = np.bincount(owners[pooled.train], minlength=sites)
    for empty in np.flatnonzero(sizes == 0):
        owners[rng.choice(pooled.train[owners[pooled.train] == sizes.argmax()])] = empty
        sizes[sizes.argmax()] -= 1
    return owners


def _by_column(flows: Flows, column: str, sites: int | None) -> np.ndarray:
    """One site for each value or, with fewer sites, whole values shared out so that sizes are even."""
    values = flows.column(column).cast(pl.String).fill_null("").rank("dense").to_numpy() - 1
    sizes = np.bincount(values)
    if len(sizes) < (sites or 1) or (sites is None and len(sizes) > MAX_SITES):
        raise InputError(f"{flows.source}: {column} has {len(sizes):,} values. Give --sites of at most that.")
    if sites is None:
        return values
    owner = np.zeros(len(sizes), np.int16)
    loads = np.zeros(sites)
    for value in np.argsort(-sizes, kind="stable"):
        owner[value] = loads.argmin()
        loads[owner[value]] += sizes[value]
    return owner[values]
