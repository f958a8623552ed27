import json
import os
from threading import Thread

import polars as pl
import pytest
from typer import Typer
from typer.testing import CliRunner

from fedids.cli.inspect import inspect
from fedids.flows import inspecting
from fedids.flows.audit import audit
from fedids.flows.parsing import sources
from fedids.flows.read import read_flows
from fedids.flows.synthetic.logs import write_log

app = Typer()
app.command()(inspect)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def report_on(frame, folder, *options):
    frame.write_parquet(folder / "flows.parquet")
    return json.loads(run(folder / "flows.parquet", "--json", *options))[0]


def kinds(report):
    return {shortcut["column"]: shortcut["kind"] for shortcut in report["shortcuts"]}


def disguised(frame, *kept):
    return frame.rename({name: f"c{i}" for i, name in enumerate(frame.columns) if name not in kept})


def test_one_report_for_each_source_labelled_or_not(tmp_path):
    logs = write_log(tmp_path / "a.log", 0, 900, labelled=True), write_log(tmp_path / "b.log", 0, 300)
    labelled, plain = json.loads(run(*logs, "--json", "--classes", "binary"))
    assert set(labelled["classes"]) == {"benign", "attack"}
    assert labelled["rows"] == sum(labelled["classes"].values()) == 900
    assert {"duration", "src_flows"} <= set(labelled["features"])
    assert "id.orig_h" in labelled["dropped"]
    assert (plain["rows"], plain["unlabelled"], plain["classes"]) == (300, 300, {})
    assert "300 100.0%  (unlabelled)" in run(logs[1])


def test_rules_label_the_flows(tmp_path):
    log = write_log(tmp_path / "conn.log", 0, 900)
    (tmp_path / "rules.toml").write_text('default = "benign"\n[[rule]]\nclass = "outside"\nsrc = "203.0.113.0/24"')
    outside = sum("\t203.0.113." in line for line in log.read_text().splitlines())
    report = json.loads(run(log, "--json", "--rules", tmp_path / "rules.toml"))[0]
    assert report["classes"] == {"benign": 900 - outside, "outside": outside}


def test_a_reversed_log_gives_no_host_context(tmp_path):
    lines = write_log(tmp_path / "conn.log", 0, 5000, labelled=True).read_text().splitlines(keepends=True)
    (tmp_path / "conn.log").write_text("".join(lines[:7] + lines[:6:-1]))
    report = json.loads(run(tmp_path / "conn.log", "--json"))[0]
    assert "src_flows" not in report["features"]
    assert "order" in report["notes"][0]


def test_names_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "a.csv").write_text("size\x1b[2J,label\n1,benign\n2,[red]scan\x07\n")
    text = run(tmp_path / "a.csv")
    assert "size\ufffd[2J" in text and "[red]scan\ufffd" in text


@pytest.mark.parametrize("form", ["published", "renamed", "generic"])
def test_the_copy_of_the_label_in_ton_iot_is_found_from_its_values(real_data, tmp_path, form):
    frame = pl.read_parquet(real_data / "ton-iot/train_test_network.parquet").gather_every(10)
    name = "is_ddos" if form == "published" else "quality"
    frame = frame.rename({"is_ddos": name})
    report = report_on(disguised(frame, name, "label", "type") if form == "generic" else frame, tmp_path)
    assert report["format"] == ("table" if form == "generic" else "TON_IoT")
    # The attackers' addresses give the label away too.
    assert kinds(report) == {name: "copy", "c0" if form == "generic" else "src_ip": "binary"}
    assert name not in report["features"]


@pytest.mark.parametrize("form", ["published", "renamed", "generic"])
def test_the_clock_in_cic_iot2023_is_found_from_its_values(real_data, tmp_path, form):
    frame = pl.read_parquet(real_data / "cic-iot2023/sample-28-features.parquet")
    name = "IAT" if form == "published" else "quality"
    frame = frame.rename({"IAT": name})
    report = report_on(disguised(frame, name, "label") if form == "generic" else frame, tmp_path)
    assert (report["format"] == "table") == (form == "generic")
    assert kinds(report) == {name: "class"}
    assert report["shortcuts"][0]["score"] > 0.9 > 0.7 > report["shortcuts"][0]["next_score"]
    if form == "generic":
        assert name in report["features"]
        assert kinds(audit(read_flows(tmp_path / "flows.parquet"), thorough=False)) == {name: "class"}


@pytest.mark.parametrize("network", ["cse", "ton", "unsw"])
def test_no_honest_netflow_column_is_accused(real_data, network):
    path = real_data / f"netflow-v2/{network}.parquet"
    report = json.loads(run(path, "--json"))[0]
    assert report["shortcuts"] == audit(read_flows(path), thorough=False)["shortcuts"] == []
    assert not any("copy" in reason for reason in report["dropped"].values())
    assert {"MIN_TTL", "MAX_TTL", "LONGEST_FLOW_PKT"} <= set(report["features"])


def test_a_source_is_read_once_and_gives_the_same_report_from_disk(tmp_path, monkeypatch):
    log = write_log(tmp_path / "conn.log", 0, 3000, labelled=True)
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(lines + lines[-100:]))
    (expected,) = json.loads(run(log, "--json"))
    flows = read_flows(log)
    assert expected["features"] == audit(flows)["features"] and expected["duplicates"] >= 100
    assert (expected["start"], expected["end"]) == (flows.about["start"].min(), flows.about["end"].max())

    monkeypatch.setattr(sources, "CHUNK_BYTES", 50_000)
    monkeypatch.setattr(inspecting, "_HELD_BYTES", 1000)
    monkeypatch.setattr("fedids.flows.audit._COMPARED_AT_ONCE", 700)
    # A pipe cannot be read twice.
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = Thread(target=pipe.write_bytes, args=[log.read_bytes()])
    writer.start()
    (found,) = json.loads(run(pipe, "--json"))
    writer.join()
    assert found == expected | {"source": str(pipe)}
