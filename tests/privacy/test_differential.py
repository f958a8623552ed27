from dataclasses import replace

import dp_accounting as dp
import jax
import numpy as np
import pytest
from scipy import stats

from fedids.experiments.simulation import Simulation
from fedids.models.layers import Mode
from fedids.models.network import join, network_for
from fedids.privacy import noise
from fedids.privacy.accounting import BudgetSpent, Ledger, cost, epsilon_of, noise_for
from fedids.protocol.messages import Describe, Refusal, Summarise, Train
from fedids.site.holding import Holding
from fedids.site.site import Site
from fedids.training.objectives import Balance, Objective
from fedids.training.private import clipped_sum
from tests.federations import blobs, small_recipe, small_sites

RECIPE = small_recipe("private", steps=5)


@pytest.fixture(scope="module")
def outcome():
    return Simulation(small_sites(RECIPE, split="iid", rows=20_000), RECIPE).run()


def test_the_clipped_sum_equals_clipping_each_rows_own_gradient():
    network, rng = network_for(small_recipe(hidden=(7, 5)), 6, 3), np.random.default_rng(0)
    objective, parameters = Objective(network), network.split(network.initial(0))[0]
    x, y = (rng.normal(size=(12, 6)) * rng.lognormal(size=(12, 1))).astype(np.float32), rng.integers(-1, 3, 12)

    def own(x, y):
        return join(jax.grad(lambda p: objective.rows(p, x[None], y[None], Balance(), Mode())[0])(parameters))

    gradients = np.asarray(jax.jit(jax.vmap(own))(x, y))[y >= 0]
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    assert lengths.min() < 2 < lengths.max()
    ours = jax.jit(lambda: join(clipped_sum(objective, parameters, x, y, Balance(), np.uint32(0), 2)))()
    np.testing.assert_allclose(ours, (gradients * np.minimum(1, 2 / lengths)).sum(axis=0), atol=1e-5)


def test_noise_is_gaussian_and_never_repeats():
    draws = noise.gaussian((100_001,), 3)
    assert stats.kstest(draws, "norm", (0, 3)).statistic < 0.01
    assert abs(np.corrcoef(draws, noise.gaussian((100_001,), 3))[0, 1]) < 0.02


def test_a_tighter_accountant_agrees_that_a_run_is_within_its_epsilon(outcome):
    multipliers, accountant = noise_for(RECIPE), dp.pld.PLDAccountant(value_discretization_interval=1e-3)
    accountant.compose(dp.GaussianDpEvent(multipliers.counts), 2).compose(dp.GaussianDpEvent(multipliers.histogram))
    accountant.compose(dp.PoissonSampledDpEvent(RECIPE.sampling, dp.GaussianDpEvent(multipliers.step)), 8 * 5)
    assert 2.4 < accountant.get_epsilon(1e-5) < 3
    for site in outcome.sites.values():
        assert 2.95 < epsilon_of(site.ledger.spending.total(), 1e-5) <= 3


def test_a_private_federation_still_learns(outcome):
    flows = blobs(seed=1)
    assert ((outcome.shared.score(flows.matrix(outcome.shared.fields)).margins > 0) == (flows.labels > 0)).mean() > 0.85


def test_all_that_leaves_a_private_site_is_noised_or_follows_from_what_was(outcome):
    state, holding = outcome.state, outcome.sites["site-1"].holding
    planned = {"plan": state.plan, "encoder": state.encoder}
    train = {"round": 1, "version": 0, "rate": 1, "steps": 1, "variate": None, "counted": 0}
    tasks = [
        Summarise(**planned, statistic="counts"),
        Summarise(**planned, statistic="histogram", arguments={"resolution": np.asarray(2)}),
        Train(**planned, **train, weights=state.weights, class_counts=state.class_counts),
    ]
    for task in tasks:
        replies = [Site("same", holding, 1).answer(task).sums for _ in range(8)]
        constant = {name for name in replies[0] if all(np.array_equal(r[name], replies[0][name]) for r in replies)}
        assert constant <= {"lost", "statistics"} and not replies[0].get("statistics", np.zeros(0)).size
    site = Site("same", holding, 1)
    assert site.answer(Describe(recipe=RECIPE)).classes == ()
    for statistic in ("moments", "covariance", "benign_histogram"):
        assert site.answer(Summarise(**planned, statistic=statistic)) == Refusal(reason="policy")
    assert outcome.sites["site-1"].answer(tasks[0].replace(statistic="counts")) == Refusal(reason="budget")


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
