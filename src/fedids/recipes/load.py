"""Recipes from names, TOML files and KEY=VALUE settings."""

import difflib
import json
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedids.errors import InputError, first_fault
from fedids.files import read_toml
from fedids.recipes.schema import Recipe

NAMED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_recipe(recipe: str | Path | Recipe = "default", settings: Mapping[str, Any] | None = None) -> Recipe:
    values = (recipe.model_dump() if isinstance(recipe, Recipe) else _read(str(recipe))) | dict(settings or {})
    for key in values.keys() - Recipe.model_fields.keys():
        raise InputError(f"There is no setting '{key}'. The nearest is '{_nearest(key, Recipe.model_fields)}'.")
    try:
        return Recipe(**values)
    except ValidationError as error:
        place, cause = first_fault(error)
        where = "".join(f"{key}={values[key]!r}: " for key in place.split()[:1])
        raise InputError(f"The recipe is not valid. {where}{cause}.") from None


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """Values are TOML. A bare word is a string, and a list needs no brackets."""
    settings: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set {pair}: write it as KEY=VALUE, such as rounds=50.")
        key = key.replace("-", "_")
        if key in Recipe.model_fields and isinstance(Recipe.model_fields[key].default, tuple):
            settings[key] = [item.strip(" \"'") for item in text.strip("[]").split(",") if item.strip()]
            continue
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def as_toml(recipe: Recipe) -> str:
    return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in recipe.model_dump().items())


def _read(name: str) -> dict[str, Any]:
    path = NAMED.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"'{name}' is neither a recipe file nor a named recipe. Choose from: {', '.join(NAMED)}.")
    return read_toml(path, "a recipe", "Write one KEY = VALUE on each line.")


def _nearest(word: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0)[0]
