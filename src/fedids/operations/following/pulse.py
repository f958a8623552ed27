"""Keeping one follower's health up to date, and noticing when its sensor falls quiet."""

import logging
import math
import time

from fedids.flows.table import Flows
from fedids.operations.detecting.monitor import Monitor
from fedids.operations.following.feed import Feed
from fedids.operations.health import HEARTBEAT_SECONDS, Health, sensors

log = logging.getLogger("fedids")


class Pulse:
    def __init__(self, monitor: Monitor, feed: Feed) -> None:
        self._monitor, self._feed = monitor, feed
        self.health = Health(feed.name, monitor.keeper.sensor)
        for earlier in sensors(monitor.store.db):
            if earlier.log == feed.name:
                self.health.last_flow, self.health.last_read = earlier.last_flow, earlier.last_read
        # On a clock that nobody sets, and from the start: time without a follower is no silence of the sensor.
        self._last_flows = time.monotonic()
        self._overdue = False
        self._saved: Health | None = None

    def see(self, flows: Flows) -> None:
        health = self.health
        if health.quiet:
            log.info("%s has flows again.", health.log)
        health.quiet, health.last_read, self._last_flows = False, time.time(), time.monotonic()
        end = flows.about["end"][-1] if "end" in flows.about else None
        if end is not None and math.isfinite(end):
            health.last_flow = end

    def fell_quiet(self) -> float | None:
        """When the silence began, the first time that it is found to be too long."""
        limit, silence = 60 * self._monitor.options.quiet_after, time.monotonic() - self._last_flows
        # Twice in a row, so that a process which was suspended first reads what has come meanwhile.
        was_overdue, self._overdue = self._overdue, 0 < limit < silence
        if self.health.quiet or not (was_overdue and self._overdue):
            return None
        self.health.quiet = True
        return self.health.last_read or time.time() - silence

    def beat(self, stopped: bool = False) -> None:
        """Store the health if it has changed, or if it is time to show that the follower lives."""
        health, monitor = self.health, self._monitor
        health.sensor, health.site = monitor.keeper.sensor, monitor.judge.detector.site
        health.detector, health.flows = monitor.judge.name, monitor.flows
        health.behind = 0 if stopped else self._feed.behind()
        health.stopped = stopped
        if health != self._saved or not 0 <= time.time() - health.heartbeat < HEARTBEAT_SECONDS:
            with monitor.store.writing():
                health.save(monitor.store.db)
            self._saved = Health(**vars(health))
