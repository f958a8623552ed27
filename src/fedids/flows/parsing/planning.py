"""Which format a file is in, which of its columns are parsed, and what for."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fedids.errors import InputError
from fedids.fields import Field
from fedids.flows.formats import generic, nfstream, recognise
from fedids.flows.formats.declare import LABEL, Format
from fedids.flows.formats.routers import SURICATA_NETFLOW
from fedids.flows.formats.suricata import SURICATA
from fedids.flows.formats.zeek import ZEEK
from fedids.flows.labels.suricata import WaitingAlerts
from fedids.flows.options import Reading
from fedids.flows.parsing.cells import looks_like_numbers
from fedids.flows.parsing.delimited import Delimited
from fedids.flows.parsing.extraction import Extraction, extract
from fedids.flows.parsing.faults import NotFlows
from fedids.flows.parsing.json_lines import JsonLines
from fedids.flows.parsing.records import KEPT, LABELS, UNKNOWN
from fedids.flows.table import key, lacking
from fedids.wording import listed

Layout = Delimited | JsonLines


@dataclass(frozen=True)
class Selection:
    """The columns to parse, by the file's names."""

    # None for a frame. For JSON, with the keys that only later records may have.
    layout: Layout | None
    extraction: Extraction
    # The format's columns that are needed, and those of them that can be parsed straight to floats.
    needed: list[str]
    numbers: set[str]
    # The cells that travel as they came, by their names in `Records`.
    carried: dict[str, str]

    @property
    def wanted(self) -> set[str]:
        return {*self.needed, *self.carried.values()}


