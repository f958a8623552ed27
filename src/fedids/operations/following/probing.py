"""Whether a file that a follower comes upon holds flows, and when they begin."""

from contextlib import closing
from pathlib import Path

import polars as pl

from fedids.errors import InputError
from fedids.flows.options import Reading
from fedids.flows.parsing import capture
from fedids.flows.parsing.faults import NotFlows
from fedids.flows.parsing.folders import first_time
from fedids.flows.stream import FlowStream
from fedids.operations.following.files import LogFile
from fedids.operations.following.position import HEAD_BYTES, HEAD_LINES

_NOT_LINES = (b"PAR1", b"PK\x03\x04", *capture.MAGIC)


class Prober:
    """`stream` is the follower's own, which knows the log's last header."""

    def __init__(self, stream: FlowStream, reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        # The first lines of the last file that had a header and flows.
        self._example = b""

    def begins(self, path: Path) -> float | None:
        """None if it has no flows yet, or they have no times. Raises InputError if it is no log of flows."""
        start = _first_lines(path)
        if start.startswith(_NOT_LINES):
            raise InputError("Only logs with one flow a line can be followed.")
        try:
            moment = first_time(path, self._reading)
        except InputError as error:
            if isinstance(error, NotFlows) or (moment := self._under_known_header(start)) is None:
                raise
            return moment
        if moment is not None:
            self._example = start
        return moment

    def check_first_file(self, path: Path) -> None:
        """A follower skips whatever is no flow, so it would wait for ever on the wrong log."""
        try:
            self.begins(path)
        except InputError as error:
            # A few lines may all be bad ones.
            if isinstance(error, NotFlows) or _first_lines(path).count(b"\n") >= HEAD_LINES:
                raise

    def _under_known_header(self, lines: bytes) -> float | None:
        """A log that was truncated goes on without a header."""
        scout = FlowStream("", (), self._reading)
        if self._example:
            scout.feed(self._example)
            scout.flush()
        else:
            scout.restore(self._stream.state())
        scout.turn_to(-1, "")
        batch = scout.feed(lines) or scout.flush()
        return batch[0].about.select(pl.median("end")).item() if batch and "end" in batch[0].about else None


def _first_lines(path: Path) -> bytes:
    try:
        with closing(LogFile(path)) as file:
            start = file.read(0, HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    return start[: start.rfind(b"\n") + 1 or None]
