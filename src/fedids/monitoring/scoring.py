"""Flows to scored batches, with the detector that is current and a watch on how well it fits the traffic."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from fedids.detection import runs
from fedids.detection.detector import Detector, Scores
from fedids.detection.thresholds import checked_threshold
from fedids.errors import InputError
from fedids.fields import CONTEXT, Field
from fedids.flows import context
from fedids.flows.read import Reading, read_batches
from fedids.flows.table import Flows
from fedids.monitoring.drift import Drift

# Host context is added here and not by the reader, so that it has a thread of its own and runs on across files.
READING = Reading(labelled=False, context=False)
_ABOUT = {"start": pl.Float64, "end": pl.Float64, "src": pl.String, "src_port": pl.Int32, "dst": pl.String}
_ABOUT |= {"dst_port": pl.Int32, "proto": pl.String, "handshake": pl.Boolean}
log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Scored:
    detector: Detector
    threshold: float
    # Each flow's `row`, and every column of _ABOUT, null where the source lacks it.
    about: pl.DataFrame
    values: np.ndarray
    scores: Scores

    @property
    def alerts(self) -> np.ndarray:
        return self.scores.margins > self.threshold


class Judge:
    """Scores flows with a run's detector, and takes up another that is put in its place."""

    def __init__(self, run: Path, site: str | None = None, max_fpr: float | None = None) -> None:
        self.run, self.site, self.max_fpr, self.rows = run, site, max_fpr, 0
        self._stamp = self._stat()
        self._use(runs.load_detector(run, site))

    def score(self, flows: Flows, values: np.ndarray) -> Scored:
        for note in flows.notes:
            log.warning("%s: %s", flows.source, note)
        about = pl.DataFrame([pl.int_range(self.rows, self.rows + len(flows), eager=True).alias("row"), *flows.about])
        lacking = (pl.lit(None, kind).alias(name) for name, kind in _ABOUT.items() if name not in about)
        scored = Scored(self.detector, self.threshold, about.with_columns(lacking), values, self.detector.score(values))
        self.rows += len(flows)
        self.drift.see(values, scored.alerts)
        return scored

    def refresh(self, flows: Flows | None) -> None:
        """Take up a replaced detector, unless it is damaged or cannot score such `flows`."""
        try:
            if (stamp := self._stat()) == self._stamp:
                return
        except (InputError, OSError):
            # A run that is being swapped is absent for a moment.
            return
        self._stamp = stamp
        try:
            detector = runs.load_detector(self.run, self.site)
            if flows is not None:
                values_of(flows, detector.fields, context.HostContext())
            self._use(detector)
            log.info("%s Took up the new detector in %s.", time.strftime("%F %T"), self.run)
        except (InputError, OSError) as error:
            log.warning("Keeping the old detector. %s", error)

    def _use(self, detector: Detector) -> None:
        known = detector.calibration
        self.threshold = known.threshold if self.max_fpr is None else checked_threshold(known.benign, self.max_fpr)
        self.detector, self.drift = detector, Drift(detector)

    def _stat(self) -> tuple[int, int]:
        status = runs.detector_path(self.run, self.site).stat()
        return status.st_ino, status.st_mtime_ns


def values_of(flows: Flows, fields: Sequence[Field], hosts: context.HostContext | np.ndarray) -> np.ndarray:
    """The values of `fields`. `hosts` gives the host context, or is it."""
    if not _takes_context(flows, fields):
        return flows.matrix(fields)
    counts = hosts if isinstance(hosts, np.ndarray) else hosts.step(flows.about)
    # Any field holds the counts' places, which spares a copy of the whole matrix.
    values = flows.matrix([flows.fields[0] if field.group == CONTEXT else field for field in fields])
    names = [field.name for field in context.FIELDS]
    places = [i for i, field in enumerate(fields) if field.group == CONTEXT]
    values[:, places] = counts.take([names.index(fields[i].name) for i in places], axis=1)
    return values


def read_values(paths: Sequence[str], fields: Sequence[Field]) -> Iterator[tuple[Flows, np.ndarray]]:
    """The batches of whole files and folders, in input order. The next is prepared while the caller works."""
    batches = _read_values(paths, fields)
    with ThreadPoolExecutor(1) as thread:
        ahead = thread.submit(next, batches, None)
        while (batch := ahead.result()) is not None:
            ahead = thread.submit(next, batches, None)
            yield batch


def _read_values(paths: Sequence[str], fields: Sequence[Field]) -> Iterator[tuple[Flows, np.ndarray]]:
    hosts, latest = context.HostContext(), 0.0
    for path in paths:
        batches = read_batches(path, READING)
        first, counts = next(batches), None
        if timed := _takes_context(first, fields):
            # A file that goes on where the last one ended is the same log, rotated.
            if (first.about["end"].head(1000).median() or 0) < latest:  # type: ignore[operator]
                hosts = context.HostContext()
            if not context.in_time_order(first.about) and (Path(path).is_file() or Path(path).is_dir()):
                counts = _sorted_context(path)
        for flows in chain([first], batches):
            yield flows, values_of(flows, fields, hosts if counts is None else counts[: len(flows)])
            counts = None if counts is None else counts[len(flows) :]
        if timed:
            latest = flows.about.select(pl.col("end").tail(1000).median()).item() or 0.0


def _takes_context(flows: Flows, fields: Sequence[Field]) -> bool:
    return any(field.group == CONTEXT for field in fields) and {"src", "dst", "end"} <= set(flows.about.columns)


def _sorted_context(path: str) -> np.ndarray:
    """The host context that each flow would have if the log were in order. This takes a pass of its own."""
    log.info("%s is not in the order of flow ends, so it is sorted in memory for host context.", path)
    about = pl.concat(flows.about.drop("start", "src_port", strict=False) for flows in read_batches(path, READING))
    about = about.with_row_index().sort("end", maintain_order=True)
    counts = np.empty((len(about), len(context.FIELDS)), np.float32)
    counts[about["index"].to_numpy()] = context.HostContext().step(about)
    return counts
