"""The shape of a cell's metrics, and of the estimates that a study makes of them."""

from typing import Literal, TypedDict

from fedids.detection.figures import RunMetrics, Share

# The keys of `Scores`.
Score = Literal[
    "accuracy",
    "macro_precision",
    "macro_recall",
    "macro_f1",
    "macro_auc",
    "worst_site",
    "family_macro_f1",
    "unseen_detected",
    "binary_accuracy",
    "binary_precision",
    "binary_recall",
    "binary_f1",
    "binary_macro_f1",
    "binary_auc",
    "binary_fpr",
    "binary_fnr",
    "alerts_recall",
    "alerts_fpr",
]


class FamilyScores(TypedDict):
    """A detector's scores in a form that can be compared between data sets."""

    # Over the shared families that both the detector and the test rows have, and how many those are.
    family_macro_f1: Share
    families: int
    # Rows of classes that the source's detector was not trained on.
    unseen_rows: int
    unseen_detected: Share
    binary_macro_f1: Share
    binary_accuracy: Share
    binary_recall: Share
    binary_fpr: Share
    binary_auc: Share


class Latency(TypedDict):
    one_flow_ms: float
    batched_us: float


class CellMetrics(RunMetrics, total=False):
    """A run's metrics, and what a study adds to them. A search's trial has nothing added."""

    home: FamilyScores
    latency: Latency
    threads: int
    # By target, and then by the way in which the detector was carried there.
    away: dict[str, dict[str, FamilyScores]]
    # The file that holds each row's site and part.
    split: str


class Estimate(TypedDict):
    mean: float
    # Half the width of its 95% interval, which one run cannot give.
    margin: float | None
    values: list[float]


class Comparison(TypedDict):
    """Of two models' scores on the same splits. What needs a spread is None if the pairs all differ alike."""

    pairs: int
    # The mean difference, and half the width of its 95% interval.
    difference: float
    margin: float | None
    # The p-values of the paired t-test and of Wilcoxon's signed ranks, and Cohen's d of the differences.
    t_p: float | None
    w_p: float | None
    d: float | None


class Scores(TypedDict, total=False):
    """A model's shares over the runs. One that no run could give is left out, here and in the records below."""

    accuracy: Estimate
    macro_precision: Estimate
    macro_recall: Estimate
    macro_f1: Estimate
    macro_auc: Estimate
    worst_site: Estimate
    family_macro_f1: Estimate
    unseen_detected: Estimate
    binary_accuracy: Estimate
    binary_precision: Estimate
    binary_recall: Estimate
    binary_f1: Estimate
    binary_macro_f1: Estimate
    binary_auc: Estimate
    binary_fpr: Estimate
    binary_fnr: Estimate
    alerts_recall: Estimate
    alerts_fpr: Estimate


class ModelEstimates(Scores, total=False):
    without_twins: Scores
    on_federation: Scores


class FamilyEstimates(Scores, total=False):
    families: Estimate
    unseen_rows: Estimate


class TargetCosts(TypedDict, total=False):
    """What it took to reach the study's target, in the runs that did."""

    rounds: Estimate
    megabytes: Estimate
    seconds: Estimate
    clock: Estimate


class Costs(TypedDict, total=False):
    rounds: Estimate
    clock: Estimate
    sites: Estimate
    megabytes_up: Estimate
    megabytes_a_round: Estimate
    seconds_a_round: Estimate
    variance: Estimate
    one_flow_ms: Estimate
    batched_us: Estimate
    # A round's seconds, by the link's rate.
    own_link: dict[str, Estimate]
    shared_link: dict[str, Estimate]
    to_target: TargetCosts
    # The validation accuracy that takes no training.
    untrained_accuracy: Estimate


class OtherEstimates(TypedDict, total=False):
    twin_share: Estimate
    home: FamilyEstimates
    # By the keys that a run's metrics have under the same names.
    poison: dict[str, Estimate]
    privacy: dict[str, Estimate]
