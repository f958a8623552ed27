"""Three operations whose gradients are written out, since those that JAX derives are slower on a CPU."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp


@jax.custom_vjp
def product(x: jax.Array, weight: Any) -> jax.Array:
    """`x @ weight`, for an `x` with any number of leading axes."""
    return x @ weight


def _product_forward(x: jax.Array, weight: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return x @ weight, (x, weight)


def _product_backward(saved: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, weight = saved
    rows = x.reshape(-1, x.shape[-1])
    # XLA's fast kernel takes no transposed left side. The barrier has it transpose first, and then use that kernel.
    columns = jax.lax.optimization_barrier(jax.lax.optimization_barrier(rows).T)
    return jnp.einsum("...o,io->...i", gradient, weight), columns @ gradient.reshape(len(rows), -1)


product.defvjp(_product_forward, _product_backward)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def rectified(x: jax.Array, kept: jax.Array, scale: float) -> jax.Array:
    """ReLU and then dropout."""
    return jnp.where(kept, jnp.maximum(x, 0) * scale, 0)


def _rectified_forward(x: jax.Array, kept: jax.Array, scale: float) -> tuple[jax.Array, jax.Array]:
    y = rectified(x, kept, scale)
    return y, y


def _rectified_backward(scale: float, y: jax.Array, gradient: jax.Array) -> tuple[jax.Array, None]:
    # The output shows which units passed. Without it, XLA would draw the dropout again for each use of the gradient.
    return jax.lax.optimization_barrier(jnp.where(y > 0, gradient * scale, 0)), None


rectified.defvjp(_rectified_forward, _rectified_backward)


def standardised(x: jax.Array, statistics: Any, gain: Any, bias: Any) -> jax.Array:
    """`statistics` are each column's mean and mean square."""
    mean, square = statistics
    scale = gain * _inverse_deviation(mean, square)
    return x * scale + (bias - mean * scale)


@jax.custom_vjp
def batch_standardised(x: jax.Array, gain: jax.Array, bias: jax.Array) -> tuple[jax.Array, jax.Array]:
    """By the batch's own statistics, which come second and pass no gradient on."""
    return _standardised_forward(x, gain, bias)[0]


def _standardised_forward(x: jax.Array, gain: jax.Array, bias: jax.Array) -> tuple[Any, Any]:
    axes = tuple(range(x.ndim - 1))
    mean = x.mean(axes)
    square = jnp.square(x).mean(axes)
    result = standardised(x, (mean, square), gain, bias), jnp.stack([mean, square])
    return result, (x, gain, mean, _inverse_deviation(mean, square))


def _standardised_backward(saved: Any, gradients: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
    x, gain, mean, inverse = saved
    gradient, _ = gradients
    axes = tuple(range(x.ndim - 1))
    rows = x.size // x.shape[-1]
    of_bias = gradient.sum(axes)
    of_gain = ((gradient * x).sum(axes) - of_bias * mean) * inverse
    of_x = (gradient - of_bias / rows - (x - mean) * (inverse * of_gain / rows)) * (gain * inverse)
    return of_x, of_gain, of_bias


def _inverse_deviation(mean: jax.Array, square: jax.Array) -> jax.Array:
    return jax.lax.rsqrt(jnp.maximum(square - mean**2, 0) + 1e-5)


batch_standardised.defvjp(_standardised_forward, _standardised_backward)
