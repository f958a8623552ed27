"""A chunk of lines to its cells, as Polars would give them, or to None."""

import secrets
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from fedids.flows.parsing.layouts import Parsed
from fedids.flows.parsing.scanning import columns
from fedids.flows.parsing.scanning.spans import FLAWED, UNSET, cut_delimited, cut_json
from fedids.flows.parsing.scanning.wide import WIDE, hashed, text_of

# Nobody can craft many texts that fall on one place of a table.
_SEED = np.uint64(secrets.randbits(64))


class _Unusual(Exception):
    """A cell takes more than these loops can do."""


class Chunk:
    """At least WIDE bytes, which end with the last of their `lines` line ends."""

    def __init__(self, content: bytes, lines: int, wanted: Sequence[str], numbers: Collection[str]) -> None:
        assert content.endswith(b"\n")
        # This keeps the bytes at their address.
        self._content = content
        self._text = text_of(content)
        self._wanted = wanted
        self._numbers = [name for name in wanted if name in numbers]
        self._texts = [name for name in wanted if name not in numbers]
        # In each row of spans come the numbers, then one place for all cells that nobody wants, and then the texts.
        self._columns = {name: column for column, name in enumerate([*self._numbers, None, *self._texts])}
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
        return None if cut_json(self._text, _SEED, keys, places, self._spans) == FLAWED else self._cells()

    def _cells(self) -> Parsed | None:
        try:
            cells, codes = self._read_texts()
            cells |= self._read_numbers()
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
        codes, distinct = np.empty((count, rows), np.uint32), np.empty((count, rows + 1), columns.CELL)
        distinct[:, 0] = 0
        columns.encode(self._text, self._spans, _SEED, tables, codes, distinct)
        cells = {}
        for name, own, found in zip(self._texts, codes, distinct, strict=True):
            found = found[: own.max() + 1]
            texts = self._lines(np.column_stack([found["start"], found["stop"]]))
            if not own.all():
                texts.scatter(0, None)
            # Each row may have a text of its own, as it has an identifier.
            cells[name] = texts[1:] if len(found) > rows else texts[own]
        return cells, dict(zip(self._texts, codes, strict=True))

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
        padded = name.ljust(WIDE)
        key = np.uint64(hashed(text_of(padded), 0, len(name), key))
    return key
