"""Several files as one log, and the limits on what a file may ask for."""

import gzip
import os
import zipfile

import numpy as np
import polars as pl
import pytest

from fedids.errors import InputError
from fedids.flows.parsing import folders, sources, unpacking
from fedids.flows.parsing.faults import NotFlows
from fedids.flows.read import read_flows, read_labelled
from fedids.flows.values import read_values
from tests.flows import packets
from tests.flows.samples import assert_same, classes, eve_flow, json_lines, read_text, write, zeek_records, zeek_tsv

RECORDS = zeek_records(240, labelled=True)
WHOLE = read_text(zeek_tsv(RECORDS))


def scored(*given):
    return np.concatenate([values for _, values in read_values(given, WHOLE.fields)])


@pytest.mark.parametrize("small_batches", [False, True])
def test_files_that_overlap_in_time_are_merged(tmp_path, monkeypatch, small_batches):
    if small_batches:
        monkeypatch.setattr(sources, "CHUNK_BYTES", 12_000)
        monkeypatch.setattr(folders, "_MOST_HELD", 0)
    # Three threads, whose files are then rotated.
    records = zeek_records(1500)
    thread = np.random.default_rng(0).integers(3, size=1500) + 3 * (np.arange(1500) >= 900)
    parts = [[records[i] for i in np.flatnonzero(thread == number)] for number in range(6)]
    paths = [write(tmp_path, f"conn.{9 - number}.log", zeek_tsv(part)) for number, part in enumerate(parts)]
    expected = read_text(zeek_tsv(records))
    assert_same(read_flows(tmp_path), expected)
    np.testing.assert_array_equal(scored(*sorted(paths)), expected.values)


def test_rotated_files_keep_their_order_though_flows_are_written_late(tmp_path):
    records = [record | {"ts": record["ts"] - 40 * (i % 4 == 0)} for i, record in enumerate(RECORDS)]
    for start in range(0, 240, 80):
        write(tmp_path, f"conn.{start}.log", zeek_tsv(records[start : start + 80]))
    assert_same(read_flows(tmp_path), read_text(zeek_tsv(records)))


@pytest.mark.parametrize(
    "again",
    [gzip.compress(zeek_tsv(RECORDS).encode()), json_lines(RECORDS), zeek_tsv(RECORDS[:99]), zeek_tsv(RECORDS[-2:])],
    ids=["packed", "json", "first part", "last rows"],
)
def test_flows_given_twice_count_once(tmp_path, again):
    log, other = write(tmp_path, "conn.log", zeek_tsv(RECORDS)), write(tmp_path, "other.log", again)
    flows = read_flows(tmp_path)
    assert_same(flows, WHOLE)
    assert "copies" in flows.notes[0] or "count once" in flows.notes[0]
    for given in ([log, other], [log, log], [tmp_path, log]):
        np.testing.assert_array_equal(scored(*given), WHOLE.values)


def test_equal_rows_of_one_file_all_count(tmp_path):
    write(tmp_path, "a", zeek_tsv(RECORDS[:1] * 3))
    write(tmp_path, "b", zeek_tsv(RECORDS[1:3]))
    assert len(read_flows(tmp_path)) == 5


def test_evaluation_has_the_host_context_of_detection(tmp_path):
    paths = [write(tmp_path, f"{hour}.log", zeek_tsv(RECORDS[120 * hour :][:120])) for hour in (0, 1)]
    tables = read_labelled(paths, WHOLE.fields)
    np.testing.assert_array_equal(np.concatenate([flows.matrix(WHOLE.fields) for flows in tables]), WHOLE.values)
    np.testing.assert_array_equal(scored(*paths), WHOLE.values)
    assert classes(tables[0]) + classes(tables[1]) == classes(WHOLE)


def test_another_networks_log_of_the_same_hour_starts_afresh(tmp_path):
    other = zeek_tsv([record | {"id.orig_p": 1} for record in RECORDS])
    values = scored(write(tmp_path, "office.log", zeek_tsv(RECORDS)), write(tmp_path, "campus.log", other))
    np.testing.assert_array_equal(values, np.concatenate([WHOLE.values] * 2))


def test_a_shuffled_log_of_many_batches_gets_the_context_of_the_sorted_one(tmp_path, monkeypatch):
    records = [record | {"ts": 1e9 + 20 * i} for i, record in enumerate(RECORDS)]
    order, expected = np.random.default_rng(0).permutation(240), read_text(zeek_tsv(records)).values
    monkeypatch.setattr(sources, "CHUNK_BYTES", 9000)
    np.testing.assert_array_equal(
        scored(write(tmp_path, "log", zeek_tsv([records[i] for i in order]))), expected[order]
    )


