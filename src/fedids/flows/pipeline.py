"""Parse, then enrich. Training, `evaluate`, `detect` and a loaded detector all get their host context here."""

import logging
import os
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fedids.fields import Field
from fedids.flows.context.enrichers import Context, can_enrich
from fedids.flows.context.hosts import LATE_SECONDS, in_time_order
from fedids.flows.context.order import Rewinds, needs_sorting
from fedids.flows.options import Reading
from fedids.flows.parsing.ahead import ahead
from fedids.flows.parsing.cells import looks_like_addresses
from fedids.flows.parsing.repeats import Repeats
from fedids.flows.source import Source
from fedids.flows.table import Flows

log = logging.getLogger("fedids")


class Pipeline:
    """Enriches sources in turn. One that goes on where the last ended is the same log, and keeps its context."""

    def __init__(self, wanted: Sequence[Field], home: Sequence[str]) -> None:
        self._wanted = wanted
        self._home = home
        self._context = Context(wanted, home)
        # A source that begins before this time is another log.
        self._goes_on_from = -np.inf
        # When the last source's first flow ended.
        self._opened = 0.0

    @property
    def reached(self) -> float:
        """A source that begins from this time on is taken to go on with the last one."""
        return self._goes_on_from

    def state(self) -> bytes:
        return f"{self._goes_on_from} {self._opened}\n".encode() + self._context.state()

    def restore(self, state: bytes) -> None:
        times, _, context = state.partition(b"\n")
        self._context.restore(context)
        self._goes_on_from, self._opened = map(float, times.split())

    def run(self, source: Source) -> Generator[Flows, None, None]:
        """The source's batches, in its own order. Each is enriched while another thread parses the next."""
        with closing(ahead(source.batches())) as batches:
            first = next(batches, None)
            if first is None:
                return
            if not self._context.fields or not has_hosts(source, first):
                yield first
                yield from batches
                return
            begins, opened = _first_end(first.about), first.about["end"][0] or 0.0
            # With the same first flow, it is the last log again, grown. Its flows must not be counted twice.
            if begins < self._goes_on_from or opened == self._opened:
                self._context = Context(self._wanted, self._home)
            self._opened = opened
            for flows in self._enriched(source, chain([first], batches)):
                yield flows
            ends = _last_end(flows.about)
            self._goes_on_from = ends - min(LATE_SECONDS, max(ends - begins, 0) / 2)

    def _enriched(self, source: Source, batches: Iterator[Flows]) -> Iterator[Flows]:
        rewinds, done = Rewinds(), 0
        for flows in batches:
            if source.can_be_read_again and can_enrich(flows.about):
                shuffled = not done and not in_time_order(flows.about)
                if shuffled or (self._context.has_behaviour and rewinds.found_in(flows.about)):
                    yield from self._as_if_sorted(source, done, flows, batches)
                    return
            done += len(flows)
            yield enriched(flows, self._context)

    def _as_if_sorted(self, source: Source, done: int, first: Flows, rest: Iterator[Flows]) -> Iterator[Flows]:
        """The source's flows after those that are `done`, with the values that they have in the sorted log."""
        log.info("%s is not in the order of flow ends, so it is sorted for host context.", source.name)
        second = next(rest, None)
        about = first.about
        if done or second is not None:
            about = pl.concat((flows.about for flows in source.again().batches()), how="diagonal_relaxed")
        if done:
            self._context = Context(self._wanted, self._home)
        values = self._context.as_if_sorted(about)[done:]
        for flows in chain([first], [] if second is None else [second], rest):
            # A log that is still being written may have grown between the two readings.
            own = np.full((len(flows), values.shape[1]), np.nan, np.float32)
            own[: len(values)] = values[: len(flows)]
            values = values[len(flows) :]
            yield flows.extended(self._context.fields, own)


def enriched(flows: Flows, context: Context) -> Flows:
    """The next flows of a log, with the context's fields if they have addresses and times."""
    if not context.fields or not can_enrich(flows.about):
        return flows
    return flows.extended(context.fields, context.step(flows.about))


def with_context(flows: Flows, wanted: Sequence[Field], home: Sequence[str]) -> Flows:
    """A whole table, with the kinds of context that `wanted` needs and that it was read without."""
    held = {field.group for field in (*flows.fields, *flows.aside)}
    context = Context([field for field in wanted if field.group not in held], home)
    if not context.fields or not can_enrich(flows.about):
        return flows
    if needs_sorting(flows.about, context.has_behaviour):
        return flows.extended(context.fields, context.as_if_sorted(flows.about))
    return enriched(flows, context)


def as_sources(given: Iterable[Any], reading: Reading) -> Iterator[Source]:
    """One for each item, except that the parts of one log, such as eve.1.json and eve.2.json, make one source."""
    items = list(given)
    repeats = Repeats() if len(items) > 1 else None
    for _, group in groupby(items, _log_name):
        parts = list(group)
        yield Source(parts if len(parts) > 1 else parts[0], reading, repeats)


def _log_name(item: Any) -> object:
    """What stays of a file's path when it is numbered, dated or compressed."""
    if not isinstance(item, str | os.PathLike) or not Path(item).is_file():
        return object()
    path = Path(item)
    site, _, rest = path.name.partition(".")
    return path.parent, site, re.sub(r"\.(gz|bz2|xz|zst)$|[\W\d_]", "", rest)


def has_hosts(source: Source, first: Flows) -> bool:
    """Some copies of data sets have had their addresses turned into codes. Nothing is learnt from those."""
    extraction, reading = source.converter.extraction, source.reading
    if not can_enrich(first.about):
        return False
    trusted = reading.schema is not None or not reading.labelled or (extraction and extraction.format.sensor)
    return bool(trusted) or looks_like_addresses(first.about["src"])


def _first_end(about: pl.DataFrame) -> float:
    return about.head(_edge(about)).select(pl.max("end")).item() or 0.0


def _last_end(about: pl.DataFrame) -> float:
    return about.tail(_edge(about)).select(pl.median("end")).item() or 0.0


def _edge(about: pl.DataFrame) -> int:
    """Sensors write some flows late, so it takes this many to say when a log begins or ends."""
    return min(len(about) // 10 + 1, 1000)
