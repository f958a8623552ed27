"""A record of numbers for each key, in bounded memory.

When a table is full, a new key takes the place of one that has been seen least and longest ago. So a flood of new keys
pushes out its own.
"""

from typing import NamedTuple

import numpy as np

from fedids.flows.context.behaviour import kernels
from fedids.flows.context.behaviour.kernels import ENTRY, WAYS

_FIRST_BUCKETS = 1024


class Visit(NamedTuple):
    """A batch of flows in one table."""

    # Each flow's place in the table's cells.
    records: np.ndarray
    # The seconds since its key's last flow: infinite for a new key, and negative for a flow that is logged late.
    silences: np.ndarray


class Table:
    """Up to `most` keys, a power of two, each with a record of `width` numbers."""

    def __init__(self, most: int, width: int) -> None:
        self._most = most
        self._index = np.zeros((min(_FIRST_BUCKETS, most // WAYS), WAYS), ENTRY)
        self._used = 0
        # The system gives memory only to the pages that are written, and records are handed out in order.
        self.cells = np.zeros((most, width), np.float32)

    def visit(self, keys: np.ndarray, seconds: np.ndarray, inside: np.ndarray) -> Visit:
        """Look up each flow's key. Keys of flows from `inside` are kept longer."""
        records, silences = np.empty(len(keys), np.int32), np.empty(len(keys), np.float32)
        done = 0
        while True:
            rest = (array[done:] for array in (keys, seconds, inside, records, silences))
            found, self._used = kernels.find(self._index, self._used, self._index.size < self._most, *rest)
            done += found
            if done == len(keys):
                return Visit(records, silences)
            self._spread(self._entries(), min(4 * len(self._index), self._most // WAYS))

    def dump(self) -> list[memoryview]:
        """The table as bytes, in pieces, since a copy of the records would double the memory."""
        sizes = np.array([len(self._index), self._used], "<i8")
        return [array.reshape(-1).view(np.uint8).data for array in (sizes, self._entries(), self.cells[: self._used])]

    def load(self, state: memoryview) -> memoryview:
        """Take up what `dump` gave, and give back the bytes that follow it."""
        sizes = np.frombuffer(state, "<i8", 2)
        buckets, self._used = sizes.tolist()
        entries = np.frombuffer(state, ENTRY, self._used, sizes.nbytes)
        cells = self.cells[: self._used].reshape(-1)
        cells[:] = np.frombuffer(state, np.float32, len(cells), sizes.nbytes + entries.nbytes)
        self._spread(entries, buckets)
        return state[sizes.nbytes + entries.nbytes + cells.nbytes :]

    def _entries(self) -> np.ndarray:
        entries = self._index.reshape(-1)
        return entries.compress(entries["record"] > 0)

    def _spread(self, entries: np.ndarray, buckets: int) -> None:
        """Build the index anew. The entries of a bucket keep their order."""
        homes = (entries["key"] >> 1).astype(np.int64) & (buckets - 1)
        order = np.argsort(homes, kind="stable")
        homes = homes[order]
        self._index = np.zeros((buckets, WAYS), ENTRY)
        self._index.put(homes * WAYS + np.arange(len(homes)) - np.searchsorted(homes, homes), entries.take(order))
