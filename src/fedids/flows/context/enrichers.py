"""Fields that depend on earlier flows. One `Context` runs whichever enrichers a set of fields needs."""

import io
import json
import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Protocol

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import BEHAVIOUR, CONTEXT, Field
from fedids.flows.context import hosts
from fedids.flows.context.behaviour import fields as behaviour
from fedids.flows.context.behaviour.enricher import Behaviour

# An enricher is known by the group of its fields.
FIELDS: dict[str, tuple[Field, ...]] = {CONTEXT: hosts.FIELDS, BEHAVIOUR: behaviour.FIELDS}
_STATE_VERSION = 2
_BLOCK = 1 << 17
_LONGEST_LINE = 1024
# Replaying this many flows takes a moment, so a journal may always grow so far before a whole state replaces it.
_SHORT_JOURNAL = 50_000
# Beyond that, a journal may hold one flow for each so many bytes of the state that it follows.
_BYTES_PER_FLOW = 64
_MOST_UNSAVED = 2_000_000


class Enricher(Protocol):
    """Gives each flow values from the flows up to it. They are the same however the flows are batched."""

    fields: tuple[Field, ...]
    # After a silence of this many seconds, it remembers nothing.
    horizon: float
    # The columns of `Flows.about` that it reads, where a source has them.
    columns: tuple[str, ...]

    def step(self, about: pl.DataFrame) -> np.ndarray:
        """One float32 row of `fields` for each flow."""

    def dump(self) -> list[memoryview]:
        """Its state, as pieces of bytes that hold good until the next step."""

    def load(self, state: memoryview) -> None:
        """Go on from those pieces, joined."""


def can_enrich(about: pl.DataFrame) -> bool:
    return {"src", "dst", "end"} <= set(about.columns)


class Context:
    """All the enrichers that `wanted` needs. `home` lists the inside networks, such as 10.0.0.0/8."""

    def __init__(self, wanted: Iterable[Field], home: Sequence[str] = ()) -> None:
        groups = {field.group for field in wanted}
        self._enrichers = {group: _enricher(group, home) for group in FIELDS if group in groups}
        self.fields = tuple(field for enricher in self._enrichers.values() for field in enricher.fields)
        self.horizon = max((enricher.horizon for enricher in self._enrichers.values()), default=0)
        self.has_behaviour = BEHAVIOUR in groups
        self._columns = {name for enricher in self._enrichers.values() for name in enricher.columns}
        # The flows that no stored piece holds yet. None until the state has been stored once.
        self._unsaved: list[pl.DataFrame] | None = None
        # How many flows have come since that state, and how many may.
        self._journal = self._longest_journal = 0

    @property
    def journal_is_long(self) -> bool:
        """Whether it is time to store a whole `state` again, so that a restart has less to replay."""
        return self._journal > self._longest_journal

    def step(self, about: pl.DataFrame) -> np.ndarray:
        """One row of `self.fields` for each flow."""
        self._journal += len(about)
        # If nobody collects the changes, they must not fill the memory.
        if self._unsaved and self.journal_is_long and sum(map(len, self._unsaved)) > _MOST_UNSAVED:
            self._unsaved = None
        if self._unsaved is not None:
            self._unsaved.append(about.select(name for name in about.columns if name in self._columns))
        parts = [enricher.step(about).T for enricher in self._enrichers.values()]
        if len(parts) == 1:
            return parts[0].T
        return np.concatenate([np.empty((0, len(about)), np.float32), *parts]).T

    def as_if_sorted(self, about: pl.DataFrame) -> np.ndarray:
        """Step through a whole table in the order of flow ends. The rows come back in the table's own order."""
        order = about.select(pl.arg_sort_by("end", maintain_order=True)).to_series().to_numpy()
        values = np.empty((len(about), len(self.fields)), np.float32)
        for first in range(0, len(about), _BLOCK):
            rows = order[first : first + _BLOCK]
            values[rows] = self.step(about[rows])
        return values

    def state(self) -> bytes:
        """Everything that `restore` needs. It replaces all earlier states and changes."""
        states = {group: enricher.dump() for group, enricher in self._enrichers.items()}
        sizes = json.dumps({group: sum(map(len, pieces)) for group, pieces in states.items()})
        whole = _sealed(sizes.encode(), b"\n", *chain.from_iterable(states.values()))
        self._start_journal(whole)
        return whole

    def changes(self) -> bytes | None:
        """What happened since the last `state` or `changes`, at a cost that follows the number of new flows.

        None means that it is not known, so that a whole `state` must be stored instead.
        """
        if self._unsaved is None:
            return None
        buffer = io.BytesIO()
        if self._unsaved:
            pl.concat(self._unsaved, how="diagonal_relaxed").write_ipc_stream(buffer, compression="lz4")
        self._unsaved.clear()
        return _sealed(buffer.getvalue())

    def restore(self, state: bytes, changes: Iterable[bytes] = ()) -> None:
        """Go on from a `state` and the `changes` after it. An enricher that the state lacks starts afresh."""
        states = _states(state)
        for group in self._enrichers.keys() & states.keys():
            self._enrichers[group].load(states[group])
        self._start_journal(state)
        # Batching does not matter, so replaying the flows leads to the very state that they left.
        self._unsaved = None
        for content in filter(None, map(_opened, changes)):
            self.step(pl.read_ipc_stream(bytes(content)))
        if self._enrichers.keys() == states.keys():
            self._unsaved = []

    def _start_journal(self, state: bytes) -> None:
        self._unsaved, self._journal = [], 0
        self._longest_journal = max(_SHORT_JOURNAL, len(state) // _BYTES_PER_FLOW)


def _enricher(group: str, home: Sequence[str]) -> Enricher:
    if group == CONTEXT:
        return hosts.HostContext()
    return Behaviour(home)


def _states(state: bytes) -> dict[str, memoryview]:
    """Each enricher's part. Format 1 held the host context alone."""
    if state.startswith(b"fedids host context "):
        return {CONTEXT: memoryview(state)}
    sizes, content = _first_line(_opened(state))
    states = {}
    for group, size in json.loads(sizes).items():
        states[group], content = content[:size], content[size:]
    return states


def _first_line(content: memoryview) -> tuple[bytes, memoryview]:
    """And the rest, which is not copied."""
    line = bytes(content[:_LONGEST_LINE]).partition(b"\n")[0]
    return line, content[len(line) + 1 :]


def _heading(pieces: Iterable[bytes | memoryview]) -> bytes:
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return f"fedids context {_STATE_VERSION} {checksum:08x}".encode()


def _sealed(*pieces: bytes | memoryview) -> bytes:
    return b"".join([_heading(pieces), b"\n", *pieces])


def _opened(sealed: bytes) -> memoryview:
    heading, content = _first_line(memoryview(sealed))
    if heading != _heading([content]):
        raise InputError("The stored host context is damaged or from a newer fedids. Upgrade, or start afresh.")
    return content
