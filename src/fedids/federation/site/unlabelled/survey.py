"""One pass over a site's log, which keeps the flows that are worth learning from and those that would raise alerts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fedids.detection.detector import Detector
from fedids.flows.context.behaviour.enricher import Behaviour
from fedids.flows.context.behaviour.fields import COLUMN, FIELDS
from fedids.flows.context.order import needs_sorting

_BLOCK = 1 << 18
# A conversation's flows are much alike. Its nth is kept with a chance of this many in n.
_FLOWS_KEPT = 4
# The same for the flows that the detector is unsure about, or that are known attacks. They have most to teach.
_HARD_FLOWS_KEPT = 60
UNSURE_MARGIN = -2
# In a larger log, the flows that are not hard are thinned out further.
_MOST_EASY_FLOWS = 400_000


class Survey(NamedTuple):
    """Some of a log's flows, about in the order of their ends."""

    # Row numbers in the log, and one row of behaviour fields for each.
    rows: np.ndarray
    values: np.ndarray
    # Which of them are part of the sample. The others are here only because they would raise an alert.
    sampled: np.ndarray
    margins: np.ndarray
    # The likeliest class of attack.
    kinds: pl.Series


def survey(
    about: pl.DataFrame, attacks: np.ndarray, screen: Detector | None, home: Sequence[str], rng: np.random.Generator
) -> Survey:
    """`attacks` marks the flows that are known to be attacks. Without a `screen`, no flow looks like one."""
    # In the order in which `detect` takes them, so that what it alerts on is what is set aside.
    order = np.arange(len(about))
    if needs_sorting(about, for_behaviour=True):
        order = about.select(pl.arg_sort_by("end", maintain_order=True)).to_series().to_numpy()
    behaviour, parts = Behaviour(home), []
    for first in range(0, len(about), _BLOCK):
        rows = order[first : first + _BLOCK]
        values = behaviour.step(about[rows])
        margins, kinds = judged(values, screen)
        hard = (margins > UNSURE_MARGIN) | attacks[rows]
        # Replies have no fields, so they are all the same row.
        nth = np.nan_to_num(values[:, COLUMN["flows"]], nan=100)
        chances = np.where(hard, _HARD_FLOWS_KEPT, _FLOWS_KEPT) / nth
        chances[~hard] = np.minimum(chances[~hard], 1) * min(_MOST_EASY_FLOWS / len(about), 1)
        sampled = rng.random(len(rows)) < chances
        kept = sampled | (margins > (screen.calibration.threshold if screen else np.inf))
        parts.append((rows[kept], values[kept], sampled[kept], margins[kept], kinds[kept]))
    rows, values, sampled, margins, kinds = map(np.concatenate, zip(*parts, strict=True))
    return Survey(rows, values, sampled, margins, pl.Series(screen.classes if screen else [""]).gather(kinds))


def judged(values: np.ndarray, detector: Detector | None) -> tuple[np.ndarray, np.ndarray]:
    """Each flow's margin, and the index of its likeliest class of attack. `values` has all the behaviour fields."""
    if detector is None:
        return np.full(len(values), -np.inf, np.float32), np.zeros(len(values), np.intp)
    scores = detector.score(values[:, [FIELDS.index(field) for field in detector.fields]])
    return scores.margins, 1 + scores.probabilities[:, 1:].argmax(axis=1)
