"""A batch of prepared flows, summed for each alert and ready for its tallies."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from fedids.operations.alerts.alert import Flow
from fedids.operations.alerts.counting import (
    CALLS,
    COLUMNS,
    FLOWS,
    KEY,
    MOST,
    NAME,
    ORIGIN,
    RECEIVED,
    SENT,
    USERS,
    WEIGHT,
)
from fedids.operations.alerts.tally import Counted, as_numbers, identities

# So many of an alert's latest flows are kept whole.
RECENT = 24
# The columns of each tally's key.
TALLIES = {
    "targets": pl.Schema({"dst": pl.String, "proto": pl.String, "dst_port": pl.Int64}),
    "hosts": pl.Schema({"dst": pl.String}),
    "ports": pl.Schema({"proto": pl.String, "dst_port": pl.Int64}),
    "sources": pl.Schema({"src": pl.String}),
}
# The columns that a batch reads.
READ = (*Flow._fields, "index", "weight", "handshake", "users", "calls")


class Part(NamedTuple):
    """What one alert's flows in a batch come to."""

    start: int
    stop: int
    weight: int
    sent: int | None
    received: int | None
    handshakes: int
    first: float | None
    last: float | None
    # The flow with the highest score, and its place in the values.
    top: Flow
    sample: int
    recent: list[Flow]


class Batch:
    """Prepared flows in which each alert's flows lie together. `sizes` says how many each alert has."""

    def __init__(self, flows: pl.DataFrame, sizes: Sequence[int]) -> None:
        self._flows = flows
        self._stops = np.cumsum(sizes)
        self._starts = self._stops - sizes
        self._lists: dict[str, list] = {}
        self._as_numbers: dict[str, np.ndarray] = {}
        self._counted: dict[str, Counted] = {}

    def parts(self) -> list[Part]:
        """For all alerts at once, since a call to NumPy or Polars costs more than most alerts' flows do."""
        flows, starts, stops = self._flows, self._starts, self._stops
        margins = flows["margin"].to_numpy()
        highest = np.flatnonzero(margins == np.maximum.reduceat(margins, starts).repeat(stops - starts))
        tops = highest[highest.searchsorted(starts)]
        latest = np.flatnonzero(np.arange(len(flows)) >= (stops - RECENT).repeat(stops - starts))
        recent = self._whole(latest)
        bounds = [*latest.searchsorted(starts).tolist(), len(latest)]
        columns = (
            starts.tolist(),
            stops.tolist(),
            *map(self._sums, ("weight", "sent", "received", "handshake")),
            self._extremes("start", np.fmin),
            self._extremes("end", np.fmax),
            self._whole(tops),
            flows["index"].to_numpy()[tops].tolist(),
            [recent[start:stop] for start, stop in pairwise(bounds)],
        )
        return list(map(Part._make, zip(*columns, strict=True)))

    def counted(self, tally: str) -> Counted:
        """The flows for one of TALLIES."""
        if tally not in self._counted:
            keys = self._flows[list(TALLIES[tally])]
            keys = keys.fill_null("") if tally == "sources" else keys
            rows = self._rows.copy()
            rows[:, KEY] = identities(map(self._key_numbers, keys))
            if tally == "targets":
                rows[:, USERS], rows[:, CALLS] = self._numbers("users"), self._numbers("calls")
                rows[:, NAME] = rows[:, ORIGIN] * (self._flows["name"] != "").fill_null(False).to_numpy()
            elif all(column.has_nulls() for column in keys):
                rows[:, FLOWS] = np.any([column.is_not_null().to_numpy() for column in keys], axis=0)
            names = self._list(self._flows["name"]) if tally == "targets" and rows[:, NAME].any() else []
            self._counted[tally] = Counted(rows, list(map(self._list, keys)), names)
        return self._counted[tally]

    @cached_property
    def _rows(self) -> np.ndarray:
        rows = np.zeros((len(self._flows), len(COLUMNS)), np.int64)
        rows[:, FLOWS] = 1
        rows[:, ORIGIN] = np.arange(1, len(rows) + 1)
        for column, name in (WEIGHT, "weight"), (SENT, "sent"), (RECEIVED, "received"):
            rows[:, column] = self._numbers(name).clip(-MOST, MOST)
        return rows

    def _list(self, column: pl.Series) -> list:
        if column.name not in self._lists:
            self._lists[column.name] = column.to_list()
        return self._lists[column.name]

    def _key_numbers(self, column: pl.Series) -> np.ndarray:
        if column.name not in self._as_numbers:
            self._as_numbers[column.name] = as_numbers(column)
        return self._as_numbers[column.name]

    def _numbers(self, name: str) -> np.ndarray:
        column = self._flows[name]
        return (column.fill_null(0) if column.has_nulls() else column).to_numpy().astype(np.int64, copy=False)

    def _whole(self, places: np.ndarray) -> list[Flow]:
        return list(map(Flow._make, self._flows[list(Flow._fields)][places].rows()))

    def _sums(self, name: str) -> list[int | None]:
        """None where no flow has a number. The halves are added apart, so that nothing overflows."""
        numbers = self._numbers(name)
        high, low = (np.add.reduceat(half, self._starts).tolist() for half in (numbers >> 32, numbers & 0xFFFFFFFF))
        known = np.logical_or.reduceat(self._flows[name].is_not_null().to_numpy(), self._starts).tolist()
        return [(upper << 32) + lower if has else None for upper, lower, has in zip(high, low, known, strict=True)]

    def _extremes(self, name: str, choose: np.ufunc) -> list[float | None]:
        times = choose.reduceat(self._flows[name].to_numpy(), self._starts).tolist()
        return [None if math.isnan(time) else time for time in times]
