"""Files, folders and frames to `Flows`."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import BENIGN, CONTEXT
from fedids.flows import context
from fedids.flows.formats import generic
from fedids.flows.formats.sensors import SURICATA
from fedids.flows.layouts import NotFlows
from fedids.flows.plan import inputs
from fedids.flows.reader import Reader, Reading
from fedids.flows.sources import File, frames, from_pandas, list_files
from fedids.flows.table import Flows, key

__all__ = ["Reader", "Reading", "read_batches", "read_flows"]

SPILL_BYTES = 1 << 30
_DEFAULTS = Reading()
# Zeek's own look-alikes repeat the flows of conn.log.
_BESIDE_FLOWS = re.compile(r"(?i)^(conn-summary|open_conn|conn_long|readme|licen[cs]e)\b|\.(md|pdf|html|png)$")


def read_batches(data: Any, reading: Reading = _DEFAULTS) -> Iterator[Flows]:
    """The flows of `data` in bounded memory. The last batch has the notes on all of them."""
    # The next batch is read while the caller works on this one.
    with closing(_batches(data, Reader(_name(data), reading))) as batches, ThreadPoolExecutor(1) as thread:
        ahead = thread.submit(next, batches, None)
        while (batch := ahead.result()) is not None:
            ahead = thread.submit(next, batches, None)
            yield batch


def read_flows(data: Any, reading: Reading = _DEFAULTS) -> Flows:
    """All the flows of a file, a folder, a list of them, or a Polars or pandas frame."""
    reader = Reader(_name(data), reading)
    held: list[np.ndarray] = []
    about, finest, size = [], [], 0
    with TemporaryFile() as spill:
        for batch in _batches(data, reader):
            held.append(batch.values)
            about.append(batch.about)
            finest.append(batch.finest)
            if (size := size + batch.values.nbytes) > SPILL_BYTES:
                while held:
                    spill.write(held.pop(0).data)
        spill.flush()
        values = np.concatenate(held) if held else np.memmap(spill, np.float32).reshape(-1, len(batch.fields))
    flows = reader.joined(batch, values, about, finest)
    return _without_false_context(_without_copies(flows, reader)) if flows.lineages else flows


def _name(data: Any) -> str:
    if isinstance(data, str | os.PathLike):
        return str(data)
    return ", ".join(map(str, data)) if isinstance(data, list | tuple) else "the table"


def _batches(data: Any, reader: Reader) -> Generator[Flows, None, None]:
    notes: list[str] = []
    last = None
    for piece in _pieces(data, reader, notes):
        if (batch := _step(reader, piece)) is not None:
            if last is not None:
                yield replace(last, notes=())
            last = batch
    if last is None or reader.first is None:
        eve = reader.plan is not None and reader.plan.format is SURICATA
        remedy = "Add `flow` to the eve-log types in suricata.yaml." if eve else "Give a file with at least one."
        raise InputError(" ".join([f"{reader.source} has no flows.", *notes, *reader.notes, remedy]))
    if labeller := reader.labeller:
        format, label = reader.first[1].format, reader.reading.label
        labeller.check(format.group != generic.GROUP and (label is None or key(label) in map(key, format.labels)))
        if labeller.benign is not None and not any(name.binary == BENIGN for name in labeller.lineages):
            notes.append(f"No flow of {reader.source} has the benign label {reader.reading.benign!r}.")
    yield replace(last, notes=(*notes, *reader.notes))


def _step(reader: Reader, piece: bytes | pl.DataFrame) -> Flows | None:
    return reader.feed(piece) if isinstance(piece, bytes) else reader.take(piece)


def _pieces(data: Any, reader: Reader, notes: list[str]) -> Iterator[bytes | pl.DataFrame]:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        yield from frames(data.lazy())
    elif hasattr(data, "iloc"):
        yield from frames(from_pandas(data).lazy())
    else:
        for path in data if isinstance(data, list | tuple) else [data]:
            files = list_files(Path(path))
            for file in _flow_files(files, notes) if len(files) > 1 else files:
                reader.open(str(file))
                yield from file.pieces()


def _flow_files(files: Sequence[File], notes: list[str]) -> list[File]:
    """Those of a folder's files that hold flows, in time order if all have times."""
    starts: dict[File, float | None] = {}
    sensors, tables = False, []
    for file in files:
        if _BESIDE_FLOWS.search(Path(str(file)).name):
            continue
        probe = Reader(str(file), Reading(labelled=False, context=False))
        try:
            with closing(file.pieces(1 << 18)) as pieces:
                first = next((batch for piece in pieces if (batch := _step(probe, piece)) is not None), None)
        except NotFlows:
            continue
        if probe.plan is not None:
            sensors |= probe.plan.format.sensor
            # Zeek's other logs in JSON. A stray CSV table is not passed over, but refused for its columns.
            if probe.plan.format.group == generic.GROUP and probe.layout and not probe.layout.separator:
                tables.append(file)
            timed = first is not None and "end" in first.about.columns
            starts[file] = first.about.select(pl.median("end")).item() if first is not None and timed else None
            if first is None:
                starts[file] = 0.0
    chosen = [file for file in starts if not (sensors and file in tables)]
    if skipped := [Path(str(file)).name for file in files if file not in chosen]:
        more = f" and {len(skipped) - 8} more" if len(skipped) > 8 else ""
        notes.append(f"Passed over, as holding no flows of their own: {', '.join(skipped[:8])}{more}.")
    if any(starts[file] is None for file in chosen):
        return chosen
    return sorted(chosen, key=lambda file: starts[file] or 0.0)


def _without_copies(flows: Flows, reader: Reader) -> Flows:
    assert reader.first is not None
    plan = reader.first[1]
    own_table = plan.format.group == generic.GROUP
    found = reader.copies.found(flows.finest, flows.lineages, least_rows=10)
    if not own_table:
        # A sensor's honest column can match the label by chance in a small capture of one attack.
        sure = reader.copies.found(flows.finest, flows.lineages, least_rows=100)
        found = [name for name in found if name in sure or name not in plan.names]
    tainted = {plan.names.get(name) for name in found}
    columns = [i for i, expression in enumerate(plan.features.values()) if inputs(expression) & tainted]
    flows = replace(flows, dropped=flows.dropped | dict.fromkeys(found, "a copy of the label"))
    return flows.setting_aside(columns) if columns else flows


def _without_false_context(flows: Flows) -> Flows:
    columns = [i for i, field in enumerate(flows.fields) if field.group == CONTEXT]
    if not columns or context.in_time_order(flows.about):
        return flows
    note = f"{flows.source} is far from the order of flow ends, so nothing is learnt from its host context."
    return replace(flows.setting_aside(columns), notes=(*flows.notes, note))
