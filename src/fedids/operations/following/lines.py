"""What a followed log, or standard input, gives out at each step."""

import math
import time
from typing import NamedTuple

from fedids.operations.following.position import Mark

POLL_SECONDS = 0.005
READ_BYTES = 4 << 20


class Lines(NamedTuple):
    """It is all empty when there is nothing just now."""

    text: bytes = b""
    # The mark of the file that the text is from, already moved past it.
    mark: Mark | None = None
    # Instead of text: this mark's file is read for the first time.
    opens: bool = False
    # The old and new names of files that have moved.
    moves: tuple[tuple[str, str], ...] = ()
    # No flow that is still unread is from before this time, so those that were read up to it may be scored.
    until: float = -math.inf


def pause() -> Lines:
    time.sleep(POLL_SECONDS)
    return Lines()
