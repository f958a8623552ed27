"""A followed log, or standard input, as batches of flows, and the record of how far it has been read."""

import logging
import sys
from collections.abc import Generator

import polars as pl

from fedids.flows.parsing.backlog import FILE_NUMBER
from fedids.flows.stream import Batch, FlowStream
from fedids.flows.table import Flows
from fedids.operations.detecting.monitor import Monitor
from fedids.operations.following import pipe
from fedids.operations.following.checkpoint import Checkpoint, Checkpoints
from fedids.operations.following.follow import Follower
from fedids.operations.following.lines import Lines
from fedids.operations.following.listing import Listing
from fedids.operations.following.position import Position
from fedids.operations.following.probing import Prober

log = logging.getLogger("fedids")


class Feed:
    """Without a `listing` it reads standard input, which has no position to go back to."""

    def __init__(self, monitor: Monitor, listing: Listing | None) -> None:
        self._monitor, reading = monitor, monitor.options.reading
        self.is_piped = listing is None
        self.name = listing.name if listing else f"{pipe.NAME} of {monitor.keeper.sensor}"
        self.stream = FlowStream(self.name, monitor.judge.detector.fields, reading)
        self.checkpoints = Checkpoints(monitor.store, self.name, self.stream)
        self._follower, self._inherited = None, False
        if listing:
            position, prober = self._restore(), Prober(self.stream, reading)
            if position.floor is None and listing.live and listing.live.is_file():
                prober.check_first_file(listing.live)
            self._follower = Follower(listing, position, prober.begins, self.stream.backlog)

    def lines(self) -> Generator[Lines, None, None]:
        return self._follower.lines() if self._follower else pipe.piped(sys.stdin.fileno())

    def batches(self, lines: Lines) -> list[Batch]:
        """The flows that are ready once these lines have come."""
        if self.is_piped:
            batch = self.stream.feed(lines.text) if lines.text else None
            return [batch] if batch else []
        if lines.text and lines.mark:
            self.stream.turn_to(lines.mark.number, lines.mark.name)
            self.stream.hold(lines.text)
        return self.stream.release(lines.until)

    def placed(self, flagged: pl.DataFrame, flows: Flows) -> pl.DataFrame:
        """Count a batch's `flows` in their files, and give each flagged one its file's name and its row there."""
        if self._follower is None:
            return flagged
        numbers = flows.about.get_column(FILE_NUMBER, default=pl.zeros(len(flows), pl.Int64, eager=True))
        counts = dict(numbers.value_counts().rows())
        marks = [mark for mark in self._follower.position.marks if mark.number in counts]
        names = {mark.number: mark.name for mark in marks}
        first_rows = {mark.number: mark.rows for mark in marks}
        for mark in marks:
            if mark.rows is not None:
                mark.rows += counts[mark.number]
        if flagged.is_empty():
            return flagged
        number = pl.col(FILE_NUMBER)
        first_row = number.replace_strict(first_rows, default=None, return_dtype=pl.Int64)
        places = numbers.to_frame(FILE_NUMBER).select(
            row=first_row + pl.int_range(pl.len()).over(number),
            log=number.replace_strict(names, default=None, return_dtype=pl.String),
        )
        return flagged.drop(FILE_NUMBER, strict=False).with_columns(places[flagged["index"]])

    def behind(self) -> int:
        return self._follower.behind() if self._follower else 0

    def save(self) -> None:
        """Part of the caller's transaction."""
        if self._follower:
            monitor = self._monitor
            now = Checkpoint(monitor.keeper.sensor, monitor.flows, self._follower.position, self._inherited)
            self.checkpoints.save(now)

    def _restore(self) -> Position:
        monitor = self._monitor
        keeper = monitor.keeper
        if (last := self.checkpoints.restore()) is None:
            return Position()
        monitor.flows, self._inherited = last.flows, last.inherited
        if not keeper.sensor_is_settled:
            keeper.sensor = last.sensor
            keeper.sensor_is_settled = keeper.has_alerts()
        if last.inherited and keeper.ledger:
            # Its position is exact, where the periods of the old alerts would hide a flow that is written late.
            keeper.ledger.heeds_inherited = False
        log.info("Going on after flow %s, as %s records.", f"{last.flows:,}", monitor.store.path)
        return last.position
