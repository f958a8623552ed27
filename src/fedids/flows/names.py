"""The names that hosts asked for and spoke to, from Zeek's dns, ssl and http logs and from Suricata's events."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars import col

from fedids.flows.parsing import capture, headers
from fedids.flows.parsing.delimited import Delimited
from fedids.flows.parsing.json_lines import JsonLines
from fedids.flows.parsing.sources import CHUNK_BYTES, LONGEST_LINE, File
from fedids.flows.parsing.times import Times
from fedids.flows.parsing.wrappers import find_wrapper
from fedids.flows.table import key
from fedids.wording import CONTROL

SCHEMA = pl.Schema({"time": pl.Float64, "client": pl.String, "address": pl.String, "name": pl.String, "key": pl.String})
# Each thing that is needed, under the keys that Zeek and Suricata give it. The first that is set counts.
_KEYS = {
    "time": ("ts", "timestamp"),
    "src": ("id.orig_h", "id_orig_h", "src_ip"),
    "dst": ("id.resp_h", "id_resp_h", "dest_ip"),
    "src_port": ("src_port",),
    "key": ("uid", "flow_id"),
    "query": ("query", "dns.rrname"),
    "questions": ("dns.queries",),
    "answers": ("answers", "dns.answers", "dns.grouped", "dns.rdata"),
    "server": ("server_name", "tls.sni", "quic.sni", "http.hostname"),
    # In Suricata's events `host` is the sensor.
    "host": ("host",),
    "event_type": ("event_type",),
}
_ALL = tuple(name for names in _KEYS.values() for name in names)
_JSON = JsonLines(_ALL, tuple((name,) if name.startswith("id.") else tuple(name.split(".")) for name in _ALL))
_JSON_LINE = re.compile(rb'\{ ?"[\w@.]+" ?:[^\0\n]*\}\r?\n')
_NAMING = r'(query|rrname|server_name|sni|host|hostname)\\*" ?:'
_ADDRESS = r"^(\d{1,3}(\.\d{1,3}){3}|[\da-f]*:[\da-f:]*:[\da-f:.]*)$"
_LONGEST_NAME = 253


def read_names(path: Path, offset: int = 0) -> tuple[pl.DataFrame, int]:
    """The names in a log from byte `offset` of its content on, and the offset after its last whole line.

    There is a row of SCHEMA for each address that a DNS answer gives, without a `key`, and one for each TLS server
    name or HTTP host, whose `key` is that of its flow. Any other log gives no rows.
    """
    file = File(path)
    found = [pl.DataFrame(schema=SCHEMA)]
    with file.opened() as stream:
        head = stream.read(1 << 18)
    if head.startswith((b"PAR1", *capture.MAGIC)):
        return found[0], offset
    fields = [header for header in headers.zeek_headers(head) if header[1] == b"fields"]
    layout = headers.zeek_layout(str(file), fields[0]) if fields else None
    may_name = not {"query", "server_name", "host"}.isdisjoint(layout.names) if layout else _JSON_LINE.search(head)
    if not may_name:
        return found[0], offset
    times = Times(str(file), as_written=True)
    for chunk in _whole_lines(file, offset):
        offset += len(chunk)
        cells = _table_cells(layout, chunk) if layout else _json_cells(chunk)
        if not cells.is_empty():
            found.append(_names(cells, times))
    return pl.concat(found), offset


def _whole_lines(file: File, offset: int) -> Iterator[bytes]:
    with file.opened() as stream:
        if stream.seekable():
            stream.seek(offset)
        else:
            for start in range(0, offset, CHUNK_BYTES):
                stream.read(min(CHUNK_BYTES, offset - start))
        while block := stream.read(CHUNK_BYTES) + stream.readline(LONGEST_LINE):
            # What follows the last line end is still being written.
            if end := block.rfind(b"\n") + 1:
                yield block[:end]
            if end < len(block):
                return


def _table_cells(layout: Delimited, chunk: bytes) -> pl.DataFrame:
    known = {key(name): name for name in reversed(_ALL)}
    wanted = [name for name in layout.names if key(name) in known]
    return layout.parse(chunk, wanted).cells.rename({name: known[key(name)] for name in wanted})


def _json_cells(chunk: bytes) -> pl.DataFrame:
    """Zeek's records may each have their own tag around them, so the commonest wrappers are taken off in turn."""
    text = pl.Series([chunk.decode(errors="replace")])
    if not text.str.contains(_NAMING).item():
        return pl.DataFrame()
    lines = text.str.split("\n").item()
    chunk = (lines.filter(lines.str.contains(_NAMING)) + "\n").str.join("").cast(pl.Binary).item()
    for _ in ("dns", "ssl", "http"):
        wrappers = (find_wrapper([line]) for line in chunk.split(b"\n", 200)[:200])
        wrapper = next((wrapper for wrapper in wrappers if wrapper.prefix or wrapper.keys), None)
        chunk = wrapper.remove(chunk) if wrapper else chunk
    return _JSON.parse(chunk, _ALL).cells if chunk else pl.DataFrame()


def _names(cells: pl.DataFrame, times: Times) -> pl.DataFrame:
    nothing = pl.lit(None, pl.String)
    cells = cells.select(
        pl.coalesce(*(name for name in names if name in cells.columns), nothing).alias(thing)
        for thing, names in _KEYS.items()
    )
    cells = cells.with_columns(time=times.read(cells["time"]))
    answers = cells.select(
        "time",
        # Some versions of Suricata log an answer as going from the server to the client.
        client=pl.when(col("src_port") == "53").then("dst").otherwise("src"),
        # The answers are a list in any of several forms, so the addresses are picked out of its text.
        address=col("answers").str.to_lowercase().str.extract_all(r"[\w.:-]+"),
        name=pl.coalesce("query", col("questions").str.extract(r'"rrname": ?"([^"]*)"')),
        key=nothing,
    ).explode("address")
    host = pl.when(col("event_type").is_null()).then(col("host").str.replace(r"^([^:]*):\d+$", "$1"))
    servers = cells.select("time", client="src", address="dst", name=pl.coalesce("server", host), key="key")
    names = pl.concat([answers.filter(col("address").str.contains(_ADDRESS)), servers])
    name = col("name").str.to_lowercase().str.strip_suffix(".").str.replace_all(CONTROL, "\N{REPLACEMENT CHARACTER}")
    names = names.with_columns(name.str.head(_LONGEST_NAME)).drop_nulls(["time", "client", "address", "name"])
    return names.filter(~col("name").is_in(["", "(empty)"]) & (col("name") != col("address")))
