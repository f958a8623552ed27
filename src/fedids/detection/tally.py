"""Scores as counts. Counts from several sites add up, and every metric follows from them."""

from collections.abc import Iterable

import numpy as np

from fedids.detection.detector import Scores
from fedids.detection.thresholds import BINS, bin_of
from fedids.packing import Arrays

_CLASS_BINS = 512


def empty_tally(classes: int) -> Arrays:
    """By true class: the chosen classes, the margins, and the alerts. And each class's log-odds, for others and own."""
    shapes = {"confusion": (classes,), "margins": (BINS,), "alerts": (), "versus": (2, _CLASS_BINS)}
    return {name: np.zeros((classes, *shape), np.int64) for name, shape in shapes.items()}


def tally(scores: Scores, labels: np.ndarray, threshold: float, classes: int) -> Arrays:
    """`labels` may go past the detector's classes, up to `classes`. Unlabelled rows are passed over."""
    counts, rows = empty_tally(classes), labels >= 0
    truth, margins = labels[rows].astype(np.intp), scores.margins[rows]
    np.add.at(counts["confusion"].ravel(), truth * classes + scores.classes[rows], 1)
    np.add.at(counts["margins"].ravel(), truth * BINS + bin_of(margins), 1)
    np.add.at(counts["alerts"], truth[margins > threshold], 1)
    for known, column in enumerate(scores.probabilities.T):
        p = column[rows].clip(1e-30, 1 - 1e-7)
        np.add.at(
            counts["versus"][known].ravel(),
            (truth == known) * _CLASS_BINS + bin_of(np.log(p / (1 - p)), _CLASS_BINS),
            1,
        )
    return counts


def add_tallies(tallies: Iterable[Arrays]) -> Arrays:
    total: Arrays = {}
    for counts in tallies:
        total = {name: total.get(name, 0) + array for name, array in counts.items()}
    return total


def empty_check(classes: int, private: bool) -> Arrays:
    """The cheap tally of each round: rows judged rightly and wrongly as attack or benign, and, if allowed, more."""
    verdicts = {"verdicts": np.zeros(2, np.float32)}
    if private:
        return verdicts
    return verdicts | {"loss": np.zeros((), np.float32), "chosen": np.zeros((classes, classes), np.int64)}


def check(scores: Scores, labels: np.ndarray, reconstructs: bool) -> Arrays:
    classes, truth = scores.probabilities.shape[1], labels.clip(0).astype(np.intp)
    if reconstructs:
        # Uncalibrated, an autoencoder's P(benign) is 1 / (1 + error), which serves as its accuracy.
        right, loss = scores.probabilities[:, 0].sum(), np.exp(scores.margins).sum()
    else:
        right = np.where(truth > 0, scores.margins > 0, scores.margins < 0).sum()
        loss = -np.log(scores.probabilities[np.arange(len(truth)), truth] + 1e-12).sum()
    return {
        "verdicts": np.array([right, len(truth) - right], np.float32),
        "loss": np.asarray(loss, np.float32),
        "chosen": np.bincount(truth * classes + scores.classes, minlength=classes**2).reshape(classes, classes),
    }


def accuracy(sums: Arrays) -> float | None:
    right, wrong = sums["verdicts"].clip(0)
    return float(right / (right + wrong)) if right + wrong else None
