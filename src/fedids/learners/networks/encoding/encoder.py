"""From raw values to model inputs. Rows stay raw in memory and are expanded inside the compiled step."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fedids.learners.grid import signed_log
from fedids.learners.networks.compiling import compiled
from fedids.packing import Arrays

# What a missing value becomes when it has an input of its own. No signed logarithm or category code is this low.
MISSING = -1000.0
# A scaled input is cut off here, so that no finite value can overflow in a model.
_LIMIT = 1e4
# Its other arrays are float32.
_TYPES = {"indicator": np.bool_, "logged": np.bool_, "source": np.int32}


class Encoder(NamedTuple):
    """Each input is one field, either tested for equality with `low` or stretched by `slope` from `low`."""

    # One for each field.
    fill: np.ndarray
    # One for each input.
    low: np.ndarray
    slope: np.ndarray
    centre: np.ndarray | None = None
    indicator: np.ndarray | None = None
    # The field of each input, unless they are the fields in order.
    source: np.ndarray | None = None
    # Piecewise encoding only: the fields that are taken as signed logarithms.
    logged: np.ndarray | None = None
    projection: np.ndarray | None = None
    # The federation's location and spread of each field, and the scale and shift that map one site's onto them.
    reference: np.ndarray | None = None
    alignment: np.ndarray | None = None
    # Training rows outside these lower and upper limits were left out. Scoring does not use them.
    fences: np.ndarray | None = None

    @classmethod
    def identity(cls, fields: int) -> "Encoder":
        return cls(np.zeros(fields, np.float32), np.zeros(fields, np.float32), np.ones(fields, np.float32))

    @classmethod
    def checked(cls, arrays: Arrays, fields: int) -> "Encoder":
        """From arrays that another party sent. Raises ValueError unless they fit together."""
        if not {"fill", "low", "slope"} <= arrays.keys() <= set(cls._fields):
            raise ValueError("the encoder has the wrong parts")
        inputs = arrays["source"].size if "source" in arrays else fields
        shapes: dict[str, tuple[int, ...]] = {
            **dict.fromkeys(("fill", "logged"), (fields,)),
            **dict.fromkeys(("low", "slope", "centre", "indicator", "source"), (inputs,)),
            **dict.fromkeys(("reference", "alignment", "fences"), (2, fields)),
        }
        if "projection" in arrays:
            shapes["projection"] = inputs, arrays["projection"].size // max(inputs, 1)
        for name, array in arrays.items():
            if array.shape != shapes[name] or array.dtype != _TYPES.get(name, np.float32):
                raise ValueError(f"the encoder's {name} has the wrong shape or type")
        return cls(**arrays)

    @property
    def width(self) -> int:
        return len(self.low) if self.projection is None else self.projection.shape[1]

    @property
    def limits(self) -> tuple[float, float]:
        """Of an input, before it is centred."""
        return (-_LIMIT, _LIMIT) if self.logged is None else (0.0, 1.0)

    def arrays(self) -> Arrays:
        return {name: array for name, array in self._asdict().items() if array is not None}

    def bind(self) -> Callable[[jax.Array], jax.Array]:
        """The encoding function. Call this outside a loop, and the result inside it."""
        # On a CPU, a product with a 0/1 matrix spreads columns several times as fast as a gather.
        spread = None if self.source is None else jax.nn.one_hot(self.source, len(self.fill), axis=0)

        def encode(values: jax.Array) -> jax.Array:
            x = values if self.logged is None else jnp.where(self.logged, signed_log(values, jnp), values)
            if self.alignment is not None:
                x = jnp.clip(x * self.alignment[0] + self.alignment[1], -3e38, 3e38)
            x = jnp.where(jnp.isnan(values), self.fill, x)
            if spread is not None:
                x = jnp.matmul(x, spread, precision="highest")
            inputs = jnp.clip((x - self.low) * self.slope, *self.limits)
            if self.indicator is not None:
                inputs = jnp.where(self.indicator, x == self.low, inputs)
            if self.centre is not None:
                inputs = inputs - self.centre
            return inputs if self.projection is None else inputs @ self.projection

        return encode

    def transform(self, values: np.ndarray) -> np.ndarray:
        # Padded to a power of two, so that sites of many sizes share a few compilations.
        padded = np.zeros((1 << max(8, (len(values) - 1).bit_length()), values.shape[1]), np.float32)
        padded[: len(values)] = values
        return np.asarray(_transform(self, padded))[: len(values)]

    def select(self, inputs: np.ndarray) -> "Encoder":
        whole = self if self.source is not None else self._replace(source=np.arange(len(self.fill), dtype=np.int32))
        names = {"low", "slope", "centre", "indicator", "source"}
        return whole._replace(**{name: array[inputs] for name, array in whole.arrays().items() if name in names})


_transform = compiled(lambda encoder, values: encoder.bind()(values))
