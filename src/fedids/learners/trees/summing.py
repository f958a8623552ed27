"""Compiled loops that turn a site's rows into whole numbers and add them up.

What a row adds depends on that row and the question alone, so a sum is the same however the rows are dealt to sites.
"""

import numpy as np
from numba import njit

from fedids.compiling.jit import jitted
from fedids.learners.trees import words
from fedids.learners.trees.forest import UNIT

# A table gives the same bits for every row, which a vectorised exponential does not promise.
_STEP = 4
_FALLING = np.exp(-np.arange(0, 24 * UNIT, _STEP) / UNIT).astype(np.float32)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_pack = njit(words.pack)


@jitted
def _mix(state: np.uint64, more: np.uint64) -> np.uint64:
    state = (state ^ more) * _ODD
    return state ^ (state >> np.uint64(32))


@jitted
def hash_rows(bits: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(bits)):
        state = _ODD
        for field in range(bits.shape[1]):
            state = _mix(state, np.uint64(bits[row, field]))
        hashes[row] = state


@jitted
def predict(sums: np.ndarray, present: np.ndarray, chances: np.ndarray) -> None:
    """A sigmoid for one output, and for more a softmax over those that are present."""
    outputs, last = sums.shape[1], len(_FALLING) - 1
    for row in range(len(sums)):
        if outputs == 1:
            odds = _FALLING[min(abs(int(sums[row, 0])) // _STEP, last)]
            chances[row, 0] = (np.float32(1) if sums[row, 0] > 0 else odds) / (np.float32(1) + odds)
            continue
        top, total = -(2**31), np.float32(1e-30)
        for output in range(outputs):
            top = max(top, sums[row, output] if present[output] else top)
        for output in range(outputs):
            odds = _FALLING[min(abs(top - sums[row, output]) // _STEP, last)] if present[output] else np.float32(0)
            chances[row, output] = odds
            total += odds
        for output in range(outputs):
            chances[row, output] *= np.float32(1) / total


@jitted
def squared_error(chances: np.ndarray, labels: np.ndarray, output_of: np.ndarray, weights: np.ndarray) -> int:
    total = 0
    for row in range(len(chances)):
        error, own = 0.0, output_of[labels[row]]
        for output in range(chances.shape[1]):
            error += (chances[row, output] - (output == own)) ** 2
        total += int(error * weights[labels[row]] * words.LEAF_SCALE)
    return total


@jitted
def judge(attack: np.ndarray, kinds: np.ndarray, labels: np.ndarray, chosen: np.ndarray, by_class: np.ndarray) -> None:
    """Fills in a confusion matrix and, for each class, its right and wrong verdicts and its log loss."""
    for row in range(len(labels)):
        label, chance, likeliest = labels[row], np.float64(attack[row, 0]), 0
        for output in range(kinds.shape[1]):
            likeliest = output if kinds[row, output] > kinds[row, likeliest] else likeliest
        chosen[label, 1 + likeliest if chance * kinds[row, likeliest] > 1 - chance else 0] += 1
        by_class[label, 0 if (chance > 0.5) == (label > 0) else 1] += 1
        by_class[label, 2] -= np.log((chance * kinds[row, label - 1] if label else 1 - chance) + 1e-12)


@jitted
def round_gradients(
    chances: np.ndarray,
    labels: np.ndarray,
    hashes: np.ndarray,
    members: np.ndarray,
    scaled_weights: np.ndarray,
    own: np.ndarray,
    salt: np.uint64,
    rows: np.ndarray,
    packed: np.ndarray,
) -> tuple[int, int]:
    """The rows that count in telling the outputs in `members` from the rest, and their words.

    `own` says which labels belong to the group. Each row rounds up or down by a draw from its hash, so sums stay fair
    and most rows that are already learnt round to nothing. Returns how many are left, and the size of their gradients.
    """
    count = size = 0
    for row in range(len(chances)):
        chance, label = 0.0, labels[row]
        for output in members:
            chance += chances[row, output]
        chance = min(chance, 1.0)
        draw = np.int64(_mix(_mix(hashes[row], salt), _ODD) >> np.uint64(40)) / (1 << 24)
        gradient = int((1 - chance if own[label] else chance) * scaled_weights[label] + draw)
        hessian = int(chance * (1 - chance) * scaled_weights[label] + draw)
        rows[count] = row
        packed[count] = _pack(-gradient if own[label] else gradient, hessian, 1)
        count += gradient > 0
        size += gradient
    return count, size


@jitted
def add_histograms(
    bins: np.ndarray,
    reached: np.ndarray,
    rows: np.ndarray,
    packed: np.ndarray,
    counts: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """One histogram for each of the leaves `nodes` and each group. `starts` gives the first bin of each cell."""
    slots = np.full(256, -1, np.int64)
    for slot in range(len(nodes)):
        slots[nodes[slot]] = slot
    fields, cells = _cells_of_bins(starts, bins.shape[1])
    asked = np.empty(rows.shape[1] + 1, np.uint32)
    for group in range(len(counts)):
        # Picking the rows out first, without a branch, spares the processor a wrong guess at every other row.
        count = 0
        for i in range(counts[group]):
            asked[count] = i
            count += slots[reached[rows[group, i]]] >= 0
        for i in asked[:count]:
            row, word = rows[group, i], packed[group, i]
            node = np.uint32(slots[reached[row]])
            for field in fields:
                histograms[node, group, cells[field, bins[row, field]]] += word


@jitted
def _cells_of_bins(starts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The fields that have cells, and for those the cell of each bin."""
    fields, cells, used = np.empty(width, np.uint32), np.empty((width, 256), np.uint32), 0
    for cell in range(len(starts)):
        field, low = starts[cell] >> 8, starts[cell] & 255
        if low == 0:
            fields[used] = field
            used += 1
        end = starts[cell + 1] & 255 if cell + 1 < len(starts) else 0
        for place in range(low, end or 256):
            cells[np.uint32(field), np.uint32(place)] = cell
    return fields[:used], cells


@jitted
def add_leaves(
    chances: np.ndarray,
    labels: np.ndarray,
    output_of: np.ndarray,
    weights: np.ndarray,
    reached: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The gradient and the Hessian of every output in every leaf, from all the rows."""
    for row in range(len(chances)):
        leaf, own, weight = reached[row], output_of[labels[row]], weights[labels[row]] * words.LEAF_SCALE
        for output in range(chances.shape[1]):
            chance = np.float64(chances[row, output])
            sums[leaf, 0, output] += np.int64((chance - (output == own)) * weight)
            sums[leaf, 1, output] += np.int64(chance * (1 - chance) * weight)
