"""`train` and `adapt` on logs without labels, as an operator runs them."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import fedids
from fedids import starter
from fedids.detection import runs
from fedids.federation.site.unlabelled.holding import Planting, site_holding
from fedids.flows.context.behaviour.fields import COLUMN
from fedids.operations.alerts.verdicts import mark
from fedids.recipes.load import load_recipe
from tests.starter.behaviours import ATTACKS, browsing, conn, jittered, write
from tests.starter.test_starter import command, detected

# A program of the site's own, which the starter takes for a beacon if it runs for long enough.
HABIT = {"dst": "198.18.0.77", "src": "10.0.0.6"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    north = write(folder / "north.log", browsing(), browsing(src="10.0.0.6"), ATTACKS["a dead controller"][1])
    south = write(folder / "south.log", browsing())
    command("train", north, south, "--out", folder / "run", "--set", "rounds=4")
    return folder / "run", north


def test_logs_without_labels_train_by_default_and_their_scores_are_called_planted(trained):
    run, _ = trained
    metrics = json.loads((run / "metrics.json").read_text())
    assert runs.read_recipe(run).data.planted
    assert "planted attacks" in " ".join(metrics["notes"])
    assert "planted attacks" in (run / "report.html").read_text()
    assert "10.0.0.5" in " ".join(metrics["sites"]["north"]["notes"])


def test_a_detector_still_alerts_on_the_infection_that_it_trained_on(trained, capsys):
    run, north = trained
    assert [alert["dst_port"] for alert in detected(capsys, run, north, "--site", "north")] == ["4444"]


def test_more_flows_never_lower_the_score_and_more_users_never_raise_it(trained):
    detector = runs.load_global(trained[0])
    values = np.random.default_rng(0).lognormal(0, 3, (500, len(detector.fields))).astype(np.float32)
    values[:, -3:] = 1
    for name, direction in (("flows", 1), ("port_hosts_hour", 1), ("dst_users", -1)):
        more = values.copy()
        more[:, COLUMN[name]] *= 10
        assert (direction * (detector.score(more).margins - detector.score(values).margins) > -1e-3).all()


def test_adapting_the_starter_learns_a_habit_that_is_vouched_for_and_keeps_other_attacks(tmp_path, capsys):
    log = write(tmp_path / "site.log", browsing(), conn(jittered(30, 8), **HABIT))
    assert [alert["dst"] for alert in detected(capsys, log)] == [HABIT["dst"]]
    before = fedids.load(starter.NAME).score(log).max()
    run = fedids.adapt(starter.NAME, log, "site", tmp_path / "run", normal=True)
    assert run.metrics["gate"]["taken"]
    assert run.detector("site").score(log).max() < before
    assert not detected(capsys, tmp_path / "run", log)
    assert detected(capsys, tmp_path / "run", write(tmp_path / "attack.log", ATTACKS["a dead controller"][1]))


def test_a_habit_that_was_marked_false_is_learnt_and_stays_quiet_the_next_day(tmp_path, capsys):
    starts, store = jittered(30, 8), tmp_path / "alerts.sqlite"
    log = write(tmp_path / "site.log", browsing(), conn(starts, **HABIT))
    (alert,) = detected(capsys, log, "--store", store)
    with closing(sqlite3.connect(store)) as db, db:
        assert mark(db, alert["id"], attack=False)
    command("adapt", starter.NAME, log, "--site", "site", "--verdicts", store, "--out", tmp_path / "run")
    tomorrow = write(tmp_path / "tomorrow.log", browsing(), conn(jittered(30, 9, 0.28), **HABIT))
    assert not detected(capsys, tmp_path / "run", tomorrow)


def test_a_known_attack_without_one_of_our_classes_keeps_the_class_that_it_shows(tmp_path):
    log = write(tmp_path / "site.log", browsing(), ATTACKS["a dead controller"][1])
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\nclass = "A Network Trojan"\nport = 4444\n')
    flows = fedids.read_flows(log, rules=rules)
    held = site_holding(flows, load_recipe("behaviour"), 0.2, 0, planting=Planting(episodes=50)).flows
    own = (held.about["dst_port"] == 4444).fill_null(False).to_numpy()
    assert np.mean(np.array(held.classes)[held.labels[own]] == "beaconing") > 0.8
