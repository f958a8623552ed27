"""Whether a log's time runs back, as it does in files that were joined with `cat`.

The host context starts afresh at such a place. Behaviour cannot: it spans days, so it needs the flows sorted.
"""

import math

import numpy as np
import polars as pl

from fedids.flows.context.hosts import LATE_SECONDS, in_time_order

# Sensors write some flows late, so the log's time is the median of so many in a row.
_STRETCH = 32
_LATE_SHARE = 0.25


class Rewinds:
    """Follows one log, a batch at a time."""

    def __init__(self) -> None:
        self._reached = -math.inf

    def found_in(self, about: pl.DataFrame) -> bool:
        """Whether much of this batch is from well before a time that the log had reached."""
        ends = about["end"].fill_nan(None).drop_nulls().to_numpy()
        stretches = ends[: len(ends) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
        if not len(stretches):
            return False
        # Every fourth flow tells as much, and is quicker.
        times = np.median(stretches[:, ::4], axis=1)
        reached = np.maximum(np.maximum.accumulate(times), self._reached)
        self._reached = reached[-1]
        return bool(np.mean(reached - times > LATE_SECONDS) >= _LATE_SHARE)


def needs_sorting(about: pl.DataFrame, for_behaviour: bool) -> bool:
    """For a whole table."""
    return not in_time_order(about) or (for_behaviour and Rewinds().found_in(about))
