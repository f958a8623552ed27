"""Counting an alert's destinations, ports and sources in bounded memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fedids.flows.hashing import keys_of, mixed
from fedids.operations.alerts.counting import CALLS, COLUMNS, FLOWS, KEY, MOST, NAME, ORIGIN, USERS, WEIGHT, added_up

# With no more keys than this, every count is exact.
EXACT = 1024
_KEPT = 256
# Keys are dropped each time an alert has this many more flows, never at the end of a batch.
_BLOCK = 1024
# Dropped keys are remembered by hashes below this.
_HASHES = 2**48


class Count(NamedTuple):
    flows: int
    # A whole number, so that the order of the additions cannot change the sum.
    weight: int
    sent: int
    received: int
    # The latest that were known.
    name: str | None
    users: int | None
    calls: int | None


class Counted(NamedTuple):
    """A batch's flows as a tally takes them."""

    # One for each flow. A flow without a key has 0 FLOWS. ORIGIN, and NAME where there is one, count flows from 1.
    rows: np.ndarray
    # A key is the cell of a single column, or a tuple of several.
    columns: Sequence[list]
    names: list[str | None]

    def keys(self, origins: np.ndarray) -> list:
        places = (origins - 1).tolist()
        parts = [[column[place] for place in places] for column in self.columns]
        return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))


@dataclass(slots=True)
class Tally:
    """Counts by key. Where keys are too many the lightest are dropped, and only their number is remembered."""

    # Remembering takes room in the store, and only `distinct` needs it.
    remembers: bool = True
    keys: list = field(default_factory=list)
    names: list[str | None] = field(default_factory=list)
    # One for each key: see counting.py.
    rows: np.ndarray = field(default_factory=lambda: np.empty((0, len(COLUMNS)), np.int64))
    # The smallest hashes of the dropped keys. The closer together they lie, the more keys there were.
    dropped: list[int] = field(default_factory=list)

    def add(self, flows: Counted, start: int, stop: int, earlier: int) -> None:
        """Count these flows, which come after `earlier` others.

        Most keys of a sweep are dropped at once, so keys and names are fetched only at the end. Until then a positive
        ORIGIN or NAME points into `flows`, and any other one, negated, into the tally's own lists.
        """
        rows, seen = self.rows, []
        rows[:, ORIGIN] = rows[:, NAME] = -np.arange(len(rows))
        while start < stop:
            end = min(stop, start + _BLOCK - earlier % _BLOCK)
            more = flows.rows[start:end]
            rows = added_up(rows, more if more[:, FLOWS].all() else more[more[:, FLOWS] > 0])
            earlier += end - start
            start = end
            if earlier % _BLOCK == 0 and len(rows) > EXACT:
                seen.append(rows[:, KEY].copy())
                rows = rows[_by_weight(rows)[:_KEPT]]
        if seen and self.remembers:
            self.dropped = self._least_hashes(np.concatenate(seen))
        self._fetch(flows, rows)

    def heaviest(self, most: int | None = None) -> list[int]:
        """The places of the keys, by weight. Of two equals, the one that came first."""
        return _by_weight(self.rows)[:most].tolist()

    def count(self, place: int) -> Count:
        _, *sums, users, calls, _, _ = self.rows[place].tolist()
        return Count._make((*sums, self.names[place], users or None, calls or None))

    def distinct(self) -> int:
        """Within about 3%, once keys have been dropped."""
        if not self.dropped:
            return len(self.keys)
        last = self._least_hashes(self.rows[:, KEY])[-1]
        return max(EXACT + 1, round((EXACT - 1) * _HASHES / last))

    def plain(self) -> list[Any]:
        """As JSON holds it: each key with its Count, and the dropped hashes."""
        *sums, users, calls = self.rows[:, FLOWS : CALLS + 1].T.tolist()
        known = ([each or None for each in column] for column in (users, calls))
        return [list(zip(self.keys, *sums, self.names, *known, strict=True)), self.dropped]

    def restore(self, kinds: pl.Schema, rows: list[list[Any]], dropped: list[int]) -> None:
        """Take up what `plain` gave. `kinds` are those of the key's columns."""
        if not rows:
            return
        keys, *sums, names, users, calls = zip(*rows, strict=True)
        self.keys, self.names, self.dropped = list(keys if len(kinds) == 1 else map(tuple, keys)), list(names), dropped
        self.rows = np.zeros((len(rows), len(COLUMNS)), np.int64)
        columns = [keys] if len(kinds) == 1 else list(zip(*keys, strict=True))
        self.rows[:, KEY] = identities(map(as_numbers, pl.DataFrame(dict(zip(kinds, columns, strict=True)), kinds)))
        self.rows[:, FLOWS:USERS] = np.array(sums, object).T.clip(-MOST, MOST)
        self.rows[:, USERS : CALLS + 1] = np.transpose([[each or 0 for each in column] for column in (users, calls)])

    def _fetch(self, flows: Counted, rows: np.ndarray) -> None:
        origins, named = rows[:, ORIGIN], np.flatnonzero(rows[:, NAME] > 0)
        names: list[str | None] = [None] * len(rows)
        if any(self.names):
            names = [None if origin > 0 else self.names[-origin] for origin in origins.tolist()]
        for place, flow in zip(named.tolist(), rows[named, NAME].tolist(), strict=True):
            names[place] = flows.names[flow - 1]
        self.keys, self.names, self.rows = self._keys(flows, origins), names, rows.copy()

    def _keys(self, flows: Counted, origins: np.ndarray) -> list:
        new = flows.keys(origins[origins > 0])
        if len(new) == len(origins):
            return new
        coming = iter(new)
        return [next(coming) if origin > 0 else self.keys[-origin] for origin in origins.tolist()]

    def _least_hashes(self, keys: np.ndarray) -> list[int]:
        hashes = keys & (_HASHES - 1)
        lower = hashes[hashes < (self.dropped[-1] if self.dropped else _HASHES)]
        return _each_once(np.concatenate([np.array(self.dropped, np.int64), lower]))[:EXACT].tolist()


def as_numbers(column: pl.Series) -> np.ndarray:
    return keys_of(column) if column.dtype == pl.String else column.fill_null(-1).to_numpy()


def identities(columns: Iterable[np.ndarray]) -> np.ndarray:
    """The KEY of each row, from its columns `as_numbers`. Those of dropped keys are stored."""
    return reduce(mixed, columns, np.zeros(1, np.uint64)).view(np.int64)


def _by_weight(rows: np.ndarray) -> np.ndarray:
    return np.argsort(-rows[:, WEIGHT], kind="stable")


def _each_once(numbers: np.ndarray) -> np.ndarray:
    """In order. NumPy's `unique` is many times slower."""
    numbers = np.sort(numbers)
    return numbers[np.append(True, numbers[1:] != numbers[:-1])]
