"""A site's own trees, grown on its own rows from the global model's logits."""

import numpy as np

from fedids.learners.interface import Local, Plan
from fedids.learners.trees.boosting import Booster
from fedids.learners.trees.fitting import asking, boost
from fedids.learners.trees.model import KIND, MARGIN, TreeModel
from fedids.learners.trees.progress import Progress
from fedids.learners.trees.questions import settings_of
from fedids.learners.trees.site import TreeSite

# A site that hardly saw normal traffic would call everything an attack, so it has no say in that.
_ENOUGH_BENIGN = 200
# Its rows cannot show what its trees cost on attacks that only others have seen. So they must lower its balanced error
# by this much to be kept.
_PRICE_OF_SAY = 0.005
_JUDGING_ROWS = 20_000
# A site's own trees are small, and soon stop.
_DEPTH = 4
_RATE = 0.3
_PATIENCE = 3


def own_trees(
    plan: Plan, local: Local, site: TreeSite, shared: TreeModel, shift: float, class_counts: np.ndarray
) -> TreeModel | None:
    """`class_counts` are the federation's. A site without validation rows cannot judge trees, and grows none."""
    settings = settings_of(plan)
    values, labels = local.validation.where(local.validation.labels >= 0).sample(_JUDGING_ROWS)
    if not (settings.hybrid_trees and len(labels) and len(local.train)):
        return None
    depth = min(_DEPTH, settings.tree_depth)
    settings = settings.changed(
        rounds=settings.hybrid_trees, tree_depth=depth, tree_rate=_RATE, tree_patience=_PATIENCE
    )
    counts = local.train.class_counts(len(plan.classes))
    progress = Progress.at_site(shared, counts, np.maximum(class_counts, counts), settings)
    if counts[0] < _ENOUGH_BENIGN or _balanced_error(shared, shift, values, labels) < _PRICE_OF_SAY:
        progress.courses[MARGIN] = progress.courses[MARGIN]._replace(growing=False)
    if not (labels > 0).any():
        progress.courses[KIND] = progress.courses[KIND]._replace(growing=False)
    hybrid = boost(Booster(settings, plan.fields, local.secret), progress, asking(site))
    if _balanced_error(hybrid, shift, values, labels) + _PRICE_OF_SAY > _balanced_error(shared, shift, values, labels):
        hybrid = hybrid._replace(margin=shared.margin)
    return hybrid.with_forests({part: own.after(shared.forests[part].trees) for part, own in hybrid.forests.items()})


def _balanced_error(model: TreeModel, shift: float, values: np.ndarray, labels: np.ndarray) -> float:
    wrong = (model.margins(values) > shift) != (labels > 0)
    return sum(wrong[side].mean() / 2 for side in (labels == 0, labels > 0) if side.any())
