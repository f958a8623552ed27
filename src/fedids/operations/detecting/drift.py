"""Warnings that the traffic is not what the detector was trained on."""

import numpy as np

from fedids.detection.detector import Detector
from fedids.fields import CONTEXT, ENRICHED

_LEAST_FLOWS = 500
_SAMPLE = 2048
# A band of values is new if it is this many times commoner now. A site may be a small part of a global profile.
_TIMES_HYBRID, _TIMES_GLOBAL = 5, 40
_NEW_SHARE = 0.25
_LEAST_FIELDS = 2


class Drift:
    """Counts flows by the bands of the detector's profile."""

    def __init__(self, detector: Detector) -> None:
        self.fields, self.times = detector.fields, _TIMES_HYBRID if detector.site else _TIMES_GLOBAL
        self.profile = detector.profile if detector.calibration.profile else None
        self.hosts = [i for i, field in enumerate(self.fields) if field.group == CONTEXT]
        self.clear()

    def clear(self) -> None:
        self.flows = self.sampled = self.without_context = 0
        self.counts = np.zeros(self.profile.shares.shape if self.profile else (1, 1))

    def see(self, values: np.ndarray, alerts: np.ndarray) -> None:
        step = len(values) // _SAMPLE + 1
        sample = values[::step]
        self.flows += len(values)
        self.sampled += len(sample)
        if self.hosts:
            self.without_context += int(np.isnan(sample[:, self.hosts]).all(axis=1).sum())
        if self.profile:
            # An attack is no drift: it has its alerts.
            self.counts += step * self.profile.tally(sample[~alerts[::step]])

    def warning(self) -> str | None:
        if 2 * self.without_context > self.sampled:
            return (
                "Most flows have no host context, as they lack times or are far out of order. Scans and floods may be "
                "missed. Give one sensor's log at a time, in the order in which it was written."
            )
        if self.profile is None or (normal := self.counts[0].sum()) < _LEAST_FLOWS:
            return None
        shares = self.counts / normal
        new = (shares * (shares > self.times * self.profile.shares)).sum(axis=1)
        moved = [self.fields[i] for i in np.argsort(-new) if new[i] > _NEW_SHARE]
        # Counts over earlier flows change with the hour of the day.
        drifted = [field.name for field in moved if field.group not in ENRICHED]
        if len(drifted) < min(_LEAST_FIELDS, len(self.fields)):
            return None
        return (
            f"This traffic has drifted from what the detector was trained on, most of all in {', '.join(drifted[:3])}. "
            "Its false-positive rate may not hold. Refresh it with `fedids adapt`."
        )