class Planner:
    """Works this out once for each layout, however many of a source's files have it."""

    def __init__(self, reading: Reading, wanted: Sequence[Field] | None = None) -> None:
        """With `wanted`, a sensor's columns are parsed only if scoring by those fields reads them."""
        self.reading = reading
        self._wanted = wanted
        self._selections: dict[object, Selection] = {}
        # The declarations of somebody's own tables, by the keys of their columns.
        self._tables: dict[frozenset[str], Format] = {}

    def forget_tables(self) -> None:
        """So that they are declared afresh, from more rows than a first look at them took."""
        self._tables.clear()
        self._selections = {
            layout: chosen for layout, chosen in self._selections.items() if chosen.extraction.format.sensor
        }

    def for_lines(self, file: str, layout: Layout, chunk: bytes) -> Selection | None:
        """None if `chunk` has no readable row to go by."""
        if layout not in self._selections:
            format = self._recognise(layout.names, layout)
            # A known format needs few rows; somebody's own table is judged on the whole batch.
            head = chunk[: chunk.find(b"\n", 1 << 18) + 1 or None] if format else chunk
            sample = layout.parse(head, layout.names).cells
            if sample.is_empty() and (format is None or not format.sensor):
                return None
            self._selections[layout] = self._select(file, format, sample, layout)
        return self._selections[layout]

    def for_frame(self, file: str, frame: pl.DataFrame) -> Selection:
        schema = tuple(frame.schema.items())
        if schema not in self._selections:
            self._selections[schema] = self._select(file, self._recognise(tuple(frame.columns), None), frame, None)
        return self._selections[schema]

    def _recognise(self, names: tuple[str, ...], layout: Layout | None) -> Format | None:
        schema = self.reading.schema or ()
        own = {key(field.name) for field in schema if field.group == generic.GROUP}
        if own and own <= set(map(key, names)):
            return None
        if layout is None and names == tuple(nfstream.CAPTURE.named):
            return nfstream.CAPTURE
        # The user's own additions say nothing against a format.
        given = {key(name) for name in (self.reading.label or "", *self.reading.keep)}
        format = recognise([name for name in names if key(name) not in given and not name.startswith("Unnamed")])
        if isinstance(layout, Delimited) and layout.zeek:
            return ZEEK
        if format is SURICATA_NETFLOW and any(field.group == SURICATA.group for field in schema):
            return SURICATA
        return format or recognise(names, events=isinstance(layout, JsonLines))

    def _select(self, file: str, format: Format | None, sample: pl.DataFrame, layout: Layout | None) -> Selection:
        reading = self.reading
        if isinstance(layout, JsonLines):
            own = [field.name for field in reading.schema or () if field.group == generic.GROUP]
            # A detector's own columns count as unset only in records that have some of them.
            unset = own if set(own) & set(layout.names) else ()
            layout = layout.with_keys(format.unset if format else unset)
        names = list(layout.names) if layout else sample.columns
        if format is None:
            format = self._table(sample.with_columns(pl.lit(None).alias(n) for n in names if n not in sample.columns))
        elif format is nfstream.NFSTREAM and nfstream.counts_ip_bytes(sample):
            format = nfstream.NFSTREAM_IP
        elif _keeps_leaks(reading, format, names):
            format = format.with_leaks

        carried = {KEPT + given: _column(file, given, names, format) for given in reading.keep}
        labels = _label_columns(file, reading.label, names, format) if reading.labelled else []
        reasons = dict.fromkeys(carried.values(), "kept aside") | dict.fromkeys(labels, LABEL.reason)
        # An address or a port that is kept, or is the label, still describes the flow.
        withheld = {name: why for name, why in reasons.items() if not format.excludes(name)}
        extraction = extract(format, names, withheld, keys=not reading.labelled)
        for name in set(names) - set(sample.columns):
            extraction.dropped.pop(name, None)
        self._check_has_features(file, extraction, names)

        needs = (extraction.narrowed(self._wanted) if self._wanted and format.sensor else extraction).needs
        if reading.labelled and format is SURICATA:
            needs = needs | set(WaitingAlerts.INPUTS)
        elif reading.labelled:
            unknown = [c.name for c in sample if c.name not in (*extraction.names, *labels) and not c.dtype.is_nested()]
            carried |= {UNKNOWN + name: name for name in unknown}
        if reading.keep_dropped and (labels or reading.rules or format.labelled_by_file_name):
            carried |= {KEPT + name: name for name, why in extraction.dropped.items() if why != LABEL.reason}
        carried |= {LABELS + (format.own(name) or key(name)): name for name in labels}
        needed = [name for name, own in extraction.names.items() if own in needs]
        numbers = {name for name in needed if name not in reasons and _is_float(format, name, sample)}
        return Selection(layout, extraction, needed, numbers, carried)

    def _table(self, sample: pl.DataFrame) -> Format:
        keys = frozenset(map(key, sample.columns))
        if keys not in self._tables:
            self._tables[keys] = generic.declare(sample, self.reading)
        return self._tables[keys]

    def _check_has_features(self, file: str, extraction: Extraction, names: list[str]) -> None:
        if extraction.features:
            return
        if not self.reading.schema:
            raise NotFlows(f"{file} has no column that can be a feature. Its columns: {listed(names, 20)}.")
        # Endpoints alone may be enough for the detector.
        if "src" not in extraction.about:
            raise NotFlows(str(lacking(file, extraction.format.name, self.reading.schema, ())))


def _keeps_leaks(reading: Reading, format: Format, names: list[str]) -> bool:
    """If the user asks for them and the file has some, or if the detector was trained on them."""
    if reading.keep_leaks:
        return any(format.own(name) in format.leaks for name in names)
    return any(field.group == format.group and field.name in format.leaks for field in reading.schema or ())


def _is_float(format: Format, name: str, sample: pl.DataFrame) -> bool:
    column = format.named[format.own(name) or name]
    if column.kind == "time" and name in sample.columns:
        return bool(sample[name].count()) and looks_like_numbers(sample[name])
    return column.kind == "number"


def _column(file: str, given: str, names: list[str], format: Format) -> str:
    def own(name: str) -> str:
        return format.own(name) or key(name)

    if found := [name for name in names if own(name) == own(given)]:
        return found[0]
    raise InputError(f"{file} has no column {given!r}. Choose from: {listed(names, 100)}.")


def _label_columns(file: str, label: str | None, names: list[str], format: Format) -> list[str]:
    declared = [name for own in format.labels for name in names if key(name) == key(own)]
    if label is None:
        # A label column that somebody added to a sensor's output.
        return declared or [name for name in names if key(name) == "label" and not format.own(name)]
    chosen = _column(file, label, names, format)
    # The coarser columns stay, since some data sets leave the finer ones blank for normal rows.
    return declared[: declared.index(chosen) + 1] if chosen in declared else [chosen]
