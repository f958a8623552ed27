"""Runs, a kit and an alert store of format 2 open whole. The files, made from synthetic flows, never change.

The starter followed the first 200 flows of sensor.conn.log into the store, with a webhook that was down. Two
alerts were then marked, and a name was silenced.
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fedids
from fedids.operations.alerts import silences
from fedids.operations.storing.store import open_store, read_verdicts
from tests.operations.driving import following
from tests.watching import command, stored

STORED = Path(__file__).parent / "format-2"
LOG = STORED / "synthetic.conn.log"
SCORES = json.loads((STORED / "scores.json").read_text())
READ = 200


@pytest.fixture
def store(tmp_path):
    return shutil.copy(STORED / "alerts.sqlite", tmp_path)


@pytest.mark.parametrize("run", SCORES)
def test_a_run_gives_the_same_scores(run):
    for name, scores in SCORES[run].items():
        detector = fedids.load(STORED / run, None if name == "global" else name)
        np.testing.assert_allclose(detector.score(LOG)[::4], scores, atol=1e-4)


def test_a_stopped_run_ends_as_if_it_had_never_stopped(tmp_path):
    out, rounds = shutil.copytree(STORED / "unfinished", tmp_path / "run"), []
    run = fedids.train(LOG, out, sites=2, settings={"rounds": 6}, resume=True, on_round=rounds.append)
    assert rounds[0].round > 1
    np.testing.assert_allclose(run.detector().score(LOG)[::4], SCORES["trees"]["global"], atol=1e-4)


def test_every_alert_has_its_evidence_flows_and_verdict(store):
    alerts = json.loads((STORED / "alerts.json").read_text())
    assert [alert.id for alert in stored(Path(store))] == [alert["id"] for alert in alerts]
    for alert in alerts:
        shown = json.loads(command("alert", store, alert["id"], "--json"))
        assert {key: shown[key] for key in alert} == alert
        flows = json.loads(command("alert", store, alert["id"], "--flows", "--json"))
        assert len(flows) == alert["flows"] and all(flow["reasons"] for flow in flows)
    assert sorted(verdict.attack for verdict in read_verdicts(store)) == [False, True]
    with open_store(Path(store)) as opened:
        assert [each.subject.name for each in silences.every(opened.db)] == ["updates.example.com"]
        assert opened.db.execute("SELECT count() FROM outbox").fetchone()[0] >= len(alerts)


def test_a_follower_goes_on_with_its_behaviour_fields(store, tmp_path, capsys):
    log = shutil.copy(STORED / "sensor.conn.log", tmp_path / "conn.log")
    with open_store(Path(store)) as opened, opened.writing():
        for table in ("positions", "contexts"):
            opened.db.execute(f"UPDATE {table} SET log = ?", (str(log),))
    following(iter(()), log, "--all", "--format", "csv", "--store", store)
    rest = pl.read_csv(io.StringIO(capsys.readouterr().out))
    whole = pl.read_csv(io.StringIO(command("detect", log, "--all", "--format", "csv")))
    assert rest["row"].to_list() == list(range(READ, len(whole)))
    np.testing.assert_array_equal(rest["score"], whole["score"][READ:])
