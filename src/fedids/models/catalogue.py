"""Models by name."""

from collections.abc import Callable

import equinox as eqx
import numpy as np

from fedids.models.autoencoder import Autoencoder, Vae
from fedids.models.cnn import Cnn
from fedids.models.layers import Perceptron
from fedids.models.lstm import Lstm
from fedids.models.transformer import Transformer
from fedids.recipes.layers import Layers

# From the numbers of inputs and classes to an Equinox module that is called with a batch and a Mode.
Factory = Callable[[int, int, Layers, np.random.Generator], eqx.Module]


def mlp(inputs: int, outputs: int, layers: Layers, rng: np.random.Generator) -> Perceptron:
    return Perceptron((inputs, *layers.hidden, outputs), layers, rng)


MODELS: dict[str, Factory] = {
    "mlp": mlp,
    "cnn": Cnn,
    "lstm": Lstm,
    "transformer": Transformer,
    "autoencoder": Autoencoder,
    "vae": Vae,
}
