"""The step from (state, batch) to (state, flows). Files, frames and live logs all go through it."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import UNLABELLED, Field
from fedids.flows import context, rules
from fedids.flows.cells import Spelling, looks_like_addresses, looks_like_numbers
from fedids.flows.cleaning import UNREADABLE, Tally, clean
from fedids.flows.formats import generic, recognise
from fedids.flows.formats.declare import LABEL, Format
from fedids.flows.formats.sensors import CAPTURE, SURICATA, ZEEK
from fedids.flows.labels import Alerts, Copies, Labeller, at_depth
from fedids.flows.layouts import Layout, NotFlows, Parsed, count_bytes, find_layout, zeek_headers, zeek_layout
from fedids.flows.plan import Plan, check_alike, make_plan
from fedids.flows.table import Flows, Lineage, key

STATE_VERSION = 1
_MOST_COLLECTED = 4 * generic.MOST_WORDS
_ONE_WAY = "always 0: each direction is a record of its own. nfdump -B joins them"


@dataclass(frozen=True)
class Reading:
    """How to read a source."""

    # The label column, and its value for normal traffic, where they cannot be told.
    label: str | None = None
    benign: str | None = None
    classes: Literal["binary", "family", "category", "attack"] = "category"
    # A file of label rules. A matching rule wins over any other label.
    rules: Path | None = None
    # Columns to carry in `about`, and never as features.
    keep: tuple[str, ...] = ()
    # False skips all work on labels, and so all errors about them.
    labelled: bool = True
    context: bool = True

    def __post_init__(self) -> None:
        if self.classes not in Lineage._fields:
            raise InputError(f"There are no {self.classes!r} classes. Choose from {', '.join(Lineage._fields)}.")


class Reader:
    """Reads one source, which may be several files in turn, a batch at a time."""

    def __init__(self, source: str, reading: Reading = Reading()) -> None:
        self.source, self.reading = source, reading
        self.rules = rules.load_rules(reading.rules) if reading.rules and reading.labelled else None
        self.hosts = context.HostContext()
        self.alerts, self.copies = Alerts(), Copies()
        # The first file's plan, which the others must match.
        self.first: tuple[str, Plan] | None = None
        self.labeller: Labeller | None = None
        self.with_context = False
        self.collected: dict[str, tuple[str, ...]] = {}
        self.tally = Tally(source)
        self.told: tuple[str, ...] = ()
        self.open(source)

    def open(self, file: str) -> None:
        """Start on another file of the same source."""
        self.file, self.spelling = file, Spelling(file)
        self.tally = Tally(file, faults=self.tally.faults)
        self.layout: Layout | None = None
        self.plan: Plan | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """All that could not be read so far."""
        return self.tally.notes()

    def state(self) -> bytes:
        """What a reader needs to go on scoring from the next line of a sensor's log."""
        layout = asdict(self.layout) if self.layout else None
        head = {"version": STATE_VERSION, "line": self.tally.line, "layout": layout, "spelling": asdict(self.spelling)}
        return json.dumps(head).encode() + b"\n" + self.hosts.state()

    def restore(self, state: bytes) -> None:
        text, _, hosts = state.partition(b"\n")
        try:
            head = json.loads(text)
            if head["version"] != STATE_VERSION:
                raise ValueError(f"version {head['version']}")
            if layout := head["layout"]:
                layout |= {"names": tuple(layout["names"]), "paths": tuple(map(tuple, layout["paths"]))}
            self.layout, self.plan = Layout(**layout) if layout else None, None
            self.tally.line, self.spelling = int(head["line"]), Spelling(**head["spelling"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"The saved position in {self.source} is damaged or from a newer fedids ({error}). Delete it."
            ) from error
        self.hosts = context.HostContext.restore(hosts)

    def feed(self, chunk: bytes) -> Flows | None:
        """The flows in these whole lines, if any. Their `notes` are those that have changed since the last flows."""
        chunk = chunk.removeprefix(b"\xef\xbb\xbf")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not chunk.endswith(b"\n"):
            chunk += b"\n" * bool(chunk)
        batches, start = [], 0
        for header in zeek_headers(chunk) if self.layout is None or self.layout.zeek else ():
            if self.layout is None and header[1] == b"separator":
                # Only a title or a comment can come before a log's first header.
                self.tally.line += chunk.count(b"\n", start, header.start())
            else:
                batches.append(self._feed_rows(chunk[start : header.start()]))
            self.tally.line, start = self.tally.line + 1, header.end()
            if header[1] == b"fields" and (layout := zeek_layout(header[0])) != self.layout:
                self.layout, self.plan = layout, None
        batches.append(self._feed_rows(chunk[start:]))
        if not (found := [batch for batch in batches if batch is not None]):
            return None
        notes, self.told = tuple(note for note in self.notes if note not in self.told), self.notes
        if len(found) == 1:
            return replace(found[0], notes=notes)
        values, about = np.concatenate([part.values for part in found]), [part.about for part in found]
        whole = self.joined(found[-1], values, about, [part.finest for part in found])
        return replace(whole, notes=notes)

    def take(self, frame: pl.DataFrame) -> Flows | None:
        """The flows in the next rows of a table."""
        plan, self.tally.unit = self.plan or self._start(frame), "row"
        flows = self._convert(plan, Parsed(frame.select(self.wanted), np.arange(len(frame))))
        self.tally.line += len(frame)
        return flows

    def joined(self, last: Flows, values: np.ndarray, about: list[pl.DataFrame], finest: list[np.ndarray]) -> Flows:
        """Batches as one. Vocabularies and lineages only grow at the end, so the last batch's fit them all."""
        whole = replace(last, values=values, about=pl.concat(about, how="diagonal_relaxed"))
        return self._with_labels(whole, np.concatenate(finest))

    def _with_labels(self, flows: Flows, finest: np.ndarray) -> Flows:
        lineages = tuple(self.labeller.lineages) if self.labeller else ()
        labels, classes, families = at_depth(finest, lineages, self.reading.classes)
        return replace(flows, labels=labels, classes=classes, families=families, finest=finest, lineages=lineages)

    def _feed_rows(self, chunk: bytes) -> Flows | None:
        if self.layout is None and chunk.strip():
            self.layout, skip = find_layout(self.file, chunk)
            self.tally.line, chunk = self.tally.line + skip, chunk.split(b"\n", skip)[-1]
        flows = None
        if self.layout and chunk and not chunk.isspace():
            if self.plan is None:
                # A sensor's format needs few rows to tell; somebody's own table is judged on the whole batch.
                few = self._recognise(self.layout.names) is not None
                head = chunk[: chunk.find(b"\n", 1 << 18) + 1 or None] if few else chunk
                sample = self.layout.parse(head, self.layout.names, ())
                if len(sample.cells):
                    self._start(sample.cells)
                else:
                    self.tally.add(UNREADABLE, np.array(sample.unreadable))
            if self.plan:
                numbers = () if self.spelling.decimal_comma else self.numbers
                flows = self._convert(self.plan, self.layout.parse(chunk, self.wanted, numbers))
        self.tally.line += count_bytes(chunk, "\n")
        return flows

    def _recognise(self, names: tuple[str, ...]) -> Format | None:
        if names == tuple(CAPTURE.named):
            return CAPTURE
        given = {key(name) for name in (self.reading.label or "", *self.reading.keep)}
        format = recognise([name for name in names if key(name) not in given and not name.startswith("Unnamed")])
        if self.layout and self.layout.zeek and format is not ZEEK:
            if "conn_state" not in names:
                raise NotFlows(f"{self.file} is a Zeek log, but not of connections. Give conn.log.")
            return ZEEK
        return format or recognise(names, events=self.layout is not None and not self.layout.separator)

    def _start(self, sample: pl.DataFrame) -> Plan:
        """Plan the reading of a file from its first rows."""
        reading, names = self.reading, sample.columns
        format = self._recognise(tuple(names))
        if format is None and self.first and self.first[1].format.group == generic.GROUP:
            format = self.first[1].format
        format = format or generic.declare(sample, reading.label, reading.labelled)
        self.spelling.usually_day_first = format.day_first
        self.spelling.in_days = False if format is ZEEK else self.spelling.in_days
        if self.layout and not self.layout.separator:
            self.layout = self.layout.with_keys(format.unset)
            names = list(self.layout.names)
        self.kept = {given: self._column(given, names, format) for given in reading.keep}
        self.label_columns = self._label_columns(format, names) if reading.labelled else []
        # An address or a port that is kept or is the label still describes the flow.
        reasons = dict.fromkeys(self.kept.values(), "kept aside") | dict.fromkeys(self.label_columns, LABEL.reason)
        withheld = {name: why for name, why in reasons.items() if not format.excludes(name)}
        plan = make_plan(format, names, withheld | self._one_way(format, sample))
        if not plan.features:
            raise NotFlows(f"{self.file} has no column that can be a feature. Its columns: {', '.join(names[:20])}.")
        if self.first is None:
            self.first = self.file, plan
            self.labeller = Labeller(self.source, format, reading.benign) if reading.labelled else None
            self.with_context = reading.context and self._has_hosts(plan, sample)
        check_alike(self.first, (self.file, plan))

        needed = [name for name, own in plan.names.items() if own in plan.needs]
        # Labels may hide in any column that the format does not know.
        suspects = [name for name in sample.columns if name not in plan.names and not sample[name].dtype.is_nested()]
        alerts = [name for name, own in plan.names.items() if format is SURICATA and own in Alerts.INPUTS]
        labelling = [*self.label_columns, *alerts, *(() if format is SURICATA else suspects)]
        self.wanted = list(dict.fromkeys([*needed, *self.kept.values(), *(labelling if reading.labelled else ())]))
        kinds = {name: format.named[plan.names[name]].kind for name in needed if name not in reasons}
        epochs = [name for name in sample.columns if kinds.get(name) == "time" and looks_like_numbers(sample[name])]
        self.numbers = {name for name in kinds if kinds[name] == "number"} | {
            name for name in epochs if sample[name].null_count() < len(sample)
        }
        self.plan = plan
        return plan

    def _column(self, given: str, names: list[str], format: Format) -> str:
        def own(name: str) -> str:
            return format.own(name) or key(name)

        if found := [name for name in names if own(name) == own(given)]:
            return found[0]
        raise InputError(f"{self.file} has no column {given!r}. Choose from: {', '.join(names[:100])}.")

    def _label_columns(self, format: Format, names: list[str]) -> list[str]:
        declared = [name for label in format.labels for name in names if key(name) == key(label)]
        if self.reading.label is None:
            # A label column that somebody added to a sensor's output.
            return declared or [name for name in names if key(name) == "label" and not format.own(name)]
        chosen = self._column(self.reading.label, names, format)
        # The coarser columns stay, since some data sets leave the finer ones blank for normal rows.
        return declared[: declared.index(chosen) + 1] if chosen in declared else [chosen]

    def _one_way(self, format: Format, sample: pl.DataFrame) -> dict[str, str]:
        replies = [name for name in sample.columns if format.own(name) in format.replies]
        if self.first:
            one_way = _ONE_WAY in self.first[1].dropped.values()
        else:
            one_way = not any((sample[name].cast(pl.Float64, strict=False) > 0).any() for name in replies)
        return dict.fromkeys(replies if one_way else (), _ONE_WAY)

    def _has_hosts(self, plan: Plan, sample: pl.DataFrame) -> bool:
        """Some copies of data sets have had their addresses turned into codes."""
        if not {"src", "dst", "end"} <= plan.about.keys():
            return False
        sources = [name for name, own in plan.names.items() if own == plan.about["src"].meta.root_names()[0]]
        return plan.format.sensor or looks_like_addresses(sample[sources[0]])

    def _convert(self, plan: Plan, parsed: Parsed) -> Flows | None:
        cells, raw = clean(plan, parsed, self.spelling, self.tally)
        if self.labeller and plan.format is SURICATA and set(Alerts.INPUTS) <= set(cells.columns):
            cells = self.alerts.label(cells)
            raw = raw.with_columns(
                cells[plan.names[name]].alias(name) for name in self.label_columns if name in plan.names
            )
        if plan.only is not None:
            chosen = cells.select(plan.only.fill_null(False)).to_series()
            cells, raw = cells.filter(chosen), raw.filter(chosen)
        if cells.is_empty():
            return None
        cells = cells.with_columns(**plan.fill) if plan.fill else cells
        fields = tuple(self._collect(field, cells) for field in plan.features)
        hosts = tuple(context.FIELDS) if self.with_context else ()
        values, about = plan.compute(cells, fields, len(hosts))
        if hosts:
            values[:, len(fields) :] = self.hosts.step(about)
        finest = self._label(plan, cells, raw, about)
        if kept := [raw[name].alias(given) for given, name in self.kept.items() if given not in about.columns]:
            about = pl.DataFrame([*about.get_columns(), *kept])
        flows = Flows(self.source, plan.format.name, fields + hosts, values, finest, about=about, dropped=plan.dropped)
        return self._with_labels(flows, finest)

    def _collect(self, field: Field, cells: pl.DataFrame) -> Field:
        if not field.collected:
            return field
        known = self.collected.get(field.name, ())
        new = sorted(set(cells[field.name].drop_nulls().unique()) - set(known))
        self.collected[field.name] = (*known, *new)[:_MOST_COLLECTED]
        return replace(field, vocabulary=self.collected[field.name])

    def _label(self, plan: Plan, cells: pl.DataFrame, raw: pl.DataFrame, about: pl.DataFrame) -> np.ndarray:
        labels = raw.select(self.label_columns)
        if self.labeller and not self.label_columns and plan.format.labelled_by_file_name:
            labels = pl.select(pl.repeat(self.labeller.of_file(Path(self.file).name), len(cells), dtype=pl.String))
        if self.labeller is None or (labels.is_empty() and self.rules is None):
            return np.full(len(cells), UNLABELLED, np.int16)
        finest = self.labeller.number(labels, self.rules.label(about) if self.rules else None)
        suspects = [
            cells[plan.names[name]].alias(name) if name in plan.names else raw[name]
            for name in raw.columns
            if name not in self.label_columns and not plan.format.excludes(name)
        ]
        self.copies.see(pl.DataFrame(suspects), finest, list(self.labeller.lineages))
        return finest
