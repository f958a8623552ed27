"""A log that is still being written: lines in, flows and a detector's values out."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import Field
from fedids.flows.context.enrichers import Context
from fedids.flows.context.order import Rewinds
from fedids.flows.options import DEFAULTS, Reading, for_scoring
from fedids.flows.parsing.backlog import Backlog
from fedids.flows.parsing.converter import Converter
from fedids.flows.parsing.extraction import extraction_from
from fedids.flows.parsing.faults import Notes
from fedids.flows.parsing.records import joined
from fedids.flows.parsing.turns import Parsers
from fedids.flows.pipeline import enriched
from fedids.flows.table import Flows
from fedids.wording import shown

STATE_VERSION = 2
Batch = tuple[Flows, np.ndarray]


class FlowStream:
    """Reads one growing log for a detector with these `fields`. A bad row costs that row, and is counted in a note.

    stream = FlowStream("conn.log", detector.fields)
    if batch := stream.feed(whole_lines):
        flows, values = batch
    """

    def __init__(self, source: str, fields: Sequence[Field], reading: Reading = DEFAULTS) -> None:
        self.source = shown(source)
        self.fields = tuple(fields)
        # It can be large, so it is not part of `state`. The caller stores it, by its `state` and `changes`.
        self.context = Context(fields, reading.home)
        self._reading = for_scoring(reading, fields)
        self._notes = Notes()
        self._told: tuple[str, ...] = ()
        self._converter = Converter(self.source, self._reading, self._notes, self.fields)
        self._parsers = Parsers(self.source, self._reading, self._notes)
        self.backlog = Backlog()
        self._latest: Flows | None = None
        self._rewinds = Rewinds()
        self._said_disorder = False

    @property
    def notes(self) -> tuple[str, ...]:
        """On all the lines so far."""
        return self._notes.sentences()

    def turn_to(self, number: int, file: str) -> None:
        """The next lines are from the file with this number. If a new file brings no header, the last one holds."""
        self._parsers.turn_to(number, shown(file))

    def feed(self, lines: bytes) -> Batch | None:
        """The flows that these whole lines complete. Their `notes` are those that changed since the last flows."""
        parts = self._parsers.current.step(lines)
        return self._batch(self._converter.step(joined(parts))) if parts else None

    def hold(self, lines: bytes) -> None:
        """Instead of `feed`, for a log of several files: keep these lines' records until `release`."""
        for records in self._parsers.current.step(lines):
            self.backlog.add(self._parsers.number, records)

    def release(self, until: float) -> list[Batch]:
        """The flows of the held records up to that time, merged by time."""
        batches = (self._batch(self._converter.step(records)) for records in self.backlog.take(until))
        return [batch for batch in batches if batch]

    def flush(self) -> Batch | None:
        """The one-way records that still wait for a reply. For the end of the input, or after a long silence."""
        return self._batch(self._converter.flush())

    def use(self, fields: Sequence[Field]) -> None:
        """Go on for another detector. If the log cannot give its fields, that is an error and nothing changes."""
        context = Context(fields, self._reading.home)
        extraction = self._converter.extraction
        if self._latest is not None and extraction and self._latest.format != "table":
            offered = (*extraction.features, *context.fields)
            replace(self._latest, fields=offered, values=np.empty((0, len(offered)), np.float32)).matrix(fields)
        if context.fields != self.context.fields:
            context.restore(self.context.state())
            self.context = context
        self.fields = tuple(fields)
        self._reading = for_scoring(self._reading, fields)
        self._converter.want(self.fields)
        self._parsers.use(self._reading)

    def state(self) -> bytes:
        """What it takes, beside the context, to go on from the next line."""
        state = {"version": STATE_VERSION, **self._parsers.state(), "backlog": self.backlog.state()}
        extraction = self._converter.extraction
        if extraction and extraction.format.one_way:
            state["pairing"] = self._converter.pairing.state()
            state |= extraction.state()
        return json.dumps(state).encode() + b"\n"

    def restore(self, state: bytes, context: bytes | None = None, changes: Iterable[bytes] = ()) -> None:
        """Go on from a `state`, and from the context's own state and changes. Version 1 held the context too."""
        text, _, hosts = state.partition(b"\n")
        try:
            stored = json.loads(text)
            if stored["version"] not in (1, STATE_VERSION):
                raise ValueError(f"version {stored['version']}")
            self._parsers.restore(stored)
            self.backlog.restore(stored.get("backlog", []))
            if "pairing" in stored:
                self._converter.extraction = extraction_from(stored)
                self._converter.pairing.restore(stored["pairing"])
        except (ValueError, KeyError, TypeError, OSError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"The saved position in {self.source} is damaged or from a newer fedids ({error}). Delete it."
            ) from error
        if context or hosts:
            self.context.restore(context or hosts, changes)

    def _disorder(self, flows: Flows) -> tuple[str, ...]:
        """Said once: a stream cannot be sorted, so behaviour is judged on time that runs backward."""
        if self._said_disorder or not self.context.has_behaviour or "end" not in flows.about.columns:
            return ()
        if not self._rewinds.found_in(flows.about):
            return ()
        self._said_disorder = True
        return (
            "Many flows come over ten minutes out of order, so slow attacks may be missed. "
            "Save them to a file and give that to `fedids detect` without --follow, which sorts it.",
        )

    def _batch(self, flows: Flows | None) -> Batch | None:
        if flows is None:
            return None
        self._latest = flows
        new = tuple(note for note in self.notes if note not in self._told)
        self._told = self.notes
        flows = enriched(replace(flows, notes=(*new, *self._disorder(flows))), self.context)
        return flows, flows.matrix(self.fields)
