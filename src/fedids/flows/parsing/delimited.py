"""Lines of cells with a separator between them: CSV and its kin, and Zeek's TSV."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fedids.flows.parsing.layouts import Parsed, count_bytes

_LINES_IN_A_ROW = 20
_TOTAL_ROW = re.compile(rb'(?im)^[,;\t"]*(grand )?(totals?|sum)"?[,;\t]')
_NFDUMP_SUMMARY = re.compile(rb"^Summary\n(flows, ?bytes,.*\n.*\n)?", re.MULTILINE)


@dataclass(frozen=True)
class Delimited:
    names: tuple[str, ...]
    separator: str
    # Zeek quotes nothing, and begins its headers with #.
    zeek: bool = False
    # IoT-23 joins its last three columns with spaces.
    spaced: bool = False

    def parse(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str] = ()) -> Parsed:
        last_line = chunk.rfind(b"\n", 0, -1) + 1
        if _TOTAL_ROW.match(chunk, last_line):
            parsed = self._parse(chunk[:last_line], wanted, numbers)
            return replace(parsed, unreadable=[*parsed.unreadable, count_bytes(chunk, "\n") - 1])
        return self._parse(chunk, wanted, numbers)

    def _parse(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str]) -> Parsed:
        if self.spaced:
            chunk = chunk.replace(b"   ", b"\t")
        count = count_bytes(chunk, "\n")
        # Polars fills a short row with nulls in silence, so it gets the chunk whole only if the separators add up.
        if count_bytes(chunk, self.separator) == count * (len(self.names) - 1):
            for typed in (numbers, ()):
                try:
                    cells = self._read(chunk, wanted, typed)
                except pl.exceptions.PolarsError:
                    continue
                if len(cells) == count:
                    return Parsed(cells, np.arange(count))
        good, unreadable = self._whole_rows(chunk)
        cells = self._read("\n".join([*good.values(), ""]).encode(errors="replace"), wanted, ())
        return Parsed(cells, np.fromiter(good, int), unreadable)

    def _read(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str]) -> pl.DataFrame:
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
            # Looking out for broken text makes parsing a quarter slower.
            encoding="utf8" if chunk.isascii() else "utf8-lossy",
        )

    def _whole_rows(self, chunk: bytes) -> tuple[dict[int, str], list[int]]:
        """The rows that have a cell for each column, by line; and the other lines."""
        chunk = _NFDUMP_SUMMARY.sub(lambda summary: b"\n" * summary[0].count(b"\n"), chunk)
        lines = chunk.decode(errors="replace").split("\n")
        good, unreadable = {}, []
        width, next_row = len(self.names), 0
        for i, line in enumerate(lines):
            if i < next_row or not line.strip() or (self.zeek and line[0] == "#"):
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
            good[i] = self.separator.join(cells)
            next_row = i + span
        return good, unreadable

    def _quoted(self, lines: list[str]) -> tuple[list[str], int]:
        """The cells of the first row, and the number of lines that it takes."""
        rows = csv.reader((line + "\n" for line in lines), delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            return next(rows), rows.line_num
        except csv.Error:
            return [], 1
