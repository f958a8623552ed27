"""One file as a stream of records, and a first look at it."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fedids.flows.labels.classes import label_of_file
from fedids.flows.parsing.delimited import Delimited
from fedids.flows.parsing.extraction import Extraction, check_alike
from fedids.flows.parsing.faults import Notes, NotFlows
from fedids.flows.parsing.parser import Parser
from fedids.flows.parsing.planning import Planner
from fedids.flows.parsing.records import LABELS, Records
from fedids.flows.parsing.sources import File, Piece

_LOOK_BYTES = 1 << 18
# Sensors write some flows minutes late, so the time at which a file begins is read off a few of them.
_FLOWS_TO_BEGIN = 32


def parse(parser: Parser, pieces: Iterable[Piece]) -> Generator[Records, None, None]:
    """The records of one whole file."""
    first = None
    for piece in pieces:
        for records in parser.step(piece):
            if records.has_flows:
                first = first or records.extraction
                check_alike((parser.file, first), (f"a later part of {parser.file}", records.extraction))
            yield _labelled_by_name(records) if parser.planner.reading.labelled else records
    if first is None and parser.in_other_zeek_log:
        raise other_zeek_log(parser.file)


def other_zeek_log(file: object) -> NotFlows:
    return NotFlows(f"{file} is a Zeek log, but not of connections. Give conn.log.")


def _labelled_by_name(records: Records) -> Records:
    format, cells = records.extraction.format, records.cells
    if not format.labelled_by_file_name or any(name.startswith(LABELS) for name in cells.columns):
        return records
    label = label_of_file(format, records.file.rpartition("/")[2])
    return replace(records, cells=cells.with_columns(pl.lit(label, pl.String).alias(LABELS + format.labels[0])))


def clock(records: Records, earlier: float = -np.inf) -> np.ndarray:
    return clock_of(ends_of(records), earlier)


def ends_of(records: Records) -> np.ndarray:
    return records.cells.select(records.extraction.about["end"]).to_series().to_numpy()


def beginning(times: np.ndarray) -> float | None:
    """When a file with this clock begins."""
    times = times[np.isfinite(times)]
    return float(times[min(len(times) // 2, _FLOWS_TO_BEGIN)]) if len(times) else None


def clock_of(ends: np.ndarray, earlier: float = -np.inf) -> np.ndarray:
    """For each record, the latest end so far. One time that is far ahead of both its neighbours does not count."""
    ends = np.nan_to_num(ends, nan=-np.inf)
    ends[1:-1] = np.minimum(ends[1:-1], np.maximum(ends[:-2], ends[2:]))
    return np.maximum(np.maximum.accumulate(ends), earlier)


@dataclass
class Log:
    """What a first look at a file showed."""

    file: File
    # None if it has no records at all.
    extraction: Extraction | None = None
    has_flows: bool = False
    # None if its flows have no times.
    begins: float | None = None
    # All its records and the notes on them, if it is so small that the look took it whole.
    whole: tuple[list[Records], Notes] | None = None

    @property
    def is_of_sensor(self) -> bool:
        return self.has_flows and self.extraction is not None and self.extraction.format.sensor


def look_at(file: File, planner: Planner) -> Log:
    """Read `file` up to its first flows."""
    notes = Notes()
    parser = Parser(str(file), planner, notes)
    log = Log(file)
    with closing(file.pieces(_LOOK_BYTES)) as pieces:
        first = next(pieces, b"")
        second = next(pieces, None)
        if second is None:
            log.whole = list(parse(parser, [first])), notes
        found = log.whole[0] if log.whole else parse(parser, _until_other_log(parser, first, second, pieces))
        records = next((records for records in found if records.has_flows), None)
    log.extraction = parser.selection.extraction if parser.selection else None
    if records is not None:
        log.extraction, log.has_flows = records.extraction, True
        if "end" in records.extraction.about:
            log.begins = beginning(clock(records))
    return log


def _until_other_log(parser: Parser, first: Piece, second: Piece | None, rest: Iterator[Piece]) -> Iterator[Piece]:
    """Zeek's header says what a whole file holds. Among JSON records, a flow may come at any time."""
    yield first
    if second is not None and not (parser.in_other_zeek_log and isinstance(parser.layout, Delimited)):
        yield second
        yield from rest
