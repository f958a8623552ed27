"""Scores as counts. Counts from several sites add up, and every metric follows from them."""

from collections.abc import Iterable

import numpy as np

from fedids.detection.thresholds import BINS, bin_of
from fedids.learners.scores import Scores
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
        chance = column[rows].clip(1e-30, 1 - 1e-7)
        bins = bin_of(np.log(chance / (1 - chance)), _CLASS_BINS)
        np.add.at(counts["versus"][known].ravel(), (truth == known) * _CLASS_BINS + bins, 1)
    return counts


def add_tallies(tallies: Iterable[Arrays]) -> Arrays:
    total: Arrays = {}
    for counts in tallies:
        total = {name: total.get(name, 0) + array for name, array in counts.items()}
    return total
