"""The baselines that a study can set beside a federation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedids.detection.calibration import histogram
from fedids.detection.detector import Calibration
from fedids.detection.thresholds import threshold_for
from fedids.federation.scoring import Scorable
from fedids.federation.simulation import Outcome
from fedids.federation.site.holding import Holding
from fedids.federation.site.rows import planned_rows
from fedids.learners.rows import MOST_ROWS, Rows
from fedids.learners.scores import Scores
from fedids.research.baselines import Models, train_baselines, train_matched
from fedids.research.splits import pool

_TREE_ROWS = 2_000_000

# From raw values to a probability for each class.
Probabilities = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Rival:
    """A model from outside the federation. It can be scored as a detector is, but not stored."""

    probabilities: Probabilities
    calibration: Calibration

    def score(self, values: np.ndarray) -> Scores:
        return Scores.of(self.probabilities(values).astype(np.float32))


def train_rivals(kinds: Sequence[str], holdings: Mapping[str, Holding], outcome: Outcome) -> Models:
    """The baselines that `kinds` names, in that order."""
    plan = outcome.state.plan
    models: Models = {}
    needs_local = "local" in kinds or "ensemble" in kinds
    if needs_local or "pooled" in kinds:
        models = train_baselines(holdings, outcome.state, needs_local)
    if "matched" in kinds:
        models |= train_matched(holdings, outcome.state)

    if "ensemble" in kinds or "trees" in kinds:
        whole = pool(holdings, plan.recipe, plan.fields)
        validation = planned_rows(plan, whole, whole.validation)
        benign, _ = validation.where(validation.labels == 0).sample(MOST_ROWS)
        rivals = {}
        if "ensemble" in kinds and "local" in models:
            rivals["ensemble"] = _ensemble(list(models["local"].values()))
        if "trees" in kinds:
            # It learns from labels, whatever the recipe's model does.
            train = planned_rows(plan, whole, whole.train)
            rivals["trees"] = _trees(train.where(train.labels >= 0), len(plan.classes), plan.seed)
        for kind, probabilities in rivals.items():
            models[kind] = dict.fromkeys(holdings, _calibrated(probabilities, benign, plan.recipe.scoring.alert_fpr))
    return {kind: models[kind] for kind in kinds if kind in models}


def _calibrated(probabilities: Probabilities, benign: np.ndarray, alert_fpr: float) -> Rival:
    """With its alert threshold set on benign validation rows, as a detector's is."""
    margins = Rival(probabilities, Calibration()).score(benign).margins if len(benign) else np.zeros(0)
    threshold = max(threshold_for(histogram(margins), alert_fpr), 0)
    return Rival(probabilities, Calibration(threshold=threshold))


def _ensemble(members: Sequence[Scorable]) -> Probabilities:
    return lambda values: np.mean([member.score(values).probabilities for member in members], axis=0)


def _trees(train: Rows, classes: int, seed: int) -> Probabilities:
    """The gradient boosting of scikit-learn, untuned."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    # Without the penalty, a rare class's leaves blow up. Early stopping would fail on a class of one row.
    trees = HistGradientBoostingClassifier(l2_regularization=1, early_stopping=False, random_state=seed % 2**32)
    values, labels = train.sample(_TREE_ROWS)
    present = ~np.isnan(values).all(axis=0)
    # Other cells have the other cores.
    with threadpool_limits(1, "openmp"):
        trees.fit(values[:, present], labels)

    def probabilities(rows: np.ndarray) -> np.ndarray:
        with threadpool_limits(1, "openmp"):
            return trees.predict_proba(rows[:, present]) @ np.eye(classes)[trees.classes_]

    return probabilities
