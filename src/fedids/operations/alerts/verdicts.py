"""An operator's verdicts. Each covers the flows that its alert had when it was judged, and no later ones."""

import json
import math
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedids.detection import ranking
from fedids.fields import Field
from fedids.flows.table import Flows
from fedids.operations.alerts import tables
from fedids.operations.alerts.alert import Alert
from fedids.operations.alerts.units import counted

# So many flows stand with the verdict itself, for an alert whose flows the store does not keep.
_SAMPLE_FLOWS = 24
_FEW_DESTINATIONS = 20
_VERDICTS = """SELECT id, verdicts.flows, verdict, attack, kind, fields, sample
FROM verdicts JOIN alerts ON id = alert JOIN streams USING (stream) WHERE length(sample) ORDER BY id"""
_JUDGED_FLOWS = "SELECT sample, src, dst, dst_port, proto FROM flows WHERE alert = ? AND number < ? ORDER BY number"


@dataclass(frozen=True)
class Verdict:
    """An alert that an operator has marked, with all that the store has of the flows that were judged."""

    attack: bool
    kind: str
    fields: tuple[Field, ...]
    values: np.ndarray
    # The source, destination, port and protocol of its flows. Empty once the alert has outgrown the verdict.
    conversations: frozenset[tuple] = frozenset()

    def matrix(self, fields: Sequence[Field]) -> np.ndarray:
        return Flows("A marked alert", self.kind, self.fields, self.values, np.empty(0, np.int16)).matrix(fields)


class Mark(NamedTuple):
    attack: bool
    # When it was made, and how many flows the alert then had.
    marked: float
    flows: int
    # False once the alert has outgrown a verdict of false, and needs another look.
    stands: bool

    def words(self, flows_now: int) -> str:
        verdict = "true" if self.attack else "false"
        if flows_now != self.flows:
            verdict += f" at {counted(self.flows, 'flow')}"
        return verdict if self.stands else f"{verdict}, but it has grown since"


def mark(
    db: sqlite3.Connection, name: str, attack: bool | None, flows: int | None = None, priority: float | None = None
) -> bool:
    """Mark an alert, or with None take the mark back. Gives whether there is such an alert.

    `flows` and `priority` are those that the operator saw. The alert may have grown since.
    """
    # Writing first takes the lock, so that the alert cannot grow between the next two steps.
    db.execute("DELETE FROM verdicts WHERE alert = ?", (name,))
    alert = next(tables.select(db, "id = ?", name), None)
    if alert is None:
        return False
    if attack is not None:
        judged = alert.flows if flows is None else min(flows, alert.flows)
        kept = [flow[0] for flow in db.execute(_JUDGED_FLOWS, (name, judged))]
        spread = kept[:: math.ceil(len(kept) / _SAMPLE_FLOWS)] if kept else [alert.sample]
        record(db, alert, attack, judged, alert.priority if priority is None else priority, b"".join(spread))
    tables.renew_verdicts(db, [name])
    return True


def record(db: sqlite3.Connection, alert: Alert, attack: bool, flows: int, priority: float, sample: bytes) -> None:
    """Store a verdict with the limits within which it stands."""
    next_severity = min((least for least in ranking.SEVERITIES.values() if least > priority), default=math.inf)
    # A new destination may be another matter altogether, unless the alert is a sweep that has new ones all the time.
    destinations = alert.evidence.destination_count
    most_destinations = destinations if destinations < _FEW_DESTINATIONS else math.inf
    row = alert.id, attack, time.time(), flows, sample, next_severity, most_destinations
    db.execute("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def mark_of(db: sqlite3.Connection, name: str) -> Mark | None:
    query = "SELECT attack, marked, verdicts.flows, verdict FROM verdicts JOIN alerts ON id = alert WHERE alert = ?"
    if (row := db.execute(query, (name,)).fetchone()) is None:
        return None
    attack, marked, flows, in_force = row
    return Mark(bool(attack), marked, flows, stands=in_force is not None)


def read(db: sqlite3.Connection) -> list[Verdict]:
    """An alert comes back if a single one of its flows is missed, so a verdict brings every one that is kept."""
    verdicts = []
    for name, judged, in_force, attack, kind, text, sample in db.execute(_VERDICTS).fetchall():
        flows, fields = db.execute(_JUDGED_FLOWS, (name, judged)).fetchall(), stored_fields(text)
        values = np.frombuffer(b"".join(flow[0] for flow in flows) or sample, np.float32).reshape(-1, len(fields))
        conversations = frozenset(() if in_force is None else (flow[1:] for flow in flows))
        verdicts.append(Verdict(bool(attack), kind, fields, values, conversations))
    return verdicts


def stored_fields(text: str) -> tuple[Field, ...]:
    return tuple(
        Field(name, group, unit, None if words is None else tuple(words), *rest)
        for name, group, unit, words, *rest in json.loads(text)
    )
