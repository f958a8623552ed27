"""From what the user names to sites with their rows held out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedids.detection.runs import check_site_name
from fedids.errors import InputError
from fedids.federation.protocol.agreement import check_classes
from fedids.federation.site.holding import Holding
from fedids.federation.site.site import site_secret
from fedids.federation.site.unlabelled.holding import Planting, site_holding
from fedids.flows.options import Reading
from fedids.flows.read import read_flows
from fedids.flows.table import Flows
from fedids.recipes.schema import Recipe
from fedids.research.splits import Split, deal, pool


def name_sources(data: Any, pooled: bool = False) -> dict[str, Any]:
    """Sources by the names of their sites, from one source, a list of them, or such a mapping.

    If they are to be `pooled`, two may have the same name, and the second gets a number.
    """
    if isinstance(data, Mapping):
        return {check_site_name(str(name)): source for name, source in data.items()}
    named: dict[str, Any] = {}
    entries = data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    for i, entry in enumerate(entries, 1):
        # Once it is dealt, site-1 is only a part of it.
        name, source = _name_and_source(entry, "one table" if pooled and len(entries) == 1 else f"site-{i}")
        if name.lower() in map(str.lower, named):
            if not pooled:
                raise InputError(f"Two sites would be named '{name}'. Name each yourself, as in north={source}.")
            name = f"{name}-{i}"
        named[check_site_name(name)] = source
    if not named:
        raise InputError("There is no data. Give at least one file, folder or frame.")
    return named


def _name_and_source(entry: Any, fallback: str) -> tuple[str, Any]:
    """A path is named by its file name up to the first dot, unless it is written as NAME=PATH."""
    name, source = fallback, entry
    if isinstance(entry, str) and re.match(r"[^/=]+=.", entry) and not Path(entry).exists():
        name, source = entry.split("=", 1)
    elif isinstance(entry, str | Path):
        name = re.sub(r"^\W+", "", Path(entry).absolute().name).split(".")[0] or fallback
    # A file's name need not be UTF-8, and a site's must be.
    return re.sub(r"[\ud800-\udfff]", "_", name), source


def reading_for(reading: Reading, recipe: Recipe, split: str | None) -> Reading:
    """It keeps a column that deals the rows, and counts host context only if the recipe uses it."""
    column = Split.parse(split).column
    context = recipe.data.host_context and not recipe.data.planted
    return replace(reading, keep=(column,) if column else (), context=context)


def read_sources(named: Mapping[str, Any], reading: Reading, recipe: Recipe, split: str | None) -> dict[str, Flows]:
    reading = reading_for(reading, recipe, split)
    return {
        name: data.at_depth(reading.classes) if isinstance(data, Flows) else read_flows(data, reading)
        for name, data in named.items()
    }


def _check_labels(tables: Mapping[str, Flows], recipe: Recipe) -> None:
    if recipe.needs_labels and not recipe.data.planted and not any(flows.class_counts() for flows in tables.values()):
        raise InputError(
            f"{', '.join(flows.source for flows in tables.values())}: no flow has a label. Name the label column "
            "with --label, label flows with --rules, or train without labels: with --recipe behaviour on sensor logs, "
            "or with --recipe autoencoder on any table."
        )
    if recipe.private:
        # Private sites do not name their classes, so the coordinator cannot check this.
        check_classes({name for flows in tables.values() for name in flows.class_counts()})


def make_sites(
    tables: Mapping[str, Flows],
    recipe: Recipe,
    seed: int,
    sites: int | None = None,
    split: str | None = None,
    test_fraction: float = 0.2,
    planting: Planting | None = None,
) -> dict[str, Holding]:
    """Each table is a site or, given `sites` or `split`, their rows are pooled and dealt."""
    _check_labels(tables, recipe)
    held = {}
    for name, flows in tables.items():
        # A lone table is split in the same way whatever its name.
        secret = site_secret(seed, name if len(tables) > 1 else "")
        held[name] = site_holding(flows, recipe, test_fraction, secret, planting)
    if sites is None and split is None:
        return held
    if len(held) > 1:
        for name, holding in held.items():
            held[name] = replace(holding, notes=tuple(f"In {name}: {note}" for note in holding.notes))
    pooled = pool(held, recipe)
    dealt = deal(pooled, sites, Split.parse(split), seed)
    # What was noted about the pooled rows holds for every site.
    return {name: replace(holding, notes=pooled.notes) for name, holding in dealt.items()}
