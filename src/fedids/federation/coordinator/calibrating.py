"""The global detector's thresholds, from sums over the sites."""

from typing import NamedTuple

import numpy as np

from fedids import starter
from fedids.detection import noised, runs
from fedids.detection.budget import budgeted, raised_rates
from fedids.detection.calibration import calibrate, even_odds
from fedids.detection.consensus import Consensus
from fedids.detection.detector import Calibration
from fedids.detection.tally import empty_tally
from fedids.detection.thresholds import BINS, class_offsets, resolves
from fedids.federation.coordinator.asking import Line
from fedids.federation.coordinator.review import agree_on_threshold
from fedids.federation.coordinator.state import State
from fedids.federation.privacy.accounting import noise_for
from fedids.federation.protocol.messages import Evaluate, Vote
from fedids.learners.interface import Model
from fedids.learners.sums import Expected, Total


class Calibrated(NamedTuple):
    calibration: Calibration
    consensus: Consensus | None
    notes: list[str]


def calibrated(line: Line, state: State, model: Model) -> Calibrated:
    if state.plan.recipe.private:
        return _under_privacy(line, state, model)
    if state.plan.recipe.data.planted:
        return _within_budget(line, state, model)
    plan, recipe = state.plan, state.plan.recipe
    alert_fpr = recipe.scoring.alert_fpr
    calibration = Calibration(profile=state.profile)

    def tally(calibration: Calibration, agreed: Consensus | None) -> Total:
        task = Evaluate(plan=plan, model=model, part="validation", calibration=calibration, consensus=agreed)
        return line.insist(task, Expected(empty_tally(len(plan.classes))), state.suspects)

    agreed = agree_on_threshold(line, state, Vote(plan=plan, model=model))
    sums = tally(calibration, agreed).sums
    if recipe.scoring.even_odds and recipe.needs_labels and (shift := even_odds(sums["margins"])):
        shifted = calibration.replace(shift=shift)
        # Masked sites refuse this second sum if one of them has dropped out since the first.
        if (total := tally(shifted, _moved(agreed, shift))).counted:
            calibration = shifted
            agreed = _moved(agreed, shift)
            sums = total.sums

    before = calibration.shift
    calibration = calibrate(calibration, recipe, sums["margins"][0])
    if recipe.scoring.class_thresholds:
        calibration = calibration.replace(offsets=class_offsets(sums["versus"]))
    notes = []
    if not resolves(calibration.benign, alert_fpr):
        notes.append(
            f"The {calibration.benign.sum():,} benign validation flows cannot resolve a false-positive rate "
            f"of {alert_fpr:g}, so more benign flows than that may raise an alert."
        )
    return Calibrated(calibration, _moved(agreed, calibration.shift - before), notes)


def _within_budget(line: Line, state: State, model: Model) -> Calibrated:
    """The starter's threshold, or the median of the sites' own if that is higher. No few sites can lift a median."""
    budget = state.plan.recipe.scoring.alert_budget
    expected = Expected({"thresholds": np.zeros(BINS + 1, np.int64)})
    votes = line.insist(Vote(plan=state.plan, model=model), expected, state.suspects).sums["thresholds"]
    rates = raised_rates(runs.load_global(starter.RUN).calibration, votes, budget)
    return Calibrated(budgeted(Calibration(profile=state.profile), rates, budget), None, [])


def _under_privacy(line: Line, state: State, model: Model) -> Calibrated:
    recipe = state.plan.recipe
    calibration = Calibration(profile=state.profile)
    total = line.insist(Vote(plan=state.plan, model=model), Expected({"margins": np.zeros(noised.SHAPE, np.int64)}))
    if not total.counted:
        return Calibrated(calibration, None, ["No site sent margins, so the global detector alerts at a score of 0.5."])
    benign = noised.benign_histogram(total.sums["margins"], noise_for(recipe).margins * len(total.counted) ** 0.5)
    note = "The alert threshold is estimated from noised counts, so its false-positive rate is approximate."
    return Calibrated(calibrate(calibration, recipe, benign), None, [note])


def _moved(agreed: Consensus | None, shift: float) -> Consensus | None:
    return agreed and agreed.replace(threshold=agreed.threshold - shift)
