"""Lines to tables of cells: delimited text, Zeek's TSV and JSON Lines. What the columns mean is not known here."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.flows.formats.datasets import UNSW_NB15_HEADER
from fedids.flows.table import key

MOST_COLUMNS = 4096
_LINES_TO_HEADER = 40
_LINES_IN_A_ROW = 20
_NUMERIC = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_ZEEK_HEADER = re.compile(rb"#(separator|set_separator|empty_field|unset_field|path|open|fields|types|close)[ \t].*\n")
_TOTAL_ROW = re.compile(rb'(?im)^[,;\t"]*(grand )?(totals?|sum)"?[,;\t]')
_NFDUMP_SUMMARY = re.compile(rb"^Summary\n(flows,bytes,.*\n.*\n)?", re.MULTILINE)


class NotFlows(InputError):
    """The file is of another kind altogether, so a folder may hold it beside its flows."""


@dataclass(frozen=True)
class Parsed:
    cells: pl.DataFrame
    # Counted from the start of the chunk: the line of each row, and the lines that gave no row.
    lines: np.ndarray
    unreadable: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    """How a file's lines divide into named cells."""

    names: tuple[str, ...]
    # Empty for JSON.
    separator: str = ""
    zeek: bool = False
    # IoT-23 joins its last three columns with spaces.
    spaced: bool = False
    # For JSON: the keys that lead to each name.
    paths: tuple[tuple[str, ...], ...] = ()

    def with_keys(self, keys: Collection[str]) -> "Layout":
        """This JSON layout, with `keys` that the first records did not have. A dot in one leads into an object."""
        seen = {key(name) for name in self.names}
        new = [name for name in keys if key(name) not in seen]
        wrapper = ("event",) if ("event", "event_type") in self.paths else ()
        paths = ((*wrapper, *name.split(".")) for name in new)
        return replace(self, names=(*self.names, *new), paths=(*self.paths, *paths))

    def parse(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str]) -> Parsed:
        """The `wanted` columns. Those in `numbers` come as floats if all their cells allow it; the rest is text."""
        if self.separator and (total := _TOTAL_ROW.search(chunk, chunk.rfind(b"\n", 0, -1) + 1)):
            parsed = self.parse(chunk[: total.start()], wanted, numbers)
            return replace(parsed, unreadable=[*parsed.unreadable, count_bytes(chunk, "\n") - 1])
        if self.spaced:
            chunk = chunk.replace(b"   ", b"\t")
        read = self._read_text if self.separator else self._read_json
        count = count_bytes(chunk, "\n")
        if not self.separator or count_bytes(chunk, self.separator) == count * (len(self.names) - 1):
            for typed in (numbers, ()):
                try:
                    if len(cells := read(chunk, wanted, typed)) == count:
                        return Parsed(cells, np.arange(count))
                except pl.exceptions.PolarsError:
                    continue
        if not self.separator:
            return self._mend_json(chunk, wanted)
        good, unreadable = self._mend_text(chunk)
        cells = read("\n".join([*good.values(), ""]).encode(errors="replace"), wanted, ())
        return Parsed(cells, np.fromiter(good, int), unreadable)

    def _read_text(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str]) -> pl.DataFrame:
        schema = {name: pl.Float64 if name in numbers else pl.String for name in self.names}
        if not chunk:
            return pl.DataFrame(schema={name: schema[name] for name in wanted})
        return pl.read_csv(
            chunk,
            has_header=False,
            schema=schema,
            columns=[i for i, name in enumerate(self.names) if name in wanted],
            separator=self.separator,
            quote_char=None if self.zeek else '"',
            null_values="-",
            encoding="utf8-lossy",
        )

    def _mend_text(self, chunk: bytes) -> tuple[dict[int, str], list[int]]:
        """The rows that have a cell for each column, by line."""
        lines = _NFDUMP_SUMMARY.sub(b"", chunk).decode(errors="replace").split("\n")
        good, unreadable, width, taken = {}, [], len(self.names), 0
        for i, line in enumerate(lines):
            if i < taken or not line.strip() or (self.zeek and line[0] == "#"):
                continue
            quoted = '"' in line and not self.zeek
            if not quoted and line.count(self.separator) == width - 1:
                good[i] = line
                continue
            cells, span = self._quoted(lines[i : i + _LINES_IN_A_ROW]) if quoted else (line.split(self.separator), 1)
            if len(cells) < width or "".join(cells[width:]).strip():
                unreadable.append(i)
                continue
            cells = ['"' + cell.replace('"', '""') + '"' if quoted and cell else cell for cell in cells[:width]]
            good[i], taken = self.separator.join(cells), i + span
        return good, unreadable

    def _quoted(self, lines: list[str]) -> tuple[list[str], int]:
        rows = csv.reader((line + "\n" for line in lines), delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            return next(rows), rows.line_num
        except csv.Error:
            return [], 1

    def _read_json(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str]) -> pl.DataFrame:
        tree: dict[str, Any] = {}
        columns = []
        for name, (*parents, leaf) in zip(self.names, self.paths, strict=True):
            if name in wanted:
                branch, column = tree, pl.col((*parents, leaf)[0])
                for parent, child in zip(parents, (*parents, leaf)[1:], strict=True):
                    branch, column = branch.setdefault(parent, {}), column.struct.field(child)
                branch[leaf] = pl.Float64 if name in numbers else pl.String
                columns.append(column.alias(name))
        return pl.read_ndjson(io.BytesIO(chunk), schema=_schema(tree)).select(columns)

    def _mend_json(self, chunk: bytes, wanted: Collection[str]) -> Parsed:
        records = {i: _record(line) for i, line in enumerate(chunk.split(b"\n")) if line.strip()}
        good = {i: record for i, record in records.items() if record is not None}
        cells = [
            pl.Series(name, [_cell(record, path) for record in good.values()], pl.String)
            for name, path in zip(self.names, self.paths, strict=True)
            if name in wanted
        ]
        return Parsed(pl.DataFrame(cells), np.fromiter(good, int), [i for i in records if i not in good])


