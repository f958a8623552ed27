"""Several files as one log. Those that follow each other are read in turn, and those that overlap in time merged."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import numpy as np

from fedids.flows.parsing.faults import Notes
from fedids.flows.parsing.logs import Log, clock
from fedids.flows.parsing.records import Records, joined

MOST_OPEN = 256
# Small files are gathered into batches of this size, since each batch has a cost of its own.
_BATCH_BYTES = 4 << 20
Opener = Callable[[Log, bool], Generator[Records, None, None]]


@dataclass(frozen=True)
class Timed:
    """Some records of one file, and the file's clock at each."""

    records: Records
    clock: np.ndarray

    @property
    def reach(self) -> float:
        """A file that begins by this time overlaps these records. Rotated files may share their last few moments."""
        return float(self.clock[len(self.clock) * 19 // 20])

    def split(self, until: float) -> tuple["Timed", "Timed"]:
        """Those up to that time, and the rest."""
        count = int(np.searchsorted(self.clock, until, side="right"))
        early = replace(self.records, cells=self.records.cells.head(count))
        late = replace(self.records, cells=self.records.cells.slice(count))
        return Timed(early, self.clock[:count]), Timed(late, self.clock[count:])


def by_time(parts: Sequence[Timed]) -> Records:
    """Records of one format as one batch, with each file's in their own order."""
    records = joined([part.records for part in parts])
    if len(parts) == 1:
        return records
    order = np.argsort(np.concatenate([part.clock for part in parts]), kind="stable")
    return replace(records, cells=records.cells[order])


def merged(logs: Sequence[Log], open_log: Opener, notes: Notes) -> Generator[Records, None, None]:
    """`logs` are in the order in which they begin. `open_log` is also told whether that file is the only one open."""
    waiting = deque(logs)
    while waiting:
        first = waiting.popleft()
        with ExitStack() as stack:
            batches = stack.enter_context(closing(open_log(first, True)))
            if not waiting or not _can_merge(first, waiting[0]):
                yield from batches
                continue
            cursors = [_Cursor(first, batches)]
            while cursors := [cursor for cursor in cursors if cursor.fill()]:
                reach = max(cursor.reach for cursor in cursors)
                unfinished = sum(not cursor.log.whole for cursor in cursors)
                while waiting and _can_merge(first, waiting[0]) and (waiting[0].begins or 0.0) <= reach:
                    if unfinished >= MOST_OPEN:
                        notes.remark("open", f"Over {MOST_OPEN} files overlap in time. Not all were merged.")
                        break
                    log = waiting.popleft()
                    cursor = _Cursor(log, stack.enter_context(closing(open_log(log, False))))
                    if cursor.fill():
                        cursors.append(cursor)
                        reach = max(reach, cursor.reach)
                        unfinished += not log.whole
                yield _earliest(cursors)


def gathered(batches: Iterable[Records]) -> Iterator[Records]:
    parts: list[Records] = []
    size = 0.0
    for records in batches:
        if parts and records.extraction.format is not parts[0].extraction.format:
            yield joined(parts)
            parts, size = [], 0
        parts.append(records)
        size += records.cells.estimated_size()
        if size >= _BATCH_BYTES:
            yield joined(parts)
            parts, size = [], 0
    if parts:
        yield joined(parts)


def _can_merge(first: Log, other: Log) -> bool:
    if first.begins is None or other.begins is None or not first.extraction or not other.extraction:
        return False
    return first.extraction.format.sensor and first.extraction.format is other.extraction.format


class _Cursor:
    """The records of one file that have been parsed and not yet passed on."""

    def __init__(self, log: Log, batches: Iterator[Records]) -> None:
        self.log = log
        self._batches = iter([joined(list(batches))]) if log.whole else batches
        self._waiting: Timed | None = None
        self.latest = -np.inf
        self.reach = -np.inf

    def fill(self) -> bool:
        """False at the end of the file."""
        while self._waiting is None or not len(self._waiting.clock):
            records = next(self._batches, None)
            if records is None:
                return False
            self._waiting = Timed(records, clock(records, self.latest))
            self.latest = self._waiting.clock[-1]
            self.reach = self._waiting.reach
        return True

    def take(self, until: float) -> Timed:
        assert self._waiting
        taken, self._waiting = self._waiting.split(until)
        return taken


def _earliest(cursors: list[_Cursor]) -> Records:
    """All the records that none still to be parsed can come before, in order."""
    until = min((cursor.latest for cursor in cursors if not cursor.log.whole), default=np.inf)
    return by_time([cursor.take(until) for cursor in cursors])
