"""Joins the two one-way records of a connection into one flow, in bounded memory.

A record waits for its reply until the log's clock has moved on. Flows come out in the order of their first records,
and are the same however the log is batched. The columns have the names of formats/one_way.py.
"""

from typing import Any

import numpy as np
import polars as pl
from polars import col

from fedids.compiling import compiled
from fedids.flows.parsing import direction
from fedids.flows.parsing.cells import row_hashes
from fedids.flows.parsing.records import frame_as_text, frame_from_text

# An exporter ends the two directions by their own timeouts, which differ by up to a minute or so.
WAIT_SECONDS = 120
# A record waits for at least so many others, since a file need not be in order of time, and for at most so many.
LEAST_RECORDS, MOST_RECORDS = 100, 250_000
# The two records of one connection are no further apart than this.
_GAP_SECONDS = 30
_MOST_CANDIDATES = 64
# The clock is the latest end that so many records in a row have reached, so that one wrong time does not move it.
_WITNESSES = 3
NEEDS = {"ts", "td", "sa", "da", "sp", "dp", "pr", "ipkt", "ibyt", "opkt", "obyt"}
_NUMBER, _CLOCK, _WAITING = "=number", "=clock", "=waiting"
_CANDIDATE = np.dtype(
    [("forward", "u8"), ("reverse", "u8"), ("number", "i8"), ("clock", "f8"), ("start", "f8"), ("end", "f8")]
)


class Pairing:
    def __init__(self) -> None:
        # The oldest record that still waits, and all flows and records after it.
        self._held = pl.DataFrame()
        self._count = 0
        self._replies = 0
        self._clock = 0.0
        self._last_ends = [np.inf] * (_WITNESSES - 1)

    @property
    def found_no_reply(self) -> bool:
        return self._count > LEAST_RECORDS and not self._replies

    def step(self, records: pl.DataFrame) -> pl.DataFrame:
        """The flows that are complete once these records have come."""
        records = self._stamped(direction.put_right(records))
        if not self._held.is_empty():
            records = pl.concat([self._held, records], how="diagonal_relaxed", rechunk=True)
        flows = _joined(records, *_pairs(records, len(self._held)))
        self._replies += int((~flows[_WAITING]).sum())
        expired = _expired(flows[_NUMBER].to_numpy(), flows[_CLOCK].to_numpy(), self._count, self._clock, MOST_RECORDS)
        waiting = np.flatnonzero(flows[_WAITING].to_numpy() & ~expired)
        ready = int(waiting[0]) if len(waiting) else len(flows)
        self._held = flows[ready:]
        return _finished(flows[:ready])

    def flush(self) -> pl.DataFrame:
        """All that is held, since no more replies will come."""
        held, self._held = self._held, pl.DataFrame()
        self._clock = 0.0
        return held if held.is_empty() else _finished(held)

    def state(self) -> dict[str, Any]:
        held = frame_as_text(self._held)
        return {"held": held, "count": self._count, "clock": self._clock, "last_ends": self._last_ends}

    def restore(self, state: dict[str, Any]) -> None:
        self._held = frame_from_text(state["held"])
        self._count = state["count"]
        self._clock = state["clock"]
        self._last_ends = state["last_ends"]

    def _stamped(self, records: pl.DataFrame) -> pl.DataFrame:
        new_ends = records.select(direction.end().fill_nan(0).fill_null(0)).to_series().to_numpy()
        ends = np.concatenate([self._last_ends, new_ends])
        reached = np.lib.stride_tricks.sliding_window_view(ends, _WITNESSES).min(axis=1)
        clock = np.maximum(np.maximum.accumulate(reached), self._clock)
        numbers = self._count + 1 + np.arange(len(records))
        self._count, self._clock = int(numbers[-1]), float(clock[-1])
        self._last_ends = ends[1 - _WITNESSES :].tolist()
        waiting = (col("opkt") == 0) & col("sa").is_not_null() & col("da").is_not_null()
        stamps = pl.Series(_NUMBER, numbers), pl.Series(_CLOCK, clock), waiting.fill_null(False).alias(_WAITING)
        return records.with_columns(stamps)


def _expired(number: Any, clock: Any, number_now: Any, clock_now: Any, most: int) -> Any:
    later = number_now - number
    return ((clock_now - clock > WAIT_SECONDS) & (later > LEAST_RECORDS)) | (later > most)


