import json
import logging
import os
import re
import shutil
import signal
import time

import httpx
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fedids.errors import InputError
from fedids.operations import health
from fedids.operations.alerts import silences
from fedids.operations.following import live
from fedids.operations.storing.store import open_store
from tests.operations.driving import append, following, run
from tests.operations.rotating import rotate
from tests.watching import clean_counts, counts, header_and_lines, mark, small_run, stored, table, today, wait_for

DNS = "#separator \\x09\n#path\tdns\n#fields\tts\tquery\n1.5\texample.com\n"


@pytest.fixture
def log(tmp_path):
    """The first half of today's log."""
    header, lines = header_and_lines()
    (tmp_path / "logs").mkdir()
    append(tmp_path / "logs/conn.log", header, *lines[:2000])
    return tmp_path / "logs/conn.log"


def second_half():
    return header_and_lines()[1][2000:]


def sensors(path):
    with open_store(path) as store:
        return health.sensors(store.db)


def until(condition):
    """For a script to wait on the clock while the follower goes on."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        yield


def test_an_alerts_row_is_that_of_its_flow_in_the_file_as_it_is_now_called(log, tmp_path):
    def script():
        for number, start in enumerate((0, 700, 1400)):
            rotate(log, "shift", number)
            append(log, header_and_lines()[0], *second_half()[start : start + 700])
            yield

    following(script(), small_run(), log, "--store", tmp_path)
    whole = dict(table(today())["id", "row"].rows())
    files = {alert.log for alert in stored(tmp_path)}
    assert len(files) > 1 and all(map(os.path.exists, files))
    for alert in stored(tmp_path):
        lines = [line for line in (log.parent / alert.log).read_text().splitlines(True) if line[0] != "#"]
        assert lines[alert.row] == header_and_lines()[1][whole[alert.id]]


@pytest.mark.parametrize("source", ["", "conn.*"])
def test_a_folder_or_pattern_with_dated_names(log, tmp_path, source):
    log.rename(log.with_name("conn.2025-01-06.log"))
    append(log.with_name("dns.log"), DNS)
    append(log.with_name("stdout.log"), "max memory size (kbytes, -m) unlimited\n")

    def script():
        append(today := log.with_name("conn.2025-01-07.log"), header_and_lines()[0], *second_half()[:1000])
        yield
        # As after copytruncate, with no header.
        today.write_text("".join(second_half()[1000:]))
        yield

    following(script(), small_run(), log.parent / source, "--store", log.parent / "alerts.sqlite")
    assert counts(log.parent) == clean_counts()


@pytest.mark.parametrize("has_read", [False, True])
def test_files_without_a_header_are_ordered_by_their_flows_and_not_their_dates(tmp_path, has_read):
    (header, lines), log = header_and_lines(), tmp_path / "conn.log"
    append(log, header, *lines[: 1000 * has_read])
    following(iter(()), small_run(), log, "--store", tmp_path)
    log.write_text("".join(lines[3000:]))
    for number, text in ((1, lines[2000:3000]), (2, lines[1000:2000]), (3, [header, *lines[:1000]])):
        append(tmp_path / f"conn.log.{number}", *text)
        os.utime(tmp_path / f"conn.log.{number}", (number, number))
    following(iter(()), small_run(), log, "--store", tmp_path)
    assert counts(tmp_path) == clean_counts()


def test_one_way_records_are_paired_across_files_and_restarts(tmp_path, real_data, monkeypatch):
    source = real_data / "nfdump/nfdump-1.7.1-first1000.json"
    records = json.loads(source.read_text())
    (folder := tmp_path / "exports").mkdir()
    for start in range(0, len(records), 250):
        (folder / f"flows-{start:04}.json").write_text(json.dumps(records[start : start + 250], indent=1))
        following(iter(()), folder, "--store", tmp_path, "--budget", 50)
    monkeypatch.setattr(live, "_FLUSH_SECONDS", 0)
    following(iter(()), folder, "--store", tmp_path, "--budget", 50)
    run(source, "--store", tmp_path / "whole.sqlite", "--budget", 50)
    assert counts(tmp_path) == counts(tmp_path / "whole.sqlite") != {}


def test_another_site_goes_on_from_the_same_position(log, tmp_path, capsys):
    following(iter(()), small_run(), log, "--store", tmp_path, "--site", "office")
    before, _ = counts(tmp_path), capsys.readouterr()
    following(iter(()), small_run(), log, "--store", tmp_path, "--site", "campus")
    assert counts(tmp_path) == before and not capsys.readouterr().out


def test_health_and_metrics(log, tmp_path, caplog):
    caplog.set_level(logging.INFO, "fedids")

    def script():
        with httpx.Client(base_url=re.search(r"http://[\d.]+:\d+", caplog.text)[0], trust_env=False) as client:
            assert client.get("/healthz").status_code == 200
            families = text_string_to_metric_families(client.get("/metrics").text)
            samples = {sample.name: sample for family in families for sample in family.samples}
            assert samples["fedids_flows_total"][1:3] == ({"sensor": 'a "gate"', "site": "office"}, 2000)
            assert samples["fedids_flagged_flows_total"].value == sum(counts(tmp_path).values())
            assert client.get("/metrics", headers={"Host": "example.com"}).status_code == 403
            assert client.get("/").status_code == 404
            (own,) = sensors(tmp_path)
            assert (own.state, own.flows, own.behind) == ("live", 2000, 0) and "office.safetensors" in own.detector
            assert own.lag == own.last_read - own.last_flow == samples["fedids_lag_seconds"].value
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(health, "LOST_SECONDS", 0)
                assert client.get("/healthz").status_code == 503 and own.state == "lost"
        yield

    options = "--site", "office", "--sensor", 'a "gate"', "--metrics-port", 0
    following(script(), small_run(), log, "--store", tmp_path, *options)
    assert [own.state for own in sensors(tmp_path)] == ["stopped"]


def test_each_silence_of_a_sensor_raises_one_alert(log, tmp_path, hook):
    def quiet():
        return [alert for alert in stored(tmp_path) if alert.kind == health.QUIET]

    def script(lines):
        yield from until(lambda: sensors(tmp_path)[0].state == "quiet")
        assert len(quiet()) == 1
        append(log, *lines)
        yield from until(lambda: len(quiet()) == 1 + len(lines))
        wait_for(lambda: {alert.id for alert in quiet()} <= set(hook.ids))

    options = "--store", tmp_path, "--quiet-after", 0.001, "--webhook", hook.url, "--min-severity", "high"
    for lines in ([], second_half()[:1]):
        following(script(lines), small_run(), log, *options)
    assert [hook.ids.count(alert.id) for alert in quiet()] == [1, 1]
    assert set(hook.ids) == {alert.id for alert in stored(tmp_path) if alert.severity == "high" or alert in quiet()}


def test_sighup_reloads_options_and_rules_and_keeps_them_over_bad_ones(log, tmp_path, hook, rules, caplog):
    config, ours = tmp_path / "detect.toml", shutil.copytree(small_run(), tmp_path / "run")
    config.write_text(base := 'run = "run"\ndata = "logs/conn.log"\nresponse = "response.toml"\n')
    rules("")
    first_half = table(log)

    def script():
        config.write_text(f'{base}webhook = "{hook.url}"\nformat = "csv"')
        rules('[[silence]]\nsrc = "10.1.1.7"')
        signal.raise_signal(signal.SIGHUP)
        yield
        assert "A change to format takes a restart" in caplog.text
        rules("[[silence")
        signal.raise_signal(signal.SIGHUP)
        yield
        assert "Keeping the old options" in caplog.text
        append(log, *second_half())
        yield
        wait_for(lambda: hook.events)

    following(script(), "--config", config)
    expected = pl.concat([first_half.filter(src="10.1.1.7"), table(today()).filter(pl.col("src") != "10.1.1.7")])
    assert counts(ours) == dict(expected["id", "flows"].rows()) != clean_counts()
    assert "10.1.1.7" not in json.dumps([event.get("src_ip") for event in hook.events])


def test_a_silence_from_the_dashboard_is_taken_up_and_can_be_undone(log, tmp_path):
    _, lines = header_and_lines()
    flows = table(today(), "--all").filter(alert=1).filter(pl.col("row") >= 2000)
    conversation = flows.group_by("src", "dst", "dst_port", "proto").agg("row").sort(pl.col("row").list.len())[-1]
    rows = conversation["row"][0]

    def script():
        with open_store(tmp_path) as store:
            with store.writing():
                silences.add(store.db, silences.Subject(None, *conversation.drop("row").row(0), None))
            append(log, *lines[2000 : rows[2]])
            yield
            with store.writing():
                silences.remove(store.db, 1)
        append(log, *lines[rows[2] :])
        yield

    following(script(), small_run(), log, "--store", tmp_path)
    assert sum(counts(tmp_path).values()) == sum(clean_counts().values()) - 2


def test_a_followers_block_list_heeds_verdicts_and_outlives_a_hand_edit(log, tmp_path, rules, caplog):
    listed = tmp_path / "list"

    def script():
        first, *others = listed.read_text().split()
        for alert in stored(tmp_path):
            if alert.src == first:
                mark(tmp_path, alert.id, False)
        yield
        assert listed.read_text().split() == others
        listed.write_text("mine\n")
        append(log, *second_half())
        for alert in stored(tmp_path):
            mark(tmp_path, alert.id, None)
        yield
        assert listed.read_text() == "mine\n" and caplog.text.count("is not a block list") == 1
        listed.unlink()
        yield
        assert first in listed.read_text().split()

    response = rules("[[block]]\neven_if_forged = true")
    following(script(), small_run(), log, "--store", tmp_path, "--response", response, "--block-list", listed)
    assert counts(tmp_path) == clean_counts()


def test_what_cannot_be_followed(log, tmp_path):
    (packed := tmp_path / "conn.log.gz").touch()
    append(other := tmp_path / "dns.log", DNS)
    with pytest.raises(InputError, match=r"dns\.log"):
        following(iter(()), small_run(), other, "--store", tmp_path)
    for data, message in (
        ([packed], "not a log that grows"),
        ([log, log], "pattern in quotes"),
        ([log / "x"], "exist"),
    ):
        with pytest.raises(InputError, match=message):
            following(iter(()), small_run(), *data, "--store", tmp_path)
