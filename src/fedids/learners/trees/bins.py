"""Raw values as one byte each. Bin 0 is for missing values, and the others rise with the value."""

from typing import NamedTuple

import numpy as np

BINS = 256


class Bins(NamedTuple):
    # For each field, rising and padded with infinity. A value's bin is 1 plus the number of edges below it.
    edges: np.ndarray
    # The bin of a missing value: 0, or the median's if training never saw one, so that it says nothing.
    missing: np.ndarray
    # Rows of a field and a bin: the categories that training never saw. They count as missing, since a split would
    # send them wherever their neighbours in the vocabulary go.
    unseen: np.ndarray = np.zeros((0, 2), np.uint16)

    @property
    def sizes(self) -> np.ndarray:
        """How many bins each field has, with bin 0."""
        return np.isfinite(self.edges).sum(axis=1) + 2

    def columns(self, values: np.ndarray) -> np.ndarray:
        """The bins of some flows, with one row for each field. `routing.bin_values` is the compiled form."""
        found = np.empty(values.shape[::-1], np.uint8)
        for i, column in enumerate(values.T):
            found[i] = np.where(np.isnan(column), self.missing[i], 1 + np.searchsorted(self.edges[i], column))
        self.hide_unseen(found)
        return found

    def hide_unseen(self, columns: np.ndarray) -> None:
        """Moves flows from the bins of unseen categories to that of a missing value."""
        fields, bins = self.unseen.T
        for field in set(fields.tolist()):
            moved = np.arange(BINS, dtype=np.uint8)
            moved[bins[fields == field]] = self.missing[field]
            columns[field] = moved.take(columns[field])

    def check(self, fields: int) -> None:
        """Raises ValueError unless the compiled loops, which check no bounds, can safely use these bins."""
        edges, missing, unseen = self
        if edges.dtype != np.float32 or edges.shape != (fields, BINS - 1) or (edges[:, -1] != np.inf).any():
            raise ValueError("the edges of the bins do not match the fields")
        if missing.dtype != np.uint8 or missing.shape != (fields,):
            raise ValueError("the bins of missing values do not match the fields")
        if unseen.dtype != np.uint16 or unseen.shape[1:] != (2,) or (unseen >= (fields, BINS)).any():
            raise ValueError("the unseen categories do not match the fields")

    def middles(self, field: int) -> np.ndarray:
        """One value from each bin of a field, but for bin 0."""
        edges = self.edges[field, : self.sizes[field] - 2].astype(np.float64)
        if not len(edges):
            return np.zeros(1, np.float32)
        outer = np.abs(edges[[0, -1]]).clip(max=0.5)
        return np.concatenate([edges[:1] - outer[0], (edges[1:] + edges[:-1]) / 2, edges[-1:] + outer[1]]).astype("f4")
