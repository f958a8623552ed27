"""Whole tables of flows with their labels, for training and evaluation."""

import io
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import polars as pl

from fedids.fields import CONTEXT, Field
from fedids.flows.context.enrichers import FIELDS
from fedids.flows.context.hosts import in_time_order
from fedids.flows.formats import generic
from fedids.flows.options import DEFAULTS, Reading
from fedids.flows.parsing.extraction import inputs
from fedids.flows.pipeline import Pipeline, as_sources
from fedids.flows.source import Source
from fedids.flows.table import Flows

SPILL_BYTES = 1 << 30
# So many rows are turned from columns to rows at a time, which the cache can hold.
_CACHED_ROWS = 1024
_ENDPOINTS = {"src": "addresses", "dst": "addresses", "end": "times"}


def read_flows(data: Any, reading: Reading = DEFAULTS) -> Flows:
    """All the flows of one site, with every field that can be learnt from.

    data: a file, a folder, a list of them, or a Polars or pandas frame.
    reading: what the user says about labels, times and networks.

        flows = read_flows("conn.log", Reading(classes="binary"))
    """
    source = Source(data, reading)
    flows = whole(Pipeline(FIELDS[CONTEXT] if reading.context else (), reading.home).run(source))
    assert flows is not None
    if reading.context:
        flows = _with_fit_context(flows)
    return without_copies(flows, source)


def read_labelled(sources: Iterable[Any], fields: Sequence[Field], reading: Reading = DEFAULTS) -> list[Flows]:
    """Labelled flows for a trained detector, with the very values that `detect` would give it.

    sources: as for `read_values`. The parts of one log come back as one table.
    fields: the detector's fields.
    reading: what the user says about labels, times and networks.

        tables = read_labelled(["conn.log.1", "conn.log"], detector.fields)
    """
    pipeline = Pipeline(fields, reading.home)
    tables = (whole(pipeline.run(source)) for source in as_sources(sources, replace(reading, schema=tuple(fields))))
    return [flows for flows in tables if flows is not None]


def whole(batches: Generator[Flows, None, None], spill_bytes: int | None = None) -> Flows | None:
    """Batches as one table, on disk if it is large. The last batch's vocabularies and classes fit them all."""
    held, about, finest = io.BytesIO(), [], []
    with TemporaryFile() as spill, closing(batches):
        for batch in batches:
            about.append(batch.about)
            finest.append(batch.finest)
            for start in range(0, len(batch), _CACHED_ROWS):
                held.write(np.ascontiguousarray(batch.values[start : start + _CACHED_ROWS]).data)
            if spill.tell() or held.tell() > (spill_bytes or SPILL_BYTES):
                spill.write(held.getbuffer())
                held = io.BytesIO()
        if not about:
            return None
        spill.flush()
        values = np.memmap(spill, np.float32) if spill.tell() else np.frombuffer(held.getbuffer(), np.float32)
    labels = np.concatenate(finest)
    values = values.reshape(len(labels), len(batch.fields))
    whole = replace(batch, values=values, about=pl.concat(about, how="diagonal_relaxed"), labels=labels, finest=labels)
    return whole.at_depth(batch.depth)


def _with_fit_context(flows: Flows) -> Flows:
    columns = [i for i, field in enumerate(flows.fields) if field.group == CONTEXT]
    note = why_no_context(flows.about, bool(columns), bool(flows.lineages))
    if note is None:
        return flows
    return replace(flows.setting_aside(columns) if columns else flows, notes=(*flows.notes, note))


def why_no_context(about: pl.DataFrame, has_context: bool, has_labels: bool) -> str | None:
    """A labelled table that is out of order was most likely sampled too, so its host context is not learnt."""
    if not has_context:
        lacks = sorted({what for name, what in _ENDPOINTS.items() if name not in about.columns})
        if not lacks or {"src", "dst", "end", "src_port", "dst_port"}.isdisjoint(about.columns):
            return None
        return f"There is no host context, since the flows have no {' or '.join(lacks)}."
    if not has_labels or in_time_order(about):
        return None
    return "The flows are far from the order of their ends. Their host context is for scoring, not for training."


def without_copies(flows: Flows, source: Source) -> Flows:
    """Without the features that read a copy of the label."""
    converter = source.converter
    extraction, labeller = converter.extraction, converter.labeller
    if not flows.lineages or extraction is None or labeller is None:
        return flows
    found = converter.copies.found(flows.finest, labeller.benign_number, least_rows=10)
    if extraction.format.group != generic.GROUP:
        # A sensor's honest column can match the label by chance in a small capture of one attack.
        sure = converter.copies.found(flows.finest, labeller.benign_number, least_rows=100)
        found = [name for name in found if name in sure or name not in extraction.format.named]
    spelt = {own: name for name, own in extraction.names.items()}
    dropped = {spelt.get(name, name): "a copy of the label" for name in found}
    columns = [i for i, expression in enumerate(extraction.features.values()) if inputs(expression) & set(found)]
    flows = replace(flows, dropped=flows.dropped | dropped)
    return flows.setting_aside(columns) if columns else flows
