"""Records of a followed log that wait until the log's other files have been read up to their time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fedids.flows.parsing.extraction import extraction_from
from fedids.flows.parsing.logs import clock
from fedids.flows.parsing.merging import Timed, by_time
from fedids.flows.parsing.records import KEPT, Records, frame_as_text, frame_from_text

# The column of `Flows.about` with the number of each flow's file.
FILE_NUMBER = "file_number"
_CLOCK = "=clock"
# Past so many records, no further file is asked for until some have gone.
_MOST_RECORDS = 2_000_000


class Backlog:
    def __init__(self) -> None:
        # Each part comes with the number of its file.
        self._parts: list[tuple[int, Timed]] = []

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, number: int, records: Records) -> None:
        extraction = records.extraction
        can_merge = extraction.format.sensor and "end" in extraction.about
        times = clock(records) if can_merge else np.full(len(records.cells), -np.inf)
        cells = records.cells.with_columns(pl.lit(number, pl.Int64).alias(KEPT + FILE_NUMBER))
        self._parts.append((number, Timed(replace(records, cells=cells), times)))

    def reached(self, number: int) -> float:
        """The time of the last record that waits of this file."""
        return max((part.clock[-1] for own, part in self._parts if own == number), default=-math.inf)

    def waits_for(self, begins: float) -> bool:
        """Whether a file whose flows begin at that time is to be merged with these records."""
        if sum(len(part.clock) for _, part in self._parts) > _MOST_RECORDS:
            return False
        return any(begins <= part.reach for _, part in self._parts)

    def take(self, until: float) -> list[Records]:
        """All records up to that time, as one batch for each format."""
        due: dict[int, list[Timed]] = {}
        left = []
        for number, part in self._parts:
            early, late = part.split(until)
            if len(early.clock):
                due.setdefault(id(part.records.extraction.format), []).append(early)
            if len(late.clock):
                left.append((number, late))
        self._parts = left
        return [by_time(parts) for parts in due.values()]

    def state(self) -> list[dict[str, Any]]:
        return [_stored(number, part) for number, part in self._parts]

    def restore(self, state: list[dict[str, Any]]) -> None:
        self._parts = [(stored["number"], _restored(stored)) for stored in state]


def _stored(number: int, part: Timed) -> dict[str, Any]:
    records = part.records
    cells = records.cells.with_columns(pl.Series(_CLOCK, part.clock))
    described = {"number": number, "file": records.file, "has_flows": records.has_flows}
    return described | records.extraction.state() | {"cells": frame_as_text(cells)}


def _restored(stored: dict[str, Any]) -> Timed:
    cells = frame_from_text(stored["cells"])
    records = Records(stored["file"], extraction_from(stored), cells.drop(_CLOCK), stored["has_flows"])
    return Timed(records, cells[_CLOCK].to_numpy())
