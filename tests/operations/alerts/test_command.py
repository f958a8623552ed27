"""`fedids alert`, on a store that `detect` has filled."""

import json
import shutil
import sqlite3
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

import fedids
from fedids.errors import InputError
from fedids.operations.alerts import silences
from fedids.operations.storing.store import open_store
from tests.watching import command, mark, small_run, table, today


def test_an_alert_leads_to_its_flows_when_the_log_and_the_run_are_gone(tmp_path):
    run, log, store = shutil.copytree(small_run(), tmp_path / "run"), tmp_path / "conn.log", tmp_path / "alerts.sqlite"
    shutil.copy(today(), log)
    command("detect", run, log, "--store", store)
    shutil.rmtree(run)
    log.unlink()
    first, scores = table(today()).row(0, named=True), table(today(), "--all")
    mark(store, first["id"], True)
    record = json.loads(command("alert", store, first["id"][:8].upper(), "--json"))
    assert (record["summary"], record["flows"], record["verdict"]["attack"]) == (first["summary"], first["flows"], True)
    flows = json.loads(command("alert", store, first["id"], "--flows", "--json"))
    rows = [flow["row"] for flow in flows]
    assert len(set(rows)) == first["flows"] and scores["alert"][rows].min() == 1
    assert [flow["dst"] for flow in flows] == scores["dst"][rows].to_list()
    uids = pl.read_csv(today(), separator="\t", comment_prefix="#", has_header=False, infer_schema=False)[:, 1]
    assert [flow["uid"] for flow in flows] == uids[rows].to_list()
    assert flows[rows.index(first["row"])]["reasons"] == record["reasons"]
    assert flows[0]["score"] == pytest.approx(fedids.load(small_run()).score(today())[rows[0]], abs=1e-5)
    assert first["summary"] in command("alert", store, first["id"])
    assert all(uid in command("alert", store, first["id"], "--flows") for uid in uids[rows[:2]])
    for wrong in ("0000000000", "*", ""):
        with pytest.raises(InputError, match="has no alert"):
            command("alert", store, wrong)


def test_a_name_from_the_dns_log_is_shown_and_can_be_silenced(tmp_path):
    first, store = table(today()).row(0, named=True), tmp_path / "alerts.sqlite"
    log, start = shutil.copy(today(), tmp_path / "conn.log"), datetime.fromisoformat(first["first"]).timestamp()
    answer = {"ts": start - 1, "id.orig_h": first["src"], "query": "drop.example", "answers": [first["dst"]]}
    (tmp_path / "dns.log").write_text(json.dumps(answer) + "\n")
    assert table(log)["dst_name"][0] == "drop.example"
    with open_store(store, create=True) as opened, opened.writing():
        silences.add(opened.db, silences.Subject(name="drop.example"))
    left = table(log, "--store", store)
    assert "drop.example" not in left.write_csv() and 0 < left["flows"].sum() < table(log)["flows"].sum()


def test_the_alerts_of_format_1_are_shown(tmp_path):
    store = shutil.copy(Path(__file__).parents[2] / "stored/format-1/alerts.sqlite", tmp_path)
    with open_store(Path(store)) as opened:
        name, src, dst = opened.db.execute("SELECT id, src, dst FROM alerts").fetchone()
    assert f"from {src} looked like" in command("alert", store, name) and dst in command("alert", store, name)
    assert json.loads(command("alert", store, name, "--flows", "--json")) == []
    command("report", store, "--out", tmp_path / "alerts.html")
    assert name in (tmp_path / "alerts.html").read_text()


def test_other_files_are_refused_as_stores_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("not a database, but long enough to be looked at as one")
    with open_store(tmp_path / "newer", create=True) as store:
        store.db.execute("PRAGMA user_version = 99")
    (other := sqlite3.connect(tmp_path / "other")).execute("CREATE TABLE mine (x)")
    other.close()
    for name, message in (("text", "cannot be used"), ("newer", "Upgrade"), ("other", "not a fedids")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message), open_store(tmp_path / name, create=True):
            pass
        assert (tmp_path / name).read_bytes() == before


def test_version():
    assert command("--version").startswith("fedids 0.")
