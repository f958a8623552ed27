"""A 1-D convolutional network along a flow's inputs."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from fedids.models.layers import Hidden, Mode, Perceptron
from fedids.recipes.layers import Layers

FILTERS = (16, 32)
# A filter is two strides wide.
STRIDE = 4


class Cnn(eqx.Module):
    """Two strided convolutions, then the recipe's dense layers."""

    convolutions: list[Hidden]
    head: Perceptron

    def __init__(self, inputs: int, outputs: int, layers: Layers, rng: np.random.Generator):
        self.convolutions = []
        channels = 1
        length = inputs
        for filters in FILTERS:
            self.convolutions.append(Hidden(2 * STRIDE * channels, filters, layers.changed(dropout=0), rng))
            channels = filters
            length = -(-length // STRIDE)
        self.head = Perceptron((length * channels, *layers.hidden, outputs), layers, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        x = x[:, :, None]
        for convolution in self.convolutions:
            x = convolve(convolution, x, mode)
        return self.head(x.reshape(len(x), -1), mode)


def convolve(layer: Hidden, x: jax.Array, mode: Mode) -> jax.Array:
    """One matrix product over all windows, which on a CPU is far faster than XLA's convolution."""
    rows, length, _ = x.shape
    places = -(-length // STRIDE)
    strides = jnp.pad(x, ((0, 0), (0, (places + 1) * STRIDE - length), (0, 0))).reshape(rows, places + 1, -1)
    windows = jnp.concatenate([strides[:, :-1], strides[:, 1:]], axis=2)
    return layer(windows.reshape(rows * places, -1), mode).reshape(rows, places, -1)
