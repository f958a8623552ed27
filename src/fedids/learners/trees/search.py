"""The best split of a node, from its summed histogram."""

import numpy as np
from numba import njit

from fedids.compiling.jit import jitted
from fedids.learners.trees import words

# The columns of a search's result. The two values are the first group's Newton steps, inside and outside the range.
GAIN, FIELD, LOW, SPAN, ROWS_IN, ROWS_OUT, VALUE_IN, VALUE_OUT = range(8)
# What may be done with a field. 1 and -1 are the directions of a monotone one.
FREE, CATEGORY = 0, 2
_unpack = njit(words.unpack)


@jitted
def _worth(sums: np.ndarray, penalty: float, lowest: float, highest: float) -> tuple[float, int, float]:
    """Twice the fall in loss from giving these rows a value of their own, how many they are at least, and the value."""
    worth, most, value = 0.0, 0, 0.0
    for group in range(len(sums) - 1, -1, -1):
        gradient, hessian, rows = _unpack(sums[group])
        value = min(max(-gradient / (hessian + penalty), lowest), highest)
        worth -= value * (2 * gradient + value * (hessian + penalty))
        most = max(most, rows)
    return worth, most, value


@jitted
def best_splits(
    histograms: np.ndarray, bounds: np.ndarray, starts: np.ndarray, roles: np.ndarray, penalty: float, min_rows: int
) -> np.ndarray:
    """A row for each node, whose gain is 0 if it has no split. A node's values must stay within its `bounds`."""
    found = np.zeros((len(histograms), 8))
    groups = histograms.shape[1]
    total, below, inside, outside = np.zeros((4, groups), np.int64)
    for node in range(len(histograms)):
        histogram, best, lowest, highest = histograms[node], found[node], bounds[node, 0], bounds[node, 1]
        total.fill(0)
        for cell in range(len(starts)):
            if starts[cell] >> 8 == starts[0] >> 8:
                for group in range(groups):
                    total[group] += histogram[group, cell]
        unsplit, rows, _ = _worth(total, penalty, lowest, highest)
        if rows < min_rows:
            continue
        first, any_missing = 0, False
        for cell in range(len(starts)):
            field, low = starts[cell] >> 8, starts[cell] & 255
            end = starts[cell + 1] & 255 if cell + 1 < len(starts) else 0
            high, filled = (end - 1) & 255, False
            if low == 0:
                first = cell
                below.fill(0)
            for group in range(groups):
                below[group] += histogram[group, cell]
                filled |= histogram[group, cell] != 0
            if low == 0:
                any_missing = filled and high == 0
            if not filled:
                continue
            # The range is everything up to this cell, or that without the missing values, or this cell alone.
            for way in range(3):
                if (way == 1 and not any_missing) or (way == 2 and roles[field] != CATEGORY) or (way and low == 0):
                    continue
                for group in range(groups):
                    inside[group] = histogram[group, cell] if way == 2 else below[group]
                    inside[group] -= histogram[group, first] if way == 1 else 0
                    outside[group] = total[group] - inside[group]
                worth_in, rows_in, value_in = _worth(inside, penalty, lowest, highest)
                worth_out, rows_out, value_out = _worth(outside, penalty, lowest, highest)
                gain = worth_in + worth_out - unsplit
                if gain <= best[GAIN] or min(rows_in, rows_out) < min_rows:
                    continue
                if roles[field] != CATEGORY and high > 0 and roles[field] * (value_out - value_in) < 0:
                    continue
                start = low if way == 2 else way
                best[GAIN], best[FIELD], best[LOW], best[SPAN] = gain, field, start, high - start
                best[ROWS_IN], best[ROWS_OUT], best[VALUE_IN], best[VALUE_OUT] = rows_in, rows_out, value_in, value_out
    return found
