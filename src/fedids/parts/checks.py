"""Whether a part can be registered. A slip is refused here, with its remedy, and not in the middle of a study."""

from typing import Any

from pydantic import ValidationError

from fedids.errors import InputError, first_fault
from fedids.recipes.combiners import COMBINERS
from fedids.recipes.groups import Group, LearnerSettings, Slot
from fedids.recipes.layers import ARCHITECTURES
from fedids.recipes.losses import LOSSES
from fedids.recipes.schema import LEARNERS, NETWORK, Recipe

# Nothing can have been registered before this module is imported.
_BUILT_IN = {COMBINERS: {*COMBINERS.parts}, LOSSES: {*LOSSES.parts}, LEARNERS: {*LEARNERS.parts, NETWORK}}
# What TOML and `--set` can express. Tuples of these serve too; lists do not, since a part must be hashable.
_PLAIN = (bool, int, float, str)


def check_name(name: Any, slot: Slot) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"A {slot.key} needs a name, as text, and was given {name!r}. Check the arguments' order.")
    if name in _BUILT_IN[slot]:
        raise InputError(f"'{name}' is a built-in {slot.key}. Give yours another name.")


def check_class(part: Any, base: type[Group], *methods: str) -> None:
    if not (isinstance(part, type) and issubclass(part, base)):
        raise InputError(f"A subclass of fedids.parts.{base.__name__} is expected, and not {part!r}.")
    for method in methods:
        if getattr(part, method) is getattr(base, method):
            raise InputError(f"{part.__name__} does not define `{method}`, which a {base.__name__} must.")


def check_settings(part: type[Group], base: type[Group]) -> None:
    fields = part.settings()
    own = fields.keys() - base.settings().keys()
    if taken := own & _taken(base):
        raise InputError(f"{part.__name__} has a setting '{min(taken)}', and recipes have one already. Rename it.")
    for key, field in fields.items():
        items = field.default if isinstance(field.default, tuple) else (field.default,)
        if not all(isinstance(item, _PLAIN) for item in items):
            raise InputError(
                f"The setting '{key}' of {part.__name__} needs a default that is a number, text, true or false, "
                'or a tuple of those, as in: beta: float = setting(0.5, "What it does.", ge=0)'
            )
    for name, private in part.__private_attributes__.items():
        if private.default_factory or isinstance(private.default, list | dict | set):
            raise InputError(
                f"{part.__name__}.{name} could change, and one object serves every site and seed. Make a constant a "
                "tuple. Keep a combiner's state in `updates.memory`, and a learner's in its model."
            )
    try:
        part.model_validate(part.nested({}))
    except ValidationError as error:
        raise InputError(f"A default of {part.__name__} is not valid: {': '.join(first_fault(error))}.") from None


def _taken(base: type[Group]) -> set[str]:
    """The keys of every recipe that such a part can be in. Those of parts that can be replaced are free."""
    # A name that no part has gives the slot's base class.
    flat = {"model": "" if base is LearnerSettings else ARCHITECTURES.default, "loss": "", "combiner": ""}
    return {*Recipe.settings(flat), "written_by"}
