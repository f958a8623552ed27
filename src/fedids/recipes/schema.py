"""A recipe: the settings that every learner shares, and those of its one learner."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Annotated, Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, ValidationInfo, model_serializer, model_validator

from fedids.errors import InputError
from fedids.packing import FROM_STORAGE
from fedids.recipes.groups import Group, LearnerSettings, Settings, Slot
from fedids.recipes.layers import ARCHITECTURES, reconstructs
from fedids.recipes.network import NetworkSettings
from fedids.recipes.shared import CONFLICTS, NEEDS, Data, DifferentialPrivacy, Scoring, Summing
from fedids.recipes.trees import TREES, TreeSettings

# The learner of every architecture.
NETWORK = "network"
# The built-in learners' settings that, at 0, leave sites without a hybrid.
HYBRID_SIZES = ("hybrid_trees", "hybrid_steps")
LEARNERS = Slot(
    key="model",
    default=TREES,
    parts={TREES: TreeSettings} | dict.fromkeys(ARCHITECTURES.parts, NetworkSettings),
    base=LearnerSettings,
)


class Recipe(Group):
    """It is built from flat settings, as in `Recipe(model="mlp", rounds=20)`, and written out as flat settings.

    It may name a part that this process lacks, so that a stored run can be opened without the code that trained it.
    """

    data: Data
    learner: Annotated[LearnerSettings, LEARNERS]
    scoring: Scoring
    summing: Summing
    privacy: DifferentialPrivacy
    # The settings of missing parts, which cannot be checked.
    _unchecked: dict[str, Any] = PrivateAttr(default_factory=dict)

    conflicts = CONFLICTS
    needs = NEEDS

    @property
    def model(self) -> str:
        return self.learner.model

    @property
    def rounds(self) -> int:
        return self.learner.rounds

    @property
    def learner_name(self) -> str:
        return NETWORK if self.model in ARCHITECTURES.parts else self.model

    @property
    def needs_labels(self) -> bool:
        return not reconstructs(self.model)

    @property
    def private(self) -> bool:
        return self.privacy.epsilon > 0

    @property
    def noised(self) -> bool:
        """Whether sites add noise to what they send, with an epsilon or without."""
        return self.private or bool(self.flat().get("update_noise"))

    @property
    def network(self) -> NetworkSettings:
        """The learner's settings, for code that runs only with networks."""
        assert isinstance(self.learner, NetworkSettings)
        return self.learner

    def flat(self) -> dict[str, Any]:
        return super().flat() | self._unchecked

    def defaults(self) -> dict[str, Any]:
        """For each key of `flat`. Those of a missing part are not known."""
        return dict.fromkeys(self._unchecked, "unknown") | defaults_for(self.model, self.flat())

    def changed(self, **settings: Any) -> Self:
        flat = self.flat() | settings
        if missing_parts(flat):
            return self.model_validate(flat)
        known = self.settings(flat)
        return self.model_validate({key: value for key, value in flat.items() if key in known or key in settings})

    def alone(self) -> "Recipe":
        """For training at one site, as a baseline does."""
        return self.changed(**self.learner.alone().flat(), aggregation="plain", epsilon=0)

    @model_validator(mode="wrap")
    @classmethod
    def _from_flat(cls, given: Any, build: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if not isinstance(given, Mapping):
            return build(given)
        flat = {"model": LEARNERS.default, **given}
        known = cls.settings(flat)
        unknown = {key: value for key, value in flat.items() if key not in known}
        recipe = build(cls.nested(flat))
        if missing_parts(flat):
            recipe._unchecked.update(unknown)
            return recipe
        # A stored recipe may name a setting that has since been removed.
        if unknown and FROM_STORAGE not in (info.context or {}):
            raise ValueError(f"there is no setting {min(unknown)} for model={flat['model']}")
        _refuse_conflicts(recipe.flat())
        return recipe

    @model_serializer
    def _as_flat(self) -> dict[str, Any]:
        return self.flat()


def defaults_for(model: Any, chosen: Settings | None = None) -> dict[str, Any]:
    """Every setting that a recipe with this model can have. Where parts share a key, the `chosen` one's counts."""
    flat = {**(chosen or {}), "model": model}
    fields = Recipe.settings(flat)
    for slot in Recipe.slots(flat):
        if slot is not LEARNERS:
            for part in slot.parts.values():
                fields |= {key: field for key, field in part.settings().items() if key not in fields}
    return {key: field.default for key, field in fields.items()} | {"model": model}


def with_defaults(values: Settings) -> SimpleNamespace:
    """What a `Conflict` or a `Need` is given."""
    return SimpleNamespace(**defaults_for(LEARNERS.name_in(values), values) | dict(values))


def missing_parts(values: Settings) -> list[Slot]:
    """The places where these settings name a part that is neither built in nor registered."""
    return [slot for slot in Recipe.slots(values) if slot.name_in(values) not in slot.parts]


def check_available(values: Settings) -> None:
    for slot in missing_parts(values):
        raise missing_part(slot, slot.name_in(values))


def missing_part(slot: Slot, name: str) -> InputError:
    register = "register_model or register_learner" if slot is LEARNERS else f"register_{slot.key}"
    return InputError(
        f"There is no {slot.key} '{name}'. Choose from {', '.join(slot.parts)}. If it is a part of your own, "
        f"name its file with --module or in a study's `modules`, or in Python call fedids.{register} first."
    )


def _refuse_conflicts(flat: Settings) -> None:
    owners: dict[str, type[Group]] = {}
    every = with_defaults(flat)
    for group in Recipe.groups(flat):
        for key in group.own_settings():
            if owners.setdefault(key, group) is not group:
                raise ValueError(f"{owners[key].__name__} and {group.__name__} both have a setting {key}. Rename one")
        for conflict in group.conflicts:
            if conflict.holds(every):
                raise ValueError(f"{conflict.one} cannot go with {conflict.other}: {conflict.reason}")
