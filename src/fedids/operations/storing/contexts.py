"""Host context in the store: a whole state now and then, and between those the changes.

A state can be hundreds of megabytes, and writing it at once would hold up alerts for seconds. So it is written in
pieces, while the changes go on. The last state that is complete counts, with all changes since it was taken.
"""

import sqlite3
from collections.abc import Iterator

SCHEMA = (
    # A generation is one state and the changes up to the next. `kind` is one of those below.
    "CREATE TABLE contexts (number INTEGER PRIMARY KEY, log, generation, kind, content)",
    "CREATE INDEX contexts_by_log ON contexts (log, kind, generation)",
)
PIECE_BYTES = 8 << 20
_PIECE, _LAST_PIECE, _CHANGES = "piece", "last piece", "changes"
_ADD = "INSERT INTO contexts (log, generation, kind, content) VALUES (?, ?, ?, ?)"
_DELETE_SOME = """DELETE FROM contexts
WHERE number IN (SELECT number FROM contexts WHERE log = ? AND generation < ? LIMIT 4)"""


def read(db: sqlite3.Connection, log: str) -> tuple[bytes | None, Iterator[bytes]]:
    """The state, if there is one, and the changes after it."""
    query = "SELECT max(generation) FROM contexts WHERE log = ? AND kind = ?"
    (generation,) = db.execute(query, (log, _LAST_PIECE)).fetchone()
    if generation is None:
        return None, iter(())
    query = "SELECT number FROM contexts WHERE log = ? AND generation = ? AND kind != ?"
    pieces = db.execute(query, (log, generation, _CHANGES)).fetchall()
    query = "SELECT number FROM contexts WHERE log = ? AND generation >= ? AND kind = ?"
    changes = db.execute(query, (log, generation, _CHANGES)).fetchall()
    return b"".join(_contents(db, pieces)), _contents(db, changes)


def add_changes(db: sqlite3.Connection, log: str, changes: bytes) -> None:
    db.execute(_ADD, (log, _latest(db, log), _CHANGES, changes))


def replacing(db: sqlite3.Connection, log: str, state: bytes) -> Iterator[None]:
    """Short steps that put `state` in the place of all before it. Each may have a transaction of its own.

    The first step belongs in the transaction that stores the last changes which `state` includes.
    """
    generation = _latest(db, log) + 1
    for start in range(0, len(state), PIECE_BYTES):
        kind = _PIECE if start + PIECE_BYTES < len(state) else _LAST_PIECE
        db.execute(_ADD, (log, generation, kind, memoryview(state)[start : start + PIECE_BYTES]))
        yield
    del state
    while db.execute(_DELETE_SOME, (log, generation)).rowcount:
        yield


def replace(db: sqlite3.Connection, log: str, state: bytes) -> None:
    """All at once, as part of the caller's transaction."""
    for _ in replacing(db, log, state):
        pass


def _latest(db: sqlite3.Connection, log: str) -> int:
    return db.execute("SELECT coalesce(max(generation), 0) FROM contexts WHERE log = ?", (log,)).fetchone()[0]


def _contents(db: sqlite3.Connection, numbers: list[tuple[int]]) -> Iterator[bytes]:
    """In the order in which they were written. SQLite would copy the contents to sort them."""
    for number in sorted(numbers):
        yield db.execute("SELECT content FROM contexts WHERE number = ?", number).fetchone()[0]
