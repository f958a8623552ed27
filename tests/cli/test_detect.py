import gzip
import importlib.util
import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fedids
from fedids.detection.runs import load_detector
from fedids.errors import InputError
from fedids.flows.parsing import sources
from fedids.flows.synthetic.logs import write_log
from fedids.operations.storing.store import open_store, read_verdicts
from tests.watching import (
    clean_counts,
    command,
    counts,
    detect,
    header_and_lines,
    mark,
    running,
    small_run,
    table,
    today,
    wait_for,
    with_source,
)


def test_all_gives_the_scores_of_the_library_in_input_order():
    flows, detector = table(today(), "--all"), fedids.load(small_run())
    assert flows["row"].to_list() == list(range(4000))
    np.testing.assert_array_equal(flows["score"], detector.score(today()))
    np.testing.assert_array_equal(flows["alert"], detector.alerts(today()))
    assert flows["class"].to_list() == list(detector.predict(today()))
    assert len(detect(today(), "--all").splitlines()) == 4001


def test_alerts_count_every_flow_above_the_threshold_once_and_are_ranked():
    flows, alerts = table(today(), "--all").filter(pl.col("alert") == 1), table(today())
    assert dict(alerts.group_by("src").agg(pl.sum("flows")).rows()) == dict(flows["src"].value_counts().rows())
    assert alerts["priority"].is_sorted(descending=True) and 1 < len(alerts) < len(flows) / 5
    assert "(usual: " in alerts["reasons"][0]
    text = detect(today(), "--top", "1")
    assert alerts["src"][0] in text and f"for all {len(alerts)}" in text


def test_a_rotated_log_scores_like_the_whole(tmp_path):
    header, lines = header_and_lines()
    (first := tmp_path / "conn.1.log.gz").write_bytes(gzip.compress("".join([header, *lines[:2500]]).encode()))
    (second := tmp_path / "conn.log").write_text("".join([header, *lines[2500:]]))
    for data in ([tmp_path], [first, second]):
        assert_frame_equal(table(*data, "--all"), table(today(), "--all"))
    assert_frame_equal(table(first, second), table(today()), abs_tol=0.02)


def test_a_shuffled_log_scores_like_the_ordered_one(tmp_path):
    header, lines = header_and_lines()
    order = np.random.default_rng(0).permutation(len(lines))
    (log := tmp_path / "conn.log").write_text("".join([header, *(lines[i] for i in order)]))
    expected, detector = table(today(), "--all")["score"][order], fedids.load(small_run())
    np.testing.assert_array_equal(table(log, "--all")["score"], expected)
    for data in (log, fedids.read_flows(log)):
        np.testing.assert_array_equal(detector.score(data), expected)
    assert detector.explain(log, 7)["score"] == expected[7]


def test_the_library_scores_and_explains_alike_in_small_batches(monkeypatch):
    detector = fedids.load(small_run())
    whole, row = detector.predict_proba(today()), detector.explain(today(), 3456)
    monkeypatch.setattr(sources, "CHUNK_BYTES", 50_000)
    np.testing.assert_array_equal(detector.predict_proba(today()), whole)
    assert detector.explain(today(), 3456) == row
    with pytest.raises(InputError, match="rows 0 to 3999"):
        detector.explain(today(), 4000)


def test_flows_without_host_context_are_told_of(tmp_path, caplog):
    header, lines = header_and_lines()
    (log := tmp_path / "conn.log").write_text("".join([header, *("-" + line[line.index("\t") :] for line in lines)]))
    detect(log)
    assert "no host context" in caplog.text


def test_max_fpr_moves_the_threshold():
    assert table(today(), "--all", "--max-fpr", "0.2")["alert"].sum() > table(today(), "--all")["alert"].sum()
    with pytest.raises(InputError, match="too few to resolve"):
        detect(today(), "--max-fpr", "1e-9")


def test_text_from_a_log_stays_text(tmp_path):
    log = with_source(tmp_path / "conn.log", "=1+1\x1b[2J")
    for flows in (table(log), table(log, "--all")):
        assert "'=1+1\N{REPLACEMENT CHARACTER}[2J" in flows["src"]
    assert "\x1b" not in detect(log) + detect(log, "--all") + detect(log, "--format", "eve")


def test_flows_without_addresses_or_times_are_grouped_by_class(tmp_path):
    size = np.random.default_rng(0).normal(size=600) + np.repeat([0, 9], 300)
    flows = pl.DataFrame({"size": size, "rate": size**2, "label": np.repeat(["normal", "worm"], 300)})
    fedids.train(flows, tmp_path / "run", sites=2, settings={"rounds": 3})
    flows.drop("label").write_csv(tmp_path / "new.csv")
    for format in ("table", "csv", "eve", "ocsf"):
        assert "worm" in command("detect", tmp_path / "run", tmp_path / "new.csv", "--format", format)
    with pytest.raises(InputError, match="lacks"):
        detect(tmp_path / "new.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--all", "--format", "eve"], "not every flow"),
        (["-"], "one log at a time"),
        (["absent.log"], "does not exist"),
        (["--block-list", "list.txt"], "takes both"),
        (["--webhook", "file:///tmp/alerts"], "takes an http"),
        (["--webhook", "http://"], "needs a host"),
        (["--syslog", "127.0.0.1:port"], "needs a host"),
    ],
)
def test_bad_usage(arguments, message):
    with pytest.raises(InputError, match=message):
        detect(today(), *arguments)


