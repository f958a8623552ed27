"""A recipe: the settings that every learner shares, and those of its one learner."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Annotated, Any, Literal, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, ValidationInfo, model_serializer, model_validator

from fedids.errors import InputError
from fedids.packing import FROM_STORAGE
from fedids.recipes.groups import Conflict, Group, LearnerSettings, Need, Settings, Slot, setting
from fedids.recipes.layers import ARCHITECTURES, reconstructs
from fedids.recipes.network import NetworkSettings
from fedids.recipes.trees import TREES, TreeSettings

# The learner of every architecture.
NETWORK = "network"
DEFAULT_MODEL = TREES
LEARNERS = Slot(
    key="model",
    default=DEFAULT_MODEL,
    parts={TREES: TreeSettings} | dict.fromkeys(ARCHITECTURES.parts, NetworkSettings),
    base=LearnerSettings,
)


class Data(Group):
    """Which rows, fields and classes are learnt from."""

    validation_fraction: float = setting(0.1, "Share of the non-test rows held back for validation.", ge=0, le=0.5)
    features: Literal["auto", "shared"] = setting(
        "auto", "`auto`: a format's own fields if all sites have that format. `shared`: only what other sensors give."
    )
    host_context: bool = setting(True, "Use per-host counts where flows have addresses and times.")
    planted: bool = setting(
        False, "Learn from attacks planted among the sites' own flows, going on from the starter detector."
    )
    class_names: tuple[str, ...] = setting(
        (), "Attack classes to learn by name; the others become `attack`. Empty: all of them, or none under `epsilon`."
    )


class Scoring(Group):
    """From a model's outputs to scores, classes and alerts."""

    even_odds: bool = setting(True, "Shift the scores so that 0.5 is even odds on validation rows.")
    decoding: Literal["flat", "family"] = setting("flat", "`family` picks the likeliest family, then a class in it.")
    class_thresholds: bool = setting(False, "Choose a threshold for each class by its validation F1.")
    alert_fpr: float = setting(0.001, "Share of benign flows that may raise an alert.", gt=0, lt=1)
    alert_budget: float = setting(0.5, "Under `planted`, the alerts allowed for each inside host and day.", gt=0)
    score_digits: int = setting(0, "Gradient masking: round scores to this many decimals. 0: off.", ge=0, le=6)


class Summing(Group):
    """How the sites' answers are added up."""

    aggregation: Literal["plain", "masked", "encrypted"] = setting(
        "plain", "`masked` is secure aggregation. `encrypted` is CKKS (simulation only)."
    )
    mask_threshold: float = setting(0.6, "Share of the roster that must stay to the end of a masked sum.", gt=0.5, le=1)

    @property
    def hidden(self) -> bool:
        return self.aggregation != "plain"


class DifferentialPrivacy(Group):
    """A bound on what all of a site's answers say about any one row."""

    epsilon: float = setting(0, "Per-record differential privacy for all that a site sends. 0: off.", ge=0)
    delta: float = setting(1e-5, "The delta that goes with `epsilon`.", gt=0, lt=1)
    sampling: float = setting(0.08, "Under `epsilon`, the chance that a row is in a step.", gt=0, le=1)
    row_clip: float = setting(1, "Under `epsilon`, the longest gradient that a row may have.", gt=0)


CONFLICTS = (
    Conflict(
        "`planted`",
        "a learner other than trees",
        "it goes on from the starter detector, which is trees.",
        lambda r: r.planted and r.model != TREES,
    ),
    Conflict(
        "`validation_fraction=0`",
        "`class_thresholds`",
        "those are chosen on validation rows.",
        lambda r: not r.validation_fraction and r.class_thresholds,
    ),
    Conflict(
        "`epsilon`",
        "a learner other than a network",
        "only networks can train with noise. Start from `--recipe private`.",
        lambda r: r.epsilon and r.model not in ARCHITECTURES.parts,
    ),
)
NEEDS = (
    Need(("alert_budget",), "`--recipe behaviour`", lambda r: r.planted),
    Need(
        ("alert_fpr", "even_odds", "class_thresholds", "features", "host_context", "class_names"),
        "labelled flows and `planted=false`",
        lambda r: not r.planted,
    ),
    Need(("delta", "sampling", "row_clip"), "`epsilon`", lambda r: r.epsilon),
    Need(("mask_threshold",), "`aggregation=masked`", lambda r: r.aggregation == "masked"),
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
        flat = {"model": DEFAULT_MODEL, **given}
        known = cls.settings(flat)
        unknown = {key: value for key, value in flat.items() if key not in known}
        recipe = build(cls.nested(flat))
        if missing_parts(flat):
            recipe._unchecked = unknown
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
