"""How a study's estimates are named and shown in its tables."""

import re

from fedids.reports.document import Number, Row, percent
from fedids.research.studies.figures import Estimate, Score, Scores
from fedids.research.studies.result import Ranking
from fedids.wording import KINDS

NAMES: dict[Score, str] = {
    "accuracy": "Accuracy",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_f1": "Macro-F1",
    "macro_auc": "Macro AUC",
    "worst_site": "Worst site's macro-F1",
    "binary_accuracy": "Binary accuracy",
    "binary_precision": "Precision",
    "binary_recall": "Recall",
    "binary_f1": "Attack F1",
    "binary_macro_f1": "Binary macro-F1",
    "binary_auc": "Binary AUC",
    "binary_fpr": "FPR",
    "binary_fnr": "FNR",
    "alerts_recall": "Alert recall",
    "alerts_fpr": "Alert FPR",
    "family_macro_f1": "Family macro-F1",
    "unseen_detected": "Unseen attacks caught",
}
INTERVAL = "Means over the runs, ± half the 95% interval."


def share(found: Estimate | None, digits: int = 1) -> Number:
    """In percent, with its margin."""
    return percent(found["mean"], digits, found["margin"]) if found else Number(None)


def shares(scores: Scores, *names: Score) -> Row:
    """False-positive rates are small, so they get another digit."""
    return {NAMES[name]: share(scores.get(name), 2 if name.endswith("fpr") else 1) for name in names}


def mean(found: Estimate | None, spec: str = ",.1f") -> Number:
    return Number(found["mean"] if found else None, spec)


def model_name(kind: str) -> str:
    return KINDS.get(kind, kind)


def in_a_sentence(metric: Score) -> str:
    name = NAMES[metric]
    return name[0].lower() + name[1:]


def measure(ranking: Ranking) -> str:
    """Its metric in a sentence, as `macro-F1 over 10 classes`."""
    name = in_a_sentence(ranking["metric"])
    return name if ranking["metric"].startswith("binary") else f"{name} over {ranking['classes']} classes"


def slug(text: str) -> str:
    """As a part of a file's name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:60].strip("-")
