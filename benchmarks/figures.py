"""Figures from several runs' metrics."""

from functools import reduce

import numpy as np


def get(runs, path):
    return [reduce(dict.get, path.split("."), metrics) for metrics in runs]


def mean_and_spread(shares):
    """In percent, with the standard deviation."""
    percents = 100 * np.array([share for share in shares if share is not None])
    if not len(percents):
        return "-"
    digits = 2 if percents.mean() < 1 or percents.mean() > 95 else 1
    return f"{percents.mean():.{digits}f} ± {percents.std(ddof=1):.{digits}f}"
