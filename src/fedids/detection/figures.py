"""The shape of metrics.json and of `run.metrics`. Shares run from 0 to 1.

These are plain dictionaries when the program runs. Their keys are declared here so that mypy checks each use.
"""

from typing import NotRequired, TypedDict

from fedids.facts import Audit
from fedids.fields import Depth

# None where the rows cannot give it, such as recall without attacks.
Share = float | None


class BinaryFigures(TypedDict):
    """Attack against benign, at a score of 0.5."""

    accuracy: Share
    precision: Share
    recall: Share
    f1: Share
    macro_f1: Share
    fpr: Share
    fnr: Share
    auc: Share


class AlertFigures(TypedDict):
    """Attack against benign, at the alert threshold."""

    recall: Share
    fpr: Share


class Headline(TypedDict):
    """A model's main figures. Macro figures are means over the classes that the rows hold."""

    rows: int
    accuracy: Share
    macro_f1: Share
    macro_precision: Share
    macro_recall: Share
    macro_auc: Share
    binary: BinaryFigures
    alerts: AlertFigures


class ClassFigures(TypedDict):
    # A study gives the mean over its runs, which need not be whole.
    rows: float
    precision: Share
    recall: Share
    f1: float
    auc: Share
    # The shares of its rows with a score above 0.5, and above the alert threshold.
    detected: Share
    alerted: Share


class Confusion(TypedDict):
    classes: list[str]
    # The true class is the row, and the chosen class the column.
    counts: list[list[int]]


class Curve(TypedDict):
    """Points of the ROC and precision-recall curves."""

    fpr: list[float]
    recall: list[float]
    precision: list[float]


class OverSites(TypedDict):
    mean: Share
    worst: Share
    # The standard deviation.
    spread: Share


class ModelFigures(Headline):
    """One kind of model on each site's own test rows. The optional figures need the rows, which a coordinator lacks."""

    classes: dict[str, ClassFigures]
    confusion: Confusion
    curve: Curve | None
    without_twins: NotRequired[Headline]
    on_federation: NotRequired[Headline]
    site_macro_f1: NotRequired[OverSites]
    unseen_detected: NotRequired[Share]


class SiteScores(TypedDict):
    """One site's model on its own test rows, on those without a twin, and on all sites' test rows."""

    own: Headline
    without_twins: Headline
    federation: Headline
    unseen_detected: Share


class SiteFigures(TypedDict, total=False):
    # These need the site's rows: its rows in each part, its training rows by class, and the classes that it lacks.
    rows: dict[str, int]
    classes: dict[str, int]
    unseen: list[str]
    notes: list[str]
    models: dict[str, SiteScores]
    # These need the coordinator's record of the rounds.
    rounds_counted: int
    rounds_screened: int
    weight: Share
    influence: Share


class RoundFigures(TypedDict):
    round: int
    seconds: float
    clock: float
    rows_trained: int
    bytes_up: int
    bytes_down: int
    sites: int
    # Site to the reason why it was not counted.
    left_out: dict[str, str]
    # Of the model that the round started from. The first accuracy is binary, and the second over all classes.
    validation_accuracy: Share
    validation_class_accuracy: Share
    validation_macro_f1: Share
    validation_loss: float | None
    rolled_back: bool


class GateCheck(TypedDict):
    """How many of some flows the old detector and the new one count."""

    name: str
    flows: int
    old: int
    new: int
    passed: bool


class Gate(TypedDict):
    """Whether an adapted detector was no worse than the old one, and whether it took its place."""

    passed: bool
    taken: bool
    checks: list[GateCheck]


class PrivacyBound(TypedDict):
    epsilon: float
    delta: float
    unit: str


# The kinds of poisoning that change a site's labels, and with them its validation figures.
RELABELLING = ("label-flip", "backdoor")


class Poisoning(TypedDict):
    kind: str
    sites: list[str]
    triggered_attacks_missed: NotRequired[Share]


class RunMetrics(TypedDict):
    seed: int
    classes: list[str]
    features: list[str]
    # By kind: `global`, `hybrid` and any baselines.
    models: dict[str, ModelFigures]
    sites: dict[str, SiteFigures]
    suspects: list[str]
    privacy: PrivacyBound | None
    notes: list[str]
    rounds: list[RoundFigures]
    # Whether the attacks that were scored are planted ones. Runs of format 1 do not say.
    planted: NotRequired[bool]
    # Where the flows were read.
    depth: NotRequired[Depth]
    data: NotRequired[dict[str, Audit]]
    # The site whose run this is, after `join` or `adapt`.
    own_site: NotRequired[str]
    # In a simulation. `dealt` is the split, if rows were pooled and dealt.
    dealt: NotRequired[str]
    share_of_rows_seen: NotRequired[float]
    twin_share: NotRequired[Share]
    poison: NotRequired[Poisoning]
    # In an adapted run.
    class_counts: NotRequired[dict[str, int]]
    gate: NotRequired[Gate]
    adapted_on: NotRequired[str]
