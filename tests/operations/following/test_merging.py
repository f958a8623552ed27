"""Files that overlap in time, such as Suricata's one for each thread, give the alerts of the log that they split."""

import random
import signal
from pathlib import Path

import pytest

from fedids.flows.stream import FlowStream
from fedids.operations.following import follow
from tests.operations.driving import append, following, run
from tests.watching import counts, header_and_lines, small_run, stored, today

THREADS = 5


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The starter's alerts on today's log. Its behaviour fields need the flows in order."""
    folder = tmp_path_factory.mktemp("whole")
    run(today(), "--store", folder, "--budget", 50)
    return counts(folder)


def deal(folder, lines, seed=0):
    """Some threads are much busier than others."""
    rng, header = random.Random(seed), header_and_lines()[0]
    folder.mkdir(exist_ok=True)
    threads = rng.choices(range(THREADS), [2**thread for thread in range(THREADS)], k=len(lines))
    for thread in range(THREADS):
        path = folder / f"conn.{thread}.log"
        own = [line for line, chosen in zip(lines, threads, strict=True) if chosen == thread]
        append(path, "" if path.exists() else header, *own)
    return folder


@pytest.mark.parametrize("read_bytes", [20_000, 4 << 20])
def test_a_backlog_is_merged_by_time(tmp_path, whole, monkeypatch, read_bytes):
    monkeypatch.setattr(follow, "READ_BYTES", read_bytes)
    folder = deal(tmp_path / "logs", header_and_lines()[1])
    following(iter(()), folder, "--store", tmp_path, "--budget", 50)
    assert counts(tmp_path) == whole


@pytest.mark.parametrize("restart", [False, True])
def test_files_that_have_all_grown_meanwhile_are_merged(tmp_path, whole, restart):
    lines = header_and_lines()[1]
    folder = deal(tmp_path / "logs", lines[:1000])

    def script():
        deal(folder, lines[1000:], seed=1)
        yield

    if restart:
        following(iter(()), folder, "--store", tmp_path, "--budget", 50)
        list(script())
    following(iter(()) if restart else script(), folder, "--store", tmp_path, "--budget", 50)
    assert counts(tmp_path) == whole


def test_a_follower_that_is_stopped_within_a_merge_goes_on_exactly(tmp_path, whole, monkeypatch):
    monkeypatch.setattr(follow, "READ_BYTES", 60_000)
    folder = deal(tmp_path / "logs", header_and_lines()[1])
    hold, stops = FlowStream.hold, []

    def hold_and_stop(stream, lines):
        hold(stream, lines)
        stops.append(len(lines))
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(FlowStream, "hold", hold_and_stop)
    while True:
        before = len(stops)
        following(iter(()), folder, "--store", tmp_path, "--budget", 50)
        if len(stops) == before:
            break
    assert len(stops) > THREADS
    assert counts(tmp_path) == whole


def test_each_alert_names_its_flows_own_file_and_row(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "READ_BYTES", 20_000)
    folder = deal(tmp_path / "logs", header_and_lines()[1])
    following(iter(()), small_run(), folder, "--store", tmp_path)
    alerts = [alert for alert in stored(tmp_path) if alert.src and "." in alert.src]
    assert len({alert.log for alert in alerts}) > 1
    for alert in alerts:
        with Path(alert.log).open() as file:
            rows = [line for line in file if not line.startswith("#")]
        assert f"\t{alert.src}\t" in rows[alert.row]


def test_a_bad_line_is_named_by_its_own_file_and_line_after_a_restart(tmp_path, caplog):
    lines = header_and_lines()[1]
    folder = deal(tmp_path / "logs", lines[:1000])
    following(iter(()), small_run(), folder, "--store", tmp_path)
    append(folder / "conn.1.log", "not a flow\n")
    number = len((folder / "conn.1.log").read_text().splitlines())
    deal(folder, lines[1000:1200])
    following(iter(()), small_run(), folder, "--store", tmp_path)
    assert f"line {number} of {folder / 'conn.1.log'}" in caplog.text
