"""A run in memory."""

from collections.abc import Mapping
from dataclasses import dataclass

from fedids.detection.detector import Detector
from fedids.detection.figures import RunMetrics
from fedids.detection.loaded import LoadedDetector
from fedids.errors import InputError
from fedids.wording import counted, listed


@dataclass(frozen=True, repr=False)
class Run:
    """What `train` and `adapt` return. `metrics` holds what the run's metrics.json does."""

    metrics: RunMetrics
    shared: Detector
    hybrids: Mapping[str, Detector]

    def detector(self, site: str | None = None) -> LoadedDetector:
        """The global detector or, given a `site`, that site's hybrid."""
        if site is not None and site not in self.hybrids:
            raise InputError(f"The run has no site '{site}'. Its sites: {listed(self.hybrids)}.")
        return LoadedDetector(self.shared if site is None else self.hybrids[site])

    def __repr__(self) -> str:
        shape = f"{len(self.shared.classes)} classes, {counted(len(self.metrics['rounds']), 'round')}"
        return f"<Run: {self.shared.model.learner}, {shape}, sites {listed(self.hybrids, 3)}>"
