from dataclasses import replace

import dp_accounting as dp
import jax
import numpy as np
import pytest
from scipy import stats

from fedids.federation.privacy.accounting import BudgetSpent, Ledger, cost, epsilon_of, noise_for
from fedids.federation.protocol import wire
from fedids.federation.protocol.messages import Ask, Describe, Refusal, Summarise, Vote
from fedids.federation.simulation import Simulation
from fedids.federation.site.holding import Holding
from fedids.federation.site.site import Site
from fedids.fields import CONTEXT, Field
from fedids.learners import noise
from fedids.learners.interface import Question
from fedids.learners.networks.coordinator.state import NetworkState
from fedids.learners.networks.network import join, network_for
from fedids.learners.networks.objectives import Given, Objective
from fedids.learners.networks.private import Clipping
from fedids.learners.networks.questions import TRAIN_STEP, Statistic, Train
from fedids.models.layers import Mode
from fedids.recipes.layers import Layers
from tests.federations import blobs, small_recipe, small_sites

RECIPE = small_recipe("private", steps=5)


@pytest.fixture(scope="module")
def outcome():
    return Simulation(small_sites(RECIPE, split="iid", rows=20_000), RECIPE).run()


def test_the_clipped_sum_equals_clipping_each_rows_own_gradient():
    network, rng = network_for("mlp", Layers(hidden=(7, 5)), 6, 3), np.random.default_rng(0)
    objective, parameters = Objective(network), network.split(network.initial(0))[0]
    x, y = (rng.normal(size=(12, 6)) * rng.lognormal(size=(12, 1))).astype(np.float32), rng.integers(-1, 3, 12)

    def own(x, y):
        return join(jax.grad(lambda p: objective.rows(p, x[None], y[None], Given(), Mode())[0])(parameters))

    gradients = np.asarray(jax.jit(jax.vmap(own))(x, y))[y >= 0]
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    assert lengths.min() < 2 < lengths.max()
    ours = jax.jit(lambda: join(Clipping(objective, parameters, Given(), 2).sum(x, y, np.uint32(0))))()
    np.testing.assert_allclose(ours, (gradients * np.minimum(1, 2 / lengths)).sum(axis=0), atol=1e-5)


def test_a_row_that_overflows_adds_nothing_to_the_clipped_sum():
    network = network_for("mlp", Layers(hidden=(7, 5)), 6, 3)
    parameters, x = network.split(network.initial(0))[0], np.random.default_rng(0).random((4, 6), np.float32)
    clipping = Clipping(Objective(network), parameters, Given(), 2)
    total = jax.jit(lambda x, y: join(clipping.sum(x, y, np.uint32(0))))
    for value in (np.nan, np.inf, 1e30):
        spoilt = np.where(np.arange(4)[:, None] == 3, np.float32(value), x)
        np.testing.assert_allclose(total(spoilt, np.array([0, 1, 2, 0])), total(x, np.array([0, 1, 2, -1])), atol=1e-6)


def test_noise_is_gaussian_and_never_repeats():
    draws = noise.gaussian((100_001,), 3)
    assert stats.kstest(draws, "norm", (0, 3)).statistic < 0.01
    assert abs(np.corrcoef(draws, noise.gaussian((100_001,), 3))[0, 1]) < 0.02


def test_a_tighter_accountant_agrees_that_a_run_is_within_its_epsilon(outcome):
    multipliers, accountant = noise_for(RECIPE), dp.pld.PLDAccountant(value_discretization_interval=1e-3)
    accountant.compose(dp.GaussianDpEvent(multipliers.counts), 2).compose(dp.GaussianDpEvent(multipliers.histogram))
    accountant.compose(dp.GaussianDpEvent(multipliers.margins))
    accountant.compose(dp.PoissonSampledDpEvent(RECIPE.privacy.sampling, dp.GaussianDpEvent(multipliers.step)), 8 * 5)
    assert 2.4 < accountant.get_epsilon(1e-5) < 3
    for site in outcome.sites.values():
        assert 2.95 < epsilon_of(site.ledger.spending.total(), 1e-5) <= 3


def test_a_private_federation_still_learns(outcome):
    flows = blobs(seed=1)
    assert ((outcome.shared.score(flows.matrix(outcome.shared.fields)).margins > 0) == (flows.labels > 0)).mean() > 0.85


def first_round(state, **changes):
    learnt = state.learnt.open(NetworkState)
    known = {name: getattr(learnt, name) for name in ("encoder", "weights", "class_counts")}
    content = Train(**known, version=0, rate=1, steps=1).replace(**changes)
    return Ask(plan=state.plan, question=Question.of(content, name="train", round=1, step=TRAIN_STEP))


def test_all_that_leaves_a_private_site_is_noised_or_follows_from_what_was(outcome):
    state, holding = outcome.state, outcome.sites["site-1"].holding
    tasks = [
        Summarise(plan=state.plan, statistic="counts"),
        Summarise(plan=state.plan, statistic="histogram"),
        first_round(state),
        Vote(plan=state.plan, model=outcome.shared.model),
    ]
    for task in tasks:
        replies = [Site("same", holding, 1).answer(task).sums for _ in range(8)]
        constant = {name for name in replies[0] if all(np.array_equal(r[name], replies[0][name]) for r in replies)}
        assert constant <= {"lost", "statistics"} and not replies[0].get("statistics", np.zeros(0)).size
    site = Site("same", holding, 1)
    assert site.answer(Describe(recipe=RECIPE)).classes == ()
    content = Statistic(encoder=state.learnt.open(NetworkState).encoder)
    for statistic in ("counts", "histogram", "moments", "covariance"):
        task = Ask(plan=state.plan, question=Question.of(content, name=statistic, round=0))
        assert site.answer(task) == Refusal(reason="policy")
    assert outcome.sites["site-1"].answer(tasks[0]) == Refusal(reason="budget")


