"""Settings come in groups, one for each part of a recipe. Users write them flat, so no two groups share a key."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from fedids.errors import InputError

Settings = Mapping[str, Any]
_DEFAULTS: Settings = MappingProxyType({})


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A setting's default and meaning. `limits` are those of `pydantic.Field`, such as `ge=0` or `lt=1`."""
    return Field(default, description=description, **limits)


class Conflict(NamedTuple):
    """Two parts that cannot go together. `holds` is given every setting of the recipe, by its key."""

    one: str
    other: str
    reason: str
    holds: Callable[[SimpleNamespace], object]


class Need(NamedTuple):
    """Settings that do nothing unless `met` is true of the recipe's settings."""

    keys: tuple[str, ...]
    needs: str
    met: Callable[[SimpleNamespace], object]


@dataclass(frozen=True, eq=False)
class Slot:
    """A place for a part that is chosen by name. As a field's annotation, it decides that field's class."""

    # The setting that names the part, and its default.
    key: str
    default: str
    # Built-in parts, and those that users register.
    parts: dict[str, type[Any]]
    # It stands in for a part that this process does not have.
    base: type[Any]

    def named(self, name: object) -> type[Any]:
        return self.parts.get(str(name), self.base)

    def name_in(self, flat: Settings) -> str:
        return str(flat.get(self.key, self.default))


class Group(BaseModel):
    """Settings, and groups of settings. Where methods take `flat` settings, those choose the parts."""

    # Defaults are validated so that a float is never written as an integer: sites compare digests of a recipe.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, validate_default=True)

    conflicts: ClassVar[tuple[Conflict, ...]] = ()
    needs: ClassVar[tuple[Need, ...]] = ()

    def __setattr__(self, name: str, value: object) -> None:
        """Pydantic would allow names that begin with an underscore."""
        raise InputError(
            f"{type(self).__name__} cannot set self.{name}, since one object serves every site and seed. Declare "
            "settings as fields. Keep a combiner's state in `updates.memory`, and a learner's in its model."
        )

    @classmethod
    def groups(cls, flat: Settings = _DEFAULTS) -> Iterator[type["Group"]]:
        """This group and all those within it."""
        yield cls
        for field in cls.model_fields.values():
            if group := group_of(field, flat):
                yield from group.groups(flat)

    @classmethod
    def slots(cls, flat: Settings = _DEFAULTS) -> list[Slot]:
        fields = (field for group in cls.groups(flat) for field in group.model_fields.values())
        return [slot for field in fields if (slot := slot_of(field))]

    @classmethod
    def settings(cls, flat: Settings = _DEFAULTS) -> dict[str, FieldInfo]:
        """Every setting by its key, with those of the inner groups."""
        found: dict[str, FieldInfo] = {}
        for name, field in cls.model_fields.items():
            group = group_of(field, flat)
            found |= group.settings(flat) if group else {name: field}
        return found

    @classmethod
    def own_settings(cls) -> list[str]:
        """Without those of the inner groups."""
        return [name for name, field in cls.model_fields.items() if not group_of(field)]

    @classmethod
    def nested(cls, flat: Settings) -> dict[str, Any]:
        """Those of the flat values that belong here, each in its group. Raises ValueError for a bad one."""
        values = {}
        for name, field in cls.model_fields.items():
            if group := group_of(field, flat):
                values[name] = group.model_validate(group.nested(flat))
            elif name in flat:
                values[name] = flat[name]
        return values

    def flat(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, value in self:
            values |= value.flat() if isinstance(value, Group) else {name: value}
        return values

    def changed(self, **settings: Any) -> Self:
        """A part that is replaced takes its own settings with it."""
        flat = self.flat() | settings
        if unknown := settings.keys() - self.settings(flat).keys():
            raise ValueError(f"{type(self).__name__} has no setting {min(unknown)}")
        return self.model_validate(self.nested(flat))


class LearnerSettings(Group):
    """What every learner's settings have. A learner adds its own, and may give these other defaults."""

    model: str = setting("", "The learner, or the network's architecture.")
    rounds: int = setting(150, "Rounds to run.", ge=1, le=100_000)

    def inherited(self) -> tuple[str, ...]:
        """The settings that must be as they were, to go on from an earlier run."""
        return ()

    def alone(self) -> "LearnerSettings":
        """For a baseline, which trains at one site and is not personalised."""
        return self

    def share_of_sites(self, question: str) -> float:
        """The share of the sites that are asked a question. The floor of a masked sum follows from it."""
        return 1


def slot_of(field: FieldInfo) -> Slot | None:
    return next((item for item in field.metadata if isinstance(item, Slot)), None)


def group_of(field: FieldInfo, flat: Settings = _DEFAULTS) -> type[Group] | None:
    """The class of a field that holds a group, or None for a setting."""
    if slot := slot_of(field):
        return slot.named(slot.name_in(flat))
    kind: Any = field.annotation
    # Not issubclass, which is slow to say no for a pydantic class.
    return kind if Group in getattr(kind, "__mro__", ()) else None
