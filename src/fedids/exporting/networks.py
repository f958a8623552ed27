"""A network of dense layers as ONNX, with its encoder and its hybrid. Each step follows one of learners/networks/."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fedids.exporting.graph import Value
from fedids.exporting.logarithm import fused, signed_log
from fedids.learners.interface import Model
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.stored import Trained
from fedids.models.layers import Hidden, Perceptron


def probabilities(model: Model, values: Value, shift: float) -> Value:
    trained = model.open(Trained)
    inputs = _encoded(Encoder(**trained.encoder), values)

    def opinion(weights: np.ndarray) -> Value:
        return (_logits(trained, weights, inputs) + float(shift) * np.eye(trained.outputs)[0]).softmax()

    shared = opinion(trained.weights)
    if trained.own is None or trained.mix is None:
        return shared
    own = values.graph.node("Mean", *map(opinion, trained.own))
    return _blended(shared, own, trained.mix)


def _encoded(encoder: Encoder, values: Value) -> Value:
    x = values if encoder.logged is None else signed_log(values).where(encoder.logged, values)
    if encoder.alignment is not None:
        x = fused(x, *encoder.alignment).clip(-3e38, 3e38)
    x = x.where(values.apply("IsNaN").apply("Not"), encoder.fill)
    if encoder.source is not None:
        x = x.columns(encoder.source)
    inputs = ((x - encoder.low) * encoder.slope).clip(*encoder.limits)
    if encoder.indicator is not None:
        inputs = x.apply("Equal", encoder.low).as_float().where(encoder.indicator, inputs)
    if encoder.centre is not None:
        inputs = inputs - encoder.centre
    return inputs if encoder.projection is None else inputs @ encoder.projection


def _logits(trained: Trained, weights: np.ndarray, inputs: Value) -> Value:
    network = trained.network
    parameters, statistics = network.split(weights)
    model: Any = network.model(parameters)
    # Each batch normalisation takes the next of them.
    running = iter(statistics)
    if not network.reconstructs:
        return _through(model, running, inputs)
    # A VAE's encoder gives the code's mean, and then its deviation, which scoring does not use.
    code = _through(model.encoder, running, inputs).columns(np.arange(trained.hidden[-1]))
    difference = _through(model.decoder, running, code) - inputs
    error = (difference * difference).apply("ReduceMean", axes=[1])
    return (error + 1e-12).apply("Log") * [0.0, 1.0]


def _through(perceptron: Perceptron, statistics: Iterator[Any], x: Value) -> Value:
    for layer in perceptron.layers:
        if not isinstance(layer, Hidden):
            x = x @ layer.weight + layer.bias
        elif layer.gain is None:
            x = (x @ layer.dense.weight + layer.dense.bias).apply("Relu")
        else:
            mean, square = next(statistics)
            scale = layer.gain / np.sqrt(np.maximum(square - mean**2, 0) + np.float32(1e-5))
            x = (x @ layer.dense.weight * scale + (layer.dense.bias - mean * scale)).apply("Relu")
    return x


def _blended(shared: Value, own: Value, mix: np.ndarray) -> Value:
    """As `scoring.blend` explains."""
    attacks = np.arange(1, mix.shape[1])
    shared, own = shared + 1e-20, own + 1e-20
    shared_attack = shared.columns(attacks).row_sums()
    own_attack = own.columns(attacks).row_sums()
    shared_kind = shared.columns(attacks) / shared_attack
    own_kind = own.columns(attacks) / own_attack

    whether = shared @ mix[0, :, None]
    which = shared_kind @ mix[1, 1:, None]
    benign = _between(shared.columns([0]), own.columns([0]), whether)
    attack = _between(shared_attack, own_attack, whether)
    return benign.beside(attack * _between(shared_kind, own_kind, which))


def _between(shared: Value, own: Value, say: Value) -> Value:
    say = say.clip(0, 1)
    return (say * -1.0 + 1.0) * shared + say * own