_has_expired = compiled(_expired)


def _pairs(records: pl.DataFrame, held: int) -> tuple[np.ndarray, np.ndarray]:
    """The row of each pair's earlier record, and of its later one. The first `held` rows have no pairs among them."""
    forward, reverse = _keys(records)
    conversation = forward + reverse
    rows = np.flatnonzero(records[_WAITING].to_numpy())
    rows = rows[pl.Series(conversation[rows]).is_in(pl.Series(conversation[held:]).implode()).to_numpy()]
    rows = rows[pl.Series(reverse[rows]).is_in(pl.Series(forward[rows]).implode()).to_numpy()]
    rows = rows[np.argsort(conversation[rows], kind="stable")]
    columns = forward, reverse, records[_NUMBER], records[_CLOCK], records["ts"], records.select(direction.end())
    candidates = np.empty(len(rows), _CANDIDATE)
    for name, column in zip(_CANDIDATE.names or (), columns, strict=True):
        candidates[name] = np.asarray(column).reshape(-1)[rows]
    partners = np.full(len(rows), -1)
    _match(candidates, MOST_RECORDS, np.empty((2, len(rows)), np.int64), partners)
    return rows[partners[partners >= 0]], rows[partners >= 0]


@compiled
def _match(records: np.ndarray, most: int, waiting: np.ndarray, partners: np.ndarray) -> None:
    """Give each record the waiting one from the other way whose start is nearest. Each conversation's lie together.

    `waiting` is room for the records that wait in one conversation, with a row for each way.
    """
    outward = inward = np.int64(0)
    for i in range(len(records)):
        new = records[i]
        if i and new.forward + new.reverse != records[i - 1].forward + records[i - 1].reverse:
            outward = inward = np.int64(0)
        other_way = np.int64(new.reverse > new.forward)
        count = inward if other_way else outward
        best, least = -1, np.inf
        for place in range(count - _MOST_CANDIDATES if count > _MOST_CANDIDATES else 0, count):
            old = records[waiting[other_way, place]]
            is_close = new.start <= old.end + _GAP_SECONDS and old.start <= new.end + _GAP_SECONDS
            gap = abs(new.start - old.start)
            if is_close and gap < least and not _has_expired(old.number, old.clock, new.number, new.clock, most):
                best, least = place, gap
        if best >= 0:
            partners[i] = waiting[other_way, best]
            for place in range(best, count - 1):
                waiting[other_way, place] = waiting[other_way, place + 1]
            inward, outward = inward - other_way, outward - (1 - other_way)
        elif new.forward > new.reverse:
            waiting[1, inward] = i
            inward += 1
        else:
            waiting[0, outward] = i
            outward += 1


def _keys(records: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each record's endpoints, and the one that its reply has."""
    # For ICMP the ports hold the type and the code, which a reply does not share.
    icmp = col("pr") == "icmp"
    sp, dp = (pl.when(icmp).then(0).otherwise(col(name)) for name in ("sp", "dp"))
    sa, da = col("sa").str.strip_chars(), col("da").str.strip_chars()
    if "pair_id" in records.columns:
        # Suricata gives both directions one id, and some versions give an ICMP reply the request's addresses.
        sa, da = (pl.coalesce(pl.when(icmp).then("pair_id"), address) for address in (sa, da))
    forward = records.select("pr", a=sa, b=sp, c=da, d=dp)
    reverse = records.select("pr", a=da, b=dp, c=sa, d=sp)
    return row_hashes(forward).to_numpy(), row_hashes(reverse).to_numpy()


def _joined(records: pl.DataFrame, first: np.ndarray, second: np.ndarray) -> pl.DataFrame:
    """`records`, with a flow in the place of each pair's first record and without its second."""
    if not len(first):
        return records
    stamps = records[first].select(_NUMBER, _CLOCK, pl.lit(False).alias(_WAITING))
    flows = direction.two_way(records, first, second).with_columns(stamps)
    single = np.ones(len(records), bool)
    single[first] = single[second] = False
    return pl.concat([records.filter(single), flows], how="vertical_relaxed").sort(_NUMBER)


def _finished(flows: pl.DataFrame) -> pl.DataFrame:
    return direction.alone(flows, col(_WAITING)).drop(_NUMBER, _CLOCK, _WAITING)
