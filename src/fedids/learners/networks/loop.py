"""A site's local steps as one compiled loop. Every model and algorithm runs through it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from fedids.learners.networks.compiling import compiled_loop, on_this_thread
from fedids.learners.networks.network import Network, join
from fedids.learners.networks.objectives import Given, Objective
from fedids.learners.networks.private import Clipping
from fedids.recipes.losses import LOSSES
from fedids.recipes.schema import Recipe, missing_part

_STATISTICS_RATE = 0.1


class Batches(NamedTuple):
    """Batches padded to a fixed number, so that sites of any size share one compilation."""

    values: np.ndarray
    labels: np.ndarray
    steps: np.int32
    seed: np.uint32
    # Under differential privacy: each step's noise, and the number of rows that a step is expected to hold.
    noise: np.ndarray | None = None
    expected_rows: Any = None


class Guide(NamedTuple):
    """What steers the steps of one round. It is data, so changing it compiles nothing."""

    encoder: Any
    rate: np.float32
    given: Given = Given()
    # FedProx pulls toward `anchor` with strength `mu`.
    anchor: np.ndarray | None = None
    mu: np.float32 | None = None
    # SCAFFOLD adds this to the direction of every step, after the optimiser, so it suits any optimiser.
    correction: np.ndarray | None = None


class Position(NamedTuple):
    """Where training stands."""

    weights: Any
    # The optimiser's state, or None before the first step.
    optimiser: Any = None


@dataclass(frozen=True)
class Trainer:
    objective: Objective
    optimiser: str = "sgd"
    momentum: float = 0
    weight_decay: float = 0
    row_clip: float = 0
    step_clip: float = 0
    output_rate: float = 1

    @classmethod
    def of(cls, recipe: Recipe, network: Network) -> "Trainer":
        if recipe.network.loss.function.loss not in LOSSES.parts:
            raise missing_part(LOSSES, recipe.network.loss.function.loss)
        loss, local = recipe.network.loss, recipe.network.local
        return cls(
            Objective(network, loss.function, loss.adversarial),
            optimiser=local.optimiser,
            momentum=local.momentum,
            weight_decay=local.weight_decay,
            row_clip=recipe.privacy.row_clip if recipe.private else 0,
            step_clip=local.step_clip,
            output_rate=local.output_rate,
        )

    def train(self, position: Position, guide: Guide, batches: Iterable[Batches]) -> Position:
        run, fresh = self._prepared
        weights = position.weights
        state = fresh if position.optimiser is None else position.optimiser
        for some in batches:
            weights, state = run(weights, state, guide, some)
        return Position(np.asarray(weights), state)

    @cached_property
    def _prepared(self) -> tuple[Callable[..., Any], jax.Array]:
        return _prepare(self)

    def effective_steps(self, steps: int) -> float:
        """How many gradients' worth `steps` steps move: FedNova's count (Wang et al. 2020)."""
        m = self.momentum
        return (steps - m * (1 - m**steps) / (1 - m)) / (1 - m)

    def transformation(self) -> optax.GradientTransformation:
        if self.optimiser == "adam":
            return optax.scale_by_adam()
        return optax.trace(self.momentum) if self.momentum else optax.identity()

    def unpack(self, state: jax.Array) -> Any:
        """From one vector to the state of the transformation."""
        network = self.objective.network
        if self.optimiser == "adam":
            first, second = (network.split(half)[0] for half in state[:-1].reshape(2, -1))
            return optax.ScaleByAdamState(state[-1].astype(jnp.int32), first, second)
        return optax.TraceState(network.split(state)[0]) if self.momentum else optax.EmptyState()

    def pack(self, state: Any) -> jax.Array:
        if self.optimiser == "adam":
            return join([*state.mu, *state.nu, state.count.astype(jnp.float32)])
        return join(state.trace) if self.momentum else jnp.zeros(0)


@lru_cache(maxsize=64)
def _prepare(trainer: Trainer) -> tuple[Callable[..., Any], jax.Array]:
    """The compiled loop and the optimiser's first state. Sites with equal trainers share them."""
    trained = trainer.objective.network.trained
    # Momentum and Adam both start from zeros. Adam's last value is its step count.
    size = 2 * trained + 1 if trainer.optimiser == "adam" else trained if trainer.momentum else 0
    run = compiled_loop(partial(_run, trainer), long_sums=bool(trainer.step_clip or trainer.row_clip))
    return run, jax.device_put(np.zeros(size, np.float32))


def _run(trainer: Trainer, weights: jax.Array, state: jax.Array, guide: Guide, batches: Batches) -> tuple[Any, Any]:
    objective, network = trainer.objective, trainer.objective.network
    encode = guide.encoder.bind()
    optimiser = trainer.transformation()
    start = (*on_this_thread(network.split, weights), on_this_thread(trainer.unpack, state))
    anchor = None if guide.anchor is None else on_this_thread(network.split, guide.anchor)[0]
    correction = None if guide.correction is None else on_this_thread(network.split, guide.correction)[0]

    def step(i: jax.Array, carry: Any) -> Any:
        parameters, statistics, state = carry
        x = encode(batches.values[i])
        y = batches.labels[i]
        seed = batches.seed + i.astype(jnp.uint32)
        if batches.noise is None:
            gradient, seen = objective.gradient(parameters, x, y, guide.given, seed)
            statistics = optax.incremental_update(seen, statistics, _STATISTICS_RATE)
        else:
            clipped = Clipping(objective, parameters, guide.given, trainer.row_clip).sum(x, y, seed)
            noise = network.split(batches.noise[i])[0]
            gradient = [(g + n) / batches.expected_rows for g, n in zip(clipped, noise, strict=True)]
        if trainer.weight_decay:
            gradient = optax.tree.add_scale(gradient, trainer.weight_decay, parameters)
        if anchor is not None:
            gradient = optax.tree.add_scale(gradient, guide.mu, optax.tree.sub(parameters, anchor))
        direction, state = optimiser.update(gradient, state)
        if trainer.output_rate != 1:
            parts = zip(direction, network.in_output_layer, strict=True)
            direction = [trainer.output_rate * part if last else part for part, last in parts]
        if correction is not None:
            direction = optax.tree.add(direction, correction)
        rate: Any = guide.rate
        if trainer.step_clip:
            rate *= trainer.step_clip / jnp.maximum(optax.tree.norm(direction), trainer.step_clip)
        return optax.tree.add_scale(parameters, -rate, direction), statistics, state

    parameters, statistics, end = jax.lax.fori_loop(0, batches.steps, step, start)
    return join(parameters + statistics), trainer.pack(end)
