"""The whole lines of a growing log, each of them once, however its files are rotated."""

import logging
import math
import os
import time
import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from fedids.flows.parsing.backlog import Backlog
from fedids.operations.following.files import LogFile
from fedids.operations.following.interleaving import Visit, interleaved
from fedids.operations.following.lines import READ_BYTES, Lines, pause
from fedids.operations.following.listing import Listing
from fedids.operations.following.position import HEAD_LINES, TAIL_BYTES, Head, Mark, Position, alike
from fedids.operations.following.survey import Probe, Sighting, Survey

SURVEY_SECONDS = 0.25
# Looking through a large archive may take one part in so many of the time.
_SURVEY_SHARE = 20
# A packed file that ends early is being written, until it has not changed for so long.
_PACKING_SECONDS = 60
log = logging.getLogger("fedids")


class Rotated(Exception):
    """A file is no longer the one that was sighted, so the order of the log's files may have changed."""


class Follower:
    """Reads on from `position`, and keeps it up to date with the lines that it has given out."""

    def __init__(self, listing: Listing, position: Position, probe: Probe, backlog: Backlog) -> None:
        self.listing, self.position, self._backlog = listing, position, backlog
        self._survey = Survey(listing, position, probe)
        # The plain file that was read last, kept open so that its end can be read even if it is deleted.
        self._held: tuple[LogFile, Mark] | None = None
        self._next_survey = 0.0
        if position.floor is None:
            self._survey.begin()
        elif position.marks and not position.marks[-1].head:
            self._survey.recognise(position.marks[-1])

    def lines(self) -> Generator[Lines, None, None]:
        """Goes on for ever."""
        try:
            while True:
                if time.monotonic() >= self._next_survey or self._was_replaced():
                    yield from self._catch_up()
                elif self._held:
                    yield from self._read_held(ended=False)
                yield pause()
        finally:
            self._hold(None)

    def behind(self) -> int:
        """About how many bytes wait to be read."""
        waiting = (each for each in self._survey.sightings.values() if not each.done and not each.mark)
        size = sum(each.status.st_size for each in waiting)
        return size + (max(self._held[0].status().st_size - self._held[1].offset, 0) if self._held else 0)

    def _was_replaced(self) -> bool:
        """A quick check, so that a rotation does not have to wait for the next survey."""
        seen = self.listing.live and self._survey.sightings.get(self.listing.live)
        with suppress(FileNotFoundError):
            return bool(seen and not os.path.samestat(seen.path.stat(), seen.status))
        return False

    def _catch_up(self) -> Iterator[Lines]:
        began = time.monotonic()
        self._survey.look()
        self._next_survey = time.monotonic() + max(SURVEY_SECONDS, _SURVEY_SHARE * (time.monotonic() - began))
        if moves := self._note_moves():
            yield Lines(moves=moves)
        # After the survey, so that this sees all that was written before the writer went to a new file. In a folder,
        # a file that is still there takes its turn among the others.
        if self._held and (self.listing.live or self._held[1].gone):
            file, mark = self._held
            yield from self._read_held(self._survey.has_ended(mark.head, file.status()))
        try:
            yield from interleaved(self._survey.waiting(), self._visit, self._backlog, self.position)
        except Rotated:
            self._next_survey = 0.0

    def _read_held(self, ended: bool) -> Iterator[Lines]:
        assert self._held
        file, mark = self._held
        for lines in self._read(file, mark, ended, file.status().st_size):
            yield lines._replace(until=math.inf)

    def _note_moves(self) -> tuple[tuple[str, str], ...]:
        moves = []
        for mark, name in self._survey.moves():
            old = mark.name
            # ZeekControl takes a file away for a while, and it then turns up compressed.
            mark.gone = name is None
            mark.name = name or f"{old} (gone; last written {datetime.fromtimestamp(mark.modified, UTC).isoformat()})"
            moves.append((old, mark.name))
            still_open = self._held and self._held[1] is mark and self._held[0].after(mark, 0)
            if mark.gone and mark is self.position.marks[-1] and not still_open:
                log.warning("%s was replaced, and the old file is gone, with any flows that were unread.", old)
        return tuple(moves)

    def _visit(self, sighting: Sighting) -> Visit:
        """Read what was unread in one file when it was sighted."""
        try:
            file = LogFile(sighting.path)
        except OSError:
            raise self._rotated(sighting) from None
        try:
            ended = file.packed or self._survey.has_ended(sighting.head, file.status())
            if not (head := file.head(ended)):
                return
            if not alike(head, sighting.head):
                raise self._rotated(sighting)
            mark, unread = self._mark_for(file, head)
            sighting.mark, at_end = mark, True
            if unread:
                at_end = yield from self._read(file, mark, ended, sighting.status.st_size)
            if unread and mark in self.position.marks[-1:]:
                self._hold(None if file.packed else (file, mark))
            mark.modified = max(mark.modified, sighting.status.st_mtime)
            sighting.done = self._is_whole(file, mark) if file.packed else at_end
        finally:
            if not (self._held and self._held[0] is file):
                file.close()

    def _rotated(self, sighting: Sighting) -> Rotated:
        del self._survey.sightings[sighting.path]
        return Rotated()

    def _mark_for(self, file: LogFile, head: Head) -> tuple[Mark, bool]:
        """The file's mark, and whether the file may go on past it."""
        marks = self.position.matching(head)
        # A file with more first lines than a mark knows of cannot be a shorter copy of that mark's file.
        longer = [mark for mark in marks if len(mark.head) >= len(head)]
        for mark in longer:
            if file.packed and mark.packed_size == file.status().st_size:
                return mark, False
        for mark in marks:
            if file.after(mark, 0):
                return mark, True
        for mark in longer:
            if file.ends_before(mark.offset):
                return mark, False
        return Mark(head), True

    def _read(self, file: LogFile, mark: Mark, ended: bool, size: int) -> Generator[Lines, None, bool]:
        """The whole lines after the mark. False if half a line is left.

        A plain file is read only up to `size`, so that a busy one cannot keep the log's other files waiting.
        """
        while found := file.after(mark, READ_BYTES if file.packed else min(max(size - mark.offset, 0), READ_BYTES)):
            before, data = found
            status = file.status()
            # Half a line waits for its end, unless none can come.
            is_last = ended and not file.fault and (file.packed or status.st_size <= size)
            end = data.rfind(b"\n") + 1 or (len(data) if is_last or len(data) == READ_BYTES else 0)
            if not end:
                return not data
            if len(mark.head) < HEAD_LINES and not file.packed and alike(head := file.head(), mark.head):
                mark.head = head
            mark.inode, mark.modified = status.st_ino, status.st_mtime
            self.position.turn_to(mark)
            if not mark.name:
                mark.name = str(file.path)
                yield Lines(mark=mark, opens=True)
            mark.offset += end
            mark.tail = zlib.crc32((before + data[max(end - TAIL_BYTES, 0) : end])[-TAIL_BYTES:])
            # A writer that does not append leaves zeros where the file was truncated.
            yield Lines(data[:end].lstrip(b"\0"), mark)
        return True

    def _hold(self, held: tuple[LogFile, Mark] | None) -> None:
        if self._held and not (held and held[0] is self._held[0]):
            self._held[0].close()
        self._held = held

    def _is_whole(self, file: LogFile, mark: Mark) -> bool:
        """Whether a packed file is done with."""
        status = file.status()
        if file.fault is None:
            mark.packed_size = status.st_size
            return True
        if time.time() - status.st_mtime < _PACKING_SECONDS:
            return False
        log.warning("%s The flows after that point are lost.", file.fault)
        return True
