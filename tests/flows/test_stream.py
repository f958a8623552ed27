"""A growing log, and the detector's fields as the schema of what is scored."""

import json

import numpy as np
import polars as pl
import pytest

from fedids.errors import InputError
from fedids.fields import Field
from fedids.flows.context.hosts import HostContext
from fedids.flows.stream import FlowStream
from fedids.flows.values import read_values
from tests.flows.samples import eve_flow, followed, json_lines, read_text, write, zeek_records, zeek_tsv

RECORDS = zeek_records(12)
WHOLE = read_text(zeek_tsv(RECORDS))
SAVED = {"tsv": zeek_tsv, "json": json_lines, "csv": lambda records: pl.DataFrame(records).write_csv()}


def lines_of(form, records=RECORDS):
    return SAVED[form](records).encode().splitlines(keepends=True)


@pytest.mark.parametrize("form", SAVED)
def test_any_batching_and_any_restart_give_the_same_flows(form):
    lines = lines_of(form)
    for chunks in (lines, [b"".join(lines[:5]), b"", b"".join(lines[5:])]):
        values, about, notes = followed(chunks, WHOLE.fields, restart=True)
        np.testing.assert_array_equal(values, WHOLE.values)
        assert about["key"].to_list() == [record["uid"] for record in RECORDS] and not notes
    assert "key" not in WHOLE.about.columns


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("place", [0, 4])
def test_bad_rows_cost_only_themselves_even_alone_in_a_batch(form, place):
    changes = [{"ts": "01/02/2024"}, {"ts": "13/02/2024"}, {"ts": "soon", "duration": "1,5"}, {"id.orig_h": "10.0."}]
    bad = [lines_of(form, [RECORDS[1] | change])[-1 - (form == "tsv")] for change in changes]
    bad += [b"\0\xff\x01\n", bad[0][:30] + b"\n", b'"' + b"x" * 200_000 + b"\n"]
    lines = lines_of(form)
    values, _, notes = followed([*lines[:place], *bad, *lines[place:]], WHOLE.fields)
    np.testing.assert_array_equal(values, WHOLE.values)
    assert notes


@pytest.mark.parametrize("form", ["tsv", "csv"])
@pytest.mark.parametrize("header", [False, True])
def test_the_next_file_may_come_without_a_header(form, header):
    later = lines_of(form, [dict(reversed(record.items())) for record in RECORDS[6:]] if header else RECORDS[6:])
    stream = FlowStream("log", WHOLE.fields)
    _, first = stream.feed(b"".join(lines_of(form, RECORDS[:6])))
    stream.turn_to(1, "next")
    _, second = stream.feed(b"".join(later if header else later[3 if form == "tsv" else 1 :]))
    np.testing.assert_array_equal(np.concatenate([first, second]), WHOLE.values)


def test_a_followed_eve_log_may_begin_with_any_number_of_statistics():
    stats = json_lines([{"event_type": "stats", "stats": {f"thread{i}": {"packets": i} for i in range(5000)}}])
    flow = json_lines([eve_flow(1)])
    _, about, notes = followed([stats.encode() * 12, flow.encode()], read_text(flow).fields)
    assert len(about) == 1 and not notes


def test_a_state_of_version_1_goes_on_with_its_host_context():
    hosts = HostContext()
    hosts.step(WHOLE.about[:6])
    layout = {"names": list(RECORDS[0]), "separator": "\t", "zeek": True, "spaced": False, "paths": []}
    spelling = dict.fromkeys(("decimal_comma", "day_first", "usually_day_first", "in_days")) | {"source": "log"}
    head = {"version": 1, "line": 9, "layout": layout, "spelling": spelling}
    stream = FlowStream("log", WHOLE.fields)
    stream.restore(json.dumps(head).encode() + b"\n" + hosts.state())
    flows, values = stream.feed(b"".join([b"junk\n", *lines_of("tsv")[9:]]))
    np.testing.assert_array_equal(values, WHOLE.values[6:])
    assert "line 10" in flows.notes[0]


@pytest.mark.parametrize("state", [b"", b"[]\n", b'{"version": 3}\n', FlowStream("log", ()).state()[:-9]])
def test_a_damaged_or_newer_state_is_refused(state):
    with pytest.raises(InputError, match="damaged"):
        FlowStream("log", ()).restore(state)


def test_a_file_that_is_no_log_and_a_detector_that_does_not_fit_are_refused():
    with pytest.raises(InputError, match="holds no table"):
        FlowStream("log", WHOLE.fields).feed(b"some words\n" * 20)
    stream, lines = FlowStream("log", WHOLE.fields), lines_of("tsv")
    stream.feed(b"".join(lines[:5]))
    with pytest.raises(InputError, match="sttl"):
        stream.use([Field("sttl", "unsw-nb15")])
    stream.use(WHOLE.fields[-3:])
    np.testing.assert_array_equal(stream.feed(b"".join(lines[5:]))[1], WHOLE.values[2:, -3:])


def test_only_the_detectors_fields_are_derived_and_the_next_detector_may_read_others():
    stream, lines = FlowStream("log", WHOLE.fields[:1]), lines_of("tsv")
    flows, values = stream.feed(b"".join(lines[:5]))
    assert flows.fields == WHOLE.fields[:1]
    np.testing.assert_array_equal(values, WHOLE.values[:2, :1])
    stream.use(WHOLE.fields[1:6])
    np.testing.assert_array_equal(stream.feed(b"".join(lines[5:]))[1], WHOLE.values[2:, 1:6])


def test_the_detector_says_what_a_tables_columns_hold(tmp_path):
    trained = read_text("service,size,label\n443,1,normal\nweb,2,scan\nmail,3,scan\nweb,4,normal\n")
    assert trained.fields[0].vocabulary == ("443", "mail", "web")
    # Alone, these rows would make a number of the one column and a time of the other.
    for text in ("Size,service,other\n1700000000,443,x\n", '{"service": 443, "size": 1700000000}\n'):
        [(_, values)] = read_values([write(tmp_path, "batch", text)], trained.fields)
        assert values.tolist() == [[0, 1_700_000_000]]


def test_a_doubtful_date_or_number_does_not_stop_a_followed_table():
    header, row = b"time;src_ip;dst_ip;size\n", b"2024-03-01 10:00:00;10.0.0.1;10.0.0.2;1.500\n"
    doubts = [row.replace(b"2024-03-01", b"01/02/2024"), row.replace(b"1.500", b"1,500"), row.replace(b"1.500", b"2,5")]
    values, about, notes = followed([header, row, *doubts, row], read_text(header + row).fields[:1])
    np.testing.assert_array_equal(values[:, 0], [1.5, 1.5, np.nan, 2.5, 1.5])
    assert about["start"].null_count() == 1 and "read as missing: 2" in notes[0]


def test_a_window_other_than_the_detectors_is_refused():
    field = WHOLE.fields[-2]
    with pytest.raises(InputError, match="in 5 s"):
        WHOLE.matrix([Field(field.name, field.group, "ports in 5 s")])
