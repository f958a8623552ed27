"""The first stage of reading: a file, a folder, a list of them or a frame, parsed into batches of flows."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from fedids.errors import InputError
from fedids.flows.options import Reading
from fedids.flows.parsing.ahead import ahead
from fedids.flows.parsing.converter import Converter
from fedids.flows.parsing.extraction import check_alike
from fedids.flows.parsing.faults import Notes
from fedids.flows.parsing.folders import choose_logs
from fedids.flows.parsing.frames import frames, from_pandas
from fedids.flows.parsing.logs import Log, parse
from fedids.flows.parsing.merging import gathered, merged
from fedids.flows.parsing.parser import Parser
from fedids.flows.parsing.planning import Planner
from fedids.flows.parsing.records import Records
from fedids.flows.parsing.repeats import FILE, Repeats
from fedids.flows.parsing.sources import File, list_files
from fedids.flows.table import Flows
from fedids.wording import listed, shown

log = logging.getLogger("fedids")


class Source:
    """One site's flows. Sources that share `repeats` give a flow only once between them."""

    def __init__(self, data: Any, reading: Reading, repeats: Repeats | None = None) -> None:
        self.data = data
        self.reading = reading
        self.paths = _paths(data)
        self.name = "the table" if self.paths is None else listed(map(shown, self.paths))
        self.notes = Notes()
        wanted = None if reading.labelled else reading.schema
        self.converter = Converter(self.name, reading, self.notes, wanted)
        self._planner = Planner(reading, wanted)
        self._repeats = repeats
        self._before = repeats and repeats.copy()
        self._repeated = False
        self._remedy = ""

    @property
    def can_be_read_again(self) -> bool:
        """A pipe cannot."""
        return all(path.is_file() or path.is_dir() for path in self.paths or ())

    def again(self) -> "Source":
        """The same flows from their start."""
        return Source(self.data, self.reading, self._before and self._before.copy())

    def batches(self) -> Generator[Flows, None, None]:
        """In bounded memory, and without host context. The last batch has the notes on all."""
        last = None
        for flows in self._flows():
            if flows is not None:
                if last is not None:
                    yield last
                last = flows
        if last is not None:
            self._conclude()
            yield replace(last, notes=self.notes.sentences())
        elif self._repeated:
            log.warning("%s repeats flows that were given before it. They count once.", self.name)
        else:
            remedy = self._remedy or "Give a file with at least one."
            raise InputError(" ".join([f"{self.name} has no flows.", *self.notes.sentences(), remedy]))

    def _flows(self) -> Iterator[Flows | None]:
        first = None
        with closing(self._records()) as batches:
            for records in batches:
                if records.has_flows:
                    first = first or (records.file, records.extraction)
                    check_alike(first, (records.file, records.extraction))
                yield self.converter.step(records)
        yield self.converter.flush()

    def _records(self) -> Generator[Records, None, None]:
        if self.paths is None:
            table = self.data if isinstance(self.data, pl.DataFrame | pl.LazyFrame) else from_pandas(self.data)
            yield from parse(Parser(self.name, self._planner, self.notes), frames(self.name, table.lazy()))
            return
        files = [file for path in self.paths for file in list_files(path)]
        if len(files) == 1 and self._repeats is None:
            yield from self._open(Log(files[0]), alone=True)
            return
        repeats = self._repeats = self._repeats or Repeats()
        with closing(merged(self._logs(files, repeats), self._open, self.notes)) as batches:
            for records in gathered(batches):
                fresh = repeats.without_repeats(records, self.notes)
                self._repeated |= fresh is not records
                yield fresh

    def _logs(self, files: list[File], repeats: Repeats) -> list[Log]:
        logs = [Log(file) for file in files]
        if len(files) > 1 and self.can_be_read_again:
            named = {File(path) for path in self.paths or ()} & set(files)
            logs = choose_logs(files, named, self._planner, self.notes)
        copies = [repeats.is_copy(log.file) for log in logs]
        if any(copies):
            self._repeated = True
            names = listed(log.file.name for log, copy in zip(logs, copies, strict=True) if copy)
            self.notes.remark("copies", f"Passed over, as copies of other files: {names}.")
        return [log for log, copy in zip(logs, copies, strict=True) if not copy]

    def _open(self, log: Log, alone: bool) -> Generator[Records, None, None]:
        batches = self._parse(log, alone)
        if self._repeats is None:
            yield from batches
            return
        self._repeats.files += 1
        number = pl.Series(FILE, [self._repeats.files], pl.UInt32)
        with closing(batches):
            for records in batches:
                # Suricata's alerts label its `flow` events, and have no place among `netflow` events.
                if records.has_flows or not log.extraction or records.extraction.format is log.extraction.format:
                    yield replace(records, cells=records.cells.hstack([number.new_from_index(0, len(records.cells))]))

    def _parse(self, log: Log, alone: bool) -> Generator[Records, None, None]:
        if log.whole:
            self.notes.absorb(log.whole[1])
            yield from log.whole[0]
            return
        parser = Parser(str(log.file), self._planner, self.notes)
        with closing(ahead(log.file.pieces()) if alone else log.file.pieces()) as pieces:
            yield from parse(parser, pieces)
        if parser.selection:
            self._remedy = parser.selection.extraction.format.export

    def _conclude(self) -> None:
        if labeller := self.converter.labeller:
            labeller.check(self.reading.label)
            if self.reading.benign is not None and labeller.benign_number is None:
                self.notes.remark("benign", f"No flow of {self.name} has the benign label {self.reading.benign!r}.")
        if self.reading.keep_leaks and (extraction := self.converter.extraction):
            leaks = [field.name for field in extraction.features if field.name in extraction.format.leaks]
            kept = f"Known leaks are kept as features, so scores will flatter: {', '.join(leaks)}."
            self.notes.remark("leaks", kept if leaks else "There is no known leak to keep.")
        if self.converter.pairing.found_no_reply:
            self.notes.remark("replies", f"No flow of {self.name} has a reply. Does the exporter see both directions?")


def _paths(data: Any) -> list[Path] | None:
    """None for a frame."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame) or (hasattr(data, "iloc") and data.ndim == 2):
        return None
    paths = data if isinstance(data, list | tuple) else [data]
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"Flows cannot be read from this {type(path).__name__}. Give paths, or one Polars or pandas "
                "DataFrame with named columns."
            )
    return [Path(path) for path in paths]
