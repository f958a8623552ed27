"""`Records` to `Flows`. Here is all that a source's files share: labels, vocabularies, and records that wait."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fedids.fields import BEHAVIOUR, UNLABELLED, Field
from fedids.flows.formats import generic
from fedids.flows.formats.suricata import SURICATA
from fedids.flows.labels.classes import Labeller
from fedids.flows.labels.copies import Copies
from fedids.flows.labels.rules import load_rules
from fedids.flows.labels.suricata import WaitingAlerts
from fedids.flows.options import Reading
from fedids.flows.parsing import pairing
from fedids.flows.parsing.about import completed, with_sides
from fedids.flows.parsing.extraction import Extraction
from fedids.flows.parsing.faults import Notes
from fedids.flows.parsing.records import KEPT, LABELS, UNKNOWN, Records, under
from fedids.flows.table import Flows

_MOST_COLLECTED = 4 * generic.MOST_WORDS


class Converter:
    """With `wanted`, it works out no features but those."""

    def __init__(self, source: str, reading: Reading, notes: Notes, wanted: Sequence[Field] | None = None) -> None:
        self.source = source
        self.reading = reading
        self.notes = notes
        self.rules = load_rules(reading.rules) if reading.rules and reading.labelled else None
        self.labeller: Labeller | None = None
        self.copies = Copies()
        self.pairing = pairing.Pairing()
        # That of the latest flows.
        self.extraction: Extraction | None = None
        self._alerts = WaitingAlerts()
        self.want(wanted)
        self._collected: dict[str, tuple[str, ...]] = {}

    def want(self, wanted: Sequence[Field] | None) -> None:
        self._wanted = wanted
        self._narrowed: dict[Extraction, Extraction] = {}

    def step(self, records: Records) -> Flows | None:
        extraction, cells = records.extraction, records.cells
        if extraction.format is SURICATA and set(WaitingAlerts.INPUTS) <= set(cells.columns):
            cells = self._labelled_by_alerts(cells)
        if extraction.format is SURICATA:
            cells = cells.filter(pl.col("event_type") == "flow")
        if cells.is_empty():
            return None
        self.extraction = extraction
        if extraction.format.one_way and set(cells.columns) >= pairing.NEEDS:
            cells = self.pairing.step(cells)
        elif extraction.format.one_way and "src" in extraction.about:
            unpaired = f"Replies in {records.file} cannot be joined to their requests, and count as flows of their own"
            self.notes.remark("unpaired", f"{unpaired}. Export each record's time, protocol, ports, packets and bytes.")
        return self._flows(extraction, cells)

    def flush(self) -> Flows | None:
        """The one-way records that still wait for a reply."""
        return self._flows(self.extraction, self.pairing.flush()) if self.extraction else None

    def _labelled_by_alerts(self, cells: pl.DataFrame) -> pl.DataFrame:
        cells = self._alerts.label(cells)
        labels = [name for name in SURICATA.labels if LABELS + name in cells.columns]
        return cells.with_columns(cells[name].alias(LABELS + name) for name in labels)

    def _flows(self, extraction: Extraction, cells: pl.DataFrame) -> Flows | None:
        if cells.is_empty():
            return None
        format = extraction.format
        if extraction.cautions:
            for what, count in cells.select(**extraction.cautions).sum().row(0, named=True).items():
                self.notes.count(what, count, remedy=format.export)
        needed = self._narrow(extraction)
        fields = tuple(self._collect(field, cells) for field in needed.features)
        values, about = needed.compute(cells, fields)
        self._blank_infinities(values)
        about = completed(about)
        if self._wanted is None or any(field.group == BEHAVIOUR for field in self._wanted):
            about = with_sides(about, self.reading.networks)
        finest = self._label(extraction, cells, about)
        if kept := [column for column in under(KEPT, cells) if column.name not in about.columns]:
            about = pl.DataFrame([*about.get_columns(), *kept])
        lineages = tuple(self.labeller.lineages) if self.labeller else ()
        flows = Flows(self.source, format.name, fields, values, finest, about=about, dropped=extraction.dropped)
        return replace(flows, finest=finest, lineages=lineages).at_depth(self.reading.classes)

    def _narrow(self, extraction: Extraction) -> Extraction:
        if self._wanted is None:
            return extraction
        if extraction not in self._narrowed:
            # A follower meets a new extraction with every file, so only the latest is kept.
            self._narrowed = {extraction: extraction.narrowed(self._wanted)}
        return self._narrowed[extraction]

    def _blank_infinities(self, values: np.ndarray) -> None:
        """Whatever was too large for float32 has become infinite too."""
        rows = np.zeros(len(values), bool)
        for column in values.T:
            if (infinite := np.isinf(column)).any():
                column[infinite] = np.nan
                rows |= infinite
        self.notes.count("Flows with an infinite value, which was read as missing", int(rows.sum()))

    def _collect(self, field: Field, cells: pl.DataFrame) -> Field:
        """A vocabulary only grows at its end, so the last batch's fits all the batches."""
        if not field.collected:
            return field
        known = self._collected.get(field.name, ())
        new = sorted(set(cells[field.name].drop_nulls().unique()) - set(known))
        self._collected[field.name] = (*known, *new)[:_MOST_COLLECTED]
        return replace(field, vocabulary=self._collected[field.name])

    def _label(self, extraction: Extraction, cells: pl.DataFrame, about: pl.DataFrame) -> np.ndarray:
        labels = pl.DataFrame(under(LABELS, cells))
        if not self.reading.labelled or (labels.is_empty() and self.rules is None):
            return np.full(len(cells), UNLABELLED, np.int16)
        if self.labeller is None:
            default = self.rules.default if self.rules else None
            self.labeller = Labeller(self.source, extraction.format, self.reading.benign, default)
        ruled = self.rules.match(about) if self.rules and self.rules.rules else pl.repeat("", len(cells), eager=True)
        finest = self.labeller.number(labels, ruled)
        known = set(extraction.names.values()) & set(cells.columns)
        suspects = [cells[name] for name in cells.columns if name in known and not extraction.format.excludes(name)]
        self.copies.see([*suspects, *under(UNKNOWN, cells)], finest, self.labeller.benign_number)
        return finest
