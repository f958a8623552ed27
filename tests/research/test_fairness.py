"""What lets the papers' methods be run, and compared, as their authors did."""

import numpy as np
import polars as pl
import pytest

import fedids
from fedids.federation.simulation import Simulation
from fedids.learners.networks.scoring import predictor
from fedids.recipes.load import load_recipe
from fedids.research import baselines
from tests.federations import blobs, small_recipe, small_sites
from tests.learners.networks.toys import trained

FRESH = blobs(500, seed=1)


def simulated(sites=4, slowness=None, **settings):
    recipe = small_recipe("network", **{"rounds": 6, "hybrid_steps": 0, "algorithm": "fedavg"} | settings)
    simulation = Simulation(small_sites(recipe, sites, "iid"), recipe, slowness=slowness or {})
    return simulation, simulation.run()


@pytest.mark.parametrize("server", ["adam", "yogi"])
def test_a_baseline_of_anomlocal_is_plain_sgd(server):
    combining = load_recipe("anomlocal", {"server": server}).alone().network.combining
    assert (combining.server, combining.server_rate, combining.server_momentum) == ("sgd", 1, 0)


def test_a_baseline_of_our_own_network_keeps_the_momentum_that_its_rate_was_chosen_with():
    recipe = load_recipe("network")
    assert recipe.alone().network.combining.server_momentum == recipe.network.combining.server_momentum > 0


@pytest.mark.parametrize("settings", [{"epochs": 2}, {"steps": 12}], ids=str)
def test_the_matched_baseline_takes_a_sites_steps_on_everybodys_rows(settings, monkeypatch):
    simulation, outcome = simulated(**settings)
    seen = []

    class Watched(Simulation):
        def run(self):
            seen.append(super().run())
            return seen[-1]

    monkeypatch.setattr(baselines, "Simulation", Watched)
    baselines.train_matched(simulation.holdings, outcome.state)
    (matched,) = seen
    a_site = outcome.state.history[0].rows_trained / 4
    assert len(matched.state.history) == 6
    assert 0 <= matched.state.history[0].rows_trained - a_site < simulation.recipe.network.local.batch
    assert len(matched.sites["alone"].holding.train) == sum(len(site.train) for site in simulation.holdings.values())


@pytest.mark.parametrize("algorithm", ["fedavg", "scaffold"])
def test_asynchronous_rounds_keep_the_sampled_share_of_sites_at_work(algorithm):
    slow = {"site-1": 5, "site-2": 5}
    _, outcome = simulated(10, slow, site_fraction=0.6, buffer=4, rounds=20, algorithm=algorithm)
    history = outcome.state.history
    assert [record.sites for record in history] == [4] * 20
    assert history[-1].clock < 30
    assert all(outcome.state.standing(site).rounds for site in outcome.sites)
    assert ((outcome.shared.score(FRESH.values).margins > 0) == (FRESH.labels > 0)).mean() > 0.9
    if algorithm == "fedavg":
        # Six get the first task. After that, only as many as have answered.
        assert history[0].bytes_down / history[5].bytes_down == pytest.approx(6 / 4, rel=0.01)


@pytest.mark.parametrize(("hybrid", "members"), [("own", 1), ("ensemble", 4)])
def test_a_hybrid_with_one_weight_is_the_weighted_mean_of_the_scores(hybrid, members):
    _, outcome = simulated(hybrid=hybrid, hybrid_steps=30, hybrid_weight=0.3, even_odds=False)
    detector = outcome.hybrids["site-1"]
    both = trained(detector)

    def attack(weights):
        model = both.replace(weights=weights, own=None, mix=None).model
        return 1 - predictor(model, len(FRESH.fields), len(FRESH.classes))(FRESH.values, 0)[:, 0]

    assert len(both.own) == members
    expected = 0.7 * attack(both.weights) + 0.3 * np.mean([attack(own) for own in both.own], axis=0)
    np.testing.assert_allclose(detector.score(FRESH.values).attack, expected, atol=1e-5)


def test_a_round_records_accuracy_over_all_classes():
    simulation, longer = simulated(rounds=2, epochs=1, schedule="constant", even_odds=False)
    _, shorter = simulated(rounds=1, epochs=1, schedule="constant", even_odds=False)
    holdings = list(simulation.holdings.values())
    flows = holdings[0].flows
    rows = np.concatenate([holding.validation for holding in holdings])
    chosen = shorter.shared.score(flows.values[rows]).probabilities.argmax(axis=1)
    expected = (chosen == flows.labels_as(shorter.shared.classes)[rows]).mean()
    assert longer.state.history[1].validation_class_accuracy == pytest.approx(expected)


@pytest.fixture
def leaky(tmp_path):
    """Synthetic rows with CIC-IoT2023's columns, in which only the clock says anything about the class."""
    rng = np.random.default_rng(0)
    attack = rng.random(600) < 0.5
    honest = ("flow_duration", "Header_Length", "Protocol Type", "Rate", "Srate", "ack_count", "Tot sum")
    columns = {name: rng.random(600) for name in honest}
    columns["IAT"] = 8e7 + 1e7 * attack + 1e5 * rng.random(600)
    columns["label"] = np.where(attack, "DDoS-SYN_Flood", "BenignTraffic")
    pl.DataFrame(columns).write_csv(tmp_path / "flows.csv")
    return tmp_path / "flows.csv"


def test_known_leaks_are_features_only_when_asked_for_and_then_the_detector_reads_them(leaky, tmp_path, caplog):
    options = {"sites": 2, "settings": {"rounds": 5}}
    honest = fedids.train(leaky, **options)
    assert honest.metrics["models"]["global"]["accuracy"] < 0.7
    assert "Known leaks" not in caplog.text

    flattered = fedids.train(leaky, tmp_path / "run", keep_leaks=True, **options)
    assert flattered.metrics["models"]["global"]["accuracy"] > 0.97
    assert "Known leaks are kept as features, so scores will flatter: IAT." in caplog.text
    assert fedids.evaluate(tmp_path / "run", leaky)["accuracy"] > 0.97
    flagged = fedids.load(tmp_path / "run").predict_proba(leaky)[:, 1] > 0.5
    assert (flagged == (pl.read_csv(leaky)["label"] != "BenignTraffic").to_numpy()).mean() > 0.97


def test_keeping_leaks_says_so_when_there_are_none(leaky):
    flows = fedids.read_flows(pl.read_csv(leaky).drop("IAT"), keep_leaks=True)
    assert any("no known leak to keep" in note for note in flows.notes)
    assert "leaks" not in flows.format
