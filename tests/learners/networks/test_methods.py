"""The papers' algorithms, through whole federations."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.metrics import f1_score

import fedids
from fedids.detection.detector import Calibration
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.site.view import View
from fedids.parts.registry import register_model
from tests.learners.networks.toys import federate, frame, last_weights, plain, rows, site, trained, with_model
from tests.registering import parts_restored

ALGORITHMS = ["fedavg", "fedprox", "fednova", "scaffold"]


def alike(count=3, size=64):
    return [site(rows(size, seed), rows(40, 100 + seed)) for seed in range(count)]


def unlike():
    """Sites whose rows each fill a batch of 16 a whole number of times, so that every step is on all of them."""
    parts = [rows(size, size) for size in (16, 8, 4)]
    return [site((values + 2 * shift, labels)) for shift, (values, labels) in enumerate(parts)]


def pooled(outcome, sites):
    values, labels = (np.concatenate([getattr(s.flows, name) for s in sites]) for name in ("values", "labels"))
    return Encoder(**trained(outcome.shared).encoder).transform(values), labels


def descend(outcome, sites, optimiser, steps):
    """Ordinary full-batch training on the pooled rows, written without our loop."""
    (x, y), network = pooled(outcome, sites), trained(outcome.shared).network

    def loss(weights):
        w1, b1, w2, b2 = network.split(weights)[0]
        return optax.softmax_cross_entropy_with_integer_labels(jax.nn.relu(x @ w1 + b1) @ w2 + b2, y).mean()

    @jax.jit
    def step(weights, state):
        change, state = optimiser.update(jax.grad(loss)(weights), state)
        return weights + change, state

    state = optimiser.init(weights := network.initial(0))
    for _ in range(steps):
        weights, state = step(weights, state)
    return weights


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_site_is_pooled_training(algorithm):
    outcome = federate(sites := unlike()[:1], plain(algorithm=algorithm, mu=0))
    np.testing.assert_allclose(last_weights(outcome), descend(outcome, sites, optax.sgd(0.1), 15), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "optimiser"), [({"momentum": 0.5}, optax.sgd(0.1, 0.5)), ({"optimiser": "adam"}, optax.adam(0.1))]
)
def test_an_optimisers_state_lasts_through_a_round(settings, optimiser):
    outcome = federate(sites := unlike()[:1], plain(rounds=1, epochs=5, **settings))
    np.testing.assert_allclose(last_weights(outcome), descend(outcome, sites, optimiser, 5), atol=1e-4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_step_a_round_is_gradient_descent_on_the_pooled_rows(algorithm):
    outcome = federate(sites := unlike(), plain(algorithm=algorithm, steps=1))
    np.testing.assert_allclose(last_weights(outcome), descend(outcome, sites, optax.sgd(0.1), 3), atol=1e-5)


def test_fedprox_at_mu_zero_is_fedavg_and_otherwise_stays_closer():
    average = federate(alike(), plain())
    none, strong = (last_weights(federate(alike(), plain(algorithm="fedprox", mu=mu))) for mu in (0, 5))
    np.testing.assert_allclose(none, last_weights(average), atol=1e-6)
    start = trained(average.shared).network.initial(0)
    assert np.linalg.norm(strong - start) < 0.7 * np.linalg.norm(none - start)


@pytest.mark.parametrize("momentum", [0, 0.5])
def test_fednova_with_equal_steps_is_fedavg(momentum):
    nova, average = (federate(unlike(), plain(algorithm=name, momentum=momentum)) for name in ("fednova", "fedavg"))
    np.testing.assert_allclose(last_weights(nova), last_weights(average), atol=1e-5)


class Quadratic(eqx.Module):
    """Its loss is half the squared distance to a row, so its optimum is the pooled mean: zero, once z-scored."""

    point: np.ndarray

    def __init__(self, inputs, outputs, layers, rng):
        self.point = np.ones(inputs, np.float32)

    def __call__(self, x, mode):
        mode.penalty = jnp.square(x - self.point).sum(axis=1) / 2
        return jnp.zeros((len(x), 3))


@pytest.mark.parametrize("momentum", [0, 0.5])
@parts_restored()
def test_unequal_steps_mislead_fedavg_but_not_fednova_or_scaffold(momentum):
    register_model(Quadratic, "quadratic")
    sites = [site((np.full((size, 6), size), np.arange(size) % 3)) for size in (48, 144)]
    recipe = plain(model="quadratic", epochs=1, rate=0.01 * (1 - momentum), momentum=momentum, rounds=100)
    errors = {
        name: np.abs(last_weights(federate(sites, recipe.changed(algorithm=name)))).max()
        for name in ("fedavg", "fednova", "scaffold")
    }
    assert errors["fedavg"] > 0.3 and errors["fednova"] < 0.02 and errors["scaffold"] < 0.003


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "server", [{}, {"server_momentum": 0.9, "server_rate": 50}, {"server": "adam", "server_rate": 0.3}], ids=str
)
def test_batch_norm_statistics_are_those_of_the_pooled_rows(algorithm, server):
    recipe = plain(batch_norm=True, rate=1e-4, rounds=2, epochs=70, min_epochs=50, algorithm=algorithm, **server)
    outcome = federate(sites := unlike(), recipe)
    parameters, [(mean, squares)] = trained(outcome.shared).network.split(last_weights(outcome))
    hidden = pooled(outcome, sites)[0] @ parameters[0]
    np.testing.assert_allclose([mean, squares - mean**2], [hidden.mean(axis=0), hidden.var(axis=0)], atol=0.01)


def shares_by_round(sites, recipe):
    totals = [[0] * len(sites)]
    federate(sites, recipe, lambda state: totals.append([state.standing(f"s{i}").weight for i in range(len(sites))]))
    return np.diff(totals, axis=0)


def test_dswa_boosts_the_holder_of_a_rare_class_less_each_round():
    common, holder = np.arange(64) % 2, np.append(np.arange(62) % 2, [2, 2])
    sites = [site((rows(len(labels))[0], labels)) for labels in (common, holder, np.tile(common, 2))]
    weights = np.array([[64, 64 * boost, 128] for boost in (1.5, 1.375, 1.25, 1.125)])
    found = shares_by_round(sites, plain(weighting="dswa", rounds=4))
    np.testing.assert_allclose(found, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)


def test_dswa_gives_up_to_a_tenth_more_for_accuracy():
    values, labels = rows(40, 1)
    sites = [site(rows(64), (values, truth)) for truth in (labels, labels == 0)]
    right, wrong = shares_by_round(sites, plain(weighting="dswa", steps=60))[-1]
    assert 1.08 < right / wrong <= 1.1 + 1e-6


def test_site_sampling_draws_another_share_each_round():
    drawn = shares_by_round(alike(5), plain(site_fraction=0.6, rounds=12)) > 0
    assert (drawn.sum(axis=1) == 3).all() and drawn.any(axis=0).all() and not drawn.all(axis=0).any()


def epochs_by_round(sites, **settings):
    return [record.rows_trained / 64 for record in federate(sites, plain(**settings)).state.history]


def test_unequal_epochs_cover_their_range():
    assert set(epochs_by_round(alike(1), min_epochs=2, epochs=4, rounds=20)) == {2, 3, 4}


def misleading():
    """The validation labels contradict the training labels, so the validation loss only rises."""
    values, labels = rows(64)
    return [site((values, labels), (values, (labels + 1) % 3))]


def test_a_site_stops_early_only_when_its_validation_loss_stops_falling():
    assert epochs_by_round(misleading(), epochs=9, patience=3, rounds=2)[-1] == 4
    assert epochs_by_round(alike(1), epochs=9, patience=3, rounds=1) == [9]


def test_a_run_stops_early_only_when_its_validation_loss_stops_falling():
    history = federate(misleading(), plain(rounds=30, round_patience=2)).state.history
    assert len(history) == np.argmin([record.validation_loss for record in history]) + 3 < 30
    assert federate(alike(), plain(rounds=8, round_patience=2)).state.round == 8


def test_outliers_and_smote_touch_training_rows_only():
    outcome = federate([site(rows(200), rows(40, 1))], plain(outliers=1.5, smote=1, epochs=1))
    prepared = outcome.sites["s0"].prepared
    view = View(prepared.plan, prepared.local, trained(outcome.shared).encoder)
    assert len(view.local.validation) == 40 and len(view.train) < 200
    assert np.ptp(view.resampled.class_counts(3)) == 0
    assert outcome.state.history[0].rows_trained == len(view.resampled)
    assert f"took {1 - len(view.train) / 200:.0%} of the training rows; benign" in outcome.state.notes[0]


def test_ccfa_lets_one_model_serve_sites_that_measure_in_other_units():
    def rescaled(seed, factor):
        values, labels = rows(200, seed)
        return values * factor, labels

    def accuracy(scaling):
        # The last site has no labels, and units that no other has.
        sites = [site(rescaled(0, 1)), site(rescaled(1, 1.1)), site((rescaled(2, 0.01)[0], np.full(200, -1)))]
        values, labels = rescaled(3, 0.01)
        detector = federate(sites, plain(scaling=scaling, steps=60)).hybrids["s2"]
        return (detector.score(values).classes == labels).mean()

    assert accuracy("ccfa") > 0.95 > 0.7 > accuracy("federation")


def constant(probabilities, **settings):
    """A detector that gives every flow these probabilities."""
    detector = federate(alike(1), plain(rounds=1)).shared
    weights = np.append(np.zeros(len(trained(detector).weights) - 3), np.log(probabilities)).astype(np.float32)
    return with_model(detector, weights=weights).replace(**settings, families={"dos": "noise", "scan": "noise"})


@pytest.mark.parametrize(("decoding", "chosen"), [("flat", 0), ("family", 2)])
def test_family_decoding_picks_the_family_first(decoding, chosen):
    assert constant([0.4, 0.25, 0.35], decoding=decoding).score(rows(1)[0]).classes == [chosen]


def test_the_recipes_decoding_reaches_its_detectors():
    outcome = federate(alike(1), plain(rounds=1, decoding="family"))
    assert outcome.shared.decoding == outcome.hybrids["s0"].decoding == "family"


def test_class_thresholds_undo_a_bias_between_classes():
    def blurred(count, seed):
        values, labels = rows(count, seed)
        return values + 2 * rows(count, seed + 10, (1, 0, 0))[0], labels

    recipe = plain(class_thresholds=True, logit_adjustment=4, steps=60)
    detector = federate([site(blurred(600, 0), blurred(250, 1))], recipe).shared
    values, labels = blurred(250, 2)
    tuned, flat = (
        f1_score(labels, d.score(values).classes, average="macro")
        for d in (detector, detector.replace(calibration=Calibration()))
    )
    assert tuned > flat + 0.05


def test_the_ensemble_hybrid_mixes_in_the_mean_of_every_sites_model():
    own, ensemble = (federate(alike(), plain(hybrid_steps=30, hybrid=form)) for form in ("own", "ensemble"))
    models, values = np.vstack([trained(detector).own for detector in own.hybrids.values()]), rows(20, 9)[0]
    mean = np.mean([with_model(own.shared, weights=weights).score(values).probabilities for weights in models], axis=0)
    for detector in ensemble.hybrids.values():
        np.testing.assert_array_equal(trained(detector).own, models)
    alone = with_model(detector, mix=np.ones_like(trained(detector).mix))
    np.testing.assert_allclose(alone.score(values).probabilities, mean, atol=1e-5)


@pytest.mark.parametrize("model", ["autoencoder", "vae"])
def test_a_federation_without_labels_gets_the_false_alarm_rate_it_asks_for(model):
    def traffic(count, seed, shares=(1, 0, 0)):
        values = rows(count, seed, shares)[0]
        # Normal flows keep these columns in step, and attacks break that.
        values[:, 1:3] = values[:, :1] + values[:, 1:3] / 5
        return frame(values)

    settings = {"model": model, "hidden": (16, 4), "edges": 4, "rounds": 20, "alert_fpr": 0.05}
    run = fedids.train([traffic(4000, 0), traffic(4000, 1)], recipe="autoencoder", settings=settings, threads=1)
    for detector in (run.detector(), run.detector("site-2")):
        assert 0.02 < detector.alerts(traffic(1000, 2)).mean() < 0.09
        assert detector.alerts(traffic(1000, 3, (0, 0.5, 0.5))).mean() > 0.3


def test_a_site_without_labels_calibrates_but_does_not_train():
    # Its normal flows look a little like attacks to the others.
    normal = rows(2000, 7, (1, 0, 0))[0] + np.float32([0, 2, 0, 0, 0, 0])
    recipe = plain(steps=60, hybrid_steps=30, alert_fpr=0.02)
    without, with_it = federate(alike(), recipe), federate([*alike(), site((normal[:1000], np.full(1000, -1)))], recipe)
    np.testing.assert_array_equal(last_weights(with_it), last_weights(without))
    own, shared = (
        (detector.score(normal[1000:]).margins > detector.calibration.threshold).mean()
        for detector in (with_it.hybrids["s3"], with_it.shared)
    )
    assert trained(with_it.hybrids["s3"]).own is None
    assert own < 0.04 < shared
