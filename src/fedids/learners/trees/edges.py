"""Choosing the edges of bins from summed counts.

The fixed grid's cells are 1.6% wide, which cannot tell port 8080 from 8081, nor a packet of 1,448 bytes from one of
1,460. So a second sum counts the rows again, more finely, in each field's fullest cells.
"""

from collections.abc import Sequence

import numpy as np

from fedids.fields import Field
from fedids.learners import grid
from fedids.learners.trees.bins import BINS, Bins

# So many of a field's cells are cut into so many slices. With an odd number, zero lies in the middle of one.
SLICED_CELLS = 24
SLICES = 191
# A cell of few rows is not sliced, since a slice would give one row's value almost exactly.
_FEWEST_ROWS = 50
_EDGES = BINS - 2
_CENTRES = grid.centres(grid.count(np.zeros((0, 1), np.float32), [Field("", "")]))
GRID_CELLS = len(_CENTRES)


def fullest_cells(histogram: np.ndarray, fields: Sequence[Field]) -> np.ndarray:
    """For each field the cells to slice, with -1 for none."""
    counts = histogram[:, :-1] * grid.is_numeric(fields)[:, None]
    cells = np.argsort(-counts, axis=1, kind="stable")[:, :SLICED_CELLS]
    return np.where(np.take_along_axis(counts, cells, axis=1) >= _FEWEST_ROWS, cells, -1).astype(np.int64)


def count_slices(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The rows in each slice, with one row of counts for each cell that is sliced."""
    counts = [np.zeros((0, SLICES), np.int64)]
    for column, chosen in zip(values.T, cells, strict=True):
        chosen = chosen[chosen >= 0]
        slots = np.full(GRID_CELLS, len(chosen))
        slots[chosen] = np.arange(len(chosen))
        logs = grid.signed_log(column[~np.isnan(column)].astype(np.float64)).clip(_CENTRES[0], _CENTRES[-1])
        cell, within = np.divmod((((logs - _CENTRES[0]) * grid.FINE + 0.5) * SLICES).astype(np.intp), SLICES)
        found = np.bincount(slots[cell] * SLICES + within, minlength=(len(chosen) + 1) * SLICES)
        counts.append(found.reshape(-1, SLICES)[:-1])
    return np.concatenate(counts)


def fit_bins(histogram: np.ndarray, cells: np.ndarray, slices: np.ndarray, fields: Sequence[Field]) -> Bins:
    """From the counts of all sites' training rows on the grid, and in the slices of `cells`."""
    edges = np.full((len(fields), BINS - 1), np.inf, np.float32)
    missing = np.zeros(len(fields), np.uint8)
    by_field = np.split(slices, (cells >= 0).sum(axis=1).cumsum())
    for i, field in enumerate(fields):
        counts = histogram[i, :-1]
        if field.vocabulary is None:
            own, usual = _numeric(counts, cells[i][cells[i] >= 0], by_field[i])
        else:
            own = np.arange(min(len(field.vocabulary), _EDGES)) + 0.5
            usual = float(counts.argmax())
        edges[i, : len(own)] = own
        if not histogram[i, -1]:
            missing[i] = 1 + np.searchsorted(own, usual)
    return Bins(edges, missing, unseen_categories(histogram, fields))


def unseen_categories(histogram: np.ndarray, fields: Sequence[Field]) -> np.ndarray:
    """The field and the bin of each category that has no rows. "Any other word" is a category too."""
    found = []
    for i, field in enumerate(fields):
        if field.vocabulary is not None:
            last = min(len(field.vocabulary), _EDGES)
            counts = np.append(histogram[i, :last], histogram[i, last:-1].sum())
            found += [(i, 1 + code) for code in np.flatnonzero(counts == 0)]
    return np.array(found, np.uint16).reshape(-1, 2)


def _numeric(counts: np.ndarray, sliced: np.ndarray, slices: np.ndarray) -> tuple[np.ndarray, float]:
    """The edges and the median. Each edge lies halfway through the gap between two cells or slices that hold rows."""
    whole = np.setdiff1d(np.flatnonzero(counts > 0), sliced)
    cell, within = np.nonzero(slices > 0)
    # Places are counted in slices from the grid's lowest line.
    starts = np.concatenate([whole * SLICES, sliced[cell] * SLICES + within])
    ends = starts + np.repeat([SLICES, 1], [len(whole), len(cell)])
    order = np.argsort(starts)
    starts = starts[order]
    ends = ends[order]
    rows = np.concatenate([counts[whole], slices[cell, within]])[order]
    if not len(rows):
        return np.zeros(0), 0.0
    below = grid.quantile_bins(rows, _EDGES)[:-1]
    median = grid.median_bin(rows)
    places = np.append(ends[below] + starts[below + 1], starts[median] + ends[median]) / 2
    values = grid.signed_exp(_CENTRES[0] + (places / SLICES - 0.5) / grid.FINE)
    return values[:-1], float(values[-1])
