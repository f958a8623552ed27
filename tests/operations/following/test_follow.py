"""Each line once and in order, with no detector: the lines are numbered, and a file's time is its first number."""

import gzip
import itertools
import json
import os
import random
import shutil
import subprocess

import pytest

from fedids.errors import InputError
from fedids.flows.parsing.backlog import Backlog
from fedids.operations.following import follow, position
from fedids.operations.following.listing import Listing
from fedids.operations.following.position import Position
from tests.operations.rotating import ROTATIONS, rotate

IDLE = follow.Lines()


def first_number(path):
    content = path.read_bytes()
    words = (gzip.decompress(content) if path.suffix == ".gz" else content).split()
    if words[0] != b"flow":
        raise InputError("It holds no flows.")
    return int(words[1]) + 1


class Sensor:
    """Writes numbered lines, and collects what a follower reads."""

    def __init__(self, path, source=None):
        self.path, self.source = path, str(source or path)
        self.written = self.read = b""
        self.position, self.lines, self.moves = Position(), None, []
        self.restart()

    def restart(self):
        if self.lines:
            self.lines.close()
        self.position = Position.parse(self.position.text())
        self.lines = follow.Follower(Listing(self.source), self.position, first_number, Backlog()).lines()

    def write(self, path=None, count=3):
        lines = b"".join(b"flow %d %d\n" % (len(self.written), i) for i in range(count))
        self.written += lines
        with (path or self.path).open("ab") as file:
            file.write(lines)

    def catch_up(self):
        idle = 0
        while idle < 3:
            lines = next(self.lines)
            self.read += lines.text
            self.moves += lines.moves
            idle = 0 if lines.mark else idle + (lines is IDLE)
        return self.read


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    for name, value in {"pause": lambda: IDLE, "SURVEY_SECONDS": 0, "_SURVEY_SHARE": 0}.items():
        monkeypatch.setattr(follow, name, value)


@pytest.fixture
def sensor(tmp_path):
    (tmp_path / "current").mkdir()
    sensor = Sensor(tmp_path / "current" / "conn.log")
    assert sensor.catch_up() == b""
    sensor.write()
    sensor.catch_up()
    yield sensor
    sensor.lines.close()


@pytest.mark.parametrize("how", ROTATIONS)
@pytest.mark.parametrize("rotations", [1, 3])
@pytest.mark.parametrize("restart", [False, True])
def test_each_line_is_read_once(sensor, how, rotations, restart, caplog):
    for number in range(rotations):
        sensor.write()
        rotate(sensor.path, how, number)
    for name in ("dns.log", "conn.log.csv", "conn2.log"):
        sensor.path.with_name(name).write_text("another log\n")
    sensor.write()
    if restart:
        sensor.restart()
    assert sensor.catch_up() == sensor.written
    assert not caplog.text


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("whole_folder", [False, True])
def test_any_mix_of_rotations_and_restarts(tmp_path, seed, whole_folder):
    (tmp_path / "current").mkdir()
    sensor, rng = Sensor(tmp_path / "current" / "conn.log", whole_folder and tmp_path), random.Random(seed)
    for number in range(25):
        sensor.write(count=rng.choice([1, 2, 12, 400]))
        if rng.random() < 0.3:
            sensor.catch_up()
        if rng.random() < 0.5:
            rotate(sensor.path, rng.choice(ROTATIONS), number)
        if rng.random() < 0.3:
            sensor.restart()
    assert sensor.catch_up() == sensor.written
    sensor.lines.close()


@pytest.mark.parametrize("restart", [False, True])
def test_later_files_are_read_when_the_one_that_was_being_read_is_gone(sensor, restart, caplog):
    sensor.path.unlink()
    sensor.write(sensor.path.with_name("conn.log.1"))
    sensor.write()
    if restart:
        sensor.restart()
    assert sensor.catch_up() == sensor.written
    assert ("the old file is gone" in caplog.text) == restart


def test_the_end_of_a_deleted_file_is_read(sensor):
    sensor.write()
    sensor.path.unlink()
    sensor.write()
    assert sensor.catch_up() == sensor.written


def test_files_rotated_before_the_first_start_are_left_even_when_compressed_later(tmp_path):
    (tmp_path / "conn.log.1").write_text("flow 0 old\n")
    sensor = Sensor(tmp_path / "conn.log")
    for number in range(3):
        sensor.write()
        rotate(sensor.path, "delaycompress", number)
        assert sensor.catch_up() == sensor.written
    sensor.lines.close()


def test_half_a_line_waits_for_its_end(sensor):
    with sensor.path.open("ab", buffering=0) as file:
        file.write(b"half")
        assert sensor.catch_up() == sensor.written
        file.write(b" and half\n")
    assert sensor.catch_up() == sensor.written + b"half and half\n"


