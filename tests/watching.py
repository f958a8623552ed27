"""What the tests of detection share: one small run on synthetic logs, and ways to drive the command line."""

import atexit
import io
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from typer.testing import CliRunner

import fedids
from fedids.cli import app
from fedids.flows.synthetic.logs import write_log, write_sites
from fedids.operations.alerts import tables, verdicts
from fedids.operations.storing.store import open_store

HEADER_LINES = 7


@cache
def _trained():
    scratch = TemporaryDirectory()
    folder = Path(scratch.name)
    fedids.train(write_sites(folder, 0, 4000), folder / "run", settings={"rounds": 8})
    write_log(folder / "today.log", 1, 4000)
    atexit.register(scratch.cleanup)
    return folder


def small_run():
    return _trained() / "run"


def today():
    return _trained() / "today.log"


def header_and_lines():
    lines = today().read_text().splitlines(keepends=True)
    return "".join(lines[:HEADER_LINES]), lines[HEADER_LINES:]


def with_source(path, source, old="10.1.1.7"):
    """Today's log, with another text in the place of an infected host's address."""
    path.write_text(today().read_text().replace(f"\t{old}\t", f"\t{source}\t"))
    return path


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def detect(*arguments):
    return command("detect", small_run(), *arguments)


def table(*arguments):
    return pl.read_csv(io.StringIO(detect(*arguments, "--format", "csv")), schema_overrides={"id": pl.String})


def stored(path):
    """The store's alerts, highest priority first."""
    with open_store(path) as store:
        return list(tables.select(store.db, "1 ORDER BY priority DESC, id"))


def counts(path):
    return {alert.id: alert.flows for alert in stored(path)}


@cache
def clean_counts():
    """Those of one pass over today's log."""
    return dict(table(today())["id", "flows"].rows())


def mark(path, alert, attack):
    with open_store(path) as store, store.writing():
        assert verdicts.mark(store.db, alert, attack)


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", "fedids", *map(str, arguments)], **options) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
