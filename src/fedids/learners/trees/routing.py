"""Compiled loops that take flows to their leaves."""

from functools import lru_cache

import numpy as np

from fedids.compiling import compiled
from fedids.compiling.steps import LANES, add_lanes
from fedids.learners.trees.bins import BINS
from fedids.learners.trees.forest import FIELD, LEAF, LOW, MOST_SPLITS, SPAN

# Flows are binned and routed so many at a time, which the processor's caches can hold.
_BLOCK, _ROUTED = 1024, 4096
# The sign bit, in the upper half of a float32.
_SIGN = 1 << 15


def bin_values(values: np.ndarray, edges: np.ndarray, missing: np.ndarray, columns: np.ndarray, first: int) -> None:
    """Writes the bins of float32 `values` into `columns`, from its place `first` on."""
    values, edges, missing = map(np.ascontiguousarray, (values, edges, missing))
    _bin(values, values.view(np.uint32), edges, _edges_below(edges.tobytes()), missing, columns, first)


@lru_cache(maxsize=4)
def _edges_below(edges: bytes) -> np.ndarray:
    """For each field and each upper half of a float's bits, how many edges lie below every float that begins so."""
    # Adding zero turns -0 into 0. The last edge is infinite, and ends every search.
    halves = (np.frombuffer(edges, np.float32).reshape(-1, BINS - 1)[:, :-1] + np.float32(0)).view(np.uint32) >> 16
    # A negative float grows as its bits shrink, so those halves are counted backwards, and first.
    ranks = np.sort(np.where(halves < _SIGN, halves + _SIGN, 2 * _SIGN - 1 - halves).astype(np.int64))
    table = np.empty((len(ranks), 2 * _SIGN), np.uint8)
    for row, own in zip(table, ranks, strict=True):
        rising = np.arange(BINS - 1, dtype=np.uint8).repeat(np.diff(own, prepend=-1, append=2 * _SIGN - 1))
        row[:_SIGN] = rising[_SIGN:]
        row[_SIGN:] = rising[:_SIGN][::-1]
    return table


@compiled
def _bin(
    values: np.ndarray,
    bits: np.ndarray,
    edges: np.ndarray,
    edges_below: np.ndarray,
    missing: np.ndarray,
    columns: np.ndarray,
    first: int,
) -> None:
    for start in range(0, len(values), _BLOCK):
        stop = start + _BLOCK if start + _BLOCK < len(values) else len(values)
        for field in range(len(edges)):
            if_missing = missing[field]
            for row in range(np.uint64(start), np.uint64(stop)):
                value = values[row, field]
                below = np.uint64(edges_below[field, bits[row, field] >> np.uint32(16)])
                # Seldom is more than one edge left to pass, and the first is passed without a branch.
                below += np.uint64(edges[field, below] < value)
                while edges[field, below] < value:
                    below += np.uint64(1)
                # All ones for a missing value. A branch here would often be guessed wrong.
                mask = np.uint8(0) - np.uint8(value != value)
                columns[field, np.uint64(first) + row] = if_missing & mask | np.uint8(below + np.uint64(1)) & ~mask


@compiled
def _route_block(
    columns: np.ndarray, start: int, splits: np.ndarray, done: int | np.int64, reached: np.ndarray, entered: np.ndarray
) -> None:
    """Each split passes over all the flows. That is more tests than a walk needs, but one instruction does dozens.

    A third of the splits or more look at a leaf that no flow of the block has entered, and are passed over.
    """
    for earlier in range(done + 1):
        entered[earlier] = 1
    for i in range(done, len(splits)):
        leaf, low, span = np.uint8(splits[i, LEAF]), np.uint8(splits[i, LOW]), np.uint8(splits[i, SPAN])
        field, new, any_moved = splits[i, FIELD], np.uint8(i + 1), np.uint8(0)
        if leaf <= i and entered[leaf]:
            for row in range(np.uint64(len(reached))):
                within = np.uint8(columns[field, np.uint64(start) + row] - low) <= span
                moved = np.uint8(new * ((reached[row] == leaf) & within))
                reached[row] = moved if moved > reached[row] else reached[row]
                any_moved = np.uint8(any_moved | moved)
        entered[i + 1] = any_moved


def route(columns: np.ndarray, splits: np.ndarray, done: int, reached: np.ndarray) -> None:
    """Moves each flow on from the leaf that it had reached after the first `done` splits."""
    _route(np.ascontiguousarray(columns), splits, done, reached, np.empty(len(splits) + 1, np.uint8))


@compiled
def _route(columns: np.ndarray, splits: np.ndarray, done: int, reached: np.ndarray, entered: np.ndarray) -> None:
    for start in range(0, len(reached), _ROUTED):
        _route_block(columns, start, splits, done, reached[start : start + _ROUTED], entered)


def add_trees(columns: np.ndarray, sizes: np.ndarray, splits: np.ndarray, leaves: np.ndarray, sums: np.ndarray) -> None:
    """Adds each flow's leaves to its row of `sums`."""
    outputs = leaves.shape[1]
    # Several outputs are added LANES at a time, so they are filled up to a multiple of that.
    lacking = 0 if outputs == 1 else -outputs % LANES
    filled = np.pad(sums, ((0, 0), (0, lacking))) if lacking else sums
    leaves = np.pad(leaves, ((0, 0), (0, lacking))) if lacking else leaves
    assert leaves.dtype == np.int16 and sums.dtype == np.int32 and sums.shape[1] == outputs
    arrays = map(np.ascontiguousarray, (columns, sizes, splits, leaves))
    _add_trees(*arrays, filled, np.empty(_ROUTED, np.uint8), np.empty(MOST_SPLITS + 1, np.uint8))
    if lacking:
        sums[:] = filled[:, :outputs]


@compiled
def _add_trees(
    columns: np.ndarray,
    sizes: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
    room: np.ndarray,
    entered: np.ndarray,
) -> None:
    outputs = leaves.shape[1]
    for start in range(0, len(sums), _ROUTED):
        block = sums[start : start + _ROUTED]
        reached, first = room[: len(block)], 0
        for tree in range(len(sizes)):
            for row in range(len(block)):
                reached[row] = 0
            _route_block(columns, start, splits[first : first + sizes[tree]], np.int64(0), reached, entered)
            own = np.uint64(first + tree)
            if outputs == 1:
                for row in range(len(block)):
                    block[row, 0] += leaves[own + reached[row], 0]
            else:
                for row in range(len(block)):
                    total = np.int64(block.ctypes.data) + row * block.strides[0]
                    leaf = np.int64(leaves.ctypes.data) + (first + tree + reached[row]) * leaves.strides[0]
                    for lane in range(0, outputs, LANES):
                        add_lanes(total + 4 * lane, leaf + 2 * lane)
            first += sizes[tree]
