"""Flows above the threshold to alerts: one for each behaviour, for as long as it goes on.

Each flow is placed by what came before it and by nothing else. So the alerts are the same however a log is cut into
batches, and whenever the process is restarted.
"""

import hashlib
import heapq
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from fedids.detection import ranking
from fedids.fields import Field
from fedids.flows.parsing.cells import distinct_rows
from fedids.operations.alerts.alert import MANY, Alert
from fedids.operations.alerts.archive import Archive, Span
from fedids.operations.alerts.batch import READ, Batch
from fedids.operations.alerts.growth import Growth
from fedids.operations.alerts.preparing import prepared
from fedids.operations.alerts.summing import sum_up

# New alerts for each class and hour. As many again may open if they are busy, so that a flood hides no real attacker.
MOST_ALERTS = 500
BUSY_FLOWS = 5
_MOST_WAITING = 10_000
_HOUR = 3600
# How many of a behaviour's next flows are placed at once, at least and at most.
_SHORT_RUN, _LONG_RUN = 8, 4096


class Grouper:
    """With a `window`, an alert also ends where the clock passes a multiple of that many seconds.

    With an `archive`, it holds only the alerts that are growing now. Without one, `changed` keeps them all.
    """

    def __init__(
        self, window: int | None, site: str | None, sensor: str | None = None, archive: Archive | None = None
    ) -> None:
        self.window, self.site, self.sensor, self.archive = window, site, sensor, archive
        self.changed: dict[str, Alert] = {}
        self._spans: dict[str, list[Span]] = {}
        self._growing: dict[str, Growth] = {}
        self._touched: dict[str, Span] = {}
        self._opened: dict[tuple[int, str, str], int] = {}

    def add(self, flows: pl.DataFrame, values: np.ndarray, fields: Sequence[Field], threshold: float) -> list[Alert]:
        """Take flows with their `row`, `kind`, `margin` and `index` into `values`.

        Gives the alerts that are new, have become more severe, or have reached 10, 100... flows.
        """
        if flows.is_empty():
            return []
        flows = prepared(flows, values.take(flows["index"].to_numpy(), axis=0), fields, threshold)
        members = self._place(flows, values)
        sizes = [sum(map(len, runs)) for runs in members.values()]
        flows = flows[list(READ)]
        if len(members) > 1:
            flows = flows[np.concatenate([run for runs in members.values() for run in runs])]
        batch, news, earlier = Batch(flows, sizes), [], []
        for span, part in zip(members, batch.parts(), strict=True):
            growth = self._growth(span)
            alert = growth.alert
            before, severity = alert.flows, alert.severity
            growth.take(batch, part, values)
            sum_up(growth)
            earlier.append(before - part.start)
            self.changed[alert.id], self._touched[alert.id] = alert, span
            if not before or len(str(alert.flows)) > len(str(before)) or alert.severity != severity:
                news.append(alert)
        if self.archive and self.archive.detector:
            owners = np.arange(len(members)).repeat(sizes)
            numbers = np.array(earlier)[owners] + np.arange(len(flows))
            self.archive.note(flows, [span.alert for span in members], owners, numbers, values)
        return news

    def save(self) -> None:
        """Write what has changed, as part of the caller's transaction, and forget the alerts that have not."""
        assert self.archive
        self.archive.save([(span, self._growing[span.alert]) for span in self._touched.values()])
        self._spans = {span.behaviour: self._spans[span.behaviour] for span in self._touched.values()}
        self._growing = {name: self._growing[name] for name in self._touched}
        self.changed, self._touched, self._opened = {}, {}, {}

    def _place(self, flows: pl.DataFrame, values: np.ndarray) -> dict[Span, list[np.ndarray]]:
        """The places in `flows` that go to each alert, as runs.

        Behaviours meet only where alerts open, so those flows are taken in the order of the log, and the rest in runs.
        """
        seconds = self.window or _HOUR
        window = (pl.col("end") // seconds * seconds).cast(pl.Int64).fill_null(0)
        known = flows.select(*ranking.KEY, window=window, end=pl.col("end").fill_null(0))
        distinct, index = distinct_rows(known[[*ranking.KEY, *(["window"] if self.window else [])]].fill_null(""))
        keys = ["\x1f".join(map(str, row)) for row in distinct.rows()]
        order = np.argsort(index, kind="stable")
        ends, stops = known["end"].to_numpy()[order], np.bincount(index).cumsum().tolist()
        openings = _Openings(flows.with_columns(known["window"]), values)

        members = defaultdict(list)
        # For each behaviour: the place of its next flow, and where that and its last flow stand in `order`.
        coming = [(order.item(at), at, stop, key) for at, stop, key in zip([0, *stops], stops, keys, strict=False)]
        heapq.heapify(coming)
        while coming:
            place, at, stop, key = heapq.heappop(coming)
            span = self._find(key, ends.item(at)) or self._admit(key, ends.item(at), openings, place)
            after = at + 1
            if stop - after >= _SHORT_RUN and self._spans[key][-1:] == [span]:
                after += self._stretch(span, ends[after : min(stop, after + _LONG_RUN)])
            members[span].append(order[at:after])
            if after < stop:
                heapq.heappush(coming, (order.item(after), after, stop, key))
        return members

    @property
    def _quiet(self) -> float:
        return math.inf if self.window else ranking.QUIET_SECONDS

    def _stretch(self, span: Span, ends: np.ndarray) -> int:
        """What `_find` does for a behaviour's latest alert, for as many of these flows in a row as fit it."""
        earliest = np.minimum.accumulate(np.append(span.earliest, ends))
        latest = np.maximum.accumulate(np.append(span.latest, ends))
        fits = (earliest[:-1] - self._quiet <= ends) & (ends <= latest[:-1] + self._quiet)
        count = len(ends) if fits.all() else int(fits.argmin())
        span.earliest, span.latest = earliest.item(count), latest.item(count)
        return count

    def _find(self, behaviour: str, end: float) -> Span | None:
        """The latest alert of this behaviour that was not quiet for too long before or after `end`, stretched to it."""
        spans = self._spans.get(behaviour)
        if spans is None:
            spans = self._spans[behaviour] = self.archive.spans(behaviour) if self.archive else []
        quiet = self._quiet
        for span in reversed(spans):
            if span.earliest - quiet <= end <= span.latest + quiet:
                if end > span.latest:
                    span.latest = end
                elif end < span.earliest:
                    span.earliest = end
                return span
        return None

    def _admit(self, behaviour: str, end: float, openings: "_Openings", place: int) -> Span:
        """A new alert while there is room, and then the alert of `many`, so that a flood costs no attention."""
        actor, kind, scope, window = openings.about(place)
        room = window, kind, scope
        if room not in self._opened:
            self._opened[room] = self.archive.opened(*room) if self.archive else 0
        if self._opened[room] >= MOST_ALERTS:
            key = repr((MANY, kind, scope, self.window and window))
            many = self._find(key, end) or self._open(key, end, MANY, room, openings.identity(place))
            if not (self._is_busy(self._growth(many), behaviour) and self._opened[room] <= 2 * MOST_ALERTS):
                return many
        return self._open(behaviour, end, actor, room, openings.identity(place))

    def _is_busy(self, many: Growth, behaviour: str) -> bool:
        if len(many.waiting) >= _MOST_WAITING:
            many.waiting.clear()
        many.waiting[behaviour] = many.waiting.get(behaviour, 0) + 1
        return many.waiting[behaviour] >= BUSY_FLOWS

    def _open(self, behaviour: str, end: float, src: str | None, room: tuple[int, str, str], flow: tuple) -> Span:
        # Reading the same flows again gives the same id, so a repeat can be told from a new alert.
        text = repr((self.site, self.window, behaviour, flow))
        span = Span(hashlib.sha256(text.encode()).hexdigest()[:16], behaviour, end, end, stored=False)
        window, kind, scope = room
        alert = Alert(span.alert, window, kind, src, site=self.site, sensor=self.sensor, scope=scope)
        self._spans[behaviour].append(span)
        self._growing[alert.id] = Growth(alert)
        self._opened[room] += 1
        return span

    def _growth(self, span: Span) -> Growth:
        if span.alert not in self._growing:
            assert self.archive
            self._growing[span.alert] = self.archive.growth(span.alert)
        return self._growing[span.alert]


class _Openings:
    """Flows that may open an alert. Each is looked up only if it does."""

    def __init__(self, flows: pl.DataFrame, values: np.ndarray) -> None:
        self._about = flows[["actor", "kind", "scope", "window"]]
        self._identity = flows[["row", "index", "start", "end", "src_port", "dst", "dst_port"]]
        self._values = values

    def about(self, place: int) -> tuple:
        return self._about.row(place)

    def identity(self, place: int) -> tuple:
        row, index, start, end, *ends = self._identity.row(place)
        return (row, self._values[index].tolist()) if end is None else (start, end, *ends)
