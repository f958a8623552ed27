"""The clipped gradient of DP-SGD, without ever forming a row's own gradient."""

import jax
import jax.numpy as jnp

from fedids.models.layers import Mode
from fedids.training.objectives import Balance, Objective


def clipped_sum(
    objective: Objective,
    parameters: list[jax.Array],
    x: jax.Array,
    y: jax.Array,
    balance: Balance,
    seed: jax.Array,
    clip: float,
) -> list[jax.Array]:
    """The sum of the rows' gradients, each shortened to `clip`. A label of -1 marks padding.

    In a dense layer, a row's gradient is the outer product of its input and the gradient at its output,
    so its length is the product of theirs (Goodfellow 2015).
    """

    def probed(probes: list[jax.Array]) -> jax.Array:
        return objective.rows(parameters, x, y, balance, Mode(seed, probes=probes)).sum()

    objective.rows(parameters, x, y, balance, plain := Mode(seed))
    at_outputs = jax.grad(probed)([jnp.zeros_like(outputs) for _, outputs in plain.dense])
    squares = sum(
        (jnp.square(inputs).sum(axis=1) + 1) * jnp.square(gradient).sum(axis=1)
        for (inputs, _), gradient in zip(plain.dense, at_outputs, strict=True)
    )
    shrink = jnp.where(y >= 0, clip / jnp.maximum(jnp.sqrt(squares), clip), 0)
    return jax.grad(lambda parameters: objective.rows(parameters, x, y, balance, Mode(seed)) @ shrink)(parameters)
