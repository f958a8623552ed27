"""Teaching a network a few verdicts, while it keeps its opinion of everything else."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from fedids.learners.interface import Lesson, Model
from fedids.learners.networks.compiling import compiled
from fedids.learners.networks.network import Network
from fedids.learners.networks.scoring import Scorer
from fedids.learners.networks.stored import Trained
from fedids.learners.scores import log_odds

_STEPS = 400
_BATCH = 256
_RATE = 1e-3
# How much keeping the old opinions counts, against meeting the verdicts.
_KEEP = 2


def correct(model: Model, shift: float, lesson: Lesson, rng: np.random.Generator) -> Model:
    trained = model.open(Trained)
    kept = rng.choice(lesson.kept, (_STEPS, _BATCH))
    # Half of each step goes to the flows that are judged wrongly now.
    chances = lesson.wrong / lesson.wrong.sum() + 1 / len(lesson.wrong)
    picks = rng.choice(len(chances), (_STEPS, _BATCH // 8), p=chances / chances.sum())
    signs = np.where(lesson.attack, 1, -1).astype(np.float32)
    batches = kept, lesson.values[picks], signs[picks], lesson.goals[picks]
    weights, own = _fit(trained.network, Scorer.of(trained, shift), batches)
    return trained.replace(weights=np.asarray(weights), own=None if own is None else np.asarray(own)).model


@partial(compiled, static_argnums=0)
def _fit(network: Network, scorer: Scorer, batches: tuple[jax.Array, ...]) -> Any:
    encode = scorer.encoder.bind()
    start = (scorer.weights, scorer.own)
    optimiser = optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS))

    def opinion(models: Any, values: jax.Array) -> tuple[jax.Array, jax.Array]:
        p = scorer._replace(weights=models[0], own=models[1]).probabilities(network, encode(values)) + 1e-15
        return log_odds(p, jnp), p[:, 1:] / p[:, 1:].sum(axis=1, keepdims=True)

    def loss(models: Any, kept: jax.Array, values: jax.Array, sign: jax.Array, goal: jax.Array) -> jax.Array:
        was, was_kind = opinion(start, kept)
        now, kind = opinion(models, kept)
        # Absolute, so that the few flows which must move with a verdict cannot hold it back.
        drift = optax.huber_loss(now, was) - jax.nn.sigmoid(was) * (was_kind * jnp.log(kind)).sum(axis=1)
        return _KEEP * drift.mean() + jax.nn.relu(sign * (goal - opinion(models, values)[0])).mean()

    def step(carry: Any, batch: Any) -> tuple[Any, None]:
        models, state = carry
        # A model's running statistics, at the end of its vector, are not learnt.
        learnt = jnp.arange(network.size) < network.trained
        gradient = jax.tree.map(lambda g: jnp.nan_to_num(g) * learnt, jax.grad(loss)(models, *batch))
        updates, state = optimiser.update(gradient, state)
        return (optax.apply_updates(models, updates), state), None

    return jax.lax.scan(step, (start, optimiser.init(start)), batches)[0][0]
