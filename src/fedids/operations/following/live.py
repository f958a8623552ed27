"""Scoring a log as it grows, or standard input as it comes, and announcing each alert at once."""

import gc
import logging
import math
import time
import uuid
from collections.abc import Callable
from contextlib import closing

from fedids.flows.stream import Batch
from fedids.operations import health
from fedids.operations.alerts.alert import Alert
from fedids.operations.delivery import outbox
from fedids.operations.detecting.monitor import Monitor
from fedids.operations.following.feed import Feed
from fedids.operations.following.lines import Lines
from fedids.operations.following.pulse import Pulse

TICK_SECONDS = 1.0
_PRUNE_SECONDS = 3600
# After so long without a line, a one-way record waits no more for its reply.
_FLUSH_SECONDS = 60
_DRIFT_FLOWS = 10_000
log = logging.getLogger("fedids")


class Watch:
    """A signal handler may set `stopping` or `reloading`. They take effect between two batches."""

    def __init__(self, monitor: Monitor, feed: Feed, reload: Callable[[Monitor, Feed], None]) -> None:
        self.monitor, self.feed, self._reload = monitor, feed, reload
        self.pulse = Pulse(monitor, feed)
        self.stopping = self.reloading = False
        # The store remembers what a log's follower has printed. Each pipe is printed afresh.
        self._printed = f"printed {uuid.uuid4().hex if feed.is_piped else feed.name}"
        self._unsaved = True
        self._last_lines = time.monotonic()
        self._next_tick = self._next_prune = 0.0

    def run(self) -> None:
        """Until it is told to stop, standard input ends, or the alerts have nowhere to go."""
        monitor = self.monitor
        self._tick()
        monitor.judge.warm_up()
        # A search for garbage among the libraries' objects would delay an alert.
        gc.freeze()
        with closing(self.feed.lines()) as every:
            for lines in every:
                self._take_lines(lines)
                self.feed.checkpoints.work()
                self.stopping |= monitor.screen.closed and not monitor.goes_elsewhere
                if self.stopping:
                    break
                if self.reloading or time.monotonic() >= self._next_tick:
                    self._tick()
            if self.feed.is_piped:
                self._take(self.feed.stream.flush())
            self._save()
        monitor.outlets.block(monitor.store)
        monitor.warn_of_drift()

    def _take_lines(self, lines: Lines) -> None:
        if lines.opens or lines.moves:
            # The position must have every name under which alerts know a file, or a kill would leave them behind.
            with self.monitor.store.writing():
                self.monitor.keeper.rename_logs(lines.moves)
                self.feed.save()
        if lines.text or self.feed.stream.backlog:
            self._unsaved, self._last_lines = True, time.monotonic()
        for batch in self.feed.batches(lines):
            self._take(batch)

    def _take(self, batch: Batch | None) -> None:
        if batch is None:
            return
        monitor, (flows, values) = self.monitor, batch
        self._unsaved = True
        flagged = self.feed.placed(monitor.score(flows, values), flows)
        self.pulse.see(flows)
        if not flagged.is_empty():
            with monitor.store.writing():
                grown, holding = monitor.keeper.take(flagged, values, explain=True)
                # Another command, or this one before a kill, may have stored these and not announced them.
                held = monitor.keeper.alerts(list(set(holding) - {alert.id for alert in grown})) if holding else []
                monitor.keeper.save_reasons(monitor.keeper.explain(held))
                news = self._queue([alert for alert in (*held, *grown) if alert.priority >= monitor.least_priority])
            self._print(news)

    def _queue(self, alerts: list[Alert]) -> list[Alert]:
        """Part of the transaction that stores them. Gives those that are to be printed."""
        self.monitor.outlets.queue(self.monitor.store, alerts)
        return outbox.untold(self.monitor.store.db, self._printed, alerts)

    def _print(self, news: list[Alert]) -> None:
        if not news:
            return
        self.monitor.show(news)
        self.monitor.announced.update(alert.severity for alert in news)
        with self.monitor.store.writing():
            outbox.note_told(self.monitor.store.db, self._printed, news)

    def _tick(self) -> None:
        monitor, now = self.monitor, time.monotonic()
        if now - self._last_lines > _FLUSH_SECONDS:
            self._last_lines = math.inf
            self._take(self.feed.stream.flush())
        if self.reloading:
            self.reloading, self._next_prune = False, 0.0
            self._reload(monitor, self.feed)
        monitor.judge.refresh(self.feed.stream.use)
        self._save()
        self._raise_if_quiet()
        self.pulse.beat()
        monitor.outlets.block(monitor.store)
        if monitor.judge.drift.flows >= _DRIFT_FLOWS:
            monitor.warn_of_drift()
        if now >= self._next_prune:
            monitor.prune()
            self._next_prune = now + _PRUNE_SECONDS
        self._next_tick = time.monotonic() + TICK_SECONDS

    def _save(self) -> None:
        if self._unsaved:
            with self.monitor.store.writing():
                self.feed.save()
            self._unsaved = False

    def _raise_if_quiet(self) -> None:
        if (since := self.pulse.fell_quiet()) is None:
            return
        alert = health.quiet_alert(self.pulse.health, since)
        log.warning("%s", alert.message)
        with self.monitor.store.writing():
            self.monitor.keeper.add(alert)
            # Whatever the least severity, since no other alert can come from this sensor now.
            news = self._queue([alert])
        self._print(news)
