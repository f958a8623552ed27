"""The synthetic rows that every contender trains on, and how each reports. It needs only NumPy."""

import json
import sys

import numpy as np

INPUTS, CLASSES, HIDDEN = 72, 10, (128, 64)
BATCH, RATE, MOMENTUM, DROPOUT = 32, 0.001, 0.9, 0.3


def make_rows(count, seed=1):
    """Ten Gaussian classes that overlap."""
    centres = np.random.default_rng(0).normal(0, 0.3, (CLASSES, INPUTS)).astype(np.float32)
    rng = np.random.default_rng(seed)
    labels = rng.integers(CLASSES, size=count)
    return centres[labels] + rng.standard_normal((count, INPUTS), np.float32), labels


def site_rows(count, sites):
    return list(zip(*(np.array_split(array, sites) for array in make_rows(count)), strict=True))


def arguments():
    """Rows, sites and rounds."""
    return map(int, sys.argv[1:4])


def steady(round_ends, rows_per_round):
    """Rows a second in the median round. The first round, which compiles and warms up, only starts the clock."""
    return rows_per_round / float(np.median(np.diff(round_ends)))


def accuracy(predict):
    """On fresh rows. It shows that a contender did the work."""
    values, labels = make_rows(4000, seed=2)
    return float((np.asarray(predict(values)) == labels).mean())


def report(**figures):
    print("RESULT", json.dumps(figures), flush=True)
