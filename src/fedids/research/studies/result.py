"""The shape of study.json."""

from typing import Any, Literal, TypedDict

from fedids.detection.figures import ClassFigures, Confusion, Curve, Share
from fedids.facts import Audit
from fedids.research.studies.figures import (
    Comparison,
    Costs,
    Estimate,
    FamilyEstimates,
    ModelEstimates,
    OtherEstimates,
    Score,
    Scores,
)

# Why a learning curve cannot be taken at its word.
Doubt = Literal["noised", "hostile labels"]


class Place(TypedDict):
    """A variant's model of one kind, in a ranking."""

    label: str
    kind: str
    score: Estimate


class Contrast(Comparison):
    """The detector of the variant `of` against the model of this `kind` of the variant `label`."""

    of: str
    label: str
    kind: str
    # `t_p`, corrected for the number of tests in its ranking.
    p: float | None


class Ranking(TypedDict):
    """Models that were scored alike: by one metric, over the same classes of the same test rows."""

    metric: Score
    classes: int
    # The variants' detectors and their baselines, the best first.
    places: list[Place]
    baselines: list[Place]
    tests: list[Contrast]


class Contest(TypedDict):
    """Variants that were tested on the same rows."""

    name: str
    rankings: list[Ranking]


class FirstRun(TypedDict):
    """What cannot be averaged is shown for an arm's first run."""

    confusion: Confusion
    curve: Curve | None
    class_mix: dict[str, dict[str, int]]
    notes: list[str]


class ArmResult(TypedDict):
    label: str
    cells: list[str]
    # By kind of model.
    models: dict[str, ModelEstimates]
    classes: dict[str, ClassFigures]
    # By site and then by kind of model, where each data set is a site.
    sites: dict[str, dict[str, Scores]]
    costs: Costs
    other: OtherEstimates
    # The mean validation accuracy in each round.
    learning: list[Share]
    doubts: list[Doubt]
    first: FirstRun


class Group(Contest):
    """Tested on the data sets that they trained on."""

    arms: list[ArmResult]


class SourceResult(TypedDict):
    home: FamilyEstimates
    # By target, and then by way.
    away: dict[str, dict[str, FamilyEstimates]]
    cells: list[str]
    features: list[str]


class TransferMean(TypedDict):
    """Over the pairs of source and target."""

    home: FamilyEstimates
    # By way.
    away: dict[str, FamilyEstimates]


class Transfer(TypedDict):
    label: str
    regime: str
    # The name of the contest that it is ranked in.
    contest: str
    sources: dict[str, SourceResult]
    mean: TransferMean


class AttackResult(TypedDict):
    """On the benign test rows and those of one attack class, which no site trained on."""

    rows: Estimate
    # By kind of model.
    models: dict[str, Scores]
    cells: list[str]


class UnseenResult(TypedDict):
    label: str
    attacks: dict[str, AttackResult]
    # By kind of model, over the attack classes.
    mean: dict[str, Scores]


class UnseenGroup(Contest):
    """Tested on attack classes that were left out of training in turn."""

    arms: list[UnseenResult]


class VariantResult(TypedDict):
    label: str
    # The data sets for which these are its settings.
    data: list[str]
    # Its recipe, model and rounds, and what else the study sets. Then what the recipe changes from the defaults.
    settings: dict[str, Any]
    from_recipe: dict[str, Any]
    searched: list[str]
    # What a reader must know to compare its figures with another's.
    remarks: list[str]


class Search(TypedDict):
    label: str
    data: list[str]
    # By the label of each recipe that was tried.
    validation: dict[str, Estimate]
    # The label that each run chose.
    chosen: list[str]


class StudyResult(TypedDict):
    format: int
    title: str
    about: str
    seeds: list[int]
    metric: Score
    detector: str
    target: float
    target_on: str
    # What --full would change, and what --set did.
    full_form: str
    forced: str
    failures: list[str]
    variants: list[VariantResult]
    groups: list[Group]
    transfers: list[Transfer]
    transfer_contests: list[Contest]
    unseen: list[UnseenGroup]
    searches: list[Search]
    data: dict[str, Audit]
