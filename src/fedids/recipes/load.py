"""Recipes from names, TOML files and KEY=VALUE settings."""

import difflib
import json
import logging
import tomllib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedids.errors import InputError, first_fault
from fedids.files import read_toml
from fedids.recipes.groups import Settings as Settings
from fedids.recipes.layers import ARCHITECTURES
from fedids.recipes.schema import LEARNERS, Recipe, check_available, defaults_for, missing_parts, with_defaults

NAMED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

# In a run's recipe.toml: the version of fedids that wrote it.
_WRITER = "written_by"
# The first release did not sign its files, but it wrote every one of its settings.
_SETTINGS_OF_FIRST_RELEASE = 67

log = logging.getLogger("fedids")


def load_recipe(
    recipe: str | Path | Recipe = "default", settings: Settings | None = None, other_keys: Iterable[str] = ()
) -> Recipe:
    """A named recipe or a file, with `settings` on top. A setting that would do nothing is refused.

    A mistyped key may have meant one of `other_keys`, which the caller takes for itself.
    """
    settings = dict(settings or {})
    base = settings_of(recipe)
    check_available(base | settings)
    if missing_parts(base):
        # `settings` have replaced the missing part, and its own settings go with it.
        known = Recipe.settings(base | settings)
        base = {key: value for key, value in base.items() if key in known}
    values = base | settings
    defaults = _defaults(values)
    model = LEARNERS.name_in(values)
    for key in sorted(values.keys() - defaults.keys()):
        if key not in settings and key in _defaults(base):
            raise InputError(
                f"The recipe is for the model {LEARNERS.name_in(base)}, and sets {key}, which {model} does not have. "
                "Leave out the recipe, or choose another."
            )
        raise InputError(_not_a_setting(key, model, other_keys))
    known = Recipe.settings(values)
    loaded = _validated({key: value for key, value in values.items() if key in known})
    # `settings` may leave a part of the base with nothing to do, and that is no slip.
    slips = [key for key in idle(base) if key in base and base[key] != defaults.get(key)]
    for key, needs in idle(loaded.flat()).items():
        # Turning off what is off does no harm.
        if (key in settings or key in slips) and values[key]:
            raise InputError(f"The setting {key} does nothing in this recipe: it needs {needs}. Leave it out.")
    return loaded


def stored_recipe(path: Path) -> Recipe:
    """A run's own recipe. A part that it names may be missing, until something needs that part."""
    values = settings_of(path)
    return _validated(values) if missing_parts(values) else load_recipe(path)


def settings_of(recipe: str | Path | Recipe) -> dict[str, Any]:
    """The settings that a recipe names."""
    if isinstance(recipe, Recipe):
        return acting(recipe.flat())
    path = NAMED.get(str(recipe), Path(recipe))
    if not path.is_file():
        raise InputError(f"'{recipe}' is neither a recipe file nor a named recipe. Choose from: {', '.join(NAMED)}.")
    values = read_toml(path, "a recipe", "Write one KEY = VALUE on each line.")
    writer = values.pop(_WRITER, "0.1.0" if len(values) == _SETTINGS_OF_FIRST_RELEASE else None)
    if writer in (None, version("fedids")) or missing_parts(values):
        return values
    for key in sorted(values.keys() - _defaults(values).keys()):
        log.warning("%s is from fedids %s. Its setting %s is unknown now, and is passed over.", path, writer, key)
        del values[key]
    return acting(values)


def idle(values: Settings) -> dict[str, str]:
    """The settings that do nothing among these, each with what it needs."""
    every = with_defaults(values)
    unmet = [need for group in Recipe.groups(values) for need in group.needs if not need.met(every)]
    found = {key: need.needs for need in unmet for key in need.keys}
    # What seems another part's setting may be the missing one's.
    return found if missing_parts(values) else found | _of_other_parts(values)


def unused(recipe: str | Path | Recipe, settings: Settings) -> set[str]:
    """Those of `settings` that are another learner's, or that would do nothing on top of this recipe."""
    values = settings_of(recipe) | dict(settings)
    foreign = every_default().keys() - _defaults(values).keys()
    return settings.keys() & (foreign | idle(values).keys())


def acting(values: Settings) -> dict[str, Any]:
    """Without the settings that do nothing."""
    unused = idle(values)
    return {key: value for key, value in values.items() if key not in unused}


def every_default() -> dict[str, Any]:
    """Of the settings of all learners and parts."""
    return {key: value for model in LEARNERS.parts for key, value in defaults_for(model).items()}


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """Values are TOML. A bare word is a string, and a list needs no brackets."""
    settings: dict[str, Any] = {}
    every = [defaults_for(model) for model in LEARNERS.parts]
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set {pair}: write it as KEY=VALUE, such as rounds=50.")
        key = key.replace("-", "_")
        # A learner of one's own may use a list's key for a single value.
        is_list = {isinstance(defaults[key], tuple) for defaults in every if key in defaults}
        if is_list == {True} or (True in is_list and "," in text):
            settings[key] = [item.strip(" \"'") for item in text.strip("[]").split(",") if item.strip()]
            continue
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def as_toml(recipe: Recipe) -> str:
    values = {_WRITER: version("fedids")} | acting(recipe.flat())
    return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())


def _validated(values: Settings) -> Recipe:
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        place, cause = first_fault(error)
        where = "".join(f"{key}={values[key]!r}: " for key in place.split() if key in values)
        raise InputError(f"The recipe is not valid. {where}{cause}.") from None


def _of_other_parts(values: Settings) -> dict[str, str]:
    """The settings of the combiners, losses and architectures that are not chosen, each with those that have it."""
    chosen = Recipe.settings(values)
    owners: dict[str, list[str]] = {}
    for slot in Recipe.slots(values):
        if slot is not LEARNERS:
            for name, part in slot.parts.items():
                for key in part.settings().keys() - chosen.keys():
                    owners.setdefault(key, []).append(f"`{slot.key}={name}`")
    return {key: " or ".join(parts) for key, parts in owners.items()}


def _defaults(values: Settings) -> dict[str, Any]:
    return defaults_for(LEARNERS.name_in(values), values)


def _not_a_setting(key: str, model: str, other_keys: Iterable[str]) -> str:
    if key in defaults_for(ARCHITECTURES.default):
        return (
            f"'{key}' is a setting of networks, and this recipe's model is {model}. "
            'Add --recipe network or, in a recipe file, model = "mlp".'
        )
    for learner in LEARNERS.parts:
        if key in defaults_for(learner):
            return f"'{key}' is a setting of {learner}, and this recipe's model is {model}. Leave it out."
    nearest = difflib.get_close_matches(key.lower(), [*every_default(), *other_keys], n=1, cutoff=0)[0]
    return f"There is no setting '{key}'. The nearest is '{nearest}'."
