"""A detector as the Python API hands it out."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedids.detection.detector import Detector
from fedids.errors import InputError
from fedids.fields import ENRICHED
from fedids.flows.options import Reading
from fedids.flows.pipeline import with_context
from fedids.flows.table import Flows
from fedids.flows.values import read_values
from fedids.learners.scores import Scores
from fedids.wording import listed

# A table this short was most likely cut from a log.
_FEW = 100
log = logging.getLogger("fedids")


@dataclass(frozen=True, repr=False)
class LoadedDetector:
    """Each method takes a path, a list of paths, a frame or `Flows`, and gives one result a flow, in input order.

    Example:
        detector = fedids.load("runs/demo")
        print(detector.predict("runs/demo/synthetic/today.conn.log")[:5])
    """

    detector: Detector
    reading: Reading = field(default_factory=Reading)

    def __repr__(self) -> str:
        whose = f"hybrid of {self.detector.site}" if self.detector.site else "global"
        return f"<Detector: {self.detector.model.learner}, {whose}, classes {listed(self.classes, 5)}>"

    @property
    def classes(self) -> tuple[str, ...]:
        """The columns of `predict_proba`, with `benign` first."""
        return self.detector.classes

    @property
    def fields(self) -> list[str]:
        """The columns of `matrix`."""
        return [item.name for item in self.detector.fields]

    def matrix(self, data: Any) -> np.ndarray:
        """What the detector reads, with host context worked out: float32, and the input of its exported model."""
        return np.concatenate(list(self._values(data)))

    def predict(self, data: Any) -> np.ndarray:
        """The likeliest class of each flow."""
        return np.array(self.classes)[self._each(data, lambda scores: scores.classes)]

    def predict_proba(self, data: Any) -> np.ndarray:
        """One row for each flow, and one column for each of `classes`."""
        return self._each(data, lambda scores: scores.probabilities)

    def score(self, data: Any) -> np.ndarray:
        """From 0 to 1. Above 0.5, an attack is likelier than not."""
        return self._each(data, lambda scores: scores.attack)

    def alerts(self, data: Any) -> np.ndarray:
        """Whether each flow passes the alert threshold."""
        return self._each(data, lambda scores: scores.margins) > self.detector.calibration.threshold

    def explain(self, data: Any, row: int = 0, method: str = "saliency") -> dict[str, Any]:
        """Why one flow got its score: each field's weight, in log-odds of attack.

        Args:
            data: The whole log, since a flow's host context comes from the flows before it.
            row: The flow's number, from 0.
            method: `saliency`, or with the extra `explain`, `shap` or `lime`.
        """
        from fedids.detection.explanations import explain

        rows = 0
        with closing(self._values(data)) as batches:
            # A table is read to its end, where rows that are not flows come to light.
            for values in list(batches) if hasattr(data, "shape") else batches:
                if rows <= row < rows + len(values):
                    return explain(self.detector, values, row - rows, method) | {"row": int(row)}
                rows += len(values)
        raise InputError(f"There is no row {row}. The {rows:,} flows are rows 0 to {rows - 1}.")

    def _each(self, data: Any, part: Callable[[Scores], np.ndarray]) -> np.ndarray:
        return np.concatenate([part(self.detector.score(values)) for values in self._values(data)])

    def _values(self, data: Any) -> Generator[np.ndarray, None, None]:
        if isinstance(data, Flows):
            yield from with_context(data, self.detector.fields, self.reading.home).blocks(self.detector.fields)
            return
        rows = 0
        with closing(read_values([data], self.detector.fields, self.reading)) as batches:
            for flows, values in batches:
                rows += len(flows)
                yield values
        for note in flows.notes:
            log.warning("%s: %s", flows.source, note)
        if hasattr(data, "shape") and rows < _FEW and any(item.group in ENRICHED for item in self.detector.fields):
            log.warning("Host context is counted over these %d flows alone. Pass the whole log for its scores.", rows)
        if hasattr(data, "shape") and rows != len(data):
            raise InputError(
                f"Only {rows:,} of the table's {len(data):,} rows are flows, so results would not line up with "
                f"its rows. {' '.join(flows.notes)} Remove those rows, or pass fedids.read_flows(table)."
            )
