"""A trained network as a model: its shape, its encoder and its weights."""

from typing import Any

import numpy as np

from fedids.learners.interface import Model, Plan
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.network import Network, network_for
from fedids.packing import Array, Arrays, Record
from fedids.recipes.layers import ARCHITECTURES, Layers
from fedids.recipes.schema import LEARNERS, NETWORK, missing_part


class Trained(Record):
    architecture: str
    hidden: tuple[int, ...]
    batch_norm: bool
    dropout: float
    # The further settings of a model of one's own.
    settings: dict[str, Any] | None = None
    outputs: int
    encoder: Arrays
    weights: Array
    # A hybrid has the site's own weights (or several sets, which are averaged), and how to blend them in.
    own: Array | None = None
    mix: Array | None = None

    @classmethod
    def of(cls, plan: Plan, encoder: Arrays, weights: np.ndarray) -> "Trained":
        layers = plan.recipe.network.layers.flat()
        usual = {key: layers.pop(key) for key in Layers.model_fields}
        return cls(
            architecture=plan.recipe.model,
            **usual,
            settings=layers or None,
            outputs=len(plan.classes),
            encoder=encoder,
            weights=weights,
        )

    @property
    def model(self) -> Model:
        return Model.of(self, learner=NETWORK)

    @property
    def layers(self) -> Layers:
        if self.architecture not in ARCHITECTURES.parts:
            raise missing_part(LEARNERS, self.architecture)
        usual = {key: getattr(self, key) for key in Layers.model_fields}
        return ARCHITECTURES.parts[self.architecture](**usual, **(self.settings or {}))

    @property
    def network(self) -> Network:
        return network_for(self.architecture, self.layers, Encoder(**self.encoder).width, self.outputs)

    def check(self, fields: int, classes: int) -> None:
        """Raises ValueError unless the parts fit together."""
        Encoder.checked(self.encoder, fields)
        if self.outputs != classes:
            raise ValueError(f"the model has {self.outputs} outputs for {classes} classes")
        size = self.network.size
        require(self.weights, (size,), f"weights for {self.architecture}")
        if self.own is not None or self.mix is not None:
            sets = 1 if self.own is None else max(1, self.own.size // size)
            require(self.own, (sets, size), "own weights")
            require(self.mix, (2, classes), "mix")


def network_of(plan: Plan, encoder: Encoder) -> Network:
    return network_for(plan.recipe.model, plan.recipe.network.layers, encoder.width, len(plan.classes))


def require(array: np.ndarray | None, shape: tuple[int, ...], name: str, dtype: type = np.float32) -> None:
    if array is None or array.shape != shape or array.dtype != dtype:
        raise ValueError(f"expected {name} of shape {shape} and type {dtype.__name__}")
