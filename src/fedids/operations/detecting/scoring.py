"""Flows to scored batches, with the detector that is current and a watch on how well it fits the traffic."""

import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fedids.detection import runs
from fedids.detection.budget import threshold_for_budget
from fedids.detection.detector import Detector, Scores
from fedids.detection.reasons import reasons
from fedids.detection.screening import screened
from fedids.detection.thresholds import checked_threshold
from fedids.errors import InputError
from fedids.fields import Field
from fedids.flows.table import Flows
from fedids.operations.detecting.company import Company
from fedids.operations.detecting.drift import Drift

_ABOUT = {
    "start": pl.Float64,
    "end": pl.Float64,
    "src": pl.String,
    "src_port": pl.Int32,
    "dst": pl.String,
    "dst_port": pl.Int32,
    "proto": pl.String,
    "handshake": pl.Boolean,
}
log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Scored:
    detector: Detector
    threshold: float
    # Each flow's `row` and `in_company`, and every column of _ABOUT, null where the source lacks it.
    about: pl.DataFrame
    values: np.ndarray
    scores: Scores

    @property
    def alerts(self) -> np.ndarray:
        return self.scores.margins > self.threshold

    def flagged(self) -> pl.DataFrame:
        """The flows above the threshold, each with its `kind`, its `margin` and its `index` into `values`."""
        rows = np.flatnonzero(self.alerts)
        # Above a low threshold the likeliest class may be benign. The alert then names the likeliest attack.
        classes = self.scores.classes[rows]
        classes[classes == 0] = self.scores.probabilities[rows[classes == 0], 1:].argmax(axis=1) + 1
        kinds = pl.Series("kind", self.detector.classes).gather(classes)
        # Rows are picked from a frame in one piece several times as fast, and grouping picks them again.
        about = self.about.filter(self.alerts).rechunk()
        return about.hstack([kinds, pl.Series("margin", self.scores.margins[rows]), pl.Series("index", rows)])


class Judge:
    """Scores flows with a run's detector, and takes up another that is put in its place."""

    def __init__(
        self, run: Path, site: str | None = None, max_fpr: float | None = None, budget: float | None = None
    ) -> None:
        self.run, self.site, self.max_fpr, self.budget = run, site, max_fpr, budget
        self._company = Company()
        self._tried = self._stamp()
        self._load(lambda fields: None)

    def score(self, flows: Flows, values: np.ndarray, first_row: int, every_flow: bool) -> Scored:
        """Without `every_flow`, only the flows above the threshold are sure to get a class."""
        scores = self.detector.score(values) if every_flow else screened(self.detector, values, self.threshold)
        rows = pl.int_range(first_row, first_row + len(flows), eager=True).alias("row")
        about = pl.DataFrame([rows, *flows.about])
        about = about.with_columns(in_company=self._company.see(about))
        lacking = (pl.lit(None, kind).alias(name) for name, kind in _ABOUT.items() if name not in about)
        scored = Scored(self.detector, self.threshold, about.with_columns(lacking), values, scores)
        self.drift.see(values, scored.alerts)
        return scored

    def warm_up(self) -> None:
        """Compile now what the first alert would wait for."""
        reasons(self.detector, np.zeros((1, len(self.detector.fields)), np.float32))

    def refresh(self, use_fields: Callable[[Sequence[Field]], None]) -> None:
        """Take up a replaced detector, unless it is damaged or `use_fields` refuses it."""
        try:
            if (stamp := self._stamp()) == self._tried:
                return
        except (InputError, OSError):
            # A run that is being swapped is absent for a moment.
            return
        self._tried = stamp
        try:
            self._load(use_fields)
            log.info("%s Took up the new detector in %s.", time.strftime("%F %T"), self.run)
        except (InputError, OSError) as error:
            log.warning("Keeping the old detector. %s", error)

    def _load(self, use_fields: Callable[[Sequence[Field]], None]) -> None:
        path = runs.detector_path(self.run, self.site)
        detector = Detector.load(path)
        threshold, content = self._threshold(detector), path.read_bytes()
        use_fields(detector.fields)
        self.detector, self.threshold, self.drift = detector, threshold, Drift(detector)
        # The detector's file, which the store keeps, and a name by which people can tell one from another.
        self.content = content
        self.name = f"{path.resolve()} {hashlib.sha256(content).hexdigest()[:12]}"

    def _threshold(self, detector: Detector) -> float:
        if self.max_fpr is not None and detector.calibration.alert_rates is not None:
            raise InputError("This detector has a budget of alerts and no false-positive rate. Use --budget.")
        if self.max_fpr is not None:
            return checked_threshold(detector.calibration.benign, self.max_fpr)
        if self.budget is not None:
            return threshold_for_budget(detector.calibration, self.budget)
        return detector.calibration.threshold

    def _stamp(self) -> tuple[int, int]:
        status = runs.detector_path(self.run, self.site).stat()
        return status.st_ino, status.st_mtime_ns
