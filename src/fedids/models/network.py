"""A model as a pure function of one flat vector, which is what sites send, sum and store."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from fedids.errors import InputError
from fedids.models.catalogue import MODELS, Factory
from fedids.models.layers import Mode
from fedids.recipes.schema import Recipe

# A model's arrays, then the running statistics of its batch normalisations.
Parts = tuple[list[jax.Array], list[jax.Array]]


class Network:
    def __init__(self, factory: Factory, recipe: Recipe, inputs: int, outputs: int):
        self._build: Callable[[int], Any] = lambda seed: factory(inputs, outputs, recipe, np.random.default_rng(seed))
        self.reconstructs = not recipe.needs_labels
        model: Any = self._build(0)
        arrays, self._fixed = eqx.partition(model, eqx.is_inexact_array)
        leaves, self._tree = jax.tree.flatten(arrays)

        def trial(x: jax.Array, seed: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
            mode = Mode(seed)
            return model(x, mode), mode.batch_statistics

        result, statistics = jax.eval_shape(trial, np.zeros((2, inputs), np.float32), np.uint32(0))
        if result.shape != (wanted := (2, inputs if self.reconstructs else outputs)):
            raise InputError(f"Model '{recipe.model}' turned 2 rows into shape {result.shape}; {wanted} is expected.")
        self._shapes = [leaf.shape for leaf in leaves], [item.shape for item in statistics]
        # The vector's first `trained` values are learnt. The rest are statistics, which are only ever averaged.
        self.trained = sum(leaf.size for leaf in leaves)
        self.size = self.trained + sum(item.size for item in statistics)

    def initial(self, seed: int) -> np.ndarray:
        leaves = jax.tree.leaves(eqx.filter(self._build(seed), eqx.is_inexact_array))
        statistics = [np.repeat([0, 1], width) for _, width in self._shapes[1]]
        return np.concatenate([np.ravel(array) for array in leaves + statistics], dtype=np.float32)

    def split(self, vector: Any) -> Parts:
        """Also takes a vector of the learnt values alone."""
        parts: Parts = [], []
        start = 0
        for part, shapes in zip(parts, self._shapes, strict=True):
            for shape in shapes if start < len(vector) else ():
                part.append(vector[start : (start := start + int(np.prod(shape)))].reshape(shape))
        return parts

    def model(self, parameters: list[jax.Array]) -> Callable[[jax.Array, Mode], jax.Array]:
        return eqx.combine(jax.tree.unflatten(self._tree, parameters), self._fixed)

    def logits(self, parts: Parts, inputs: jax.Array) -> jax.Array:
        """For scoring. An autoencoder's attack logit is the logarithm of its reconstruction error."""
        outputs = self.model(parts[0])(inputs, Mode(statistics=parts[1]))
        if not self.reconstructs:
            return outputs
        error = jnp.log(jnp.square(outputs - inputs).mean(axis=1) + 1e-12)
        return jnp.stack([jnp.zeros_like(error), error], axis=1)


def join(arrays: list[jax.Array]) -> jax.Array:
    return jnp.concatenate([array.ravel() for array in arrays])


def network_for(recipe: Recipe, inputs: int, outputs: int) -> Network:
    """Recipes with the same architecture share one network, and with it their compiled functions."""
    if recipe.model not in MODELS:
        raise InputError(
            f"There is no model '{recipe.model}'. Choose from {', '.join(MODELS)}, "
            "or use Python, and call fedids.register_model with your own before training or loading."
        )
    shape = recipe.model, recipe.hidden, recipe.batch_norm, recipe.dropout
    return _network(MODELS[recipe.model], *shape, inputs, outputs)


@lru_cache(maxsize=64)
def _network(
    factory: Factory, model: str, hidden: tuple[int, ...], batch_norm: bool, dropout: float, inputs: int, outputs: int
) -> Network:
    return Network(factory, Recipe(model=model, hidden=hidden, batch_norm=batch_norm, dropout=dropout), inputs, outputs)
