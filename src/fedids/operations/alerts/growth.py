"""An alert that is taking flows, with the counts from which its evidence is drawn."""

import json
import time
from dataclasses import dataclass, field

import numpy as np
from pydantic_core import to_json

from fedids.detection import ranking
from fedids.operations.alerts.alert import Alert, Flow
from fedids.operations.alerts.batch import RECENT, TALLIES, Batch, Part
from fedids.operations.alerts.preparing import WEIGHT_UNIT
from fedids.operations.alerts.tally import Tally


@dataclass(slots=True)
class Growth:
    alert: Alert
    weight: int = 0
    sent: int | None = None
    received: int | None = None
    top: Flow | None = None
    recent: list[Flow] = field(default_factory=list)
    targets: Tally = field(default_factory=lambda: Tally(remembers=False))
    hosts: Tally = field(default_factory=Tally)
    ports: Tally = field(default_factory=Tally)
    # Counted only where the alert stands for several.
    sources: Tally = field(default_factory=Tally)
    # For the alert of `many`: the flows of each behaviour that has not yet earned an alert of its own.
    waiting: dict[str, int] = field(default_factory=dict)

    def take(self, batch: Batch, part: Part, values: np.ndarray) -> None:
        """Add this part of the batch."""
        alert = self.alert
        for name in TALLIES:
            if name != "sources" or alert.summed:
                getattr(self, name).add(batch.counted(name), part.start, part.stop, alert.flows)
        alert.flows += part.stop - part.start
        self.weight += part.weight
        self.sent = _plus(self.sent, part.sent)
        self.received = _plus(self.received, part.received)
        self.recent = (self.recent + part.recent)[-RECENT:]
        if part.top.margin > alert.margin:
            self.top = part.top
            alert.margin, alert.row, alert.log = part.top.margin, part.top.row, part.top.log
            alert.sample, alert.reasons = values[part.sample].tobytes(), None
        alert.handshakes += part.handshakes
        alert.first = min(_known(alert.first, part.first), default=None)
        alert.last = max(_known(alert.last, part.last), default=None)
        alert.priority = ranking.priority(alert.scope, self.weight / WEIGHT_UNIT, alert.margin)
        alert.seen = time.time()

    def as_json(self) -> str:
        tallies = [getattr(self, name).plain() for name in TALLIES]
        sums = self.weight, self.sent, self.received
        # Pydantic writes this several times as fast as the standard library.
        return to_json([sums, self.top, self.recent, tallies, self.waiting]).decode()

    @classmethod
    def from_json(cls, alert: Alert, text: str) -> "Growth":
        sums, top, recent, tallies, waiting = json.loads(text)
        growth = cls(alert, *sums)
        growth.top, growth.recent, growth.waiting = Flow(*top), [Flow(*flow) for flow in recent], waiting
        for (name, kinds), plain in zip(TALLIES.items(), tallies, strict=True):
            getattr(growth, name).restore(kinds, *plain)
        return growth


def _known(*values: float | None) -> list:
    return [value for value in values if value is not None]


def _plus(total: int | None, more: int | None) -> int | None:
    return total if more is None else more + (total or 0)
