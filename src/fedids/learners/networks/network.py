"""A model as a pure function of one flat vector, which is what sites send, sum and store."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from fedids.errors import InputError
from fedids.models.catalogue import MODELS, Factory
from fedids.models.layers import Mode
from fedids.recipes.layers import Layers

# A model's arrays, then the running statistics of its batch normalisations.
Parts = tuple[list[jax.Array], list[jax.Array]]


class Network:
    def __init__(self, name: str, factory: Factory, layers: Layers, inputs: int, outputs: int):
        self._factory, self._layers, self._inputs, self._outputs = factory, layers, inputs, outputs
        self.reconstructs = layers.reconstructs
        model = self._build(0, outputs)
        arrays, self._fixed = eqx.partition(model, eqx.is_inexact_array)
        leaves, self._tree = jax.tree.flatten(arrays)

        def trial(x: jax.Array, seed: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
            mode = Mode(seed)
            return model(x, mode), mode.batch_statistics

        result, statistics = jax.eval_shape(trial, np.zeros((2, inputs), np.float32), np.uint32(0))
        if result.shape != (wanted := (2, inputs if self.reconstructs else outputs)):
            raise InputError(f"Model '{name}' turned 2 rows into shape {result.shape}; {wanted} is expected.")
        self._shapes = [leaf.shape for leaf in leaves], [item.shape for item in statistics]
        # The vector's first `trained` values are learnt. The rest are statistics, which are only ever averaged.
        self.trained = sum(leaf.size for leaf in leaves)
        self.size = self.trained + sum(item.size for item in statistics)

    def initial(self, seed: int) -> np.ndarray:
        leaves = _arrays_of(self._build(seed, self._outputs))
        statistics = [np.repeat([0, 1], width) for _, width in self._shapes[1]]
        return np.concatenate([np.ravel(array) for array in leaves + statistics], dtype=np.float32)

    @cached_property
    def in_output_layer(self) -> list[bool]:
        """For each of the model's arrays, whether it belongs to the last layer, wherever the model declares that."""
        shapes = self._shapes[0]
        if self.reconstructs:
            return [place >= len(shapes) - 2 for place in range(len(shapes))]
        wider = _arrays_of(self._build(0, self._outputs + 1))
        grown = [shape != array.shape for shape, array in zip(shapes, wider, strict=False)]
        if len(wider) == len(shapes) and any(grown):
            return grown
        # The model was written for one number of classes.
        return [self._outputs in shape for shape in shapes]

    def split(self, vector: Any) -> Parts:
        """Also takes a vector of the learnt values alone."""
        parts: Parts = [], []
        start = 0
        for part, shapes in zip(parts, self._shapes, strict=True):
            if start == len(vector):
                break
            for shape in shapes:
                end = start + math.prod(shape)
                part.append(vector[start:end].reshape(shape))
                start = end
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

    def _build(self, seed: int, outputs: int) -> Any:
        return self._factory(self._inputs, outputs, self._layers, np.random.default_rng(seed))


def _arrays_of(model: Any) -> list[np.ndarray]:
    return jax.tree.leaves(eqx.filter(model, eqx.is_inexact_array))


def join(arrays: list[jax.Array]) -> jax.Array:
    return jnp.concatenate([array.ravel() for array in arrays])


def network_for(name: str, layers: Layers, inputs: int, outputs: int) -> Network:
    """The same architecture gives the same network, and with it its compiled functions."""
    return _shared_network(name, MODELS[name], layers, inputs, outputs)


_shared_network = lru_cache(maxsize=64)(Network)
