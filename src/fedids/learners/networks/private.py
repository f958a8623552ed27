"""The clipped gradient of DP-SGD: the sum of the rows' gradients, each shortened to a bound."""

import jax
import jax.numpy as jnp

from fedids.learners.networks.network import join
from fedids.learners.networks.objectives import Given, Objective
from fedids.models.layers import Mode

# Rows whose own gradients are in memory at once. Private batches are padded to a multiple of this.
_ROWS_AT_ONCE = 64


def clipped_sum(
    objective: Objective,
    parameters: list[jax.Array],
    x: jax.Array,
    y: jax.Array,
    given: Given,
    seed: jax.Array,
    clip: float,
) -> list[jax.Array]:
    """A label of -1 marks padding."""
    method = _through_dense_layers if objective.built_in else _row_by_row
    return method(objective, parameters, x, y, given, seed, clip)


def _through_dense_layers(
    objective: Objective,
    parameters: list[jax.Array],
    x: jax.Array,
    y: jax.Array,
    given: Given,
    seed: jax.Array,
    clip: float,
) -> list[jax.Array]:
    """It never forms a row's own gradient, so it needs a loss that depends on that row's outputs alone.

    In a dense layer, a row's gradient is the outer product of its input and the gradient at its output,
    so its length is the product of theirs (Goodfellow 2015).
    """

    def probed(probes: list[jax.Array]) -> jax.Array:
        return objective.rows(parameters, x, y, given, Mode(seed, probes=probes)).sum()

    plain = Mode(seed)
    objective.rows(parameters, x, y, given, plain)
    at_outputs = jax.grad(probed)([jnp.zeros_like(outputs) for _, outputs in plain.dense])
    layers = [(inputs, gradient) for (inputs, _), gradient in zip(plain.dense, at_outputs, strict=True)]
    # Crafted weights could make one row's length underflow, or overflow and turn the whole sum into NaN.
    squares = sum((jnp.square(i).sum(axis=1) + 1) * (jnp.square(g).sum(axis=1) + 1e-30) for i, g in layers)
    used, shrink = _shrinking(jnp.asarray(squares), y, clip)
    layers = [(jnp.where(used, inputs, 0), jnp.where(used, gradient * shrink, 0)) for inputs, gradient in layers]
    return [part for inputs, gradient in layers for part in (inputs.T @ gradient, gradient.sum(axis=0))]


def _row_by_row(
    objective: Objective,
    parameters: list[jax.Array],
    x: jax.Array,
    y: jax.Array,
    given: Given,
    seed: jax.Array,
    clip: float,
) -> list[jax.Array]:
    """The loss gets each row as a batch of its own, so whatever it computes, one row cannot act through another."""

    def gradient(row: jax.Array, label: jax.Array, row_seed: jax.Array) -> jax.Array:
        return join(objective.gradient(parameters, row[None], label[None], given, row_seed)[0])

    def add(total: jax.Array, block: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        gradients = jax.vmap(gradient)(*block)
        used, shrink = _shrinking(jnp.square(gradients).sum(axis=1), block[1], clip)
        return total + jnp.where(used, gradients * shrink, 0).sum(axis=0), None

    seeds = seed + jnp.arange(len(y), dtype=jnp.uint32)
    blocks = tuple(array.reshape(-1, min(_ROWS_AT_ONCE, len(y)), *array.shape[1:]) for array in (x, y, seeds))
    total, _ = jax.lax.scan(add, jnp.zeros(objective.network.trained), blocks)
    return objective.network.split(total)[0]


def _shrinking(squared_lengths: jax.Array, y: jax.Array, clip: float) -> tuple[jax.Array, jax.Array]:
    """As columns: whether each row is used, and the factor that brings its gradient within `clip`."""
    used = (y >= 0) & jnp.isfinite(squared_lengths)
    return used[:, None], (clip / jnp.maximum(jnp.sqrt(squared_lengths), clip))[:, None]
