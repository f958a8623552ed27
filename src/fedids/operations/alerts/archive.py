"""What a grouper keeps in the store: its alerts, what they need to go on growing, and their flows."""

import hashlib
import sqlite3
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedids.operations.alerts import tables
from fedids.operations.alerts.alert import Flow
from fedids.operations.alerts.growth import Growth

# An alert's first flows are all kept. After those, 128 more are kept each time that it doubles.
ALL_KEPT = 1024
_KEPT_IN_A_DOUBLING = 128
_KEEP_FLOW = f"REPLACE INTO flows VALUES (?, ?, ?, ?{', ?' * len(Flow._fields)})"
_ADD_ACTIVITY = """INSERT INTO activity VALUES (?, ?, ?)
ON CONFLICT (alert, minute) DO UPDATE SET flows = flows + excluded.flows"""
_SAVE_GROWTH = """INSERT INTO growth VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (alert) DO UPDATE
SET earliest = excluded.earliest, latest = excluded.latest, state = excluded.state"""


@dataclass(slots=True, eq=False)
class Span:
    """The earliest and latest times at which a flow of one alert ended."""

    alert: str
    behaviour: str
    earliest: float
    latest: float
    stored: bool = True


class Archive:
    """One stream's part of a store. `detector` is the content of the detector's file; without it no flows are kept."""

    def __init__(self, db: sqlite3.Connection, stream: int, detector: bytes | None) -> None:
        self.db, self.stream, self.detector = db, stream, detector
        self._digest = None if detector is None else hashlib.sha256(detector).hexdigest()[:16]
        self._flows: list[tuple] = []
        self._activity: Counter[tuple[str, int]] = Counter()

    def spans(self, behaviour: str) -> list[Span]:
        """In the order in which their alerts opened."""
        query = (
            "SELECT alert, behaviour, earliest, latest FROM growth WHERE stream = ? AND behaviour = ? ORDER BY rowid"
        )
        return [Span(*row) for row in self.db.execute(query, (self.stream, behaviour))]

    def growth(self, alert: str) -> Growth:
        (state,) = self.db.execute("SELECT state FROM growth WHERE alert = ?", (alert,)).fetchone()
        return Growth.from_json(next(tables.select(self.db, "id = ?", alert)), state)

    def opened(self, window: int, kind: str, scope: str) -> int:
        query = 'SELECT count() FROM alerts WHERE stream = ? AND "window" = ? AND kind = ? AND scope = ?'
        return self.db.execute(query, (self.stream, window, kind, scope)).fetchone()[0]

    def note(
        self, flows: pl.DataFrame, alerts: list[str], owners: np.ndarray, numbers: np.ndarray, values: np.ndarray
    ) -> None:
        """Hold what is kept of these flows until `save`. Each comes with its alert's place and its number there."""
        minutes = flows.select(owner=pl.Series(owners), minute=pl.col("start").cast(pl.Int64) // 60).drop_nulls()
        for owner, minute, count in minutes.group_by("owner", "minute").len().rows():
            self._activity[alerts[owner], minute] += count
        kept = np.flatnonzero(_is_kept(numbers))
        rows = flows[["index", *Flow._fields]][kept].rows()
        for owner, number, (index, *flow) in zip(owners[kept].tolist(), numbers[kept].tolist(), rows, strict=True):
            self._flows.append((alerts[owner], number, self._digest, values[index].tobytes(), *flow))

    def save(self, changed: list[tuple[Span, Growth]]) -> None:
        db = self.db
        # An alert that was opened afresh takes the place of one with its id. Only the verdict stays.
        fresh = [(span.alert,) for span, _ in changed if not span.stored]
        for table in ("growth", "flows", "activity"):
            db.executemany(f"DELETE FROM {table} WHERE alert = ?", fresh)
        tables.save(db, self.stream, (growth.alert for _, growth in changed))
        for span, growth in changed:
            db.execute(
                _SAVE_GROWTH, (span.alert, self.stream, span.behaviour, span.earliest, span.latest, growth.as_json())
            )
            span.stored = True
        if self._flows and not db.execute("SELECT 1 FROM detectors WHERE digest = ?", (self._digest,)).fetchone():
            db.execute("INSERT INTO detectors VALUES (?, ?)", (self._digest, self.detector))
        db.executemany(_KEEP_FLOW, self._flows)
        db.executemany(_ADD_ACTIVITY, ((*key, count) for key, count in self._activity.items()))
        self._flows, self._activity = [], Counter()


def kept_flows(db: sqlite3.Connection, alert: str) -> list[Flow]:
    query = f"SELECT {tables.quoted(Flow._fields)} FROM flows WHERE alert = ? AND detector NOT NULL ORDER BY number"
    return list(map(Flow._make, db.execute(query, (alert,))))


def _is_kept(numbers: np.ndarray) -> np.ndarray:
    last_doubling = 2 ** np.log2(numbers.clip(ALL_KEPT)).astype(np.int64)
    return (numbers < ALL_KEPT) | (numbers % (last_doubling // _KEPT_IN_A_DOUBLING) == 0)
