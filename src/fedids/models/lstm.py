"""Stacked LSTM layers that take a flow as a sequence of one step."""

from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from fedids.models.layers import Dense, Mode, Perceptron
from fedids.recipes.layers import Layers


class Cell(eqx.Module):
    """From a zero state, the forget gate and the recurrent weights only multiply zeros, so they are left out."""

    entry: Dense
    candidate: Dense
    exit: Dense

    def __init__(self, inputs: int, units: int, rng: np.random.Generator):
        self.entry, self.candidate, self.exit = (Dense(inputs, units, rng) for _ in range(3))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        state = jax.nn.sigmoid(self.entry(x, mode)) * jnp.tanh(self.candidate(x, mode))
        return jax.nn.sigmoid(self.exit(x, mode)) * jnp.tanh(state)


class Lstm(eqx.Module):
    """One layer for each hidden width, with dropout between them, then two dense layers."""

    cells: list[Cell]
    head: Perceptron
    dropout: float = eqx.field(static=True)

    def __init__(self, inputs: int, outputs: int, layers: Layers, rng: np.random.Generator):
        self.cells = [Cell(*pair, rng) for pair in pairwise((inputs, *layers.hidden))]
        self.head = Perceptron((layers.hidden[-1], layers.hidden[-1], outputs), layers.changed(dropout=0), rng)
        self.dropout = layers.dropout

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        for i, cell in enumerate(self.cells):
            x = cell(x, mode)
            # A lone layer has its dropout after it.
            if i < max(len(self.cells) - 1, 1):
                x = mode.dropout(x, self.dropout)
        return self.head(x, mode)
