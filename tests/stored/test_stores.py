"""An alert store of format 1 opens whole.

operations/format-1/followed.sqlite was written by that release. It followed the first 200 flows of the synthetic log
with `--site office --max-fpr 0.2` and a webhook that was down, and two alerts were then marked.
"""

import gzip
import hashlib
import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fedids.errors import InputError
from fedids.operations.alerts.silences import UNKNOWN_SITE
from fedids.operations.storing import schema
from fedids.operations.storing.store import open_store, read_verdicts
from tests.operations.driving import following, run
from tests.operations.receiving import receiving
from tests.watching import command, counts, stored

RELEASE = Path(__file__).parent / "format-1"
FOLLOWED = Path(__file__).parents[1] / "operations/format-1/followed.sqlite"
LOG, OPTIONS = RELEASE / "synthetic.conn.log", ("--site", "office", "--max-fpr", 0.2)
HEADER_LINES, READ = 7, 200
KEPT = "id", "window", "kind", "src", "flows", "handshakes", "first", "last", "seen", "priority", "margin", "row"
KEPT += "src_port", "dst", "dst_port", "proto", "reasons"


def query(path, text, *arguments):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(text, arguments).fetchall()


def flagged():
    """The rows of the whole log that are above the threshold."""
    scores = pl.read_csv(io.StringIO(command("detect", RELEASE / "run", LOG, *OPTIONS, "--all", "--format", "csv")))
    return scores.filter(alert=1)["row"]


@pytest.fixture
def followed(tmp_path):
    """The store, as if it had followed conn.log in this folder."""
    path, name = shutil.copy(FOLLOWED, tmp_path / "alerts.sqlite"), json.dumps([str(tmp_path / "conn.log"), "office"])
    query(path, "UPDATE streams SET name = ?", name)
    query(path, "UPDATE positions SET name = ?, position = json_set(position, '$[2]', 1e9)", name)
    return path


@pytest.mark.parametrize("source", [RELEASE / "alerts.sqlite", FOLLOWED], ids=lambda path: path.name)
def test_alerts_and_verdicts_are_all_kept(source, tmp_path):
    path = shutil.copy(source, tmp_path / "alerts.sqlite")
    before = query(path, f"SELECT {', '.join(f'[{name}]' for name in KEPT)} FROM alerts")
    marked = query(path, "SELECT verdict, kind, sample FROM alerts WHERE verdict NOT NULL ORDER BY id")
    for _ in range(2):
        assert before and {tuple(getattr(alert, name) for name in KEPT) for alert in stored(path)} == set(before)
        assert [(each.attack, each.kind, each.values.tobytes()) for each in read_verdicts(path)] == marked
    assert len(marked) == 2 or source != FOLLOWED


def test_a_migrated_store_has_the_tables_of_a_new_one(followed, tmp_path):
    def layout(path):
        with open_store(path, create=True) as store:
            return set(store.db.execute("SELECT type, name, sql FROM sqlite_master"))

    assert layout(followed) == layout(tmp_path / "new.sqlite")


def test_a_migration_that_fails_changes_nothing(followed, monkeypatch):
    def full_disk(db):
        raise sqlite3.OperationalError("database or disk is full")

    before = query(followed, "SELECT * FROM sqlite_master")
    monkeypatch.setattr(schema.migration, "migrate", full_disk)
    with pytest.raises(InputError, match="disk is full"):
        stored(followed)
    assert query(followed, "SELECT * FROM sqlite_master") == before


def test_a_later_format_is_refused(followed):
    query(followed, f"PRAGMA user_version = {schema.FORMAT + 1}")
    with pytest.raises(InputError, match="Upgrade fedids"):
        stored(followed)


@pytest.mark.parametrize("rotated", [False, True])
def test_a_follower_goes_on_with_its_host_context(followed, tmp_path, capsys, rotated):
    lines, log = LOG.read_text().splitlines(keepends=True), tmp_path / "conn.log"
    if rotated:
        (tmp_path / "conn.log.1.gz").write_bytes(gzip.compress("".join(lines[:250]).encode()))
    log.write_text("".join(lines[:HEADER_LINES] + lines[250:] if rotated else lines))
    arguments = *OPTIONS, "--all", "--format", "csv"
    following(iter(()), RELEASE / "run", log, *arguments, "--store", followed)
    rest = pl.read_csv(io.StringIO(capsys.readouterr().out))
    whole = pl.read_csv(io.StringIO(command("detect", RELEASE / "run", LOG, *arguments)))
    assert rest["row"].to_list() == list(range(READ, len(whole)))
    np.testing.assert_array_equal(rest["score"], whole["score"][READ:])
    assert sum(counts(followed).values()) == len(flagged())


def test_flows_that_it_counts_are_not_counted_again(followed, tmp_path):
    before = counts(followed)
    assert sum(before.values()) == (flagged() < READ).sum()
    (tmp_path / "half.log").write_text("".join(LOG.read_text().splitlines(keepends=True)[: HEADER_LINES + READ]))
    run(RELEASE / "run", tmp_path / "half.log", *OPTIONS, "--store", followed)
    assert counts(followed) == before


def test_its_outbox_is_delivered_and_its_block_list_taken_over(followed, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    waiting = [json.loads(body) for (body,) in query(followed, "SELECT body FROM outbox ORDER BY number")]
    (listed := tmp_path / "list.txt").write_text("10.1.1.7\n203.0.113.3\n")
    (rules := tmp_path / "rules.toml").write_text('[[silence]]\nsrc = "0.0.0.0/0"\n[[block]]\nmin_flows = 9999')
    with receiving() as hook:
        query(followed, "UPDATE outbox SET target = ?", hashlib.sha256(hook.url.encode()).hexdigest())
        run(
            RELEASE / "run",
            LOG,
            "--store",
            followed,
            "--webhook",
            hook.url,
            "--response",
            rules,
            "--block-list",
            listed,
        )
    assert len(waiting) > 10 and hook.events == waiting
    assert not listed.read_text()


def test_alerts_of_whole_files_claim_no_site(tmp_path, caplog):
    path = shutil.copy(RELEASE / "alerts.sqlite", tmp_path / "alerts.sqlite")
    assert {alert.site for alert in stored(path)} == {UNKNOWN_SITE}
    run(RELEASE / "run", LOG, "--site", "office", "--store", path)
    assert "another --store" not in caplog.text
