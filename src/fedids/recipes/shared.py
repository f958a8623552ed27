"""The settings that every learner shares, and the rules between them."""

from typing import Literal

from fedids.recipes.groups import Conflict, Group, Need, setting
from fedids.recipes.layers import ARCHITECTURES
from fedids.recipes.trees import TREES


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
