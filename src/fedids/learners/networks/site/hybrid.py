"""A site's hybrid: the global network, a fine-tuned copy, and how much say the copy gets."""

import numpy as np

from fedids.learners.networks import batches
from fedids.learners.networks.loop import Guide, Position
from fedids.learners.networks.scoring import Scorer, blend
from fedids.learners.networks.site.view import View
from fedids.learners.networks.stored import Trained
from fedids.learners.scores import confusion, macro_f1

# With fewer training rows of a class than this, a site knows it no better than from the others.
_ENOUGH = 5
_ENOUGH_BENIGN = 200
# Naming an attack wrongly hides nothing, so here a site keeps a little say.
_SAY_IN_UNSEEN = 0.3
_PRICE_OF_SAY = 0.005
_MIXING_ROWS = 20_000
# Fine-tuning goes in three stages, at these shares of the recipe's rate.
_RATES = (0.5, 0.25, 0.05)


def fine_tune(view: View, weights: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    settings, rows = view.plan.recipe.network, view.resampled
    rng = np.random.default_rng([view.local.secret, 0])
    given = view.given(weights, class_counts, settings.rounds, previous=None)
    steps = -(-settings.own.hybrid_steps // len(_RATES))
    position = Position(weights)
    for share in _RATES:
        guide = Guide(view.device_encoder, np.float32(settings.local.rate * share), given)
        position = view.trainer.train(position, guide, batches.shuffled(rows, steps, settings.local.batch, rng))
    return position.weights if np.isfinite(position.weights).all() else weights


def mix_in(view: View, shared: Trained, shift: float, own: np.ndarray) -> Trained:
    """Choose the say of `own`, in whether a flow is an attack and in which, on the site's validation rows."""
    classes = shared.outputs
    weight = view.plan.recipe.network.own.hybrid_weight
    if weight or view.network.reconstructs:
        # An autoencoder has no labels to choose a weight by.
        return shared.replace(own=own, mix=np.full((2, classes), weight or 0.5, np.float32))
    counts = view.train.class_counts(classes) if len(own) == 1 else np.full(classes, _ENOUGH_BENIGN)
    known = counts >= _ENOUGH
    # A site that hardly saw normal traffic would call everything an attack, so it has no say in that.
    reach = np.array([known & (counts[0] >= _ENOUGH_BENIGN), np.where(known, 1, _SAY_IN_UNSEEN)], np.float32)
    values, labels = view.local.validation.sample(_MIXING_ROWS)

    def opinion(weights: np.ndarray) -> np.ndarray:
        return Scorer(view.device_encoder, weights, np.float32(shift)).predict(view.network, values)

    together = opinion(shared.weights)
    alone = np.mean([opinion(weights) for weights in own], axis=0)

    def mix(whether: float, which: float) -> np.ndarray:
        return reach * np.array([[whether], [which]], np.float32)

    def balanced_error(whether: float) -> float:
        wrong = (blend(together, alone, mix(whether, 0), np)[:, 0] < 0.5) != (labels > 0)
        return sum(wrong[side].mean() / 2 for side in (labels == 0, labels > 0) if side.any())

    def f1(which: float) -> float:
        chosen = blend(together, alone, mix(whether, which), np).argmax(axis=1)
        return macro_f1(confusion(labels, chosen, classes)) or 0

    # The site's rows cannot show what more say would cost on traffic that only others have seen, so it must earn it.
    whether = min((0, 0.25, 0.5, 0.75, 1), key=lambda say: balanced_error(say) + _PRICE_OF_SAY * say)
    return shared.replace(own=own, mix=mix(whether, max((1, 0.75, 0.5, 0), key=f1)))
