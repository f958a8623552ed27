"""However a log's flows were put together, the starter raises the alerts of the ordered log."""

import io
import subprocess

import polars as pl
import pytest

from fedids.flows.parsing import sources
from fedids.operations.following import pipe
from tests.operations.driving import run
from tests.starter.behaviours import ATTACKS, browsing, write
from tests.watching import command, running

THREADS = 4


def alerts(text):
    return pl.read_csv(io.StringIO(text))["src", "dst", "class", "flows"].rows()


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The ordered log, and the same as `cat` joins one file for each of a sensor's threads."""
    folder = tmp_path_factory.mktemp("order")
    ordered = write(folder / "conn.log", browsing(), ATTACKS["a dead controller"][1])
    lines = ordered.read_text().splitlines(keepends=True)
    header, flows = [line for line in lines if line[0] == "#"], [line for line in lines if line[0] != "#"]
    joined = folder / "joined.log"
    joined.write_text("".join(header + [line for thread in range(THREADS) for line in flows[thread::THREADS]]))
    return ordered, joined


def test_files_that_were_joined_with_cat(logs):
    ordered, joined = (alerts(command("detect", log, "--format", "csv")) for log in logs)
    assert joined == ordered != []


def test_time_that_runs_back_only_after_some_batches_gives_the_later_flows_their_right_scores(logs, monkeypatch):
    def scores():
        return pl.read_csv(io.StringIO(command("detect", logs[1], "--all", "--format", "csv")))["score"]

    whole, pieces = scores(), sources.File.pieces
    monkeypatch.setattr(sources.File, "pieces", lambda file, size=None: pieces(file, logs[1].stat().st_size // 20))
    in_batches, later = scores(), len(whole) // 3
    assert in_batches[later:].equals(whole[later:]) and not in_batches.equals(whole)


def test_standard_input_is_sorted_too(logs):
    with running("detect", "-", "--format", "csv", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        output, _ = child.communicate(logs[1].read_text())
    assert alerts(output) == alerts(command("detect", logs[0], "--format", "csv"))


def test_standard_input_past_the_limit_is_scored_as_it_comes(logs, monkeypatch, capsys):
    monkeypatch.setattr(pipe, "_MOST_SPOOLED", 1)
    with logs[0].open() as file:
        monkeypatch.setattr("sys.stdin", file)
        run("-", "--format", "csv")
    assert alerts(capsys.readouterr().out) == alerts(command("detect", logs[0], "--format", "csv"))
