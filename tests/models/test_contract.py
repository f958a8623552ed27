"""Every model, a user's own among them, through training, saving, loading and scoring."""

import equinox as eqx
import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fedids
from fedids.detection import runs
from fedids.models.catalogue import MODELS
from fedids.recipes.layers import ARCHITECTURES
from tests.learners.networks.toys import CLASSES, frame, plain, rows
from tests.registering import parts_restored

BUILT_IN = list(MODELS)


class Own(eqx.Module):
    net: eqx.nn.MLP

    def __init__(self, inputs, outputs, layers, rng):
        self.net = eqx.nn.MLP(inputs, outputs, 8, 1, key=jax.random.key(rng.integers(2**31)))

    def __call__(self, x, mode):
        return jax.vmap(self.net)(x)


@pytest.fixture(scope="module", params=[*BUILT_IN, "Own"])
def trained(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("contract") / "run"
    recipe = plain(optimiser="adam", rate=0.01, steps=40, batch_norm=True, dropout=0.1, hybrid_steps=6, alert_fpr=0.05)
    choice = {"model": Own} if name == "Own" else {"settings": {"model": name, "hidden": (8, 2)[: 1 + ("ae" in name)]}}
    with parts_restored():
        yield fedids.train(frame(*rows(1500)), folder, recipe=recipe, sites=2, split="iid", threads=1, **choice), folder


def test_it_learns(trained):
    values, labels = rows(200, seed=1)
    detector = trained[0].detector()
    assert roc_auc_score(labels > 0, detector.score(frame(values))) > 0.95
    if runs.read_recipe(trained[1]).needs_labels:
        assert (detector.predict(frame(values)) == np.array(CLASSES)[labels]).mean() > 0.9


@pytest.mark.parametrize("site", [None, "site-1"])
def test_it_scores_the_same_once_saved_and_loaded(trained, site):
    (run, folder), table = trained, frame(rows(50, seed=1)[0])
    probabilities = fedids.load(folder, site).predict_proba(table)
    np.testing.assert_array_equal(probabilities, run.detector(site).predict_proba(table))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_a_flows_score_does_not_depend_on_its_neighbours(trained):
    detector, values = trained[0].shared, rows(50, seed=1)[0]
    np.testing.assert_allclose(detector.score(values[7:8]).margins, detector.score(values).margins[7:8], atol=1e-4)


def test_extreme_and_missing_values_get_scores(trained):
    values = np.array([[3e38] * 6, [-3e38] * 6, [np.nan] * 6], np.float32)
    np.testing.assert_allclose(trained[0].shared.score(values).probabilities.sum(axis=1), 1, atol=1e-5)


@parts_restored()
def test_a_model_of_the_wrong_shape_is_refused():
    fedids.register_model(lambda inputs, outputs, layers, rng: Own(inputs, 1, layers, rng), "narrow")
    with pytest.raises(fedids.InputError, match=r"\(2, 3\) is expected"):
        fedids.train(frame(*rows(100)), recipe=plain(model="narrow"))


def test_an_unknown_model_is_refused_with_the_remedy():
    with pytest.raises(fedids.InputError, match="register_model"):
        fedids.train(frame(*rows(100)), recipe=plain(model="forest"))


def test_recipes_know_every_built_in_model():
    assert list(ARCHITECTURES.parts) == list(MODELS)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(fedids.InputError, match="built-in"):
        fedids.register_model(Own, "lstm")