def test_a_last_line_without_an_end_is_read_once_the_writer_has_moved_on(sensor):
    with sensor.path.open("ab") as file:
        file.write(b"last")
    before = sensor.catch_up()
    rotate(sensor.path, "rename", 0)
    sensor.path.write_bytes(b"new\n")
    assert sensor.catch_up() == before + b"lastnew\n"


@pytest.mark.parametrize("restart", [False, True])
def test_the_old_file_is_read_until_its_writer_moves_on(sensor, restart):
    old = sensor.path.rename(sensor.path.with_name("old"))
    sensor.path.touch()
    sensor.catch_up()
    sensor.write(old)
    sensor.write()
    if restart:
        sensor.restart()
    assert sensor.catch_up() == sensor.written


def test_a_truncated_log_that_has_grown_again_is_read_from_its_start(sensor):
    sensor.path.write_bytes(b"")
    sensor.write(count=9)
    assert sensor.catch_up() == sensor.written


def test_a_writer_that_does_not_append_leaves_a_hole(sensor):
    for number in range(3):
        sensor.write(count=9000)
        size = sensor.path.stat().st_size
        rotate(sensor.path, "copytruncate", number)
        os.truncate(sensor.path, size)
        sensor.write()
        assert sensor.catch_up() == sensor.written


def test_a_copy_that_is_shorter_than_what_was_read_is_not_read_again(sensor):
    shutil.copy(sensor.path, sensor.path.with_name("conn.log.1"))
    sensor.write()
    sensor.catch_up()
    sensor.path.write_bytes(b"")
    sensor.write()
    assert sensor.catch_up() == sensor.written


def test_a_file_that_is_still_being_compressed_is_finished_later(sensor):
    sensor.write(count=50_000)
    packed, copy = gzip.compress(sensor.path.read_bytes()), sensor.path.with_name("conn.log.1.gz")
    sensor.path.unlink()
    copy.write_bytes(packed[: len(packed) // 2])
    sensor.restart()
    assert 0 < len(sensor.catch_up()) < len(sensor.written)
    copy.write_bytes(packed)
    assert sensor.catch_up() == sensor.written


def test_an_indented_json_export_is_read_as_its_records_come(tmp_path):
    records = [{"flow": number, "to": ["a", "b"]} for number in range(30)]
    text, sensor = json.dumps(records, indent=1), Sensor(tmp_path / "flows.json")
    for end in (*range(40, len(text), 97), None):
        sensor.path.write_text(text[:end])
        sensor.catch_up()
        sensor.restart()
    assert list(map(json.loads, sensor.read.splitlines())) == records
    sensor.lines.close()


def test_moves_are_told(sensor):
    for number in range(2):
        rotate(sensor.path, "shift", number)
        sensor.write()
        sensor.catch_up()
    names = [tuple(name.rpartition("conn.log")[2] for name in move) for move in sensor.moves]
    assert names == [("", ".1"), (".1", ".2"), ("", ".1")]


def test_a_file_that_is_away_for_a_while_is_known_when_it_comes_back(sensor, tmp_path):
    away = sensor.path.rename(tmp_path / "queued")
    sensor.write()
    sensor.catch_up()
    (back := sensor.path.with_name("conn.log.1.gz")).write_bytes(gzip.compress(away.read_bytes()))
    assert sensor.catch_up() == sensor.written
    (first, gone), second = sensor.moves
    assert first == str(sensor.path) and second == (gone, str(back))


@pytest.mark.parametrize("source", ["", "conn.*.log", "**/conn.*"])
def test_dated_names(tmp_path, source, monkeypatch):
    monkeypatch.setattr(position, "MOST_MARKS", 3)
    (tmp_path / "dns.2025-01-01.log").write_text("query\n")
    sensor, days = Sensor(None, tmp_path / source), itertools.count(1)
    for files in (2, 1, 5, 1):
        for day in itertools.islice(days, files):
            sensor.write(path := tmp_path / f"conn.2025-01-{day:02}.log")
            os.utime(path, (day, day))
        assert sensor.catch_up() == sensor.written
        sensor.restart()
    assert len(sensor.position.marks) == 3
    assert sensor.catch_up() == sensor.written
    sensor.lines.close()


@pytest.mark.skipif(not shutil.which("logrotate"), reason="logrotate is not on PATH")
@pytest.mark.parametrize("rules", ["create", "compress", "compress\ndelaycompress", "copytruncate\ncompress"])
def test_logrotate(sensor, tmp_path, rules):
    (config := tmp_path / "rotate.conf").write_text(f"{sensor.path} {{\nrotate 9\n{rules}\n}}\n")
    config.chmod(0o644)
    for number in range(4):
        sensor.write()
        subprocess.run(["logrotate", "--force", "--state", tmp_path / "state", config], check=True)
        sensor.write()
        if number % 2:
            sensor.restart()
            assert sensor.catch_up() == sensor.written
