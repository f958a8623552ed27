"""A chunk of lines to its cells, as Polars would give them, or to None."""

import secrets
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fedids.compiling.steps import WIDE
from fedids.flows.parsing.layouts import Parsed, Wanted
from fedids.flows.parsing.scanning import columns
from fedids.flows.parsing.scanning.moments import read_times
from fedids.flows.parsing.scanning.spans import FLAWED, OPEN, UNSET, cut_delimited, cut_json
from fedids.flows.parsing.scanning.wide import hash_of

# Nobody can craft many texts that fall on one place of a table.
_SEED = np.uint64(secrets.randbits(64))
_DEEPEST = 32


class _Unusual(Exception):
    """A cell takes more than these loops can do."""


class Chunk:
    """At least WIDE bytes, which end with the last of their `lines` line ends."""

    def __init__(self, content: bytes, lines: int, names: Sequence[str], wanted: Wanted) -> None:
        assert len(content) >= WIDE and content.endswith(b"\n")
        self._text = np.frombuffer(content, np.uint8)
        self._wanted = [name for name in names if name in wanted.all]
        self._numbers = [name for name in self._wanted if name in wanted.numbers]
        self._singular = [name for name in self._wanted if name in wanted.singular and name not in wanted.numbers]
        self._times = wanted.times
        self._texts = [name for name in self._wanted if name not in (*self._numbers, *self._singular)]
        # A row of spans has one place, after the numbers, for all the cells that nobody wants.
        order = [*self._numbers, None, *self._singular, *self._texts]
        self._columns = {name: column for column, name in enumerate(order)}
        self._spans = np.empty((lines, len(self._columns), 2), np.int32)
        self._has_escapes = False

    def delimited(self, names: Sequence[str], separator: str) -> Parsed | None:
        """For lines that quote nothing."""
        places = np.array([self._columns.get(name, len(self._numbers)) for name in names], np.int64)
        return None if cut_delimited(self._text, ord(separator), places, self._spans) == FLAWED else self._cells()

    def json(self, paths: Mapping[str, Sequence[str]]) -> Parsed | None:
        """`paths` has the keys that lead to each column."""
        size = 8 << len(self._wanted).bit_length()
        keys, places = np.zeros(size, np.uint64), np.full(size, UNSET, np.int64)
        for name in self._wanted:
            key = _key(paths[name])
            place = int(key >> 32) % size
            while places[place] != UNSET:
                place = (place + 1) % size
            keys[place], places[place] = key, self._columns[name]
        self._spans.fill(UNSET)
        self._has_escapes = True
        stack = np.empty(_DEEPEST, OPEN)
        return None if cut_json(self._text, _SEED, keys, places, stack, self._spans) == FLAWED else self._cells()

    def _cells(self) -> Parsed | None:
        try:
            cells, codes = self._read_texts()
            cells |= self._read_numbers() | {name: self._read_singular(name) for name in self._singular}
        except _Unusual:
            return None
        in_order = pl.DataFrame({name: cells[name] for name in self._wanted})
        return Parsed(in_order, np.arange(len(self._spans)), codes=codes)

    def _read_numbers(self) -> dict[str, pl.Series]:
        numbers = np.empty((len(self._numbers), len(self._spans)))
        columns.read_numbers(self._text, self._spans, numbers)
        # Such as those with an exponent, a sign or many digits. What is no number gives NaN.
        column, row = np.divmod(np.flatnonzero(numbers < 0), len(self._spans))
        if len(row):
            numbers[column, row] = self._lines(self._spans[row, column]).cast(pl.Float64, strict=False).to_numpy()
            if np.isnan(numbers[column, row]).any():
                raise _Unusual
        return {name: pl.Series(own, nan_to_null=True) for name, own in zip(self._numbers, numbers, strict=True)}

    def _read_texts(self) -> tuple[dict[str, pl.Series], dict[str, np.ndarray]]:
        count, rows = len(self._texts), len(self._spans)
        tables = np.zeros((count, 1 << (3 * rows // 2).bit_length()), np.uint32)
        codes, counts = np.empty((count, rows), np.uint32), np.zeros(count, np.uint32)
        distinct = np.empty((rows + 1, count), columns.CELL)
        distinct[0] = 0
        columns.encode(self._text, self._spans, _SEED, tables, codes, counts, distinct)
        cells = {}
        for column, (name, own) in enumerate(zip(self._texts, codes, strict=True)):
            found = distinct[: counts[column] + 1, column]
            texts = self._lines(np.column_stack([found["start"], found["stop"]]))
            cells[name] = (texts if own.all() else texts.scatter(0, None))[own]
        return cells, dict(zip(self._texts, codes, strict=True))

    def _read_singular(self, name: str) -> pl.Series:
        spans = self._spans[:, self._columns[name]].copy()
        if name in self._times and read_times(self._text, spans, seconds := np.empty(len(spans))) != FLAWED:
            return pl.Series(seconds, nan_to_null=True)
        unset = np.flatnonzero(spans[:, 1] == UNSET)
        spans[unset] = 0
        return self._lines(spans).scatter(unset, None) if len(unset) else self._lines(spans)

    def _lines(self, spans: np.ndarray) -> pl.Series:
        room = np.empty(int((spans[:, 1] - spans[:, 0]).sum()) + len(spans), np.uint8)
        columns.copy_lines(self._text, spans, room)
        lines = str(room.data, "ascii", "replace")
        if not lines.isascii() or (self._has_escapes and "\\" in lines):
            raise _Unusual
        return pl.Series([lines[:-1]]).str.split("\n").item()


def _key(path: Sequence[str]) -> np.uint64:
    key = _SEED
    for name in map(str.encode, path):
        key = np.uint64(hash_of(np.frombuffer(name.ljust(WIDE), np.uint8), len(name), key) % 2**64)
    return key
