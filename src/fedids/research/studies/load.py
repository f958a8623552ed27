"""Reading a study's file. All of it is checked before anything is trained."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedids.detection.runs import check_site_name
from fedids.errors import InputError, first_fault
from fedids.files import read_toml
from fedids.parts.modules import load_modules
from fedids.recipes.load import acting, every_default
from fedids.research.studies.arms import Arm, arms_of
from fedids.research.studies.schema import VARIANT_KEYS, Settings, Source, Study, Variant


def load_study(file: Path, full: bool = False, settings: Mapping[str, Any] | None = None) -> tuple[Study, list[Arm]]:
    """The study and its arms. `settings` go before all that the file says."""
    table = {"title": file.stem} | read_toml(file, "a study", "Give a TOML file.")
    forced = dict(settings or {})
    # Paths are made absolute, since a cluster's workers read them too.
    folder = file.parent.absolute()
    with _errors_name(f"{file}: "):
        study = _study(table, full, Path(os.environ.get("FEDIDS_DATA") or folder).absolute())
        load_modules(study.modules, folder)
        given = _keys_given(study, forced)
        _check_are_settings(given)
    arms: list[Arm] = []
    for name, variant in study.variants.items():
        with _errors_name(f"{file}: Variant {name}: "):
            own_arms = list(arms_of(study, name, forced, folder))
            _check_act(_keys_of(variant) - forced.keys(), own_arms, "this variant")
        arms += own_arms
    with _errors_name(f"{file}: "):
        _check_act(given, arms, "any variant")
        _check_distinct(arms)
    return study, arms


@contextmanager
def _errors_name(where: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        place, cause = first_fault(error)
        fault = f"{place}: {cause}" if place else cause
        if error.errors()[0]["type"] == "extra_forbidden":
            table = Source if place.startswith("data ") else Study
            fault += f". Choose from {', '.join(table.model_fields)}"
        raise InputError(f"{where}{fault}.") from None
    except InputError as error:
        raise InputError(f"{where}{error}") from None


def _study(table: Settings, full: bool, data_folder: Path) -> Study:
    study = Study.model_validate(table)
    if full:
        if not study.full:
            raise InputError("It has no [full] table. Leave out --full.")
        study = Study.model_validate(_merged(table, study.full) | {"full": {}})
    data = {check_site_name(name): _located(source, data_folder) for name, source in study.data.items()}
    return study.model_copy(update={"data": data, "seeds": list(dict.fromkeys(study.seeds))})


def _merged(base: Settings, changes: Settings) -> Settings:
    """Tables that both have are merged in turn."""
    merged = base | changes
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
    return merged


def _located(source: Source, folder: Path) -> Source:
    def located(path: str) -> str:
        return str(folder / Path(path).expanduser())

    paths = {"path": tuple(map(located, source.path)), "test": tuple(map(located, source.test))}
    return source.model_copy(update={**paths, "rules": source.rules and located(source.rules)})


def _keys_given(study: Study, forced: Settings) -> set[str]:
    return {*study.settings, *forced}.union(*map(_keys_of, study.variants.values()))


def _keys_of(variant: Variant) -> set[str]:
    """Without those that it turns off, which does no harm where they are off already."""
    return {*variant.grid, *variant.search, *(key for key, value in variant.settings.items() if value)}


def _check_are_settings(keys: set[str]) -> None:
    of_the_study = Study.model_fields.keys() - VARIANT_KEYS - every_default().keys()
    if misplaced := keys & of_the_study:
        raise InputError(f"{min(misplaced)} is a key of the study and not a setting. Put it at the top of the file.")


def _check_act(keys: set[str], arms: list[Arm], where: str) -> None:
    """A setting that does nothing would still name a row of the results."""
    if "attacks" in keys and not any(arm.protocol.regime == "leave-one-attack-out" for arm in arms):
        raise InputError(f'The setting attacks does nothing in {where}. Set regime = "leave-one-attack-out".')
    used = {key for arm in arms for recipe in arm.recipes.values() for key in acting(recipe.flat())}
    if idle := keys - used - VARIANT_KEYS:
        raise InputError(
            f"The setting {min(idle)} does nothing in {where}. Leave it out, or choose a recipe in which it acts, "
            'such as recipe = "network".'
        )


def _check_distinct(arms: list[Arm]) -> None:
    for (label, _), count in Counter((arm.label, arm.sources) for arm in arms).items():
        if count > 1:
            raise InputError(f"Two variants would be named '{label}'. List each value once in a grid, or rename one.")
