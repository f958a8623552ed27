"""What `detect` does with each batch, whether of a whole file or of a followed log: score, silence and store."""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from fedids.detection.ranking import SEVERITIES
from fedids.flows.table import Flows
from fedids.operations.alerts import silences
from fedids.operations.alerts.alert import Alert
from fedids.operations.alerts.names import Names
from fedids.operations.detecting.options import STDIN, Options
from fedids.operations.detecting.scoring import Judge
from fedids.operations.detecting.screen import Screen
from fedids.operations.responding.outlets import Outlets
from fedids.operations.storing import pruning
from fedids.operations.storing.keeper import Keeper
from fedids.operations.storing.store import Store

_WARNING_SECONDS = 3600
log = logging.getLogger("fedids")


class Monitor:
    def __init__(self, options: Options, judge: Judge, outlets: Outlets, screen: Screen, store: Store, sensor: str):
        self.options, self.judge, self.outlets, self.screen, self.store = options, judge, outlets, screen, store
        self.keeper = Keeper(store, judge, options.window, options.sensor or sensor, bool(options.lasting_store))
        self.keeper.sensor_is_settled = bool(options.sensor)
        self.flows = self.flagged = self.silenced = 0
        # How many alerts of each severity a follower has announced.
        self.announced = Counter(dict.fromkeys(SEVERITIES, 0))
        self._names = Names([] if options.data == (STDIN,) else options.data)
        self._warned = -math.inf

    @property
    def goes_elsewhere(self) -> bool:
        """Whether the user has asked for alerts anywhere but on the screen."""
        return bool(self.options.store or self.outlets)

    @property
    def makes_alerts(self) -> bool:
        return self.goes_elsewhere or self.options.follow or not self.options.all

    @property
    def least_priority(self) -> float:
        """Of the alerts that are printed and sent."""
        return -math.inf if self.options.min_severity == "low" else SEVERITIES[self.options.min_severity]

    def score(self, flows: Flows, values: np.ndarray) -> pl.DataFrame:
        """Gives the flows that are above the threshold and not silenced."""
        for note in flows.notes:
            log.warning("%s: %s", flows.source, note)
        scored = self.judge.score(flows, values, self.flows, every_flow=self.options.all)
        self.flows += len(flows)
        if self.options.all and not self.screen.closed:
            with self.screen.printing() as printer:
                printer.flows(scored)
        if not scored.alerts.any():
            return pl.DataFrame()
        flagged = scored.flagged()
        if self.makes_alerts:
            flagged = self._names.label(flagged)
        kept = self.outlets.response.unsilenced(flagged, values, scored.detector.fields)
        kept = silences.unsilenced(self.store.db, kept, scored.detector.site)
        self.flagged += len(flagged)
        self.silenced += len(flagged) - len(kept)
        return kept

    def show(self, alerts: Sequence[Alert]) -> None:
        if alerts and not self.options.all and not self.screen.closed:
            with self.screen.printing() as printer:
                printer.alerts(list(alerts))

    def warn_of_drift(self) -> None:
        if time.monotonic() - self._warned > _WARNING_SECONDS and (warning := self.judge.drift.warning()):
            log.warning("%s", warning)
            self._warned = time.monotonic()
        self.judge.drift.clear()

    def prune(self) -> None:
        if self.options.keep:
            pruning.prune_store(self.store, self.options.keep)
            if self.options.run:
                pruning.prune_copies(self.options.run, self.options.keep)
