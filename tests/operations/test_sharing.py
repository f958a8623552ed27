"""Commands that share a store count each flow once, in whatever order they come."""

import os
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from fedids.errors import InputError
from fedids.operations.storing import ledger
from fedids.operations.storing.store import open_store
from tests.watching import (
    clean_counts,
    command,
    counts,
    detect,
    header_and_lines,
    mark,
    running,
    small_run,
    stored,
    table,
    today,
    with_source,
)


@pytest.fixture
def half(tmp_path):
    header, lines = header_and_lines()
    (tmp_path / "half.log").write_text("".join([header, *lines[:2000]]))
    return tmp_path / "half.log"


@pytest.mark.parametrize("order", ["whole half", "half whole", "half half whole whole"])
def test_a_log_and_its_first_half(tmp_path, half, order):
    for name in order.split():
        printed = table(half if name == "half" else today(), "--store", tmp_path, "--sensor", "gate")
        assert set(printed["id"]) == set(table(half)["id"] if name == "half" else clean_counts())
    assert counts(tmp_path) == clean_counts()


def test_a_log_goes_on_under_the_sensor_that_the_store_knows_it_by(tmp_path, half):
    detect(half, "--store", tmp_path, "--sensor", "gate")
    detect(today(), "--store", tmp_path)
    assert counts(tmp_path) == clean_counts()
    assert {alert.sensor for alert in stored(tmp_path)} == {"gate"}


def test_another_site_does_not_count_the_flows_again(tmp_path, caplog):
    flagged = pl.concat(table(today(), "--all", "--site", site).filter(alert=1) for site in ("office", "campus"))
    for site in ("office", "campus"):
        detect(today(), "--store", tmp_path, "--site", site)
    assert sum(counts(tmp_path).values()) == flagged["row"].n_unique()
    assert "the alerts that office gave them" in caplog.text
    assert "office" in {alert.site for alert in stored(tmp_path)} <= {"office", "campus"}


def test_two_sensors_with_the_same_addresses_keep_their_own_alerts(tmp_path):
    header, lines = header_and_lines()
    later = (f"{float(line.partition(chr(9))[0]) + 1:.6f}\t{line.partition(chr(9))[2]}" for line in lines)
    (other := tmp_path / "other.log").write_text("".join([header, *later]))
    detect(today(), "--store", tmp_path, "--sensor", "north")
    detect(other, "--store", tmp_path, "--sensor", "south")
    assert counts(tmp_path) == clean_counts() | dict(table(other)["id", "flows"].rows())


def test_equal_rows_of_one_log_all_count(tmp_path):
    header, lines = header_and_lines()
    (log := tmp_path / "twice.log").write_text("".join([header, *(line + line for line in lines)]))
    for _ in range(2):
        detect(log, "--store", tmp_path)
        assert sum(counts(tmp_path).values()) == table(log, "--all")["alert"].sum()


def test_fingerprints_never_change_and_tell_flows_apart():
    flow = {"start": 1.5, "end": 2.5, "src": "10.0.0.1", "src_port": 1, "dst": "::1", "dst_port": 2, "proto": "tcp"}
    bare = dict.fromkeys(flow)
    variants = [flow | {name: other} for name, value in flow.items() for other in (value * 2, None)]
    flows = pl.DataFrame([flow, *variants, bare, bare]).with_row_index("row").with_columns(index=0)
    prints = ledger.fingerprinted(flows, np.ones((1, 3), np.float32))["fingerprint"]
    assert prints.n_unique() == len(flows)
    # Stores hold these, so they are part of the format.
    assert (prints[0], prints[-1]) == (5560305084918617696, 5648301650131772046)


def test_commands_that_start_together_make_one_store(tmp_path):
    def start(_):
        with open_store(tmp_path / "new.sqlite", create=True) as store:
            return store.db.execute("SELECT count() FROM alerts").fetchone()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(start, range(8))) == {(0,)}


def test_a_file_that_is_no_store_is_left_as_it_is(tmp_path):
    with sqlite3.connect(other := tmp_path / "other.sqlite") as db:
        db.execute("CREATE TABLE notes (text)")
    db.close()
    for path in (other, shutil.copy(today(), tmp_path / "conn.log")):
        before = path.read_bytes()
        with pytest.raises(InputError, match="store"):
            detect(today(), "--store", path)
        assert path.read_bytes() == before


@pytest.mark.parametrize("more", [[], ["--all"]])
def test_a_closed_pipe_cancels_nothing(tmp_path, hook, rules, more):
    arguments = "--store", tmp_path, "--webhook", hook.url, "--block-list", tmp_path / "list", *more
    with running(
        "detect", small_run(), today(), *arguments, "--response", rules("[[block]]"), stdout=subprocess.PIPE
    ) as child:
        child.stdout.close()
        assert child.wait() == 0
    assert hook.ids == list(clean_counts())
    assert (tmp_path / "list").read_text()
    assert all(alert.reasons is not None for alert in stored(tmp_path))


def test_keep_prunes_all_but_marked_and_recent_alerts(tmp_path, half):
    run, path = shutil.copytree(small_run(), tmp_path / "run"), tmp_path / "alerts.sqlite"
    detect(today(), "--store", path)
    marked, recent, *_ = clean_counts()
    mark(path, marked, False)
    with open_store(path) as store, store.writing():
        store.db.execute("UPDATE alerts SET seen = seen - 3 * 86400 WHERE id != ?", (recent,))
    for name, days in {"oldest": 9, "old": 5, "notes": 9}.items():
        (copy := run / "previous" / name).mkdir(parents=True)
        (copy / ("run.json" if name != "notes" else "mine.txt")).touch()
        os.utime(copy, (time.time() - days * 86_400,) * 2)
    silent = tmp_path / "silent.toml"
    silent.write_text('[[silence]]\nsrc = ["0.0.0.0/0", "::/0"]')
    command("detect", run, half, "--store", path, "--keep", 4, "--response", silent)
    assert counts(path) == clean_counts()
    command("detect", run, half, "--store", path, "--keep", 2, "--response", silent)
    assert set(counts(path)) == {marked, recent}
    assert sorted(copy.name for copy in (run / "previous").iterdir()) == ["notes", "old"]
    detect(today(), "--store", path)
    assert all(counts(path)[name] == clean_counts()[name] for name in (marked, recent))


def test_pruning_leaves_nothing_behind(tmp_path, hook):
    detect(today(), "--store", tmp_path, "--webhook", hook.url)
    (silent := tmp_path / "silent.toml").write_text('[[silence]]\nsrc = ["0.0.0.0/0", "::/0"]')
    detect(with_source(tmp_path / "log", "10.9.9.9"), "--store", tmp_path, "--keep", 1e-9, "--response", silent)
    with open_store(tmp_path) as store:
        names = [name for (name,) in store.db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        used = {name for name in names if store.db.execute(f"SELECT 1 FROM {name}").fetchone()}
    # The host context is not an alert's: the next command goes on with it.
    assert used == {"streams", "sqlite_sequence", "contexts"}
