import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.utils.class_weight import compute_class_weight

from fedids.learners.networks.batches import shuffled
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.loop import Guide, Position, Trainer
from fedids.learners.networks.objectives import Given, Objective
from fedids.learners.rows import Rows
from fedids.models.layers import Mode
from fedids.recipes.losses import Standard
from tests.learners.networks.toys import network, plain, rows

X, Y = rows(16)
COUNTS = np.bincount(Y)
NETWORK = network(plain(), 6, 3)
START = NETWORK.initial(0)


def stepped(steps, guide=None, **settings):
    """Full-batch steps at a rate of 0.1."""
    batches = shuffled(Rows.in_memory(X, Y), steps, 16, np.random.default_rng(0))
    guide = Guide(Encoder.identity(6), np.float32(0.1), **guide or {})
    return Trainer.of(plain(**settings), NETWORK).train(Position(START), guide, batches).weights


@pytest.mark.parametrize(("gamma", "power", "tau"), [(0, 0, 0), (2, 0, 0), (0.5, 1, 0.3)])
def test_focal_weighted_and_adjusted_losses_match_their_formulas(gamma, power, tau):
    parameters = w1, b1, w2, b2 = NETWORK.split(START)[0]
    shares = np.array([0.9, 0.09, 0.01])
    p = softmax(np.maximum(X @ w1 + b1, 0) @ w2 + b2 + tau * np.log(shares), axis=1)[np.arange(16), Y]
    weights = compute_class_weight("balanced", classes=np.arange(3), y=Y)[Y] ** power
    balance = Given.balancing(plain(class_weights=power, logit_adjustment=tau).network.loss, shares * 1e8, COUNTS)
    found = jax.jit(lambda x: Objective(NETWORK, Standard(focal=gamma)).rows(parameters, x, Y, balance, Mode()))(X)
    np.testing.assert_allclose(found, -weights * (1 - p) ** gamma * np.log(p), rtol=1e-4, atol=1e-6)


def test_focal_gradient_is_finite_on_rows_that_are_certain():
    gradient, _ = jax.jit(Objective(NETWORK, Standard(focal=0.5)).gradient)(
        NETWORK.split(START * 100)[0], X, Y, Given(), np.uint32(0)
    )
    assert all(np.isfinite(array).all() for array in gradient)


def test_class_weights_average_one_at_a_site_that_lacks_a_class():
    own = np.array([90, 0, 10])
    assert Given.balancing(plain(class_weights=0.5).network.loss, COUNTS, own).class_weights @ own == pytest.approx(100)


def test_fedprox_adds_mu_times_the_distance_to_the_gradient():
    anchor = NETWORK.initial(1)
    pulled = stepped(1, {"anchor": anchor, "mu": np.float32(0.7)})
    np.testing.assert_allclose((stepped(1) - pulled) / 0.1, 0.7 * (START - anchor), atol=1e-5)


def test_weight_decay_adds_the_weights_to_the_gradient():
    np.testing.assert_allclose((stepped(1) - stepped(1, weight_decay=0.5)) / 0.1, 0.5 * START, atol=1e-5)


@pytest.mark.parametrize("momentum", [0, 0.5, 0.9])
def test_effective_steps_count_a_constant_gradient(momentum):
    speeds = [sum(momentum**i for i in range(step + 1)) for step in range(7)]
    assert Trainer.of(plain(momentum=momentum), NETWORK).effective_steps(7) == pytest.approx(sum(speeds))
