"""Kills, rotations, bad lines, repeated commands and a failing receiver, all at one log and from one seed."""

import json
import random
import signal
import sqlite3
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import pytest

from fedids.errors import InputError
from fedids.operations.storing.store import Store, open_store
from tests.operations.driving import append, following, run
from tests.operations.rotating import ROTATIONS, rotate
from tests.watching import header_and_lines, running, small_run, stored, table, wait_for

PARTS = 18


class Killed(BaseException):
    """The follower's memory is lost, and with it any transaction that was open."""


class Sensor:
    """Writes today's log in parts, with bad lines among its own, and uses each kind of rotation."""

    def __init__(self, folder, rng):
        (folder / "current").mkdir()
        self.folder, self.log, self.rng = folder, folder / "current" / "conn.log", rng
        self.header, lines = header_and_lines()
        misdated = "01/02/2024" + lines[0][lines[0].index("\t") :]
        for bad in (misdated, "half a li\n", "\x01\x02 \x00\x7f\n", "\n", '"\n', "x" * 100_000 + "\n"):
            lines.insert(rng.randrange(1, len(lines)), bad)
        self.lines, self.written = lines, 0
        self.cuts = [*sorted(rng.sample(range(1, len(lines)), PARTS - 1)), len(lines)]
        self.rotations = rng.sample([*ROTATIONS, *[None] * (PARTS - len(ROTATIONS))], PARTS)
        append(self.log, self.header)

    def steps(self):
        for number, (cut, how) in enumerate(zip(self.cuts, self.rotations, strict=True)):
            text = "".join(self.lines[self.written : cut])
            torn = self.rng.randrange(len(text))
            append(self.log, text[:torn])
            yield
            append(self.log, text[torn:])
            self.written = cut
            if how:
                rotate(self.log, how, number)
                append(self.log, "" if how == "copytruncate" else self.header)
            yield

    def copy(self, lines):
        """The log's first lines as one file, as an operator might gather them."""
        (self.folder / "copy.log").write_text("".join([self.header, *self.lines[:lines]]))
        return self.folder / "copy.log"


def facts(path):
    """An alert of flows without times takes its id from a row number, which a rotation changes."""
    return Counter(
        (each.first and each.id, each.src, each.kind, each.flows, each.handshakes, each.first, each.last, each.reasons)
        for each in stored(path)
    )


def repeats(hook):
    return sum(count - 1 for count in Counter(map(json.dumps, hook.events)).values())


def assert_like_one_clean_pass(sensor, path, hook):
    run(small_run(), sensor.copy(None), "--store", clean := sensor.folder / "clean.sqlite")
    assert facts(path) == facts(clean)
    assert all(Path(alert.log).exists() for alert in stored(path))
    # The last event of each alert has its severity and the order of magnitude of its flows.
    told = {event["alert"]["metadata"]["id"][0]: event["alert"] for event in hook.events}
    assert {name: len(alert["metadata"]["flows"][0]) for name, alert in told.items()} == {
        alert.id: len(str(alert.flows)) for alert in stored(path)
    }


def failing(rng):
    while True:
        yield rng.choice([200] * 8 + [500, 503, "hang up", (429, "0.01")])


def is_delivered(path):
    with open_store(path) as store:
        return not store.db.execute("SELECT 1 FROM outbox").fetchone()


@pytest.mark.parametrize("seed", range(2))
def test_kills_on_either_side_of_any_commit(tmp_path, hook, monkeypatch, seed):
    rng, path = random.Random(seed), tmp_path / "alerts.sqlite"
    sensor, options = Sensor(tmp_path, rng), ("--store", path, "--webhook", hook.url)
    hook.replies, steps = failing(random.Random(seed)), sensor.steps()
    fates, senders_fates, kills, writing = random.Random(seed), random.Random(seed), Counter(), Store.writing

    @contextmanager
    def mortal(store):
        is_sender = threading.current_thread() is not threading.main_thread()
        fate = (senders_fates if is_sender else fates).random()
        with writing(store):
            yield
            if is_sender and fate < 0.3:
                kills["between sending and noting"] += 1
                raise sqlite3.OperationalError("killed")
            if not is_sender and fate < 0.04:
                kills["before a commit"] += 1
                raise Killed
        if not is_sender and fate > 0.96:
            kills["after a commit"] += 1
            raise Killed

    def meddle():
        for _ in steps:
            if (chance := rng.random()) < 0.12:
                # With or without the webhook, and behind the follower or ahead of it.
                copy = sensor.copy(sensor.written + rng.randrange(1, 300))
                with suppress(Killed, InputError):
                    run(small_run(), copy, *options[: rng.choice([2, 4])])
            elif chance < 0.2:
                with pytest.raises(InputError, match="already following"):
                    run(small_run(), sensor.log, "--follow", *options)
            if rng.random() < 0.8:
                yield
        yield
        wait_for(lambda: is_delivered(path))

    with monkeypatch.context() as patch:
        patch.setattr(Store, "writing", mortal)
        script, ended = meddle(), False
        while not ended:
            with suppress(Killed):
                following(script, small_run(), sensor.log, *options)
                ended = True
    assert len(kills) == 3
    assert_like_one_clean_pass(sensor, path, hook)
    assert repeats(hook) == kills["between sending and noting"]


def saved_flows(path):
    """None until a follower has stored a position."""
    with open_store(path, create=True) as store:
        return store.db.execute("SELECT max(flows) FROM positions").fetchone()[0]


def test_real_processes_and_signals(tmp_path, hook):
    path, sensor = tmp_path / "alerts.sqlite", Sensor(tmp_path, random.Random(7))
    hook.replies, steps, kills = failing(random.Random(7)), sensor.steps(), 2
    arguments = "detect", small_run(), sensor.log, "--follow", "--store", path, "--webhook", hook.url, "--all"
    for _ in range(kills):
        with running(*arguments, "--format", "csv", stdout=subprocess.PIPE) as child:
            wait_for(lambda: saved_flows(path) is not None)
            child.send_signal(signal.SIGSTOP)
            list(islice(steps, 8))
            child.send_signal(signal.SIGCONT)
            # It is killed in the midst of its work, while it prints this row's batch.
            assert any(line.startswith(b"%d," % (sensor.written - 20)) for line in child.stdout)
        list(islice(steps, 4))
    list(steps)
    flows = len(table(sensor.copy(None), "--all"))
    with running(*arguments, stdout=subprocess.DEVNULL) as child:
        run(small_run(), sensor.copy(3000), "--store", path)
        wait_for(lambda: saved_flows(path) == flows and is_delivered(path))
        child.terminate()
        assert child.wait() == 0
    assert_like_one_clean_pass(sensor, path, hook)
    assert repeats(hook) <= kills
