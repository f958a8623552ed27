"""The compiled loop that adds up an alert's flows by key."""

import numpy as np

from fedids.compiling import compiled

# The columns of a row of counts. KEY is a hash. Those from FLOWS to RECEIVED are sums, and the next three are the
# latest that were not 0. NAME and ORIGIN number the rows that gave the name and the key; see `Tally.add`.
KEY, FLOWS, WEIGHT, SENT, RECEIVED, USERS, CALLS, NAME, ORIGIN = COLUMNS = range(9)
# A sum stops here, so that absurd counts of bytes cannot make it overflow.
MOST = 1 << 61


def added_up(counts: np.ndarray, more: np.ndarray) -> np.ndarray:
    """One row for each key, in the order in which the keys first come."""
    rows = np.concatenate([counts, more])
    return rows[: _add_up(rows, np.zeros(2 << len(rows).bit_length(), np.int32))]


@compiled
def _add_up(rows: np.ndarray, table: np.ndarray) -> int:
    """The sums take the place of the first rows. `table` holds the place of each key's row, counted from 1."""
    count, last = 0, len(table) - 1
    for row in range(len(rows)):
        slot = rows[row, KEY] & last
        while table[slot] and rows[table[slot] - 1, KEY] != rows[row, KEY]:
            slot = (slot + 1) & last
        if not table[slot]:
            for column in range(ORIGIN + 1):
                rows[count, column] = rows[row, column]
            count += 1
            table[slot] = count
            continue
        own = table[slot] - 1
        for column in range(FLOWS, RECEIVED + 1):
            total = rows[own, column] + rows[row, column]
            rows[own, column] = MOST if total > MOST else -MOST if total < -MOST else total
        for column in range(USERS, NAME + 1):
            rows[own, column] = rows[row, column] if rows[row, column] else rows[own, column]
    return count
