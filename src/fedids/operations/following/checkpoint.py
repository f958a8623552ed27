"""What a follower needs to go on after a restart: its position, its reader's state and the host context.

It is stored once a second. The flows after it are read again after a kill, and the ledger keeps them from being
counted twice.
"""

from collections.abc import Iterator
from typing import NamedTuple

from fedids.flows.stream import FlowStream
from fedids.operations.following.position import Position
from fedids.operations.storing import contexts
from fedids.operations.storing.store import Store


class Checkpoint(NamedTuple):
    sensor: str
    flows: int
    position: Position
    # Whether it descends from a position in a store of format 1.
    inherited: bool = False


class Checkpoints:
    """Those of one log, with `stream` as its reader."""

    def __init__(self, store: Store, log: str, stream: FlowStream) -> None:
        self._store, self._log, self._stream = store, log, stream
        # The steps that are left of storing a whole host context.
        self._steps: Iterator[None] | None = None

    def restore(self) -> Checkpoint | None:
        """The last one, with the stream put back to it."""
        query = "SELECT sensor, flows, position, reader, inherited FROM positions WHERE log = ?"
        if (row := self._store.db.execute(query, (self._log,)).fetchone()) is None:
            return None
        sensor, flows, position, reader, inherited = row
        self._stream.restore(reader, *contexts.read(self._store.db, self._log))
        return Checkpoint(sensor, flows, Position.parse(position), bool(inherited))

    def save(self, checkpoint: Checkpoint) -> None:
        """Part of the caller's transaction."""
        db, context = self._store.db, self._stream.context
        sensor, flows, position, inherited = checkpoint
        row = self._log, sensor, flows, position.text(), self._stream.state(), inherited
        db.execute("REPLACE INTO positions VALUES (?, ?, ?, ?, ?, ?)", row)
        changes = context.changes()
        if changes is None:
            self._steps = None
            contexts.replace(db, self._log, context.state())
            return
        contexts.add_changes(db, self._log, changes)
        if context.journal_is_long and self._steps is None:
            self._steps = contexts.replacing(db, self._log, context.state())
            next(self._steps)

    def work(self) -> None:
        """Take one short step, if any is left."""
        if self._steps is None:
            return
        with self._store.writing():
            try:
                next(self._steps)
            except StopIteration:
                self._steps = None
