"""Teaching a detector the alerts that a site's operators have marked, for `adapt` and for each cycle."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedids.detection.detector import Detector
from fedids.errors import InputError
from fedids.fields import BEHAVIOUR
from fedids.learners.interface import Lesson
from fedids.operations.adapting.correction import Verdicts, corrected
from fedids.operations.alerts.verdicts import Verdict
from fedids.operations.storing.store import read_verdicts

# Tomorrow's flows of a harmless behaviour are not quite today's. Each of its numbers may differ by this factor.
_LEEWAY, _VARIANTS = 1.5, 2000
# A false alert is learnt if it comes within the one of the threshold, in log-odds, and ends the other below it.
_NEAR, _CLEAR = 1, 2
# The flows on which the detector is to keep its opinion.
_KEPT = 16_384
log = logging.getLogger("fedids")


def marked_in(path: Path) -> list[Verdict]:
    marked = read_verdicts(path)
    if marked:
        true = sum(verdict.attack for verdict in marked)
        log.info("Learning from the alerts marked in %s: %d true and %d false.", path, true, len(marked) - true)
    return marked


def reads_behaviour(detector: Detector) -> bool:
    return all(field.group == BEHAVIOUR for field in detector.fields)


def lessons_for(detector: Detector, marked: Sequence[Verdict]) -> Verdicts:
    """From those of the verdicts that have this detector's fields."""
    return as_lessons(_usable(marked, detector), detector)


def as_lessons(marked: Sequence[Verdict], detector: Detector) -> Verdicts:
    values = [verdict.matrix(detector.fields) for verdict in marked]
    true = np.repeat(np.array([verdict.attack for verdict in marked], bool), list(map(len, values)))
    return Verdicts(np.concatenate([np.empty((0, len(detector.fields)), np.float32), *values]), true)


def taught(detector: Detector, marked: Sequence[Verdict], flows: np.ndarray, rng: np.random.Generator) -> Detector:
    """The same detector if it has nothing to learn. `flows` show where a correction should stop."""
    usable = _usable(marked, detector) if detector.learner.correct else []
    if len(usable) < len(marked):
        log.warning(
            "%d marked alerts cannot be learnt, for lack of fields or of a correction.", len(marked) - len(usable)
        )
    lessons = as_lessons(usable, detector)
    if reads_behaviour(detector):
        for harmless in (each.matrix(detector.fields) for each in usable if not each.attack):
            detector = _excused(detector, harmless, lessons.values[lessons.true], flows, rng)
    return corrected(detector, lessons, flows, rng)


def outermost(values: np.ndarray) -> np.ndarray:
    """The flows that have some field's lowest or highest value. A missing one counts as the lowest."""
    filled = np.nan_to_num(values, nan=-np.inf)
    return values[np.union1d(filled.argmin(axis=0), filled.argmax(axis=0))]


def _excused(
    detector: Detector, harmless: np.ndarray, attacks: np.ndarray, flows: np.ndarray, rng: np.random.Generator
) -> Detector:
    """Without one false alert, on any day."""
    threshold, correct = detector.calibration.threshold, detector.learner.correct
    if correct is None or detector.score(harmless).margins.max() < threshold - _NEAR:
        return detector
    variants = np.concatenate([rng.choice(each, _VARIANTS // 2) for each in (harmless, outermost(harmless))])
    numbers = [field.vocabulary is None for field in detector.fields]
    variants[:, numbers] *= rng.choice([1 / _LEEWAY, 1, _LEEWAY], (_VARIANTS, sum(numbers)))
    values = np.concatenate([harmless, variants, attacks])
    attack = np.arange(len(values)) >= len(values) - len(attacks)
    margins = detector.score(values).margins
    goals = np.where(attack, margins, threshold - _CLEAR).astype(np.float32)
    lesson = Lesson(values, attack, goals, margins > goals, kept=rng.choice(flows, _KEPT))
    return detector.replace(model=correct(detector.model, detector.calibration.shift, lesson, rng))


def _usable(marked: Sequence[Verdict], detector: Detector) -> list[Verdict]:
    """An alert that a detector with other fields raised may lack this one's."""
    usable = []
    for each in marked:
        try:
            each.matrix(detector.fields)
        except InputError:
            continue
        usable.append(each)
    return usable
