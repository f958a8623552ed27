"""A network. Try: fedids train DATA --out RUN --module model.py --set model=gated --set gate_width=32"""

import equinox as eqx
import jax

import fedids
from fedids.models.layers import Dense, Perceptron
from fedids.parts import Layers, setting


class Gated(eqx.Module):
    """A gated linear unit before the usual hidden layers."""

    class Settings(Layers):
        gate_width: int = setting(64, "Units in the gated layer.", ge=1, le=4096)

    gate: Dense
    value: Dense
    head: Perceptron

    def __init__(self, inputs, outputs, layers, rng):
        self.gate = Dense(inputs, layers.gate_width, rng)
        self.value = Dense(inputs, layers.gate_width, rng)
        self.head = Perceptron((layers.gate_width, *layers.hidden, outputs), layers, rng)

    def __call__(self, x, mode):
        return self.head(jax.nn.sigmoid(self.gate(x, mode)) * self.value(x, mode), mode)


fedids.register_model(Gated, "gated")
