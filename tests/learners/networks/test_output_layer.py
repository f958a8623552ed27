"""`output_rate` slows the layer that gives the logits, wherever a model declares it."""

import equinox as eqx
import jax
import numpy as np
import pytest

from fedids.learners.networks import batches
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.loop import Guide, Position, Trainer
from fedids.learners.networks.network import Network
from fedids.learners.networks.objectives import Objective
from fedids.learners.rows import Rows
from fedids.models.layers import Dense
from fedids.recipes.layers import Layers


class HeadFirst(eqx.Module):
    head: Dense
    body: Dense

    def __init__(self, inputs, outputs, layers, rng):
        # As wide as the head, so that shapes alone cannot tell the two apart.
        self.body = Dense(inputs, 3, rng)
        self.head = Dense(3, outputs, rng)

    def __call__(self, x, mode):
        return self.head(jax.nn.tanh(self.body(x, mode)), mode)


class HeadLast(eqx.Module):
    body: Dense
    head: Dense

    __init__ = HeadFirst.__init__
    __call__ = HeadFirst.__call__


def one_step(factory, output_rate):
    """The change in the weights of the body and of the head."""
    network, rng = Network("own", factory, Layers(), 5, 3), np.random.default_rng(0)
    rows = Rows.in_memory(rng.normal(size=(32, 5)).astype(np.float32), rng.integers(3, size=32).astype(np.int16))
    start, guide = network.initial(0), Guide(Encoder.identity(5), np.float32(0.1))
    trainer = Trainer(Objective(network), output_rate=output_rate)
    end = trainer.train(Position(start), guide, batches.shuffled(rows, 1, 32, rng)).weights
    change = network.model(network.split(end - start)[0])
    return change.body.weight, change.head.weight


@pytest.mark.parametrize("factory", [HeadFirst, HeadLast])
def test_only_the_head_is_slowed(factory):
    (body, head), (slowed_body, slowed_head) = one_step(factory, 1), one_step(factory, 0.25)
    np.testing.assert_allclose(slowed_body, body, atol=1e-7)
    np.testing.assert_allclose(slowed_head, head / 4, atol=1e-7)


def test_a_model_written_for_one_number_of_classes_has_its_head_found_too():
    network = Network("own", lambda inputs, outputs, layers, rng: HeadFirst(inputs, 7, layers, rng), Layers(), 5, 7)
    assert network.in_output_layer == [True, True, False, False]