def test_a_task_in_which_rows_would_affect_each_other_is_refused(outcome):
    task, holding = first_round(outcome.state), outcome.sites["site-1"].holding
    parts = {"fences": np.zeros((2, 6)), "reference": np.ones((2, 6)), "centre": np.zeros((64, 1))}
    encoder = task.question.open(Train).encoder
    odd = [first_round(outcome.state, encoder=encoder | {name: array}) for name, array in parts.items()]
    odd.append(first_round(outcome.state, class_counts=np.ones((64, 2), np.int64)))
    for one in odd:
        assert Site("same", holding, 1).answer(one) == Refusal(reason="policy")
    for field in (Field("src_flows", CONTEXT), Field("user", "table", vocabulary=("root",), collected=True)):
        fields = (*holding.flows.fields[:-1], field)
        site = Site("same", replace(holding, flows=replace(holding.flows, fields=fields)), 1)
        assert field not in site.answer(Describe(recipe=RECIPE)).fields
        assert site.answer(task.replace(plan=task.plan.replace(fields=fields))) == Refusal(reason="policy")


def test_negative_steps_cannot_refund_a_budget(outcome):
    ledger = Ledger(3, 1e-5)
    site = Site("same", outcome.sites["site-1"].holding, 1, ledger=ledger)
    task = wire.decode(wire.encode(first_round(outcome.state, steps=-100)))
    assert site.answer(task) == Refusal(reason="policy")
    assert not ledger.spending.spent


def test_a_restart_pays_for_both_parts_since_rows_may_have_moved_but_not_for_the_row_count(outcome, tmp_path):
    task, holding, ledger = first_round(outcome.state), outcome.sites["site-1"].holding, Ledger(3, 1e-5)
    counts = Summarise(plan=task.plan, statistic="counts")
    told = Site("same", holding, 1, tmp_path, ledger).answer(counts).sums["rows"]
    moved = replace(holding, train=holding.validation, validation=holding.train)
    assert Site("same", moved, 1, tmp_path, ledger).answer(task).sums["weight"] == told
    noises = noise_for(RECIPE)
    second = np.maximum(cost(noises.step, RECIPE.privacy.sampling), cost(noises.validation))
    np.testing.assert_allclose(ledger.spending.total(), 2 * cost(noises.counts) + second)
    # Another run with the same secret counts its own rows.
    assert Site("same", moved, 1, None, ledger).answer(counts).sums["rows"] < told / 4


def test_a_resumed_simulation_releases_no_second_row_count(tmp_path):
    def stop(state):
        if state.round == 2:
            raise KeyboardInterrupt

    simulation = Simulation(small_sites(RECIPE, split="iid", rows=20_000), RECIPE)
    with pytest.raises(KeyboardInterrupt):
        simulation.run(tmp_path / "checkpoint", stop)
    for site in simulation.run(tmp_path / "checkpoint").sites.values():
        (spent,) = (amount for key, amount in site.ledger.spending.spent.items() if key.endswith("train"))
        noises = noise_for(RECIPE)
        steps = 6 * 5 * cost(noises.step, RECIPE.privacy.sampling)
        np.testing.assert_allclose(spent, steps + cost(noises.margins))


def test_spending_outlives_the_process_and_adds_up_over_runs(tmp_path):
    for run in ("first", "second"):
        for part in ("train", "validation"):
            Ledger(3, 1e-5, tmp_path / "ledger").charge(run, part, cost(2.2))
    with pytest.raises(BudgetSpent):
        Ledger(3, 1e-5, tmp_path / "ledger").charge("third", "train", cost(2.2))
    np.testing.assert_allclose(Ledger(3, 1e-5, tmp_path / "ledger").spending.total(), 2 * cost(2.2))


def membership_auc(**settings):
    """The loss attack of Yeom et al. on flows with random labels, which a model can only learn by heart."""
    flows = blobs(1200)
    flows = replace(flows, labels=np.random.default_rng(0).integers(2, size=1200).astype(np.int16))
    members, none = np.arange(600), np.arange(0)
    common = {"hidden": (64,), "edges": 32, "rounds": 30, "steps": 40, "algorithm": "fedavg", "hybrid_steps": 0}
    recipe = small_recipe(**common | {"host_context": False, "rate": 0.5} | settings)
    detector = Simulation({f"s{i}": Holding(flows, members[i::3], none, none) for i in range(3)}, recipe).run().shared
    rightness = detector.score(flows.matrix(detector.fields)).margins * np.where(flows.labels > 0, 1, -1)
    return stats.mannwhitneyu(rightness[:600], rightness[600:]).statistic / 600**2


def test_only_per_record_privacy_stops_membership_inference():
    assert membership_auc() > 0.8
    assert membership_auc(aggregation="masked") > 0.8
    assert membership_auc(update_clip=5, update_noise=0.001) > 0.8
    assert membership_auc(epsilon=3, steps=5) < 0.6
