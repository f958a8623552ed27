"""How much of the machine fedids may use, and when starting Numba pays."""

import os
import sys


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Allowance:
    """So much work is done without compiled loops in less time than Numba takes to start. The results are the same."""

    def __init__(self, work: int) -> None:
        self._left = work

    def covers(self, work: int) -> bool:
        self._left -= work
        return self._left >= 0 and "numba" not in sys.modules
