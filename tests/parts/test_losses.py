import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

import fedids
from fedids.learners.networks.network import join
from fedids.learners.networks.objectives import Given, Objective
from fedids.learners.networks.private import Clipping
from fedids.learners.networks.site.view import View
from fedids.models.layers import Mode
from fedids.parts import Loss
from tests.federations import recipe_with
from tests.learners.networks.toys import federate, last_weights, network, plain, rows, site

SITES = [site(rows(100 + 40 * i, i), rows(40, 10 + i)) for i in range(3)]
NETWORK = network(plain(), 6, 3)
X, Y = rows(64)
OWN, SHARED, PREVIOUS = (NETWORK.initial(seed) for seed in range(3))
GIVEN = Given(shared=SHARED, previous=PREVIOUS, site_counts=np.float32([81, 16, 1]))


def forward(weights):
    w1, b1, w2, b2 = NETWORK.split(weights)[0]
    features = np.maximum(X @ w1 + b1, 0)
    return features, features @ w2 + b2


def losses(**settings):
    objective = Objective(NETWORK, plain(**settings).network.loss.function)
    return jax.jit(lambda x: objective.rows(NETWORK.split(OWN)[0], x, Y, GIVEN, Mode()))(X)


def cross_entropy(logits):
    return -log_softmax(logits, axis=1)[np.arange(len(Y)), Y]


def test_the_proximal_loss_trains_as_the_built_in_fedprox_does(examples):
    ours = last_weights(federate(SITES, plain(loss="proximal", pull=2)))
    np.testing.assert_allclose(ours, last_weights(federate(SITES, plain(algorithm="fedprox", mu=2))), atol=1e-5)
    assert np.abs(ours - last_weights(federate(SITES, plain()))).max() > 0.01


def test_the_calibrated_and_contrastive_losses_match_their_formulas(examples):
    features, logits = forward(OWN)
    wanted = cross_entropy(logits - 6 * np.array([1 / 3, 1 / 2, 1]))
    np.testing.assert_allclose(losses(loss="calibrated", calibration=6), wanted, rtol=1e-4, atol=1e-5)

    def likeness(weights):
        other = forward(weights)[0]
        lengths = np.linalg.norm(features, axis=1) * np.linalg.norm(other, axis=1)
        return np.exp((features * other).sum(axis=1) / lengths.clip(1e-9) / 0.5)

    wanted = cross_entropy(logits) - 3 * np.log(likeness(SHARED) / (likeness(SHARED) + likeness(PREVIOUS)))
    np.testing.assert_allclose(losses(loss="contrastive", contrast=3), wanted, rtol=1e-4)


def test_a_loss_is_given_the_round_the_counts_and_the_sites_last_model(examples, monkeypatch):
    seen, given = [], View.given
    monkeypatch.setattr(View, "given", lambda *a, **k: seen.append(given(*a, **k)) or seen[-1])
    outcome = federate(SITES[:1], plain(loss="contrastive", rounds=2, server_rate=0.5, hybrid_steps=3))
    first, second, hybrid = seen
    assert [each.round for each in seen] == [1, 2, 2]
    np.testing.assert_array_equal(first.site_counts, np.bincount(rows(100, 0)[1]))
    np.testing.assert_array_equal(first.previous, first.shared)
    np.testing.assert_allclose(second.shared, (first.shared + second.previous) / 2, atol=1e-6)
    np.testing.assert_array_equal(hybrid.shared, last_weights(outcome))


class Leaky(Loss):
    """Every row's loss depends on all the others, and on the weights directly."""

    def rows(self, batch):
        return batch.standard() * jnp.abs(batch.inputs).max() / len(batch.labels) + batch.local.weights.sum()


def private_sum(loss, clip):
    objective, parameters = Objective(NETWORK, loss), NETWORK.split(OWN)[0]
    return jax.jit(lambda x, y: join(Clipping(objective, parameters, GIVEN, clip).sum(x, y, np.uint32(0))))


def test_under_epsilon_no_loss_lets_one_row_move_the_sum_by_more_than_the_clip():
    total = private_sum(Leaky(), clip=2)
    without = total(X, np.append(-1, Y[1:]).astype(Y.dtype))
    for value in (0, 50, 1e6, 1e38, np.nan):
        assert np.linalg.norm(total(np.vstack([np.full(6, value), X[1:]]).astype(np.float32), Y) - without) <= 2.001
    assert np.linalg.norm(total(X, Y) - without) == pytest.approx(2, abs=1e-3)


def test_row_by_row_clipping_equals_the_built_in_shortcut(examples):
    own, built_in = (plain(**settings).network.loss.function for settings in ({"loss": "proximal", "pull": 0}, {}))
    np.testing.assert_allclose(private_sum(own, 1)(X, Y), private_sum(built_in, 1)(X, Y), atol=1e-4)


def test_under_epsilon_a_loss_never_gets_the_sites_own_counts(examples, monkeypatch):
    seen, given = [], View.given
    monkeypatch.setattr(View, "given", lambda *a, **k: seen.append(given(*a, **k)) or seen[-1])
    federate(SITES, recipe_with("private", {}, {"loss": "calibrated", "rounds": 1, "steps": 1, "epsilon": 50}))
    assert len(seen) == 3
    for each in seen:
        np.testing.assert_array_equal(each.site_counts, seen[0].class_counts)


def test_baselines_keep_a_loss_unless_it_is_between_sites(examples):
    assert plain(loss="calibrated", calibration=2).alone().flat()["calibration"] == 2
    assert plain(loss="proximal", combiner="trust").alone() == plain().alone()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda self, batch: batch.standard().mean(), "one loss for each row"),
        (lambda self, batch: batch.standard(batch.previous.outputs), "remembers = True"),
    ],
)
def test_a_slip_in_a_loss_is_named(body, message):
    fedids.register_loss("slip", type("Slip", (Loss,), {"rows": body}))
    with pytest.raises(fedids.InputError, match=message):
        federate(SITES, plain(loss="slip"))
