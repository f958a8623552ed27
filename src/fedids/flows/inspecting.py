"""The audit of a source of any size, from one reading. Only its labels stay in memory."""

from collections.abc import Generator
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import polars as pl

from fedids.facts import Audit
from fedids.fields import CONTEXT
from fedids.flows.audit import audit
from fedids.flows.context.enrichers import FIELDS
from fedids.flows.context.hosts import telling_rows
from fedids.flows.options import Reading
from fedids.flows.parsing.ahead import ahead
from fedids.flows.pipeline import has_hosts
from fedids.flows.read import whole, why_no_context, without_copies
from fedids.flows.source import Source
from fedids.flows.table import Flows, key

_HELD_BYTES = 64 << 20


def inspected(data: Any, reading: Reading) -> Audit:
    """What `read_flows` would make of `data`. The columns that it leaves out are scored too."""
    source = Source(data, replace(reading, keep_dropped=True))
    with TemporaryFile() as file:
        about = _About(file)
        flows = whole(about.taken_from(source), _HELD_BYTES)
        assert flows is not None
        flows = without_copies(flows, source)
        facts = _audit_with_copies(flows, about)
        ends = about.at(telling_rows(len(flows)), only_ends=True)
    # Host context is named, and need not be worked out.
    note = why_no_context(pl.concat([flows.about, ends], how="diagonal"), about.has_hosts, bool(flows.lineages))
    if note:
        facts["notes"].append(note)
    elif about.has_hosts:
        facts["features"] += [field.name for field in FIELDS[CONTEXT]]
    if about.periods:
        facts["start"], facts["end"] = pl.concat(about.periods).select(pl.min("start"), pl.max("end")).row(0)
    return facts


def _audit_with_copies(flows: Flows, about: "_About") -> Audit:
    """A feature that turned out to copy the label was not carried as left out, so its values stand in."""
    aside = {key(field.name): values for field, values in flows.aside.items()}
    copies = {name: aside[key(name)] for name in flows.dropped if key(name) in aside and name not in flows.about}

    def about_at(rows: np.ndarray) -> pl.DataFrame:
        own = (pl.Series(name, values[rows], nan_to_null=True) for name, values in copies.items())
        return pl.DataFrame([*about.at(rows), *own])

    names = pl.DataFrame(schema=flows.about.schema | dict.fromkeys(copies, pl.Float32()))
    return audit(replace(flows, about=names), about_at=about_at)


class _About:
    """What the audit may ask of `Flows.about`, kept in a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        # The rows and bytes of each batch there.
        self._sizes: list[tuple[int, int]] = []
        self.periods: list[pl.DataFrame] = []
        self.has_hosts = False

    def taken_from(self, source: Source) -> Generator[Flows, None, None]:
        """Its batches, whose `about` has no rows left."""
        for flows in ahead(source.batches()):
            about = flows.about
            if not self._sizes:
                self.has_hosts = has_hosts(source, flows)
            if "end" in about:
                self.periods.append(about.select(pl.min("start"), pl.max("end")))
            kept = about.select(name for name in about.columns if name == "end" or name in flows.dropped)
            self._sizes.append((len(flows), self._file.write(kept.write_ipc_stream(None).getbuffer())))
            yield replace(flows, about=about.clear())

    def at(self, rows: np.ndarray, only_ends: bool = False) -> pl.DataFrame:
        """`rows` are in order."""
        self._file.seek(0)
        parts, first = [], 0
        for count, size in self._sizes:
            batch = pl.read_ipc_stream(self._file.read(size))
            batch = batch.select(pl.col("^end$")) if only_ends else batch
            start, stop = rows.searchsorted([first, first + count])
            if batch.width:
                # Picked texts would keep all those of their batch in memory, so they are written out anew.
                parts.append(pl.read_ipc_stream(batch[rows[start:stop] - first].write_ipc_stream(None).getvalue()))
            first += count
        return pl.concat(parts, how="diagonal_relaxed") if parts else pl.DataFrame()