def _schema(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {name: pl.Struct(_schema(kind)) if isinstance(kind, dict) else kind for name, kind in tree.items()}


def count_bytes(chunk: bytes, character: str) -> int:
    # Several times as fast as bytes.count.
    codes, step = np.frombuffer(chunk, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(codes[i : i + step] == ord(character))) for i in range(0, len(codes), step))


def _record(line: bytes) -> dict[str, Any] | None:
    try:
        # Numbers stay as written: JSON has no NaN, and an id may not fit 64 bits.
        record = json.loads(
            line.rstrip(b", ").decode(errors="replace"), parse_constant=str, parse_int=str, parse_float=str
        )
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _cell(record: Any, path: tuple[str, ...]) -> str | None:
    for name in path:
        record = record.get(name) if isinstance(record, dict) else None
    text = record if isinstance(record, str) else json.dumps(record)
    return None if record is None else text.encode(errors="replace").decode()


def _paths(record: Mapping[str, Any], parents: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for name, value in record.items():
        if isinstance(value, dict) and len(parents) < 2:
            yield from _paths(value, (*parents, name))
        else:
            yield (*parents, name)


def distinct_names(names: list[str]) -> tuple[str, ...]:
    """Names that Polars takes literally, with blank and repeated ones named as pandas would."""
    seen: dict[str, None] = {}
    for i, spelt in enumerate(names):
        name = stem = spelt.strip().lstrip("^*") or f"Unnamed: {i}"
        copy = 0
        while name in seen:
            name = f"{stem}.{(copy := copy + 1)}"
        seen[name] = None
    return tuple(seen)


def zeek_headers(chunk: bytes) -> list[re.Match[bytes]]:
    # A pattern that starts with a literal is searched for much faster than one that starts with ^.
    found = _ZEEK_HEADER.finditer(chunk) if b"#" in chunk else ()
    return [header for header in found if not header.start() or chunk[header.start() - 1] == ord("\n")]


def zeek_layout(line: bytes) -> Layout:
    """From a #fields line."""
    return Layout(distinct_names(line.decode(errors="replace").split()[1:]), "\t", zeek=True, spaced=b"   " in line)


def find_layout(source: str, chunk: bytes) -> tuple[Layout, int]:
    """The layout of a file that starts with `chunk`, and the number of lines before its first row."""
    if chunk.count(b"\0", 0, 4096) > 3:
        # Text in another encoding may well hold flows, so a folder must not pass over it.
        error = InputError if chunk.startswith((b"\xff\xfe", b"\xfe\xff")) else NotFlows
        raise error(f"{source} is not UTF-8 text, Parquet or a packet capture. Save it as CSV in UTF-8.")
    if b">== Total ==" in chunk[:1000]:
        raise NotFlows(f"{source} is Zeek's summary of connections, not a log of them. Give conn.log.")
    lines = chunk[: chunk.find(b"\n", 1 << 20) + 1 or None].split(b"\n")
    if any(line.lstrip().startswith(b"{") and _record(line) for line in lines[:_LINES_TO_HEADER]):
        paths = list({path: None for line in lines[:1000] for path in _paths(_record(line) or {})})
        branches = {path[:depth] for path in paths for depth in range(1, len(path))}
        paths = [path for path in paths if path not in branches and "".join(path).isprintable()]
        # AWS Network Firewall wraps each of Suricata's records in "event".
        wrapped = ("event", "event_type") in paths
        names = [".".join(path[1:] if wrapped and path[0] == "event" else path) for path in paths]
        layout, skip = Layout(distinct_names(names[: MOST_COLUMNS + 1]), paths=tuple(paths)), 0
    else:
        filled = [(i, line.decode(errors="replace")) for i, line in enumerate(lines) if line.strip(b" ,;\t")]
        layout, skip = _find_header(source, dict(filled[:_LINES_TO_HEADER]))
    if len(layout.names) > MOST_COLUMNS:
        raise InputError(f"{source} has over {MOST_COLUMNS} columns. Keep those that describe a flow.")
    return layout, skip


def _find_header(source: str, lines: dict[int, str]) -> tuple[Layout, int]:
    """The header is the line with the most names, among those about as wide as a later line."""
    candidates = []
    for separator in ",;\t|":
        rows = {
            i: next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            for i, line in lines.items()
        }
        for i, cells in rows.items():
            later = [len(row) for j, row in rows.items() if j > i]
            if len(cells) > 1 and (any(abs(width - len(cells)) <= 1 < width for width in later) or len(rows) == 1):
                names = sum(bool(cell.strip()) and not _NUMERIC.fullmatch(cell.strip()) for cell in cells)
                candidates.append((names, -i, separator, cells))
    if not candidates:
        raise NotFlows(f"{source} holds no table: no line names the columns of those below. See docs/formats.md.")
    _, line, separator, cells = max(candidates)
    numeric = [cell.strip() for cell in cells if _NUMERIC.fullmatch(cell.strip())]
    if 3 * len(numeric) > len(cells) and numeric != [str(i) for i in range(len(numeric))]:
        if len(cells) != len(header := UNSW_NB15_HEADER.split()):
            raise InputError(f"{source} has no header line. Add one that names its {len(cells)} columns.")
        return Layout(tuple(header), separator), 0
    while len(cells) > 1 and not cells[-1].strip():
        cells.pop()
    return Layout(distinct_names(cells[: MOST_COLUMNS + 1]), separator), 1 - line
