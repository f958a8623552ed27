"""One fixed signed-logarithmic grid. Sites count their values on it, so quantiles come from a sum."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedids.fields import Field

# Values below a millionth are as good as zero; the grid runs from about -8e7 to 7e14.
UNIT = 1e-6
_LOW, _HIGH = -32, 48
# Bins per factor of e. Fine bins tell 252 from 256; noised counts need coarse ones.
FINE, COARSE = 64, 2


def signed_log(values: Any, xp: Any = np) -> Any:
    return xp.sign(values) * xp.log(1 + xp.minimum(xp.abs(values), 1e30) * (1 / UNIT))


def signed_exp(logs: np.ndarray) -> np.ndarray:
    return np.sign(logs) * np.expm1(np.abs(logs)) * UNIT


def centres(histogram: np.ndarray) -> np.ndarray:
    """The signed logarithm at the middle of each bin but the last."""
    return np.linspace(_LOW, _HIGH, histogram.shape[-1] - 1)


def count(values: np.ndarray, fields: Sequence[Field], resolution: int = FINE) -> np.ndarray:
    """One histogram per field. A category's bin is its code, and the last bin counts missing values."""
    width = (_HIGH - _LOW) * resolution + 2
    bins = np.rint((signed_log(values).clip(_LOW, _HIGH) - _LOW) * resolution)
    bins = np.where(is_numeric(fields), bins, np.minimum(values, width - 2))
    bins = np.nan_to_num(bins, nan=width - 1).astype(np.intp) + np.arange(len(fields)) * width
    return np.bincount(bins.ravel(), minlength=len(fields) * width).reshape(len(fields), width)


def quantile_bins(counts: np.ndarray, pieces: int) -> np.ndarray:
    """Bins that cut the counts into equal shares, the lowest and highest among them.

    No bin counts for more than one share, so a column that is mostly one value gets edges from its other values too.
    """
    used = np.flatnonzero(counts)
    if len(used) <= pieces + 1:
        return used
    ordered = np.sort(counts[used])[::-1]
    rest = ordered[::-1].cumsum()[::-1][:pieces]
    share = (rest / (pieces - np.arange(pieces))).min()
    mass = np.minimum(counts[used], share).cumsum()
    cuts = np.searchsorted(mass, np.linspace(0, 1, pieces + 1)[1:-1] * mass[-1])
    return used[np.unique([0, *cuts, len(used) - 1])]


def median_bin(counts: np.ndarray) -> int:
    return int(np.searchsorted(counts.cumsum(), counts.sum() / 2))


def is_numeric(fields: Sequence[Field]) -> np.ndarray:
    return np.array([field.vocabulary is None for field in fields])
