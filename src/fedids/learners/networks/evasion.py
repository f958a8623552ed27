"""Evasion attacks on a network's encoded inputs. The changed inputs need not be flows that anyone could send."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from fedids.learners.interface import Model
from fedids.learners.networks import batches
from fedids.learners.networks.compiling import compiled
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.loop import Guide, Position, Trainer
from fedids.learners.networks.network import Network, network_for
from fedids.learners.networks.objectives import Objective
from fedids.learners.networks.scoring import Scorer
from fedids.learners.networks.stored import Trained
from fedids.learners.rows import Rows
from fedids.learners.scores import log_odds
from fedids.recipes.layers import Layers

_BLOCK = 1024
_COPY_STEPS = 2000
_COPY_BATCH = 128


def without_encoder(model: Model, values: np.ndarray) -> tuple[Model, np.ndarray]:
    """The model as one that takes encoded inputs, and `values` encoded."""
    trained = model.open(Trained)
    inputs = Encoder(**trained.encoder).transform(values)
    return trained.replace(encoder=Encoder.identity(inputs.shape[1]).arrays()).model, inputs


def pushed(
    model: Model, shift: float, digits: int, inputs: np.ndarray, attack: np.ndarray, steps: int, strength: float
) -> np.ndarray:
    """The inputs, each pushed toward the wrong verdict by the gradient of the scores as they are given out."""
    trained = model.open(Trained)
    push = partial(_push, trained.network, steps, digits, Scorer.of(trained, shift))
    padded = np.pad(np.column_stack([inputs, attack]), ((0, -len(inputs) % _BLOCK), (0, 0)))
    blocks = [push(block[:, :-1], block[:, -1], strength) for block in padded.reshape(-1, _BLOCK, padded.shape[1])]
    return np.concatenate(blocks)[: len(inputs)]


def copy_of(verdicts: Callable[[np.ndarray], np.ndarray], inputs: np.ndarray) -> Model:
    """A model that an attacker can train from nothing but a detector's verdicts."""
    rng = np.random.default_rng(0)
    # Jittered queries show where the boundary runs between the real rows.
    jittered = [inputs + spread * inputs.std(axis=0) * rng.normal(size=inputs.shape) for spread in (0, 1)]
    queries = np.concatenate(jittered).astype(np.float32)
    rows = Rows.in_memory(queries, verdicts(queries).astype(np.int16))

    encoder = Encoder.identity(inputs.shape[1])
    layers = Layers()
    network = network_for("mlp", layers, encoder.width, 2)
    trainer = Trainer(Objective(network), optimiser="adam")
    drawn = batches.shuffled(rows, _COPY_STEPS, _COPY_BATCH, rng)
    weights = trainer.train(Position(network.initial(0)), Guide(encoder, np.float32(0.001)), drawn).weights
    return Trained(architecture="mlp", **layers.flat(), outputs=2, encoder=encoder.arrays(), weights=weights).model


@partial(compiled, static_argnums=(0, 1, 2))
def _push(
    network: Network, steps: int, digits: int, scorer: Scorer, x: jax.Array, attack: jax.Array, strength: float
) -> jax.Array:
    def wrongness(x: jax.Array) -> jax.Array:
        probabilities = scorer.probabilities(network, x)
        if digits:
            probabilities = jnp.round(probabilities, digits)
        # Log-odds, since a sure score has no gradient left.
        return log_odds(probabilities, jnp) @ (1 - 2 * attack)

    def step(_: int, moved: jax.Array) -> jax.Array:
        moved += strength * min(1, 2.5 / steps) * jnp.sign(jnp.nan_to_num(jax.grad(wrongness)(moved)))
        return jnp.clip(moved, x - strength, x + strength)

    return jax.lax.fori_loop(0, steps, step, x)
