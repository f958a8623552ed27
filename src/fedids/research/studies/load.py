"""Reading a study's file. All of it is checked before anything is trained."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedids.detection.runs import check_site_name
from fedids.errors import InputError, first_fault
from fedids.files import read_toml
from fedids.parts.modules import load_modules
from fedids.recipes.load import acting
from fedids.research.studies.arms import Arm, arms_of
from fedids.research.studies.schema import Protocol, Settings, Source, Study


def load_study(file: Path, full: bool = False, settings: Mapping[str, Any] | None = None) -> tuple[Study, list[Arm]]:
    """The study and its arms. `settings` go before all that the file says."""
    table = {"title": file.stem} | read_toml(file, "a study", "Give a TOML file.")
    forced = dict(settings or {})
    # Paths are made absolute, since a cluster's workers read them too.
    folder = file.parent.absolute()
    with _errors_name(f"{file}: "):
        study = _study(table, full, forced, Path(os.environ.get("FEDIDS_DATA") or folder).absolute())
        load_modules(study.modules, folder)
    arms: list[Arm] = []
    for name in study.variants:
        with _errors_name(f"{file}: Variant {name}: "):
            arms += arms_of(study, name, forced, folder)
    with _errors_name(f"{file}: "):
        _check_used(study, forced, arms)
    return study, arms


@contextmanager
def _errors_name(where: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        place, cause = first_fault(error)
        fault = f"{place}: {cause}" if place else cause
        raise InputError(f"{where}{fault}.") from None
    except InputError as error:
        raise InputError(f"{where}{error}") from None


def _study(table: Settings, full: bool, forced: Settings, data_folder: Path) -> Study:
    study = Study.model_validate(table)
    not_settings = forced.keys() & (Study.model_fields.keys() - Protocol.model_fields.keys())
    if not_settings:
        raise InputError(f"{min(not_settings)} is a key of the study and not a setting. Change it in the file.")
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


def _check_used(study: Study, forced: Settings, arms: list[Arm]) -> None:
    given = {*study.settings, *forced}
    for variant in study.variants.values():
        given |= {*variant.grid, *variant.search, *(variant.model_extra or {})}
    if "attacks" in given and not any(arm.protocol.regime == "leave-one-attack-out" for arm in arms):
        raise InputError('The setting attacks does nothing in any variant. Set regime = "leave-one-attack-out".')
    used = {key for arm in arms for recipe in arm.recipes.values() for key in acting(recipe.flat())}
    idle = given - used - {"recipe", *Protocol.model_fields}
    if idle:
        raise InputError(
            f"The setting {min(idle)} does nothing in any variant. Leave it out, or give a variant a recipe that "
            'has it, such as recipe = "network".'
        )
