"""A hybrid's threshold and usual values, from its site's own normal flows."""

import numpy as np

from fedids.detection.budget import budgeted
from fedids.detection.calibration import calibrate, histogram
from fedids.detection.consensus import Consensus
from fedids.detection.detector import Calibration, Detector
from fedids.detection.profile import Profile
from fedids.detection.thresholds import resolves
from fedids.federation.site.holding import Holding
from fedids.federation.site.rows import planned_rows
from fedids.federation.site.unlabelled.peaks import own_normal, own_peaks
from fedids.learners import grid
from fedids.learners.interface import Plan
from fedids.learners.rows import MOST_ROWS, Rows

_PROFILE_ROWS = 100


def calibrated(plan: Plan, holding: Holding, detector: Detector) -> Detector:
    """A site with too few normal flows keeps what `detector` has, which is the federation's."""
    recipe = plan.recipe
    notes = list(detector.notes)
    if recipe.data.planted:
        return _within_budget(holding, detector, recipe.scoring.alert_budget)
    trained = planned_rows(plan, holding, holding.train)
    labelled = recipe.needs_labels and (trained.labels >= 0).any()
    held_out = holding.validation
    if recipe.needs_labels and not labelled:
        # Nothing here was trained on, so every row can calibrate.
        held_out = np.union1d(holding.train, holding.validation)
        notes.append("It has no labels, so its threshold takes all its flows to be normal.")

    def normal(rows: Rows) -> np.ndarray:
        return rows.where(rows.labels == 0 if labelled else rows.labels <= 0).sample(MOST_ROWS)[0]

    calibration = _with_profile(detector, normal(trained))
    benign = histogram(detector.score(normal(planned_rows(plan, holding, held_out))).margins)
    if resolves(benign, recipe.scoring.alert_fpr):
        calibration = calibrate(calibration, recipe, benign)
    else:
        notes.append("Too few benign validation flows for a threshold of its own, so it takes the federation's.")
    return detector.replace(calibration=calibration, notes=tuple(notes))


def _within_budget(holding: Holding, detector: Detector, budget: float) -> Detector:
    peaks = own_peaks(holding, detector)
    calibration = _with_profile(detector, holding.flows.matrix(detector.fields, own_normal(holding)))
    if calibration.alert_rates is not None and peaks.resolves(budget):
        # A quiet log is no reason to alert on less evidence than other networks need.
        calibration = budgeted(calibration, np.maximum(calibration.alert_rates, peaks.rates), budget)
    return detector.replace(calibration=calibration)


def _with_profile(detector: Detector, normal: np.ndarray) -> Calibration:
    if len(normal) < _PROFILE_ROWS:
        return detector.calibration
    profile = Profile.of(grid.count(normal, detector.fields), detector.fields)
    return detector.calibration.replace(profile=profile._asdict())


def doubted(consensus: Consensus | None, detector: Detector, validation: Rows) -> list[str]:
    """A note for the operator, if the federation did not believe this site's benign labels."""
    if consensus is None:
        return []
    values, labels = validation.sample(MOST_ROWS)
    if not (count := consensus.surely_wrong(detector.score(values).margins, labels.clip(0))):
        return []
    return [
        f"{count:,} of its {(labels <= 0).sum():,} benign validation flows score as attacks do, far more than at other "
        "sites, so they have no part in the federation's threshold. Look for wrong labels or an unnoticed infection."
    ]
