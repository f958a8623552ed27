"""The cells of a histogram. Each is a run of one field's bins, and is named by its start: 256 * field + first bin.

A root's histogram has a cell for every bin. Below it a tree makes do with a few hundred cells, to save bytes.
"""

import numpy as np

from fedids.learners.trees import words
from fedids.learners.trees.bins import BINS, Bins

# What a field that has gained nothing of late counts for, against an average one.
_IDLE_SHARE = 0.1


def every_bin(bins: Bins) -> np.ndarray:
    return np.flatnonzero(np.arange(BINS) < bins.sizes[:, None]).astype(np.int32)


def choose(root: np.ndarray, starts: np.ndarray, merit: np.ndarray, cuts: int, rng: np.random.Generator) -> np.ndarray:
    """The places in `starts` of the cells that begin a wider one.

    Cuts are drawn afresh for each tree. They lie thickest where the rows that are not yet learnt lie, and in the fields
    whose splits have gained most of late.
    """
    field, low = np.divmod(starts, BINS)
    rows = words.unpack(root)[2].sum(axis=0)
    # Every field's cells hold all the rows.
    total = max(rows[field == 0].sum(), 1)
    below = rows.cumsum() - rows - field * total
    # A cut is worth something only with rows on both sides, and once is enough in a run of empty bins.
    previous = np.roll(rows, 1)
    useful = (low > 0) & (previous > 0) & (below < total)
    filled = np.where(rows > 0, np.arange(len(rows)), len(rows) - 1)
    # The rows in each bin or, if it is empty, in the next that is not.
    following = rows[np.minimum.accumulate(filled[::-1])[::-1]]
    share = merit / max(merit.mean(), 1e-30) + _IDLE_SHARE
    weights = useful * (previous + following) ** 1.5 * share[field]
    # Systematic sampling: a cut is drawn wherever the running sum of chances passes a whole number.
    marks = np.floor(_chances(weights, cuts).cumsum() + rng.random())
    chosen = np.diff(marks, prepend=0) > 0
    kept = np.bincount(field[chosen], minlength=len(merit)) > 0
    # A histogram needs at least one field.
    if not kept.any():
        kept[0] = True
    missing = useful & (low == 1)
    return np.flatnonzero(kept[field] & (chosen | missing | (low == 0)))


def merge(histogram: np.ndarray, starts: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """A histogram over `starts`, as one over `starts[chosen]`."""
    kept = np.isin(starts // BINS, starts[chosen] // BINS)
    return np.add.reduceat(histogram * kept, chosen, axis=-1)


def _chances(weights: np.ndarray, count: int) -> np.ndarray:
    """In proportion to the weights, but none above 1, and `count` in all."""
    if np.count_nonzero(weights) <= count:
        return (weights > 0) * 1.0
    ordered = np.sort(weights)[::-1]
    rest = ordered[::-1].cumsum()[::-1][:count]
    return np.minimum(weights / (rest / (count - np.arange(count))).min(), 1)
