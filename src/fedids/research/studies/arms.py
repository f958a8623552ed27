"""From a study's variants to its arms: one for each point of a grid and each choice of data sets."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fedids.errors import InputError
from fedids.recipes.load import NAMED, load_recipe, unused
from fedids.recipes.schema import Recipe
from fedids.research.studies.schema import VARIANT_KEYS, Choices, Protocol, Settings, Source, Study, Variant
from fedids.wording import counted

_MOST_POINTS = 10_000

Names = tuple[str, ...]


@dataclass(frozen=True)
class Arm:
    """One row of the results, which is run once for each seed and fold."""

    label: str
    protocol: Protocol
    # The data sets that it trains on, and those that it is then carried to.
    sources: Names
    targets: Names
    # One recipe, or those that a search chooses from, by their labels.
    recipes: dict[str, Recipe]
    # What the study sets in all those recipes, `recipe` among it, and the keys that the search chooses.
    given: Settings = field(default_factory=dict)
    searched: Names = ()
    # For each data set that has saved splits, a path for each fold. And whether those deal the rows to sites.
    split_files: Mapping[str, Names] = field(default_factory=dict)
    saved_sites: bool = False
    # The class that no site trains on, and that is tested beside the benign rows.
    attack: str = ""
    # The classes that get no such turn, since the test rows may lack them.
    too_rare: Names = ()

    @property
    def source_names(self) -> str:
        return " + ".join(self.sources)


def arms_of(study: Study, name: str, forced: Settings, folder: Path) -> Iterator[Arm]:
    """Those of one variant. `forced` goes before all that the file says, and recipe files lie in `folder`."""
    variant = study.variants[name]
    _check_search(variant)
    grid = {key: values for key, values in variant.grid.items() if key not in forced}
    search = {key: values for key, values in variant.search.items() if key not in forced}
    # What several arms are given need only act in some of them.
    shared = {*study.settings, *forced, *grid, *search}
    if grid or search:
        shared |= set(variant.settings)

    for point in _points(grid):
        given: Settings = {"data": list(study.data)} | study.settings | variant.settings | point | forced
        protocol = Protocol(**{key: value for key, value in given.items() if key in Protocol.model_fields})
        settings = {key: value for key, value in given.items() if key not in Protocol.model_fields}
        if not protocol.data or set(protocol.data) - study.data.keys():
            raise InputError(f"data must list names from [data], which has {', '.join(study.data)}.")
        # In one order for all variants, so that those with the same data sets are compared.
        names = tuple(each for each in study.data if each in protocol.data)
        recipes = {described(draw): _recipe(settings | draw, shared, folder) for draw in _points(search, variant.draws)}
        if search:
            _check_comparable(list(recipes.values()), study.metric)
        label = ", ".join(filter(None, (name, described(point))))
        for sources, targets in _sources_and_targets(protocol.regime, names):
            data = {name: study.data[name] for name in (*sources, *targets)}
            files = _split_files(protocol, data, folder)
            yield Arm(label, _settled(protocol, data, files), sources, targets, recipes, settings, tuple(search), files)


def described(settings: Mapping[str, Any], prefix: str = "") -> str:
    """As `key=value, table.key=value`."""
    pairs = []
    for key, value in settings.items():
        if isinstance(value, dict):
            pairs.append(described(value, f"{prefix}{key}."))
        else:
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            pairs.append(f"{prefix}{key}={text}")
    return ", ".join(pairs)


def _check_search(variant: Variant) -> None:
    fixed = variant.search.keys() & {*Protocol.model_fields, "validation_fraction"}
    if fixed:
        raise InputError(f"A search cannot choose {min(fixed)}, which is not a part of the model. Put it in a grid.")
    if both := variant.search.keys() & variant.grid.keys():
        raise InputError(f"{min(both)} is in both its grid and its search. Leave it out of one.")
    if variant.draws and not variant.search:
        raise InputError("draws has nothing to draw from. Add a search.")


def _check_comparable(recipes: Sequence[Recipe], metric: str) -> None:
    """A search must score all its recipes on the same rows and classes."""
    if any(recipe.private or not recipe.data.validation_fraction for recipe in recipes):
        raise InputError("A search chooses on validation rows, so it needs validation_fraction and no epsilon.")
    if len({recipe.data.validation_fraction for recipe in recipes}) > 1:
        raise InputError("The search's recipes differ in their validation rows. Set validation_fraction for all.")
    classes = {(recipe.needs_labels, frozenset(recipe.data.class_names)) for recipe in recipes}
    if len(classes) > 1 and not metric.startswith("binary"):
        raise InputError(
            f"The search's recipes tell different classes apart, so their {metric} cannot be compared. Put them in a "
            "grid, or choose a binary metric."
        )


def _points(choices: Choices, draws: int = 0) -> Iterator[Settings]:
    """Every combination, or a random `draws` of them: the same ones each time."""
    sizes = [len(values) for values in choices.values()]
    total = math.prod(sizes)
    wanted = min(draws or total, total)
    if wanted > _MOST_POINTS or total >= 2**63:
        raise InputError(f"{total:,} combinations are too many. List fewer values or, in a search, set draws.")
    for index in np.sort(np.random.default_rng(0).choice(total, wanted, replace=False)):
        places = np.unravel_index(index, sizes)
        yield {key: values[place] for (key, values), place in zip(choices.items(), places, strict=True)}


def _sources_and_targets(regime: str, names: Names) -> Iterator[tuple[Names, Names]]:
    if regime == "combined":
        yield names, ()
        return
    for name in names:
        others = tuple(other for other in names if other != name)
        if regime == "across":
            yield (name,), others
        elif regime == "leave-one-out":
            yield others, (name,)
        else:
            yield (name,), ()


def _split_files(protocol: Protocol, data: Mapping[str, Source], folder: Path) -> dict[str, Names]:
    files = {name: protocol.split_file or source.split_file for name, source in data.items()}
    return {name: tuple(str(folder / Path(path).expanduser()) for path in own) for name, own in files.items() if own}


def _folds(protocol: Protocol, data: Mapping[str, Source], split_files: Mapping[str, Names]) -> int:
    """Each saved split is a fold, and an official test file is the only one."""
    fixed = {name: 1 for name, source in data.items() if source.test}
    fixed |= {name: len(files) for name, files in split_files.items()}
    folds = protocol.folds if "folds" in protocol.model_fields_set else max(fixed.values(), default=1)
    for name, count in fixed.items():
        if count != folds:
            has = counted(count, "split file") if name in split_files else "an official test file"
            raise InputError(f"{name} has {has}, which cannot give {counted(folds, 'fold')}. Use seeds to repeat runs.")
    return folds


def _settled(protocol: Protocol, data: Mapping[str, Source], split_files: Mapping[str, Names]) -> Protocol:
    """With the source's own settings, and without what the arm does not use, which would set equal runs apart."""
    settings = protocol.model_dump(exclude_unset=True) | {"folds": _folds(protocol, data, split_files)}
    not_used = ["data"]
    if protocol.deals:
        source = next(iter(data.values()))
        settings = source.model_dump(include={"sites", "split", "train_share"}, exclude_none=True) | settings
    else:
        not_used += ["sites", "split"]
    if not protocol.transfers:
        not_used.append("fine_tune")
    if protocol.regime != "leave-one-attack-out":
        not_used.append("attacks")
    if settings["folds"] > 1 or all(source.test or name in split_files for name, source in data.items()):
        not_used.append("test_fraction")
    return Protocol.model_validate(settings).model_copy(
        update={key: Protocol.model_fields[key].default for key in not_used}
    )


def _recipe(settings: Settings, shared: set[str], folder: Path) -> Recipe:
    """A setting that does nothing in this recipe is left out if it is among the `shared` ones, and else refused."""
    changes = dict(settings)
    name = str(changes.pop("recipe", "default"))
    base = name if name in NAMED else folder / name
    spare = unused(base, changes) & shared
    recipe = load_recipe(base, {key: value for key, value in changes.items() if key not in spare}, VARIANT_KEYS)
    if taken := recipe.flat().keys() & VARIANT_KEYS:
        raise InputError(
            f"A part has the setting {min(taken)}, which a study takes for its own. Rename it in the part."
        )
    # Its scores would be on synthetic attacks, and yet be ranked beside scores on real ones.
    if recipe.data.planted:
        raise InputError(f"A study scores the data's own labels, and {name} plants attacks. Choose another recipe.")
    return recipe