def test_a_sensors_other_files_are_passed_over_and_named(tmp_path):
    write(tmp_path, "conn.log", zeek_tsv(RECORDS))
    write(tmp_path, "conn_long_1.log", zeek_tsv([RECORDS[0] | {"duration": 900}]))
    others = {"stdout.log": "memory (kbytes, -m) unlimited\ncore (blocks, -c) 0\n", "hosts.csv": "1,2\n3,4\n"}
    others |= {
        "stats.log": '{"ts": 1, "mem": 70}\n',
        "dns.log.gz": b"\x1f\x8b cut",
        "core": bytes(range(256)),
        "pid": "",
    }
    others["log.1"] = packets.capture()
    for name, content in others.items():
        write(tmp_path, name, content)
    flows = read_flows(tmp_path)
    assert_same(flows, WHOLE)
    assert all(name in flows.notes[0] for name in others)
    assert folders.first_time(tmp_path / "conn.log") == pytest.approx(RECORDS[32]["ts"], abs=0.5, rel=0)
    for name in ("stdout.log", "stats.log", "conn_long_1.log"):
        with pytest.raises(NotFlows):
            folders.first_time(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("conn.1.log.gz", gzip.compress(zeek_tsv(RECORDS).encode())[:-30]),
        ("eve.json", bytes(range(256)) * 9),
        ("yesterday", "\n".join(zeek_tsv(RECORDS).splitlines()[3:-1])),
        ("export.txt", zeek_tsv(RECORDS).encode("utf-16")),
        ("x", b"\x0c\xa5\x02\x00" + bytes(99)),
    ],
    ids=["cut", "binary", "headless", "utf-16", "nfcapd"],
)
def test_a_flow_log_that_cannot_be_read_is_never_passed_over(tmp_path, name, content):
    write(tmp_path, "conn.log", zeek_tsv(RECORDS))
    with pytest.raises(InputError, match=str(write(tmp_path, name, content))):
        read_flows(tmp_path)


def test_suricatas_alerts_label_flows_in_another_file(tmp_path):
    alert = {"event_type": "alert", "flow_id": eve_flow(1)["flow_id"], "alert": {"category": "Worm", "signature": "w"}}
    write(tmp_path, "flow.json", json_lines([eve_flow(0), eve_flow(1, True)]))
    write(tmp_path, "later-alerts.json", json_lines([alert]))
    assert classes(read_flows(tmp_path)) == ["benign", "Worm"]


def test_a_file_name_that_is_not_utf8_is_read_and_shown(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9\x1b.parquet")
    with path.open("wb") as file:
        pl.DataFrame({"size\u202e": [1.0, 2.0], "label": ["normal", "a\x1b[2J"]}).write_parquet(file)
    flows = read_flows(path)
    assert flows.source.endswith("caf\ufffd\ufffd.parquet")
    assert (flows.fields[0].name, flows.classes[1]) == ("size\ufffd", "a\ufffd[2J")


@pytest.mark.parametrize("start", [b"PAR1", b"a,b\n"])
def test_a_file_that_grows_beyond_any_log_is_refused(tmp_path, monkeypatch, start):
    monkeypatch.setattr(unpacking, "FREE_BYTES", 1000)
    with pytest.raises(InputError, match="over 500 times its size"):
        read_flows(write(tmp_path, "x", unpacking.zstd.compress(start + b"1,2\n" * 500_000)))


def test_nesting_files_columns_and_classes_have_limits(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="compressed more than 2 times"):
        read_text(gzip.compress(gzip.compress(gzip.compress(b"a,b\n1,2\n"))))
    deep = read_text('{"a": 1}\n' * 3 + '{"a":' * 50_000 + "1" + "}" * 50_000 + "\n")
    assert len(deep) == 3 and "could not be read: 1" in deep.notes[0]
    for wide in (
        ",".join(f"column{i}" for i in range(30_000)) + "\n" + "1," * 29_999 + "1\n",
        json_lines([dict.fromkeys(map(str, range(5000)), 1)]),
    ):
        with pytest.raises(InputError, match="over 4096 columns"):
            read_text(wide)
    with pytest.raises(InputError, match="over 500 classes"):
        read_text("size,label\n1,normal\n" + "".join(f"1,kind {i}\n" for i in range(600)))
    monkeypatch.setattr(sources, "MOST_FILES", 3)
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for name in "abcd":
            archive.writestr(name, "")
    with pytest.raises(InputError, match="over 3 files"):
        read_flows(tmp_path)


@pytest.mark.parametrize("as_text", [zeek_tsv, json_lines])
def test_many_small_files_are_parsed_together_unless_one_needs_a_note(tmp_path, monkeypatch, as_text):
    records = zeek_records(200)
    paths = [write(tmp_path, f"conn.{99 - i}.log", as_text(records[10 * i : 10 * i + 10])) for i in range(20)]
    with monkeypatch.context() as patch:
        patch.delattr(folders, "look_at")
        assert_same(read_flows(tmp_path), read_text(as_text(records)))
    lines = paths[7].read_text().splitlines(keepends=True)
    paths[7].write_text("".join([*lines[:-3], "cut short\n", *lines[-3:]]))
    assert f"line {len(lines) - 2} of {paths[7]}" in read_flows(tmp_path).notes[0]
