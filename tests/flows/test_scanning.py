"""The compiled loops give what Polars gives, or decline."""

import json
import random
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fedids.flows.context.behaviour.fields import FIELDS
from fedids.flows.parsing import parser, sources
from fedids.flows.parsing.delimited import Delimited
from fedids.flows.parsing.json_lines import JsonLines
from fedids.flows.parsing.layouts import Wanted
from fedids.flows.read import read_flows
from fedids.flows.synthetic.logs import write_log
from fedids.flows.values import read_values

TABLE = Delimited(("n", "skipped", "t", "m"), "\t", zeek=True)
RECORDS = JsonLines(("n", "t", "in.m", "in.t"), (("n",), ("t",), ("in", "m"), ("in", "t")))
NUMBERS = ("n", "m", "in.m")


def number(rng):
    whole = str(rng.randrange(10 ** rng.randrange(1, 22)))
    return rng.choice([whole, whole, f"{whole[:10]}.{rng.randrange(10**6):06}", repr(rng.random() / 1e4), f"-{whole}"])


def text(rng):
    return "".join(rng.choices("ab", k=rng.choice([1, 2, 3]))).rjust(rng.choice([1, 7, 8, 9, 16, 17, 70]), "x")


def both(layout, lines, wanted):
    chunk = "".join(f"{line}\n" for line in lines).encode()
    return layout.scan(chunk, len(lines), Wanted(wanted, NUMBERS, ["in.t"])), layout.parse(chunk, wanted, NUMBERS)


def assert_alike(scanned, parsed):
    assert_frame_equal(scanned.cells, parsed.cells, check_exact=True)
    for name, codes in scanned.codes.items():
        pairs = pl.DataFrame({"cell": parsed.cells[name], "code": codes})
        assert pairs.n_unique() == pairs["cell"].n_unique() == pairs["code"].n_unique()


@pytest.mark.parametrize("seed", range(10))
def test_a_table_is_scanned_as_polars_parses_it(seed):
    rng = random.Random(seed)
    kinds = number, text, text, number
    lines = ["\t".join(rng.choice([kind(rng)] * 4 + ["-", ""]) for kind in kinds) for _ in range(300)]
    assert_alike(*both(TABLE, lines, ("n", "t", "m")))


@pytest.mark.parametrize("seed", range(10))
def test_records_are_scanned_as_polars_parses_them(seed):
    rng = random.Random(seed)

    def record():
        inner = {"m": float(number(rng)), "t": rng.choice([text(rng), None, True, False, 17, "-", ""])}
        decoys = {"list": [{"n": 1}, [], "]"], "other": {"t": 'é"\\', "in": {"m": 2}}, "empty": {}}
        items = [*{"n": int(number(rng)[:9].partition(".")[0]), "t": text(rng), "in": inner}.items(), *decoys.items()]
        return json.dumps(dict(rng.sample(items, rng.randrange(7))), separators=rng.choice([(",", ":"), (", ", ": ")]))

    assert_alike(*both(RECORDS, [record() for _ in range(300)], RECORDS.names))


@pytest.mark.parametrize("odd", ["1\ta\tb", "1\ta\tb\t2\t3", "", "x\ta\tb\t2", "1,5\ta\tb\t2", "1.2.3\ta\tb\t2"])
def test_a_table_with_a_flawed_line_is_left_to_polars(odd):
    for lines in (["1\ta\tb\t2"] * 9 + [odd], [odd] + ["1\ta\tb\t2"] * 9):
        assert both(TABLE, lines, TABLE.names)[0] is None


def test_records_with_a_line_cut_anywhere_are_left_to_polars():
    whole = '{"n":1.5,"x":[true,{"a":"b\\"c"}],"in":{"m":2,"t":null},"t":"abc"}'
    odd = ['{"t":"a\\nb"}', '{"n":"x"}', '{"n":1,}', '{"x":' + "[" * 99 + "]" * 99 + "}", "[1]", whole + whole]
    for line in [*(whole[:cut] for cut in range(len(whole))), *odd]:
        assert both(RECORDS, [whole, line], RECORDS.names)[0] is None, line
        assert both(RECORDS, [line, whole], RECORDS.names)[0] is None, line
    assert both(RECORDS, [whole, whole], RECORDS.names)[0] is not None


def test_a_log_gives_the_same_flows_scanned_or_parsed(tmp_path, monkeypatch):
    log = write_log(tmp_path / "conn.log", 0, 3000)
    lines = log.read_text().splitlines(keepends=True)
    for row, address in (100, "192.0."), (900, "-"), (901, " 224.0.0.251"):
        cells = lines[row].split("\t")
        lines[row] = "\t".join([*cells[:4], address, *cells[5:]])
    lines[2000] = lines[2000][:30] + "\n"
    log.write_text("".join(lines))
    monkeypatch.setattr(sources, "CHUNK_BYTES", 50_000)

    def read():
        return read_flows(log), np.concatenate([values for _, values in read_values([log], FIELDS)])

    parsed, parsed_behaviour = read()
    monkeypatch.setattr(parser, "_LEAST_SCANNED", 1000)
    scanned, scanned_behaviour = read()
    assert scanned.notes == parsed.notes and len(parsed.notes) == 2
    assert_frame_equal(scanned.about, parsed.about)
    np.testing.assert_array_equal(scanned.values, parsed.values)
    np.testing.assert_array_equal(scanned_behaviour, parsed_behaviour)


def test_times_are_read_as_the_standard_library_reads_them_or_left_as_text():
    def scanned(times):
        chunk = "".join(json.dumps({"t": time, "padding": " " * 64}) + "\n" for time in times).encode()
        return RECORDS.scan(chunk, len(times), Wanted(["t"], (), ["t"], ["t"])).cells["t"].to_list()

    rng = random.Random(0)
    days = (datetime.fromtimestamp(rng.randrange(10**8, 4 * 10**9), UTC) for _ in range(500))
    ends = [fraction + zone for fraction in ("", ".5", ".012", ".999999") for zone in ("Z", "+0200", "-03:30")]
    times = [f"{day:%Y-%m-%dT%H:%M:%S}{rng.choice(ends)}" for day in days]
    assert scanned([*times, None]) == [*(datetime.fromisoformat(time).timestamp() for time in times), None]
    odd = ["2023-02-29T00:00:00Z", "2024-13-01T00:00:00Z", "2024-01-00T00:00:00Z", "2024-01-01T24:00:00Z", "12"]
    odd += [f"2024-01-01T00:00:00{end}" for end in ("", ".5", ".Z", ".1234567Z", "+02", "+0260", "*0200", "Z ")]
    for time in odd:
        assert scanned([times[0], time]) == [times[0], time]
