"""One file's lines, or frames, to `Records`. Files and logs that are still growing go through the same steps."""

import re
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.flows.formats import zeek
from fedids.flows.parsing import headers
from fedids.flows.parsing.cleaning import Cleaner
from fedids.flows.parsing.delimited import Delimited
from fedids.flows.parsing.faults import Notes
from fedids.flows.parsing.json_lines import JsonLines
from fedids.flows.parsing.layouts import Parsed, count_bytes
from fedids.flows.parsing.numbers import Numbers
from fedids.flows.parsing.planning import Layout, Planner, Selection
from fedids.flows.parsing.records import Records
from fedids.flows.parsing.sources import LONGEST_LINE, Piece
from fedids.flows.parsing.times import Times
from fedids.flows.parsing.wrappers import Wrapper

# A growing log is refused only when so many lines have made no sense, since its first few may be broken.
_PATIENCE = 10
_HOLE = re.compile(rb"^\0+", re.MULTILINE)
_ABOVE_HEADER = "Lines above the header, which were not read"


class Parser:
    """`live` is for a log that is being followed, where no row may stop the reading."""

    def __init__(self, file: str, planner: Planner, notes: Notes, live: bool = False) -> None:
        self.file = file
        self.planner = planner
        self.live = live
        times = Times(file, planner.reading.timezone, strict=not live)
        self.cleaner = Cleaner(file, notes, Numbers(file, strict=not live), times, live)
        self.wrapper = Wrapper()
        self.layout: Layout | None = None
        self.selection: Selection | None = None
        # The layout of the file before this one, for rows that come without a header.
        self.inherited: Delimited | None = None
        self.met_flows = False
        self.in_other_zeek_log = False
        # First lines that are too few to tell the layout by.
        self._held = b""

    def step(self, piece: Piece) -> list[Records]:
        """The records in the next whole lines, or the next rows of a table."""
        found = self._lines(piece) if isinstance(piece, bytes) else [self._frame(piece)]
        self._remark_on_times()
        return [records for records in found if records]

    def state(self) -> dict[str, Any]:
        """What it takes to go on from the next line. JSON records need no header, so their layout is found again."""
        layout = asdict(self.layout) if isinstance(self.layout, Delimited) and self.wrapper == Wrapper() else None
        spelling = {"decimal_comma": self.cleaner.numbers.decimal_comma, "day_first": self.cleaner.times.day_first}
        held = b"\n".join(line[: 1 << 16] for line in self._held.split(b"\n")).decode(errors="replace")
        inherited = asdict(self.inherited) if self.inherited else None
        return {"line": self.cleaner.line, "layout": layout, "spelling": spelling, "held": held, "inherited": inherited}

    def restore(self, state: dict[str, Any]) -> None:
        self.layout = _delimited(state["layout"])
        self.inherited = _delimited(state.get("inherited"))
        self.cleaner.line = int(state["line"])
        self.cleaner.numbers.decimal_comma = state["spelling"]["decimal_comma"]
        self.cleaner.times.day_first = state["spelling"]["day_first"]
        self._held = state.get("held", "").encode()

    def _frame(self, frame: pl.DataFrame) -> Records | None:
        self.cleaner.unit = "row"
        selection = self.selection or self._use(self.planner.for_frame(self.file, frame))
        records = self.cleaner.clean(selection, Parsed(frame, np.arange(len(frame))))
        self.cleaner.line += len(frame)
        return records

    def _lines(self, chunk: bytes) -> list[Records | None]:
        chunk, self._held = self._held + _tidy(chunk), b""
        found, start = [], 0
        in_zeek = self.layout is None or (isinstance(self.layout, Delimited) and self.layout.zeek)
        for header in headers.zeek_headers(chunk) if in_zeek else ():
            rows = chunk[start : header.start()]
            if self.layout is None and not (self.inherited and headers.goes_on_in(self.inherited, rows)):
                self._pass_over(rows, count_bytes(rows, "\n"), _ABOVE_HEADER)
            else:
                found.append(self._rows(rows))
            self.cleaner.line += 1
            start = header.end()
            if header[1] == b"fields":
                self.layout, self.selection = headers.zeek_layout(self.file, header), None
        return [*found, self._rows(chunk[start:])]

    def _rows(self, chunk: bytes) -> Records | None:
        records = None
        if chunk and not chunk.isspace():
            try:
                chunk = self._prepare(chunk)
            except InputError:
                if not self.live or self.layout or count_bytes(chunk, "\n") >= _PATIENCE:
                    raise
                self._held = chunk
                return None
            if self.in_other_zeek_log:
                self.cleaner.notes.count(f"{zeek.ZEEK.others}, which were passed over", count_bytes(chunk, "\n"))
            elif self.selection and self.selection.layout and chunk:
                numbers = () if self.cleaner.numbers.decimal_comma else self.selection.numbers
                parsed = self.selection.layout.parse(self.wrapper.remove(chunk), self.selection.wanted, numbers)
                records = self.cleaner.clean(self.selection, parsed)
                self.met_flows |= records is not None and records.has_flows
        self.cleaner.line += count_bytes(chunk, "\n")
        return records

    def _prepare(self, chunk: bytes) -> bytes:
        """Settle how `chunk` is read, and give back its rows."""
        # Until a stream of JSON records has had a flow, it is not known how the sensor spells one.
        unsettled = isinstance(self.layout, JsonLines) and not self.met_flows and headers.may_hold_json_flows(chunk)
        if self.layout is None and self.inherited and headers.goes_on_in(self.inherited, chunk):
            self.layout = self.inherited
        if self.layout and self.selection and not unsettled:
            return chunk
        wrapper, layout, skip = self.wrapper, self.layout, 0
        if layout is None or unsettled:
            wrapper, layout, skip = headers.find_layout(self.file, chunk)
        rows = chunk.split(b"\n", skip)[-1]
        self.in_other_zeek_log = zeek.is_other_log(layout.names, isinstance(layout, Delimited) and layout.zeek)
        if not self.in_other_zeek_log:
            selection = self.planner.for_lines(self.file, layout, wrapper.remove(rows))
            if selection is None:
                if len(chunk) > LONGEST_LINE:
                    raise InputError(f"{self.file} has no row with a cell for each column. See docs/formats.md.")
                self._held = chunk
                return b""
            self._use(selection)
        self.wrapper, self.layout, self.inherited = wrapper, layout, None
        if skip:
            self._pass_over(chunk, skip - 1, _ABOVE_HEADER)
            self.cleaner.line += 1
        return rows

    def _use(self, selection: Selection) -> Selection:
        format, layout = selection.extraction.format, selection.layout
        times = self.cleaner.times
        times.usually_day_first = format.day_first
        # Nobody has saved such a file from a spreadsheet, so one odd row must not change how the others are read.
        if format.sensor and (self.live or isinstance(layout, JsonLines) or (layout and layout.zeek)):
            times.as_written = True
            self.cleaner.numbers.decimal_comma = False
        self.selection = selection
        return selection

    def _pass_over(self, chunk: bytes, count: int, what: str) -> None:
        """The first `count` lines."""
        lines = chunk.split(b"\n", count)[:count]
        self.cleaner.count(what, np.flatnonzero([bool(line.strip(b" ,;\t")) for line in lines]))
        self.cleaner.line += count

    def _remark_on_times(self) -> None:
        if self.selection is None:
            return
        times, notes = self.cleaner.times, self.cleaner.notes
        format = self.selection.extraction.format
        if format.sensor and times.met_zoneless and times.zone is None:
            assumed = f"The times in {self.file} name no zone, and were taken as UTC"
            notes.remark("zone", f"{assumed}. If they are local, give --timezone, such as Europe/Prague.")
        if times.met_dateless:
            assumed = f"The times in {self.file} have no date, and were taken as 1 January 1970"
            notes.remark("date", f"{assumed}. {format.export}".rstrip())


def _tidy(chunk: bytes) -> bytes:
    """Without a byte-order mark or the zeros that `copytruncate` and crashes leave, and with plain line ends."""
    chunk = chunk.removeprefix(b"\xef\xbb\xbf")
    if b"\0" in chunk:
        chunk = _HOLE.sub(b"", chunk)
    if b"\r" in chunk:
        chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return chunk + b"\n" if chunk and not chunk.endswith(b"\n") else chunk


def _delimited(stored: dict[str, Any] | None) -> Delimited | None:
    if not stored or not stored["separator"]:
        return None
    return Delimited(tuple(stored["names"]), stored["separator"], stored["zeek"], stored["spaced"])
