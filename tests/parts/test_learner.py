import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import fedids
from fedids.federation.protocol.messages import Ask, Refusal
from fedids.learners.interface import Question
from fedids.learners.scores import softmax
from fedids.parts import SimpleLearner, setting
from fedids.recipes.load import load_recipe
from tests.learners.networks.toys import federate, frame, rows, site

PARTS = [rows(200, seed) for seed in range(4)]
SITES = [site(part, rows(50, 9)) for part in PARTS]


class Linear(SimpleLearner):
    rounds: int = setting(6, "Steps of gradient descent.")

    def start(self, plan):
        return {"weights": np.zeros((len(plan.fields), len(plan.classes)))}

    def summarise(self, model, rows):
        errors = softmax(self.logits(model, rows.values)) - np.eye(rows.classes)[rows.labels]
        return {"gradient": rows.values.T @ errors, "rows": len(errors)}

    def update(self, model, sums):
        model["weights"] -= 0.1 * sums["gradient"] / sums["rows"]
        return model

    def logits(self, model, values):
        return values @ model["weights"]


def test_naive_bayes_from_masked_sums_is_scikit_learns_on_the_pooled_rows(examples):
    shared = federate(
        SITES, load_recipe(settings={"model": "bayes", "smoothing": 1e-9, "aggregation": "masked"})
    ).shared
    values, labels = map(np.concatenate, zip(*PARTS, strict=True))
    reference = GaussianNB().fit(np.arcsinh(values), labels).predict_proba(np.arcsinh(values))
    np.testing.assert_allclose(shared.predictor()(values, 0), reference, atol=1e-4)


def test_rounds_add_up_as_one_site_would_and_are_validated():
    fedids.register_learner("linear", Linear)
    recipe = load_recipe(settings={"model": "linear"})
    outcome = federate(SITES, recipe)
    pooled = federate([site(tuple(map(np.concatenate, zip(*PARTS, strict=True))))], recipe)
    np.testing.assert_allclose(outcome.shared.model.arrays["weights"], pooled.shared.model.arrays["weights"], atol=1e-6)
    losses = [record.validation_loss for record in outcome.state.history[1:]]
    assert losses == sorted(losses, reverse=True)
    assert {record.rows_trained for record in outcome.state.history} == {800}


@pytest.mark.parametrize(
    ("sums", "cause"),
    [
        (lambda values: values.sum(axis=0), "summarise gave ndarray. Return a dict"),
        (lambda values: {"all": values}, "'all' a shape that depends on the rows"),
        (lambda values: {"total": values.sum(axis=0)}, "'total' with NaN"),
    ],
)
def test_a_slip_in_summarise_is_named_and_costs_no_site_its_place(sums, cause):
    class Slipping(Linear):
        def summarise(self, model, rows):
            return sums(rows.values)

    fedids.register_learner("slipping", Slipping)
    values, labels = rows(200, 5)
    values[0, 0] = np.nan
    with pytest.raises(fedids.InputError, match=cause):
        federate([*SITES, site((values, labels))], load_recipe(settings={"model": "slipping"}))


@pytest.mark.parametrize(
    "change", [{"name": "other"}, {"step": 1}, {"round": 7}, {"arrays": {}}, {"arrays": {"weights": np.zeros((2, 3))}}]
)
def test_a_site_refuses_a_malformed_question(change):
    fedids.register_learner("linear", Linear)
    outcome = federate(SITES, load_recipe(settings={"model": "linear"}))
    good = Question(name="summarise", round=1, arrays=outcome.shared.model.arrays)
    answer = outcome.sites["s0"].answer
    assert not isinstance(answer(Ask(plan=outcome.state.plan, question=good)), Refusal)
    assert answer(Ask(plan=outcome.state.plan, question=good.replace(**change))) == Refusal(reason="policy")


def test_it_has_baselines_and_is_explained_adapted_and_trained_on(examples, flows, tmp_path):
    run = fedids.train(flows, tmp_path / "run", settings={"model": "bayes"}, sites=3, baselines=True)
    assert run.metrics["models"]["pooled"]["accuracy"] == run.metrics["models"]["global"]["accuracy"] > 0.95
    flood = frame(np.float32([[0, 6, 0, 0, 0, 0]]))
    assert run.detector().explain(flood, 0)["models"]["global"]["fields"][0]["field"] == "b"
    assert fedids.adapt(tmp_path / "run", flows, "new").metrics["gate"]["checks"]
    assert fedids.train(flows, start_from=tmp_path / "run").detector().predict(flood) == ["dos"]


def test_it_cannot_claim_an_epsilon(examples):
    with pytest.raises(fedids.InputError, match="only networks"):
        load_recipe(settings={"model": "bayes", "epsilon": 1})
