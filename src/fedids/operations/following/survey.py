"""A look at all the files of a followed log: which may have unread lines, in what order, and which have moved."""

import logging
import math
import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fedids.errors import InputError
from fedids.flows.parsing.faults import NotFlows
from fedids.operations.following.files import LogFile
from fedids.operations.following.listing import Listing, family
from fedids.operations.following.position import PAST_THE_END, Head, Mark, Position, alike

# The time of a file's first flows, if it has any yet. It raises InputError for a file that is no log of flows.
Probe = Callable[[Path], float | None]
# In a folder, an older file may still have a writer. Its half line waits for so long.
_SETTLING_SECONDS = 5
# Of the files that were rotated before the first start, so many are told by content, and the rest by their age.
_KNOWN_BY_CONTENT = 50
log = logging.getLogger("fedids")


@dataclass(eq=False)
class Sighting:
    """A file as it was when it was last looked at."""

    path: Path
    status: os.stat_result
    head: Head
    mark: Mark | None
    # It has nothing to read until it changes.
    done: bool = False
    # When the flows of a new file begin, if that is known.
    begins: float | None = None


class Survey:
    def __init__(self, listing: Listing, position: Position, probe: Probe) -> None:
        self.listing, self.position, self._probe = listing, position, probe
        self.sightings: dict[Path, Sighting] = {}
        # The files that were passed over, and the families of those that the user has been told of.
        self._foreign: dict[Path, Head] = {}
        self._told: set[str] = set()

    def begin(self) -> None:
        """At the first start, set aside the files that a single log was rotated to before."""
        self.position.floor = 0.0
        live = self.listing.live
        if live is None:
            return
        files = self.listing.files(0, -1)
        current = _head(live) if files.pop(live, None) else ()
        newest_first = sorted(files, key=lambda path: files[path].st_mtime, reverse=True)
        for path in newest_first[:_KNOWN_BY_CONTENT]:
            status = files[path]
            if (head := _head(path)) and head != current[: len(head)]:
                mark = Mark(head, offset=PAST_THE_END, modified=status.st_mtime, packed_size=status.st_size)
                self.position.marks.insert(0, mark)
        if older := newest_first[_KNOWN_BY_CONTENT:]:
            self.position.floor = math.nextafter(files[older[0]].st_mtime, math.inf)

    def recognise(self, mark: Mark) -> None:
        """Give its head to a mark from format 1, which knew a file only by the bytes before the offset."""
        files = self.listing.files(mark.modified, mark.inode)
        for path in sorted(files, key=lambda path: (files[path].st_ino != mark.inode, files[path].st_mtime)):
            with closing(LogFile(path)) as file:
                if file.after(mark, 0):
                    mark.head = file.head()
                    return

    def look(self) -> None:
        marks = self.position.marks
        files = self.listing.files(self.position.floor or 0, marks[-1].inode if marks else -1)
        earlier, self.sightings = self.sightings, {}
        for path, status in files.items():
            sighting = earlier.get(path)
            if sighting is None or _stamp(sighting.status) != _stamp(status):
                sighting = Sighting(path, status, _head(path), None)
                sighting.done = not sighting.head or sighting.head == self._foreign.get(path)
            if not sighting.done:
                sighting.mark = next(iter(self.position.matching(sighting.head)), None)
            self.sightings[path] = sighting
        self._foreign = {path: head for path, head in self._foreign.items() if path in files}

    def moves(self) -> list[tuple[Mark, str | None]]:
        """Each mark whose file has another name now. A file that has just gone has none."""
        names: dict[Mark, list[str]] = {}
        for sighting in self.sightings.values():
            if sighting.mark:
                names.setdefault(sighting.mark, []).append(str(sighting.path))
        moves: list[tuple[Mark, str | None]] = []
        for mark in self.position.marks:
            if mark in names and mark.name not in names[mark] and mark.offset != PAST_THE_END:
                moves.append((mark, names[mark][0]))
            elif mark not in names and mark.name and not mark.gone:
                moves.append((mark, None))
        return moves

    def waiting(self) -> list[Sighting]:
        """The files that may have unread lines: those that were begun, and then new ones from the oldest."""
        unread = [sighting for sighting in self.sightings.values() if not sighting.done]
        begun = [sighting for sighting in unread if sighting.mark]
        begun.sort(key=lambda sighting: (sighting.status.st_mtime, -sighting.status.st_size))
        starts = self._starts([sighting for sighting in unread if not sighting.mark])
        new = [sighting for sighting in unread if not sighting.mark and not sighting.done]
        for sighting in new:
            sighting.begins = starts.get(sighting.path)
        # Compressing or copying a file may change its date, but not the times of its flows.
        timed = all(sighting.begins for sighting in new if sighting.path != self.listing.live)

        def age(sighting: Sighting) -> tuple:
            start = sighting.begins if timed else 0
            return sighting.path == self.listing.live, start, sighting.status.st_mtime_ns, sighting.path

        return [*begun, *sorted(new, key=age)]

    def has_ended(self, head: Head, status: os.stat_result) -> bool:
        """Whether the writer of a file has gone on to another."""
        if self.listing.live is None and time.time() - status.st_mtime < _SETTLING_SECONDS:
            return False
        if self.listing.live:
            live = self.sightings.get(self.listing.live)
            return live is not None and bool(live.head) and not alike(live.head, head)
        others = (other for other in self.sightings.values() if other.mark or not other.done)
        return any(other.status.st_mtime > status.st_mtime and not alike(other.head, head) for other in others)

    def _starts(self, new: list[Sighting]) -> dict[Path, float | None]:
        """When the flows of new files begin. Those that are no part of the log are marked as done."""
        for sighting in new:
            sighting.done = not self.listing.belongs(sighting.path)
        paths = [sighting.path for sighting in new if not sighting.done and sighting.path != self.listing.live]
        starts, faults = self._probe_each(paths)
        # A file without a header may be understood now that one with a header has been seen.
        if starts and faults:
            more, faults = self._probe_each(list(faults))
            starts |= more
        families = self.position.families
        families += {family(path) for path, start in starts.items() if start} - set(families)
        # A truncated log goes on without a header, so a file is read if its name says that it belongs.
        doubtful = [each for each in new if not self.listing.live and family(each.path) not in families]
        for sighting in doubtful:
            if sighting.path in faults:
                self._pass_over(sighting, faults[sighting.path])
            elif families:
                # It has no flows yet, and is looked at again when it changes.
                sighting.done = True
        return starts

    def _probe_each(self, paths: list[Path]) -> tuple[dict[Path, float | None], dict[Path, InputError]]:
        starts, faults = {}, {}
        for path in paths:
            try:
                starts[path] = self._probe(path)
            except InputError as error:
                faults[path] = error
        return starts, faults

    def _pass_over(self, sighting: Sighting, fault: InputError) -> None:
        sighting.done = True
        self._foreign[sighting.path] = sighting.head
        if family(sighting.path) not in self._told:
            self._told.add(family(sighting.path))
            cause = "They hold no flows." if isinstance(fault, NotFlows) else fault
            log.warning("Passing over %s and files named like it. %s", sighting.path.name, cause)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _head(path: Path) -> Head:
    try:
        with closing(LogFile(path)) as file:
            return file.head(ended=True)
    except FileNotFoundError:
        return ()
    except OSError as error:
        log.warning("%s cannot be read: %s. It is tried again when it changes.", path, error.strerror)
        return ()
