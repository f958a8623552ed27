"""Lines that each hold one JSON record."""

import io
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fedids.flows.parsing.layouts import Parsed, check_width, count_bytes, distinct_names
from fedids.flows.table import key

# Keys within keys become columns down to this depth. What lies deeper is one cell of text.
MOST_DEPTH = 4
KeyPath = tuple[str, ...]


@dataclass(frozen=True)
class JsonLines:
    names: tuple[str, ...]
    # The keys that lead to each name.
    paths: tuple[KeyPath, ...]

    @classmethod
    def of(cls, file: str, records: Iterable[Mapping[str, Any]]) -> "JsonLines":
        """The layout with every key of these records."""
        found = dict.fromkeys(path for record in records for path in _paths(record))
        check_width(file, len(found))
        branches = {path[:depth] for path in found for depth in range(1, len(path))}
        paths = [path for path in found if path not in branches and all(map(_is_plain, path))]
        return cls(distinct_names([".".join(path) for path in paths]), tuple(paths))

    def with_keys(self, keys: Collection[str]) -> "JsonLines":
        """With `keys` that the first records did not have. A dot leads into an object, unless other keys hold dots."""
        seen = {key(name) for name in self.names}
        flat = any("." in path[0] for path in self.paths) and all(len(path) == 1 for path in self.paths)
        names, paths = list(self.names), list(self.paths)
        for name in keys:
            path = (name,) if flat else tuple(name.split("."))
            if key(name) not in seen and not any(path[: len(other)] == other[: len(path)] for other in paths):
                names.append(name)
                paths.append(path)
        return JsonLines(tuple(names), tuple(paths))

    def parse(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str] = ()) -> Parsed:
        count = count_bytes(chunk, "\n")
        for typed in (numbers, ()):
            try:
                cells = self._read(chunk, wanted, typed)
            except pl.exceptions.PolarsError:
                continue
            if len(cells) == count:
                return Parsed(cells, np.arange(count))
        return self._line_by_line(chunk, wanted)

    def _read(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str]) -> pl.DataFrame:
        tree: dict[str, Any] = {}
        columns = []
        for name, path in zip(self.names, self.paths, strict=True):
            if name not in wanted:
                continue
            branch, column = tree, pl.col(path[0])
            for parent, child in pairwise(path):
                branch = branch.setdefault(parent, {})
                column = column.struct.field(child)
            branch[path[-1]] = pl.Float64 if name in numbers else pl.String
            columns.append(column.alias(name))
        return pl.read_ndjson(io.BytesIO(chunk), schema=_schema(tree)).select(columns)

    def _line_by_line(self, chunk: bytes, wanted: Collection[str]) -> Parsed:
        records = {i: json_record(line) for i, line in enumerate(chunk.split(b"\n")) if line.strip()}
        good = {i: record for i, record in records.items() if record is not None}
        cells = [
            pl.Series(name, [_cell(record, path) for record in good.values()], pl.String)
            for name, path in zip(self.names, self.paths, strict=True)
            if name in wanted
        ]
        return Parsed(pl.DataFrame(cells), np.fromiter(good, int), [i for i in records if i not in good])


# Numbers stay as written: JSON has no NaN, and an id may not fit 64 bits.
_DECODER = json.JSONDecoder(parse_constant=str, parse_int=str, parse_float=str)


def json_record(line: bytes | str) -> dict[str, Any] | None:
    text = line if isinstance(line, str) else line.decode(errors="replace")
    try:
        record = _DECODER.decode(text.rstrip(", "))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _is_plain(name: str) -> bool:
    """Polars takes some names for patterns, and cannot hold half of a surrogate pair."""
    return name != "*" and not name.startswith("^") and name.encode(errors="replace").decode() == name


def _paths(record: Mapping[str, Any], parents: KeyPath = ()) -> Iterator[KeyPath]:
    for name, value in record.items():
        if isinstance(value, dict) and len(parents) + 1 < MOST_DEPTH:
            yield from _paths(value, (*parents, name))
        else:
            yield (*parents, name)


def _schema(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {name: pl.Struct(_schema(kind)) if isinstance(kind, dict) else kind for name, kind in tree.items()}


def _cell(record: Any, path: KeyPath) -> str | None:
    for name in path:
        record = record.get(name) if isinstance(record, dict) else None
    if record is None:
        return None
    try:
        text = record if isinstance(record, str) else json.dumps(record)
    except RecursionError:
        return "[...]"
    return text.encode(errors="replace").decode()
