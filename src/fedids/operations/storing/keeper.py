"""Flows above the threshold into a store's alerts, each flow once, beside any other command that does the same."""

import dataclasses
import json
import math
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from fedids.detection import ranking
from fedids.operations.alerts import explaining, tables
from fedids.operations.alerts.alert import MANY, Alert
from fedids.operations.alerts.archive import Archive
from fedids.operations.alerts.grouper import Grouper
from fedids.operations.detecting.scoring import Judge
from fedids.operations.storing.ledger import Ledger, fingerprinted
from fedids.operations.storing.store import Store

_HOLDING = """SELECT id FROM alerts WHERE stream = ?1 AND flows
AND (ended >= ?2 AND began <= ?3 OR ?4 AND "first" IS NULL)
AND (src IS NULL OR src IN (SELECT value FROM json_each(?5)))"""


class Keeper:
    """All methods that write belong inside `store.writing()`. A store that is not `lasting` ends with the command."""

    def __init__(self, store: Store, judge: Judge, window: int | None, sensor: str, lasting: bool) -> None:
        self.store, self.judge, self.window, self.sensor = store, judge, window, sensor
        self.ledger = Ledger(store.db) if lasting else None
        # Until it is, a log that turns out to be in the store goes on under the sensor that it has there.
        self.sensor_is_settled = False
        # How many flows the store counted already, and the sites as which they were scored.
        self.known = 0
        self.known_sites: set[str | None] = set()
        self._grouper: Grouper | None = None
        self._made_for: tuple = ()
        self._stream = self._version = 0

    def take(self, flows: pl.DataFrame, values: np.ndarray, explain: bool = False) -> tuple[list[Alert], list[str]]:
        """Gives the alerts that have grown, and the ids of those that held some of these flows already."""
        holding = []
        if self.ledger:
            flows = fingerprinted(flows, values)
            holders = self.ledger.holders(flows)
            for stream in np.unique(holders[holders > 0]).tolist():
                holding += self._meet(stream, flows.filter(holders == stream))
            flows = flows.filter(holders == 0)
        if flows.is_empty():
            return [], holding
        self.sensor_is_settled = True
        grouper = self._current_grouper()
        grouper.add(flows, values, self.judge.detector.fields, self.judge.threshold)
        grown = list(grouper.changed.values())
        if explain:
            explaining.explain(self.judge.detector, grown)
        grouper.save()
        if self.ledger:
            self.ledger.note(self._stream, flows)
        self._count_change(self._stream)
        self._version += 1
        return grown, holding

    def add(self, alert: Alert) -> None:
        """Store an alert that is not about flows, unless it is there."""
        if not self.alerts([alert.id]):
            tables.save(self.store.db, self.stream(), [alert])

    def rename_logs(self, moves: Sequence[tuple[str, str]]) -> None:
        """Each move is a file's old and new name."""
        if not moves:
            return
        db = self.store.db
        # In two steps, since one file's new name may be another's old one.
        steps = [(old, f"moving {old}") for old, _ in moves] + [(f"moving {old}", new) for old, new in moves]
        for (stream,) in db.execute("SELECT stream FROM streams WHERE sensor = ?", (self.sensor,)).fetchall():
            for old, new in steps:
                tables.rename_log(db, stream, old, new)
            self._count_change(stream)

    def has_alerts(self) -> bool:
        """Whether the store has any of this sensor."""
        return bool(self.store.db.execute("SELECT 1 FROM alerts WHERE sensor = ? AND flows", (self.sensor,)).fetchone())

    def alerts(self, ids: Sequence[str]) -> list[Alert]:
        """Highest priority first."""
        where = "id IN (SELECT value FROM json_each(?)) ORDER BY priority DESC, id"
        return list(tables.select(self.store.db, where, json.dumps(ids)))

    def ranked(self, ids: Iterable[str], least_priority: float = -math.inf) -> list[str]:
        query = "SELECT id FROM alerts WHERE id IN (SELECT value FROM json_each(?)) AND priority >= ?"
        rows = self.store.db.execute(f"{query} ORDER BY priority DESC, id", (json.dumps(list(ids)), least_priority))
        return [name for (name,) in rows]

    def explain(self, alerts: Sequence[Alert]) -> list[Alert]:
        """Work out the reasons that these lack, if they are this detector's to give. It writes nothing."""
        width = 4 * len(self.judge.detector.fields)
        lacking = [each for each in alerts if each.reasons is None and len(each.sample) == width]
        lacking = [each for each in lacking if each.site == self.judge.detector.site]
        explaining.explain(self.judge.detector, lacking)
        return lacking

    def save_reasons(self, alerts: Sequence[Alert]) -> None:
        # Another command may have found a higher flow meanwhile.
        query = "UPDATE details SET reasons = ? WHERE alert = ? AND sample = ?"
        self.store.db.executemany(query, ((alert.reasons, alert.id, alert.sample) for alert in alerts))

    def stream(self) -> int:
        detector, db = self.judge.detector, self.store.db
        key = self.sensor, detector.site, json.dumps([dataclasses.astuple(field) for field in detector.fields])
        query = "SELECT max(stream) FROM streams WHERE (sensor, site, fields) IS (?, ?, ?)"
        if db.execute(query, key).fetchone() == (None,):
            db.execute("INSERT INTO streams (sensor, site, fields) VALUES (?, ?, ?)", key)
        return db.execute(query, key).fetchone()[0]

    def _meet(self, stream: int, flows: pl.DataFrame) -> list[str]:
        """Take note of flows that `stream` counts already. Gives the alerts that they may be in."""
        db = self.store.db
        sensor, site = db.execute("SELECT sensor, site FROM streams WHERE stream = ?", (stream,)).fetchone()
        if not self.sensor_is_settled:
            self.sensor, self.sensor_is_settled = sensor, True
        self.known += len(flows)
        self.known_sites.add(site)
        ends = flows["end"].fill_nan(None)
        sources = json.dumps([MANY, ranking.INTERNET, *flows["src"].drop_nulls().unique()])
        return [name for (name,) in db.execute(_HOLDING, (stream, ends.min(), ends.max(), ends.has_nulls(), sources))]

    def _current_grouper(self) -> Grouper:
        """A grouper remembers the alerts that it saved last, so it is replaced once anyone else has changed them."""
        db, made_for = self.store.db, (self.judge.name, self.sensor, self.window)
        if made_for != self._made_for:
            self._made_for, self._stream, self._grouper = made_for, self.stream(), None
        (version,) = db.execute("SELECT version FROM streams WHERE stream = ?", (self._stream,)).fetchone()
        if self._grouper is None or version != self._version:
            archive = Archive(db, self._stream, self.judge.content if self.ledger else None)
            self._grouper = Grouper(self.window, self.judge.detector.site, self.sensor, archive)
            self._version = version
        return self._grouper

    def _count_change(self, stream: int) -> None:
        self.store.db.execute("UPDATE streams SET version = version + 1 WHERE stream = ?", (stream,))
