"""What `explain` and `adapt` can learn from a network's insides."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fedids.fields import Field
from fedids.learners import grid
from fedids.learners.interface import Model
from fedids.learners.networks.encoding.encoder import MISSING, Encoder
from fedids.learners.networks.scoring import Scorer
from fedids.learners.networks.stored import Trained
from fedids.learners.scores import log_odds


def parts(model: Model) -> dict[str, Model]:
    trained = model.open(Trained)
    shared = trained.replace(own=None, mix=None)
    if trained.own is None:
        return {"global": model}
    if len(trained.own) > 1:
        # An ensemble has no one local model.
        return {"global": shared.model, "hybrid": model}
    return {"global": shared.model, "local": shared.replace(weights=trained.own[0]).model, "hybrid": model}


def saliency(model: Model, shift: float, flow: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The gradient at each encoded input, times the input's distance from the usual flow's, summed by field."""
    trained = model.open(Trained)
    scorer = Scorer.of(trained, shift)
    network = trained.network
    encoder = scorer.encoder
    inputs, usual_inputs = encoder._replace(projection=None).transform(np.stack([flow, usual]))

    def margin(x: jax.Array) -> jax.Array:
        # Neither rounded nor cut off, as a score is: either would flatten the gradient.
        projected = x if encoder.projection is None else x @ encoder.projection
        return log_odds(scorer.probabilities(network, projected[None]), jnp)[0]

    weights = np.nan_to_num(np.asarray(jax.jit(jax.grad(margin))(inputs))) * (inputs - usual_inputs)
    return weights if encoder.source is None else np.bincount(encoder.source, weights, len(flow))


def landmarks(model: Model, fields: Sequence[Field]) -> list[np.ndarray]:
    """The ends of each field's pieces, or its categories. A field that the encoder ignores has none."""
    encoder = Encoder(**model.open(Trained).encoder)
    source = np.arange(len(encoder.low)) if encoder.source is None else encoder.source
    found = []
    for i, field in enumerate(fields):
        lows = encoder.low[source == i].astype(np.float64)
        slopes = encoder.slope[source == i]
        if field.vocabulary is not None or not len(lows):
            found.append(np.where(lows == MISSING, np.nan, lows))
        elif encoder.logged is None:
            # Most fields have long tails, so most of these lie near the low end.
            found.append(lows + np.linspace(0, 1, 16) ** 4 / slopes)
        else:
            pieces = slopes > 0
            knots = np.concatenate([lows[pieces], lows[pieces] + 1 / slopes[pieces]])
            found.append(np.append(grid.signed_exp(knots), np.full((lows == MISSING).sum(), np.nan)))
    return found
