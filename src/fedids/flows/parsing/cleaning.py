"""A batch's cells to the kinds that its format declares, with a count of the rows that are left out and why."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fedids.flows.formats.declare import ADDRESS, PROTOCOL, Column
from fedids.flows.formats.suricata import SURICATA
from fedids.flows.parsing.cells import blank, broken_addresses, to_words
from fedids.flows.parsing.faults import UNREADABLE, Notes
from fedids.flows.parsing.layouts import Parsed
from fedids.flows.parsing.numbers import Numbers
from fedids.flows.parsing.planning import Selection
from fedids.flows.parsing.records import Records
from fedids.flows.parsing.times import Times
from fedids.wording import shown

Masks = dict[str, np.ndarray]


@dataclass
class Cleaner:
    """Cleans the batches of one file."""

    file: str
    notes: Notes
    numbers: Numbers
    times: Times
    live: bool
    # How many lines, or rows of a frame, came before this batch.
    line: int = 0
    unit: str = "line"

    def clean(self, selection: Selection, parsed: Parsed) -> Records | None:
        extraction, raw = selection.extraction, parsed.cells
        format = extraction.format
        columns = {name: format.named[extraction.names[name]] for name in selection.needed}
        typed = self._typed(raw, columns)
        merged: dict[str, pl.Series] = {}
        for name, column in typed.items():
            # Two spellings of one column, such as nfdump's src4_addr and src6_addr, fill each other's gaps.
            own = extraction.names[name]
            merged[own] = merged[own].fill_null(column) if own in merged else column
        carried = {name: raw[column] for name, column in selection.carried.items()}
        cells = pl.DataFrame(merged | carried)
        if extraction.absent:
            cells = cells.with_columns(**extraction.absent)

        flows = np.ones(len(cells), bool)
        if extraction.only is not None:
            flows = cells.select(extraction.only.fill_null(False)).to_series().to_numpy(writable=True)
        if format.others:
            self.notes.count(f"{format.others}, which were passed over", int(np.sum(~flows)))
        flows &= self._readable(parsed, typed, columns, flows if format.others else None, selection)
        kept = flows
        if format is SURICATA and "alert.severity" in merged:
            kept = flows | (cells["event_type"] == "alert").fill_null(False).to_numpy()
        if not kept.any():
            return None
        cells = cells if kept.all() else cells.filter(kept)
        for name, value in extraction.fill.items():
            cells = cells.with_columns(value.alias(name))
        return Records(self.file, extraction, cells, bool(flows.any()))

    def count(self, what: str, lines: np.ndarray, detail: str = "", remedy: str = "") -> None:
        """`lines` are counted from the start of the batch."""
        if len(lines):
            first = f"{self.unit} {self.line + lines[0] + 1} of {self.file}{detail}"
            self.notes.count(what, len(lines), first, remedy)

    def _typed(self, raw: pl.DataFrame, columns: dict[str, Column]) -> dict[str, pl.Series]:
        typed, spelt = {}, []
        for name, column in columns.items():
            cells = raw[name]
            if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
                cells = pl.Series(name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
            if column.respell and cells.dtype == pl.String:
                cells = column.respell(cells)
            if column.kind == "time":
                typed[name] = self.times.read(cells)
            elif column.kind == "word":
                typed[name] = to_words(cells, protocol=column is PROTOCOL)
            elif column.kind == "text":
                typed[name] = _cast(cells, pl.String)
            elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
                typed[name] = _cast(cells, pl.Float64)
            else:
                spelt.append(_cast(cells, pl.String))
        return typed | self.numbers.read(pl.DataFrame(spelt)).to_dict() if spelt else typed

    def _readable(
        self,
        parsed: Parsed,
        typed: dict[str, pl.Series],
        columns: dict[str, Column],
        judged: np.ndarray | None,
        selection: Selection,
    ) -> np.ndarray:
        """Which rows to keep. Only those in `judged` are counted. One bad number is kept, as a missing value."""
        raw, format = parsed.cells, selection.extraction.format
        spoilt = {
            name: cells.is_null().to_numpy() & ~blank(raw[name])
            for name, cells in typed.items()
            if columns[name].kind not in ("word", "text") and cells.null_count() > raw[name].null_count()
        }
        # A sensor's record with a broken time or address would be pinned on the wrong hour or host.
        misplaced: Masks = {}
        if format.sensor:
            misplaced = {name: mask for name, mask in spoilt.items() if columns[name].kind == "time"}
            if not self.live:
                # A file whose times were all masked can still be read without them.
                misplaced = {name: mask for name, mask in misplaced.items() if not mask.all()}
            misplaced |= _broken_addresses({name: typed[name] for name in typed if columns[name] is ADDRESS})
        if not spoilt and not misplaced and not all(cells.has_nulls() for cells in typed.values()):
            self.count(UNREADABLE, np.array(parsed.unreadable, int))
            return np.ones(len(raw), bool)

        judged = np.ones(len(raw), bool) if judged is None else judged
        faulty = _any(spoilt, len(raw)) & judged
        empty = np.all([judged, *(cells.is_null().to_numpy() for cells in typed.values())], axis=0)
        numbers = [cells.is_null().to_numpy() for name, cells in typed.items() if columns[name].kind == "number"]
        # Words where every number should be: a repeated header, a line of units, a footnote.
        wordy = faulty & (np.all(numbers, axis=0) if len(numbers) > 1 else empty)
        lost = _any(misplaced, len(raw)) & judged & ~wordy
        self.count(UNREADABLE, np.union1d(np.array(parsed.unreadable, int), parsed.lines[wordy]))
        self.count("Rows without values", parsed.lines[empty & ~wordy])
        for what, rows, causes in (
            ("Rows left out for a broken time or address", lost, misplaced),
            ("Rows with a number or time that was read as missing", faulty & ~wordy & ~lost, spoilt),
        ):
            if rows.any():
                row = int(rows.argmax())
                name = next(name for name, mask in causes.items() if mask[row])
                detail = f" ({name!r} is {shown(str(raw[name][row])[:40])!r})"
                self.count(what, parsed.lines[rows], detail, format.export if 2 * rows.sum() > len(rows) > 2 else "")
        return ~(wordy | empty | lost)


def _broken_addresses(columns: dict[str, pl.Series]) -> Masks:
    broken = {name: broken_addresses(cells) for name, cells in columns.items()}
    return {name: columns[name].is_in(found).fill_null(False).to_numpy() for name, found in broken.items() if found}


def _any(masks: Masks, rows: int) -> np.ndarray:
    return np.any([np.zeros(rows, bool), *masks.values()], axis=0)


def _cast(cells: pl.Series, kind: type[pl.DataType]) -> pl.Series:
    return cells if cells.dtype == kind else cells.cast(kind)
