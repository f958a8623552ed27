"""The pieces that models are made of. A model takes a batch of rows and a `Mode`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from fedids.models.gradients import batch_standardised, product, rectified, standardised
from fedids.recipes.layers import Layers


@dataclass
class Mode:
    """One pass through a model: where it gets randomness and running statistics, and what it leaves behind."""

    # None when scoring.
    seed: jax.Array | None = None
    # The running mean and mean square of each batch normalisation, in the order of use.
    statistics: Sequence[jax.Array] = ()
    # Added to each dense layer's output, so that private training can take gradients there.
    probes: Sequence[jax.Array] = ()
    batch_statistics: list[jax.Array] = field(default_factory=list)
    dense: list[tuple[jax.Array, jax.Array]] = field(default_factory=list)
    # A model's own addition to each row's loss.
    penalty: jax.Array | float = 0.0
    draws: int = 0

    @property
    def training(self) -> bool:
        return self.seed is not None

    def bits(self, shape: tuple[int, ...]) -> jax.Array:
        """A hash of position and step. JAX's own generator would be a third of a small model's step."""
        assert self.seed is not None
        self.draws += 1
        start = (self.seed * 64 + self.draws) * jnp.uint32(0x9E3779B9)
        x = (jax.lax.iota(jnp.uint32, prod(shape)).reshape(shape) + start) * jnp.uint32(0x85EBCA6B)
        x = (x ^ x >> 15) * jnp.uint32(0xC2B2AE35)
        return (x ^ x >> 13) * jnp.uint32(0x27D4EB2F)

    def dropout(self, x: jax.Array, rate: float) -> jax.Array:
        if not (self.training and rate):
            return x
        return jnp.where(self.kept(x.shape, rate), x * (1 / (1 - rate)), 0)

    def kept(self, shape: tuple[int, ...], rate: float) -> jax.Array:
        return self.bits(shape) >= jnp.uint32(rate * 2**32)

    def normal(self, shape: tuple[int, ...]) -> jax.Array:
        return jax.scipy.special.ndtri(((self.bits(shape) >> 9) + 0.5) / 2**23)

    def standardise(self, x: jax.Array, gain: Any = 1, bias: Any = 0) -> jax.Array:
        """Batch normalisation. Mean squares are kept, not variances, because only those average over sites."""
        if self.training:
            ones = jnp.ones(x.shape[-1])
            x, statistics = batch_standardised(x, gain * ones, bias * ones)
        else:
            statistics = self.statistics[len(self.batch_statistics)]
            x = standardised(x, statistics, gain, bias)
        self.batch_statistics.append(statistics)
        return x


class Dense(eqx.Module):
    weight: np.ndarray
    bias: np.ndarray

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator):
        limit = (6 / (inputs + outputs)) ** 0.5
        self.weight = rng.uniform(-limit, limit, (inputs, outputs)).astype(np.float32)
        self.bias = np.zeros(outputs, np.float32)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        y = product(x, self.weight) + self.bias
        if mode.probes:
            y += mode.probes[len(mode.dense)]
        mode.dense.append((x, y))
        return y


class Hidden(eqx.Module):
    """A dense layer and ReLU, with the recipe's batch normalisation and dropout."""

    dense: Dense
    gain: np.ndarray | None
    dropout: float = eqx.field(static=True)

    def __init__(self, inputs: int, outputs: int, layers: Layers, rng: np.random.Generator):
        self.dense = Dense(inputs, outputs, rng)
        self.gain = np.ones(outputs, np.float32) if layers.batch_norm else None
        self.dropout = layers.dropout

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        if self.gain is None:
            x = self.dense(x, mode)
        else:
            x = mode.standardise(product(x, self.dense.weight), self.gain, self.dense.bias)
        if not (mode.training and self.dropout):
            return jax.nn.relu(x)
        return rectified(x, mode.kept(x.shape, self.dropout), 1 / (1 - self.dropout))


class Perceptron(eqx.Module):
    """Hidden layers through `widths`, the last of which is a plain dense layer."""

    layers: list[Hidden | Dense]

    def __init__(self, widths: Sequence[int], layers: Layers, rng: np.random.Generator):
        *hidden, last = pairwise(widths)
        self.layers = [*(Hidden(*pair, layers, rng) for pair in hidden), Dense(*last, rng)]

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        for layer in self.layers:
            x = layer(x, mode)
        return x
