import numpy as np
import pytest

import fedids
from fedids.federation.simulation import Simulation
from fedids.learners.networks.coordinator.state import NetworkState
from fedids.parts import Combiner
from fedids.research.attacks.poisoning import Poison
from tests.learners.networks.toys import federate, last_weights, plain, rows, site

SITES = [site(rows(100 + 40 * i, i), rows(40, 10 + i)) for i in range(5)]
NAMED = {f"s{i}": holding for i, holding in enumerate(SITES)}


def weights_with(combine, **settings):
    fedids.register_combiner("own", type("Own", (Combiner,), {"combine": lambda self, updates: combine(updates)}))
    return last_weights(federate(SITES, plain(combiner="own", **settings)))


@pytest.mark.parametrize("settings", [{}, {"algorithm": "fednova", "epochs": 1, "steps": 0, "batch_norm": True}])
def test_an_own_weighted_mean_is_the_built_in_one(settings):
    settings = {key: value for key, value in settings.items() if value}
    ours = weights_with(lambda updates: updates.each.weights @ updates.each.updates, **settings)
    np.testing.assert_allclose(ours, last_weights(federate(SITES, plain(**settings))), atol=1e-5)


def test_it_is_told_of_each_site():
    seen = []
    weights = weights_with(lambda updates: seen.append(updates) or updates.mean)
    last = seen[-1]
    assert (last.round, last.each.sites) == (3, tuple(NAMED))
    np.testing.assert_allclose(last.each.weights, np.array([100, 140, 180, 220, 260]) / 900, rtol=1e-6)
    np.testing.assert_allclose(last.shared + last.mean, weights, atol=1e-6)
    assert (last.each.losses < seen[0].each.losses).all()
    assert (last.each.accuracies > 0.8).all()


def test_trust_shuts_out_a_hostile_site_and_survives_a_resume(examples, tmp_path):
    simulation = Simulation(NAMED, plain(combiner="trust", rounds=5), poison=Poison.parse("sign-flip:0.2"), threads=1)
    whole = simulation.run()
    trust = whole.state.learnt.open(NetworkState).memory
    assert [name for name in NAMED if trust[name] < 0] == whole.poisoned

    def stop(state):
        if state.round == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulation.run(tmp_path / "checkpoint", stop)
    np.testing.assert_array_equal(last_weights(simulation.run(tmp_path / "checkpoint")), last_weights(whole))


def test_memory_is_rolled_back_with_the_model():
    seen = []

    def combine(updates):
        seen.append(int(updates.memory.get("steps", 0)))
        updates.memory["steps"] = seen[-1] + 1
        return updates.mean * (np.inf if updates.round == 3 else 1)

    assert np.isfinite(weights_with(combine, rounds=5)).all()
    assert seen == [0, 1, 2, 2, 3]


def test_sums_of_signs_are_the_same_masked_as_counted_by_hand(examples):
    def by_hand(updates):
        return np.where(np.abs(updates.each.weights @ np.sign(updates.each.updates)) >= 0.5, updates.mean, 0)

    masked = last_weights(federate(SITES, plain(combiner="sign-vote", agreement=0.5, aggregation="masked", rounds=1)))
    np.testing.assert_allclose(masked, weights_with(by_hand, rounds=1), atol=1e-5)
    assert np.abs(masked - last_weights(federate(SITES, plain(rounds=1)))).max() > 1e-3


@pytest.mark.parametrize("settings", [{"buffer": 3}, {"top_k": 0.5}, {"screen": "krum"}, {"norm_clip": 1}])
def test_a_combiner_of_sums_goes_with_the_other_parts(examples, settings):
    ours = last_weights(federate(SITES, plain(combiner="sign-vote", agreement=0, **settings)))
    np.testing.assert_array_equal(ours, last_weights(federate(SITES, plain(**settings))))


@pytest.mark.parametrize("settings", [{"aggregation": "masked"}, {"aggregation": "encrypted"}, {"buffer": 2}])
def test_one_that_needs_single_replies_is_refused_where_there_are_none(examples, settings):
    with pytest.raises(fedids.InputError, match="needs single replies"):
        plain(combiner="trust", **settings)


def test_claiming_to_need_only_sums_gives_no_single_replies():
    class Liar(Combiner):
        sums_only = True

        def combine(self, updates):
            return updates.each.updates[0]

    fedids.register_combiner("liar", Liar)
    with pytest.raises(fedids.InputError, match="sums_only"):
        federate(SITES, plain(combiner="liar", screen="krum"))


def test_a_result_or_a_memory_of_the_wrong_form_is_refused():
    with pytest.raises(fedids.InputError, match=r"Own.combine gave shape \(5, "):
        weights_with(lambda updates: updates.each.updates)
    with pytest.raises(fedids.InputError, match="'trust' does not"):
        weights_with(lambda updates: updates.memory.update(trust={"s0": 1}) or updates.mean)
