"""Compiled loops for the index of a table, and for the gaps between calls."""

import numpy as np

from fedids.compiling import compiled
from fedids.compiling.steps import fetch_ahead

WAYS = 8
GAPS = 16
# A key that has been silent for this many seconds is forgotten. Three days see a host through a weekend.
HORIZON = 3 * 86400
# Flows that start within this many seconds are one call, as a browser's parallel connections are.
SAME_CALL = 0.25
# When room runs out, a key that has kept coming back counts as fresher, by this multiple of the time for which it has,
# up to a most. A burst of flows earns nothing, so a busy browser cannot keep a new beacon out.
_CREDIT, _MOST_CREDIT = 4, 6 * 3600
_INSIDE_CREDIT = 3600
# Tables are far larger than the cache, so the memory of the flow so many places on is asked for early.
_AHEAD = 12
_NO_GAP = 2**31 - GAPS

# One entry of a table's index. `record` counts from 1, and is 0 where the entry is free.
ENTRY = np.dtype([("key", np.uint64), ("last", np.uint32), ("record", np.uint32), ("credit", np.uint32)])


@compiled
def _fetch_row(table: np.ndarray, row: int) -> None:
    start = np.int64(table.ctypes.data) + row * table.strides[0]
    fetch_ahead(start)
    fetch_ahead(start + 64)
    fetch_ahead(start + 128)


@compiled
def find(
    index: np.ndarray,
    used: int,
    may_grow: bool,
    keys: np.ndarray,
    seconds: np.ndarray,
    inside: np.ndarray,
    records: np.ndarray,
    silences: np.ndarray,
) -> tuple[int, int]:
    """Fill in each key's record, and the seconds since its last flow, which are infinite for a new key.

    They are negative for a flow that is logged late. Gives the number of keys done and of records in use, and stops
    early where the index needs to grow.
    """
    for i in range(len(keys)):
        if i + _AHEAD < len(keys):
            _fetch_row(index, np.int64(keys[i + _AHEAD] >> np.uint64(1)) & (len(index) - 1))
        bucket, now = np.int64(keys[i] >> np.uint64(1)) & (len(index) - 1), seconds[i]
        way, least = 0, 1 << 62
        for candidate in range(WAYS):
            entry = index[bucket, candidate]
            if entry.record == 0 or entry.key == keys[i]:
                way = candidate
                break
            worth = np.int64(entry.credit) - abs(now - np.int64(entry.last))
            if worth < least:
                way, least = candidate, worth
        entry = index[bucket, way]
        known = entry.record > 0 and entry.key == keys[i]
        if entry.record == 0:
            used += 1
            entry.record = used
        elif may_grow and not known:
            return i, used
        silence = now - np.int64(entry.last)
        if known and abs(silence) < HORIZON:
            silences[i] = silence
            entry.last = now if silence > 0 else entry.last
            entry.credit = min(entry.credit + _CREDIT * max(silence, 0), _MOST_CREDIT)
        else:
            silences[i] = np.inf
            entry.key = keys[i]
            entry.last = now
            entry.credit = _INSIDE_CREDIT if inside[i] else 0
        records[i] = entry.record - 1
    return len(keys), used


@compiled
def time_calls(
    cells: np.ndarray,
    bits: np.ndarray,
    records: np.ndarray,
    silences: np.ndarray,
    seconds: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Five rows: the quartiles and the longest of the last GAPS gaps between calls, and the gap that this flow closes.

    A record begins with the time since its last call, its number of gaps, and the gaps. `bits` is `cells`, viewed as
    whole numbers.
    """
    # Positive floats are ordered as their bits are. So the gaps are kept in order, and the lowest bits of each say on
    # which turn it is replaced. A place that holds no gap yet sorts last, and reads as NaN.
    since, number, first = 0, 1, 2
    for i in range(len(records)):
        if i + _AHEAD < len(records):
            _fetch_row(cells, records[i + _AHEAD])
        record, new = records[i], silences[i] == np.inf
        # The key's clock stands at its latest flow's second. Times are told from there, so that float32 is enough.
        moved = np.float32(0) if new or silences[i] < 0 else silences[i]
        clock = seconds[i] - silences[i] if silences[i] < 0 else seconds[i]
        lead = np.float32(clock - starts[i])
        gap = cells[record, since] + moved - lead
        count = 0 if new else np.int64(cells[record, number])
        cells[record, since] += moved
        out[4, i] = 0
        if new:
            cells[record, since] = lead
            for place in range(GAPS):
                bits[record, first + place] = _NO_GAP | place
        elif gap >= SAME_CALL:
            cells[record, since] = lead
            out[4, i] = gap
            turn, passed = count % GAPS, 0
            for place in range(first, first + GAPS - 1):
                passed |= bits[record, place] & (GAPS - 1) == turn
                bits[record, place] = bits[record, place + passed]
            cells[record, first + GAPS - 1] = gap
            rising = bits[record, first + GAPS - 1] & -GAPS | turn
            for place in range(first, first + GAPS - 1):
                other = bits[record, place]
                bits[record, place] = other if other < rising else rising
                rising = rising if other < rising else other
            bits[record, first + GAPS - 1] = rising
            # Past GAPS, the count only has to say whose turn it is.
            count = count + 1 if count + 1 < 2 * GAPS else GAPS
        cells[record, number] = count
        last = GAPS - 1 if count > GAPS else count - (count > 0)
        out[0, i] = cells[record, first + last // 4]
        out[1, i] = cells[record, first + last // 2]
        out[2, i] = cells[record, first + last - last // 4]
        out[3, i] = cells[record, first + last]
