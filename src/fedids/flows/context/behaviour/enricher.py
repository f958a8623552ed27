"""From flows to their behaviour fields. Every value comes from the flow itself and those before it."""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl

from fedids.flows.context.behaviour import events, records, sums
from fedids.flows.context.behaviour.addresses import Place
from fedids.flows.context.behaviour.fields import COLUMN, FIELDS
from fedids.flows.context.behaviour.kernels import HORIZON, time_calls
from fedids.flows.context.behaviour.services import Service, service_of
from fedids.flows.context.behaviour.table import Table, Visit
from fedids.flows.hashing import mixed

# Each table's most keys, and its records. Full, they take about 550 MB together.
_TABLES = {
    "conversations": (1 << 21, records.CONVERSATION),
    "pairs": (1 << 21, records.FAN_OUT),
    "ports": (1 << 20, records.FAN_OUT),
    "sources": (1 << 19, records.SOURCE),
    "destinations": (1 << 20, records.DESTINATION),
    "public": (1 << 19, records.PUBLIC),
}
# The values of so many flows stay in the cache from one table to the next.
_BLOCK = 16_384
# What a failed call says for its destination being inside, where an accepted one says 1.
_FAILED_PARTNER = 0.1
log = logging.getLogger("fedids")


class Behaviour:
    fields = FIELDS
    horizon: float = HORIZON
    columns = events.COLUMNS

    def __init__(self, home: Sequence[str] = (), most_keys: int = 1 << 21) -> None:
        self._guesses = not home
        self._has_told = False
        self._tables = {name: Table(min(most, most_keys), kind.itemsize // 4) for name, (most, kind) in _TABLES.items()}

    def step(self, about: pl.DataFrame) -> np.ndarray:
        """A row is NaN for a mere reply, and for a flow that lacks an address or a time."""
        rows, calls = events.events_of(about)
        values = self.follow(calls)
        if len(rows) == len(about):
            return values
        every = np.full((len(about), len(FIELDS)), np.nan, np.float32)
        every[rows] = values
        return every

    def follow(self, calls: np.ndarray) -> np.ndarray:
        """The same from events."""
        calls = np.ascontiguousarray(calls)
        values = np.empty((len(calls), len(FIELDS)), np.float32)
        for first in range(0, len(calls), _BLOCK):
            self._block(calls[first : first + _BLOCK], values[first : first + _BLOCK])
        return values

    def dump(self) -> list[memoryview]:
        return [piece for table in self._tables.values() for piece in table.dump()]

    def load(self, state: memoryview) -> None:
        for table in self._tables.values():
            state = table.load(state)

    def _block(self, calls: np.ndarray, values: np.ndarray) -> None:
        seconds, known_inside = calls["end"].astype(np.int64), calls["src_place"] == Place.INSIDE.value
        port = calls["transport"].astype(np.int64) << 16 | calls["port"]
        src, dst = calls["src"].copy(), calls["dst"].copy()
        pair_keys = mixed(src, dst)
        named = values.view(records.VALUES)[:, 0]

        def visit(table: str, keys: np.ndarray) -> tuple[np.ndarray, Visit, np.ndarray]:
            found = self._tables[table].visit(keys, seconds, known_inside)
            return self._records(table), found, _fading(found, sums.SPANS[:, None])

        table, talks, talk_fading = visit("conversations", mixed(pair_keys, port))
        gaps = np.empty((5, len(calls)), np.float32)
        cells = self._tables["conversations"].cells
        time_calls(cells, cells.view(np.int32), *talks, seconds, calls["start"].copy(), gaps)
        sums.add_conversations(table, *talks, talk_fading, gaps, calls, named)

        table, pairs, pair_fading = visit("pairs", pair_keys)
        sums.add_fan_out(table, pairs.records, pair_fading, talk_fading, calls, values, COLUMN["host_ports_minute"])
        table, ports, fading = visit("ports", mixed(src, port))
        sums.add_fan_out(table, ports.records, fading, talk_fading, calls, values, COLUMN["port_hosts_minute"])

        named["src_inside"], dst_place = self._sides(calls, seconds, 1 - pair_fading[sums.DAY])
        service = service_of(calls["transport"], calls["port"])
        named["dst_place"], named["transport"], named["port_kind"] = dst_place, calls["transport"], service
        table, sources, fading = visit("sources", src)
        odd = (service >= Service.UNKNOWN.value) & (dst_place == Place.OUTSIDE.value)
        sums.add_sources(table, sources.records, fading, pair_fading, odd, named)
        table, destinations, fading = visit("destinations", dst)
        sums.add_destinations(table, *destinations, fading, pair_fading, calls, named)

    def _records(self, table: str) -> np.ndarray:
        return self._tables[table].cells.view(_TABLES[table][1])[:, 0]

    def _sides(self, calls: np.ndarray, seconds: np.ndarray, novelty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each source is inside, and the place of each destination.

        A sensor sees a flow between two public addresses because one of them is its own. Unless `home` says which,
        that is taken to be the one with more partners: the sensor sees all of its own hosts' flows, and few of others'.
        """
        inside, dst_place = calls["src_place"] == Place.INSIDE.value, calls["dst_place"].copy()
        unsure = np.flatnonzero((calls["src_place"] == Place.OUTSIDE.value) & (dst_place == Place.OUTSIDE.value))
        if not self._guesses or not len(unsure):
            return inside, dst_place
        if not self._has_told and len(unsure) > len(calls) / 2:
            self._has_told = True
            log.info("Most flows have public addresses at both ends, so the inside is a guess. --home can name it.")
        keys = np.column_stack([calls["src"][unsure], calls["dst"][unsure]]).ravel()
        hosts = self._tables["public"].visit(keys, seconds[unsure].repeat(2), np.zeros(len(keys), bool))
        # A failed call says nothing for its source, or every scanner would be inside.
        failed, novelty = calls["failed"][unsure] == 1, novelty[unsure]
        partners = np.empty(len(keys), np.float32)
        of_src, of_dst = partners[::2], partners[1::2]
        of_src[:] = novelty * ~failed
        of_dst[:] = novelty * np.array([1, _FAILED_PARTNER]).take(failed)
        sums.add_partners(self._records("public"), hosts.records, _fading(hosts, sums.SPANS[sums.DAY]), partners)
        inbound = of_dst > 2 * of_src + 0.5
        inside[unsure] = ~inbound
        dst_place[unsure] = inbound * np.uint8(Place.INSIDE)
        return inside, dst_place


def _fading(visit: Visit, spans: np.ndarray) -> np.ndarray:
    """A flow that is logged late counts as if it had ended with its key's latest one."""
    # NumPy's exponential takes many numbers at once, and Numba's one.
    return np.exp(np.maximum(visit.silences, 0) / -spans)
