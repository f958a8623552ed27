"""What `detect` does with each batch: score, silence, group, explain, store and send."""

import json
import logging
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fedids.detection.reasons import reasons
from fedids.errors import InputError
from fedids.flows.layouts import Layout
from fedids.flows.read import Reader
from fedids.flows.table import Flows
from fedids.monitoring import follow
from fedids.monitoring.alerts import Alert, Grouper
from fedids.monitoring.formats import as_eve
from fedids.monitoring.response import Response, write_block_list
from fedids.monitoring.scoring import READING, Judge, Scored, read_values, values_of
from fedids.monitoring.store import Store

if TYPE_CHECKING:
    from fedids.monitoring.delivery import Syslog, Webhook

SAVE_SECONDS = 1.0
_DRIFT_FLOWS = 10_000
_WARNING_SECONDS = 3600
_PAGE = 1024
log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Outlets:
    """Where results go, besides the store."""

    on_flows: Callable[[Scored], None] | None = None
    on_alerts: Callable[[list[Alert]], None] | None = None
    webhook: "Webhook | None" = None
    webhook_body: Callable[[Alert], str] = as_eve
    syslog: "Syslog | None" = None
    block_lists: Sequence[Path] = ()


class Monitor:
    """Without a store, flows are scored and not grouped."""

    def __init__(self, judge: Judge, store: Store | None, outlets: Outlets, response: Response, window: int) -> None:
        self.judge, self.store, self.outlets, self.response, self.window = judge, store, outlets, response, window
        self.flagged = self.silenced = 0
        self.unsent: list[str] = []
        self.blocked: dict[str, float] | None = None
        self.stopping, self.warned = False, -np.inf

    def read(self, data: Sequence[str]) -> None:
        """Score whole files, or standard input to its end."""
        self._begin(uuid.uuid4().hex)
        for flows, values in self._stdin() if data == ["-"] else read_values(data, self.judge.detector.fields):
            self._take(flows, values)
            self._save()
        self._warn()

    def publish(self, most: int | None = None) -> int:
        """After `read`: send the alerts out, highest priority first. Gives the number of all alerts."""
        assert self.store
        query = "SELECT rowid FROM alerts WHERE stream = ? ORDER BY priority DESC, id"
        order = np.fromiter((row for (row,) in self.store.db.execute(query, (self.stream,))), np.int64)
        rows = map(int, order[:most])
        while page := [next(self.store.alerts("rowid = ?", row)) for row in islice(rows, _PAGE)]:
            self._announce(page)
            self._save(page)
        self._block()
        return len(order)

    def watch(self, source: str) -> None:
        """Score a log as it grows and announce alerts at once, until `stopping` is set or standard input ends."""
        assert self.store
        reader, path = Reader("standard input" if source == "-" else source, READING), Path(source).absolute()
        self._begin(uuid.uuid4().hex if source == "-" else json.dumps([os.path.normpath(path), self.judge.site]))
        chunks = follow.piped(sys.stdin.fileno()) if source == "-" else follow.follow(path, self._restore(reader))
        self._warm_up()
        position, latest, saved = None, None, 0.0
        for chunk in chunks:
            if (flows := _feed(reader, chunk)) is not None:
                latest = flows
                self._announce(self._take(flows, values_of(flows, self.judge.detector.fields, reader.hosts)))
            position = chunk.position or position
            if self.stopping:
                break
            if (now := time.monotonic()) - saved < SAVE_SECONDS:
                continue
            self._checkpoint(reader, position)
            position, saved, detector = None, now, self.judge.detector
            self.judge.refresh(latest)
            if self.judge.detector is not detector:
                self._begin(self.name)
            if self.judge.drift.flows >= _DRIFT_FLOWS:
                self._warn()
        self._checkpoint(reader, position)
        self._warn()

    def _warn(self) -> None:
        if time.monotonic() - self.warned > _WARNING_SECONDS and (warning := self.judge.drift.warning()):
            log.warning("%s", warning)
            self.warned = time.monotonic()
        self.judge.drift.clear()

    def _begin(self, name: str) -> None:
        if self.store:
            self.name, self.stream = name, self.store.stream(name, self.judge.detector.fields)
            stored = partial(self.store.alerts, 'stream = ? AND "window" = ? AND kind = ?', self.stream)
            self.grouper = Grouper(self.window, self.judge.detector.site, stored)

    def _stdin(self) -> Iterator[tuple[Flows, np.ndarray]]:
        fields, head = self.judge.detector.fields, os.read(sys.stdin.fileno(), 64)
        if head and not head.startswith((b"#", b'{"')):
            # Not a sensor's lines: it may be compressed, or Parquet.
            with TemporaryDirectory() as folder:
                with (copy := Path(folder, "stdin")).open("wb") as file:
                    file.write(head)
                    shutil.copyfileobj(sys.stdin.buffer, file)
                yield from read_values([str(copy)], fields)
            return
        reader = Reader("standard input", READING)
        for chunk in follow.piped(sys.stdin.fileno(), head):
            if (flows := _feed(reader, chunk)) is not None:
                yield flows, values_of(flows, fields, reader.hosts)
        if not self.judge.rows:
            raise InputError("Standard input has no flows. Give a log with at least one.")

    def _take(self, flows: Flows, values: np.ndarray) -> list[Alert]:
        scored = self.judge.score(flows, values)
        if self.outlets.on_flows:
            self.outlets.on_flows(scored)
        rows = np.flatnonzero(scored.alerts)
        self.flagged += len(rows)
        if not self.store or not len(rows):
            return []
        # Above a low threshold the likeliest class may be benign. The alert then names the likeliest attack.
        classes = scored.scores.classes[rows]
        classes[classes == 0] = scored.scores.probabilities[rows[classes == 0], 1:].argmax(axis=1) + 1
        kinds = pl.Series("kind", scored.detector.classes).gather(classes)
        more = [kinds, pl.Series("margin", scored.scores.margins[rows]), pl.Series("place", rows)]
        kept = self.response.unsilenced(scored.about[rows].hstack(more))
        self.silenced += len(rows) - len(kept)
        return self.grouper.add(kept, values[kept["place"].to_numpy()], scored.threshold) if len(kept) else []

    def _explain(self, alerts: Iterable[Alert]) -> None:
        if lacking := [alert for alert in alerts if alert.reasons is None]:
            detector = self.judge.detector
            values = np.stack([np.frombuffer(alert.sample, np.float32, len(detector.fields)) for alert in lacking])
            for alert, found in zip(lacking, reasons(detector, values), strict=True):
                alert.reasons = "\n".join(map(str, found))

    def _warm_up(self) -> None:
        """Compile now what the first alert would wait for."""
        blank = np.zeros((1024, len(self.judge.detector.fields)), np.float32)
        for rows in (blank, blank[:1]):
            self.judge.detector.score(rows)
        reasons(self.judge.detector, blank[:1])

    def _announce(self, alerts: list[Alert]) -> None:
        if not alerts:
            return
        self._explain(alerts)
        if self.outlets.on_alerts:
            self.outlets.on_alerts(alerts)
        if self.outlets.syslog:
            self.outlets.syslog.send(alerts)
        if self.outlets.webhook:
            self.unsent += map(self.outlets.webhook_body, alerts)

    def _save(self, alerts: Sequence[Alert] = (), position: tuple[str, bytes] | None = None) -> None:
        """All or nothing, so that after a crash each flow is either counted or read again."""
        if not self.store:
            return
        with self.store.db:
            self.store.save(self.stream, alerts or self.grouper.changed.values())
            if self.outlets.webhook:
                self.outlets.webhook.queue(self.store, self.unsent)
            if position:
                self.store.db.execute("REPLACE INTO positions VALUES (?, ?, ?)", (self.name, *position))
        self.unsent = []
        self.grouper.settle()

    def _checkpoint(self, reader: Reader, position: follow.Position | None) -> None:
        self._explain(self.grouper.changed.values())
        text = position and json.dumps([self.judge.rows, *astuple(position)[:-1], position.tail.hex()])
        self._save(position=(text, reader.state()) if text else None)
        self._block()

    def _restore(self, reader: Reader) -> follow.Position:
        assert self.store
        row = self.store.db.execute("SELECT position, reader FROM positions WHERE name = ?", (self.name,)).fetchone()
        if row is None:
            return follow.Position()
        self.judge.rows, inode, modified, offset, tail = json.loads(row[0])
        reader.restore(row[1])
        log.info("Going on after flow %s, as %s records.", f"{self.judge.rows:,}", self.store.path)
        return follow.Position(inode, modified, offset, bytes.fromhex(tail))

    def _block(self) -> None:
        if not self.store or not self.outlets.block_lists:
            return
        # To the minute, or a source that goes on attacking would have the files written every second.
        blocked = self.response.blocked(self.store, time.time())
        if (minutes := {host: until // 60 for host, until in blocked.items()}) != self.blocked:
            for path in self.outlets.block_lists:
                write_block_list(path, blocked)
            self.blocked = minutes


def _feed(reader: Reader, chunk: follow.Chunk) -> Flows | None:
    if chunk.opens:
        layout = reader.layout
        reader.open(chunk.opens)
        # A truncated log goes on without its header.
        if layout and layout.separator and not _has_header(chunk.lines, layout):
            reader.layout = layout
    return reader.feed(chunk.lines) if chunk.lines else None


def _has_header(lines: bytes, layout: Layout) -> bool:
    return lines.startswith((b"#", b"{")) or all(name.encode() in lines[:4096] for name in layout.names[:3])