def test_drift_is_told_only_for_other_traffic(tmp_path, caplog):
    detect(write_log(tmp_path / "usual.log", 7, 3000))
    assert "drifted" not in caplog.text
    header, lines = header_and_lines()
    rows = [line.split("\t") for line in lines]
    changed = ("\t".join([*row[:6], "icmp", "ntp", *row[8:11], "OTH", *row[12:]]) for row in rows)
    (log := tmp_path / "other.log").write_text("".join([header, *changed]))
    detect(log)
    assert "drifted" in caplog.text


def test_verdicts_outlast_a_second_reading_and_give_their_flows(tmp_path):
    path = tmp_path / "alerts.sqlite"
    alerts = table(today(), "--store", path)
    mark(path, alerts["id"][0], False)
    detect(today(), "--store", path)
    assert counts(path) == clean_counts()
    (verdict,), detector = read_verdicts(path), load_detector(small_run())
    scores = detector.score(verdict.matrix(detector.fields))
    assert not verdict.attack and len(verdict.values) > 10
    assert (scores.margins > detector.calibration.threshold).all()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(pack):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running("detect", small_run(), "-", "--all", "--format", "csv", **pipes) as child:
        output, _ = child.communicate(pack(today().read_bytes()))
    assert output.decode() == detect(today(), "--all", "--format", "csv")


def test_following_equals_reading_whole_across_rotations_and_a_kill(tmp_path):
    header, lines = header_and_lines()
    log, out, path = tmp_path / "conn.log", tmp_path / "out.csv", tmp_path / "alerts.sqlite"
    arguments = "detect", small_run(), log, "--follow", "--all", "--format", "csv", "--store", path

    def saved():
        with open_store(path) as store:
            return store.db.execute("SELECT max(flows) FROM positions").fetchone()[0]

    def append(*parts):
        with log.open("a") as file:
            file.writelines(parts)

    append(header, *lines[:1000], lines[1000][:30])
    with out.open("a") as sink, running(*arguments, stdout=sink):
        wait_for(lambda: "\n999," in out.read_text())
        append(lines[1000][30:], *lines[1001:1500])
        log.rename(tmp_path / "conn.log.2")
        append(header, *lines[1500:2000])
        wait_for(lambda: saved() == 2000)
        append(*lines[2000:2500])
        wait_for(lambda: "\n2499," in out.read_text())
    append(*lines[2500:3000])
    (tmp_path / "conn.log.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    append(header, *lines[3000:])
    with out.open("a") as sink, running(*arguments, stdout=sink) as child:
        wait_for(lambda: "\n3999," in out.read_text())
        child.terminate()
        assert child.wait() == 0
    whole = detect(today(), "--all", "--format", "csv").splitlines()
    assert list(dict.fromkeys(out.read_text().splitlines())) == whole
    assert counts(path) == clean_counts()


def test_a_running_detect_takes_up_a_new_detector_and_keeps_it_over_a_damaged_one(tmp_path):
    (header, lines), run = header_and_lines(), shutil.copytree(small_run(), tmp_path / "run")
    detector, out = load_detector(run), tmp_path / "out"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        out.open("w") as sink,
        running("detect", run, "-", "--follow", "--format", "eve", stdout=sink, **pipes) as child,
    ):
        print(header, *lines[:2000], sep="", end="", file=child.stdin, flush=True)
        wait_for(out.read_text)
        detector.replace(calibration=detector.calibration.replace(threshold=-99)).save(run / "global.safetensors")
        assert "new detector" in child.stderr.readline()
        (run / "global.safetensors").write_bytes(b"damaged")
        assert "Keeping the old" in child.stderr.readline()
        child.communicate("".join(lines[2000:]))
    assert sum(counts(run).values()) > 2000 > sum(clean_counts().values())


@pytest.mark.parametrize(("recipe", "logs"), [("behaviour", 2), ("default", None), ("network", None)])
def test_a_real_scan_in_a_real_benign_log_ranks_first(recipe, logs, real_data, tmp_path):
    spec = importlib.util.spec_from_file_location("scan", Path(__file__).parents[2] / "benchmarks/hidden_scan.py")
    spec.loader.exec_module(scan := importlib.util.module_from_spec(spec))
    # Planting attacks takes seconds for each log.
    fedids.train(scan.training_logs(real_data)[:logs], tmp_path / "run", recipe=recipe, settings={"rounds": 20})
    output = command("detect", tmp_path / "run", scan.merge(real_data, tmp_path), "--format", "csv")
    sources = pl.read_csv(io.StringIO(output), infer_schema=False)["src"].to_list()
    assert sources[0] == scan.SCANNER and sources.count(scan.SCANNER) <= 10


def test_local_times_are_read_in_the_given_zone(tmp_path):
    header, lines = header_and_lines()
    names = next(line for line in header.splitlines() if line.startswith("#fields")).split("\t")[1:]
    flows = pl.read_csv(
        io.StringIO("".join(lines)), separator="\t", has_header=False, new_columns=names, infer_schema=False
    )
    moments = pl.from_epoch((pl.col("ts").cast(pl.Float64) * 1e6).round().cast(pl.Int64), "us")
    local = moments.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    flows.with_columns(ts=local.dt.strftime("%Y-%m-%d %H:%M:%S%.6f")).write_csv(path := tmp_path / "conn.csv")
    in_utc = table(today())["id", "first", "flows"]
    assert table(path, "--timezone", "Asia/Tokyo")["id", "first", "flows"].equals(in_utc)
    assert not set(table(path)["first"]) & set(in_utc["first"])
