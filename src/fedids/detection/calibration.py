"""A detector's alert threshold, from the margins of benign flows that it did not train on."""

import numpy as np

from fedids.detection.detector import Calibration
from fedids.detection.thresholds import BINS, EDGES, bin_of, threshold_for
from fedids.recipes.schema import Recipe


def calibrate(calibration: Calibration, recipe: Recipe, benign: np.ndarray) -> Calibration:
    """`benign` is a histogram of margins under `calibration`."""
    threshold = threshold_for(benign, recipe.alert_fpr)
    if recipe.needs_labels:
        # Where the classes lie far apart, spending the allowance would alert on flows that are likelier benign.
        return calibration.replace(threshold=max(threshold, 0), benign=benign)
    if not benign.any():
        return calibration
    moved = np.bincount(bin_of(EDGES[1:] - threshold), benign, BINS).astype(np.int64)
    return calibration.replace(threshold=0.0, shift=calibration.shift + threshold, benign=moved)


def histogram(margins: np.ndarray) -> np.ndarray:
    return np.bincount(bin_of(margins), minlength=BINS)
