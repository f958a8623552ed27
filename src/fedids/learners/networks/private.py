"""The clipped gradient of DP-SGD: the sum of the rows' gradients, each shortened to a bound."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from fedids.learners.networks.network import join
from fedids.learners.networks.objectives import Given, Objective
from fedids.models.layers import Mode

# Rows whose own gradients are in memory at once. Private batches are padded to a multiple of this.
_ROWS_AT_ONCE = 64


@dataclass(frozen=True)
class Clipping:
    objective: Objective
    parameters: list[jax.Array]
    given: Given
    clip: float

    def sum(self, x: jax.Array, y: jax.Array, seed: jax.Array) -> list[jax.Array]:
        """A label of -1 marks padding."""
        method = self._through_dense_layers if self.objective.built_in else self._row_by_row
        return method(x, y, seed)

    def _through_dense_layers(self, x: jax.Array, y: jax.Array, seed: jax.Array) -> list[jax.Array]:
        """It never forms a row's own gradient, so it needs a loss that depends on that row's outputs alone.

        In a dense layer, a row's gradient is the outer product of its input and the gradient at its output,
        so its length is the product of theirs (Goodfellow 2015).
        """

        def loss(mode: Mode) -> jax.Array:
            return self.objective.rows(self.parameters, x, y, self.given, mode).sum()

        plain = Mode(seed)
        loss(plain)
        zeros = [jnp.zeros_like(outputs) for _, outputs in plain.dense]
        at_outputs = jax.grad(lambda probes: loss(Mode(seed, probes=probes)))(zeros)
        layers = [(inputs, gradient) for (inputs, _), gradient in zip(plain.dense, at_outputs, strict=True)]
        # Crafted weights could make one row's length underflow, or overflow and turn the whole sum into NaN.
        squares = sum((jnp.square(i).sum(axis=1) + 1) * (jnp.square(g).sum(axis=1) + 1e-30) for i, g in layers)
        used, shrink = self._shrinking(jnp.asarray(squares), y)
        layers = [(jnp.where(used, inputs, 0), jnp.where(used, gradient * shrink, 0)) for inputs, gradient in layers]
        return [part for inputs, gradient in layers for part in (inputs.T @ gradient, gradient.sum(axis=0))]

    def _row_by_row(self, x: jax.Array, y: jax.Array, seed: jax.Array) -> list[jax.Array]:
        """The loss gets each row as a batch of its own, so whatever it computes, no row can act through another."""

        def gradient(row: jax.Array, label: jax.Array, row_seed: jax.Array) -> jax.Array:
            parts, _ = self.objective.gradient(self.parameters, row[None], label[None], self.given, row_seed)
            return join(parts)

        def add(total: jax.Array, block: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
            rows, labels, seeds = block
            gradients = jax.vmap(gradient)(rows, labels, seeds)
            used, shrink = self._shrinking(jnp.square(gradients).sum(axis=1), labels)
            return total + jnp.where(used, gradients * shrink, 0).sum(axis=0), None

        network = self.objective.network
        seeds = seed + jnp.arange(len(y), dtype=jnp.uint32)
        blocks = tuple(array.reshape(-1, min(_ROWS_AT_ONCE, len(y)), *array.shape[1:]) for array in (x, y, seeds))
        total, _ = jax.lax.scan(add, jnp.zeros(network.trained), blocks)
        return network.split(total)[0]

    def _shrinking(self, squared_lengths: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        """As columns: whether each row is used, and the factor that brings its gradient within the bound."""
        used = (y >= 0) & jnp.isfinite(squared_lengths)
        shrink = self.clip / jnp.maximum(jnp.sqrt(squared_lengths), self.clip)
        return used[:, None], shrink[:, None]
