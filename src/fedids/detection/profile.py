"""What normal traffic looked like in training: the yardstick for an alert's reasons and for drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedids.fields import Field
from fedids.learners import grid

_EDGES = 15


class Profile(NamedTuple):
    # Each field's median or commonest category; NaN where it is usually missing.
    usual: np.ndarray
    # Upper limits of each field's bands, padded with infinity.
    edges: np.ndarray
    # The share of flows in each band, then above the last edge, then missing.
    shares: np.ndarray

    @classmethod
    def of(cls, histogram: np.ndarray, fields: Sequence[Field]) -> "Profile":
        logs = grid.centres(histogram)
        middles = grid.signed_exp(logs)
        tops = grid.signed_exp(logs + (logs[1] - logs[0]) / 2)
        usual = np.zeros(len(fields), np.float32)
        edges = np.full((len(fields), _EDGES), np.inf, np.float32)
        shares = np.zeros((len(fields), _EDGES + 2), np.float32)
        for i, (field, row) in enumerate(zip(fields, histogram, strict=True)):
            counts, missing = row[:-1], row[-1]
            numeric = field.vocabulary is None
            cuts = grid.quantile_bins(counts, _EDGES - 1)
            edges[i, : len(cuts)] = tops[cuts] if numeric else cuts + 0.5
            shares[i, : len(cuts)] = np.diff(counts.cumsum()[cuts], prepend=0)
            shares[i, -1] = missing
            # The grid is good to two digits.
            typical = float(f"{middles[grid.median_bin(counts)]:.2g}") if numeric else counts.argmax()
            usual[i] = np.nan if missing >= counts.sum() else typical
        return cls(usual, edges, shares / shares.sum(axis=1, keepdims=True).clip(1))

    def tally(self, values: np.ndarray) -> np.ndarray:
        """How many of these flows fall in each band of `shares`."""
        bands = [
            np.where(np.isnan(column), _EDGES + 1, np.searchsorted(edges, column))
            for edges, column in zip(self.edges, values.T, strict=True)
        ]
        return np.stack([np.bincount(band, minlength=_EDGES + 2) for band in bands])
