"""Whose turn it is among a log's unread files, so that their flows can be scored in the order of time.

Files that follow each other are read one after another. Files that overlap, such as Suricata's one for each thread,
are read side by side: always the one that is furthest behind.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import accumulate

from fedids.flows.parsing.backlog import Backlog
from fedids.flows.parsing.merging import MOST_OPEN
from fedids.operations.following.lines import Lines
from fedids.operations.following.position import Position
from fedids.operations.following.survey import Sighting

Visit = Generator[Lines, None, None]


def interleaved(
    waiting: Sequence[Sighting], visit: Callable[[Sighting], Visit], backlog: Backlog, position: Position
) -> Visit:
    """`waiting` is in the survey's order. The caller puts each text into `backlog` before it asks for the next."""
    visits = [(sighting, visit(sighting)) for sighting in waiting if sighting.mark]
    new = deque(sighting for sighting in waiting if not sighting.mark)
    # For each new file, when the oldest of those from it on was changed. No mark from that time on may be forgotten.
    oldest = list(accumulate((sighting.status.st_mtime for sighting in reversed(new)), min))

    def reached(sighting: Sighting) -> float:
        return backlog.reached(sighting.mark.number) if sighting.mark else -math.inf

    def next_overlaps() -> bool:
        return bool(new) and len(visits) < MOST_OPEN and new[0].begins is not None and backlog.waits_for(new[0].begins)

    try:
        while visits or new:
            if visits and not next_overlaps():
                turn = min(visits, key=lambda turn: reached(turn[0]))
                yield Lines(until=reached(turn[0]))
            else:
                if not next_overlaps():
                    yield Lines(until=math.inf)
                    position.forget_oldest(oldest[len(new) - 1])
                sighting = new.popleft()
                turn = sighting, visit(sighting)
                visits.append(turn)
            if not (yield from _one_text(turn[1])):
                visits.remove(turn)
        yield Lines(until=math.inf)
        position.forget_oldest(math.inf)
    finally:
        for _, unfinished in visits:
            unfinished.close()


def _one_text(visit: Visit) -> Generator[Lines, None, bool]:
    """False if the file had no more."""
    for lines in visit:
        yield lines
        if lines.text:
            return True
    return False
