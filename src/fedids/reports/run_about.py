"""What a run is: its data, its sites and its recipe, in words."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedids.detection.figures import Audit, RunMetrics
from fedids.recipes.load import NAMED, acting, load_recipe
from fedids.recipes.schema import Recipe
from fedids.wording import counted, listed

_MOST_SOURCES = 4


def title(metrics: RunMetrics, recipe: Recipe) -> str:
    site = metrics.get("own_site")
    if site:
        where = f"at the site {site}"
    elif data := metrics.get("data"):
        where = f"on {listed(data, _MOST_SOURCES)}"
    else:
        where = "at the coordinator"
    return f"fedids run {where}, recipe {_nearest_named(recipe)[0]}"


def about(metrics: RunMetrics, recipe: Recipe) -> str:
    return " ".join([*_data(metrics), _recipe(metrics, recipe)])


def _data(metrics: RunMetrics) -> Iterator[str]:
    site = metrics.get("own_site")
    sites = len(metrics["sites"])
    if data := metrics.get("data"):
        yield f"Data: {listed(map(_source, data.values()), _MOST_SOURCES)}."

    if site and "gate" in metrics:
        source = _file_names(metrics.get("adapted_on", "its flows"))
        yield f"The detector was adapted to {site} on {source}."
        if not metrics["gate"]["taken"]:
            yield "The new hybrid did not pass the gate, so these figures are the old one's."
    elif site:
        yield f"These figures are of {site} alone. It detects with its hybrid: the global model, adapted to its flows."
    elif not data:
        yield f"The flows stayed at {counted(sites, 'site')}, so all figures come from the sums that were sent."
    elif dealt := metrics.get("dealt"):
        yield f"The rows were dealt to {counted(sites, 'simulated site')} by {dealt}."
    elif sites == len(data) > 1:
        yield f"Each of the {sites:,} sources is a simulated site."


def _source(audit: Audit) -> str:
    return f"{_file_names(audit['source'])} ({audit['format']}, {counted(audit['rows'], 'flow')})"


def _file_names(source: str) -> str:
    """A source may be several paths."""
    return listed((Path(path).name or path for path in source.split(", ")), 2)


def _recipe(metrics: RunMetrics, recipe: Recipe) -> str:
    name, changes = _nearest_named(recipe)
    text = f"Recipe: {name}"
    if changes:
        text += f", with {listed(f'{key}={_as_typed(value)}' for key, value in changes.items())}"
    trained = f"{counted(len(metrics['rounds']), 'round')}, with seed {metrics['seed']}"
    return f"{text}. The model ({recipe.model}) trained for {trained}."


def _as_typed(value: Any) -> str:
    """As `--set` takes it."""
    if isinstance(value, tuple):
        return f"[{listed(map(str, value), 4)}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _nearest_named(recipe: Recipe) -> tuple[str, dict[str, Any]]:
    """The named recipe that needs the fewest changes, and those changes. Sites are told settings, and no name."""
    own = acting(recipe.flat())
    changes = {}
    for name in NAMED:
        named = load_recipe(name)
        if named.learner_name == recipe.learner_name:
            settings = named.flat()
            changes[name] = {key: value for key, value in own.items() if value != settings.get(key)}
    if not changes:
        return recipe.model, {}
    nearest = min(changes, key=lambda name: len(changes[name]))
    return nearest, changes[nearest]
