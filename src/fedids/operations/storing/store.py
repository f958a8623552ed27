"""The alert store: one SQLite file that any number of commands may share."""

import fcntl
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedids.errors import InputError
from fedids.operations.alerts import verdicts
from fedids.operations.alerts.verdicts import Verdict
from fedids.operations.storing import schema
from fedids.packing import check_format

NAME = "alerts.sqlite"
# The store holds addresses, so it is not for every user of the machine.
_MODE = 0o660
# Another command's longest transaction is a migration, or the pruning of a large store.
_BUSY_SECONDS = 300
_JOURNAL_BYTES = 64 << 20


class Taken(Exception):
    """Another process owns this."""


@dataclass(frozen=True)
class Store:
    db: sqlite3.Connection
    path: Path

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction during which nobody else writes. It is kept whole or not at all."""
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def owning(self, what: str, wait: bool = False) -> Iterator[None]:
        """Be the only one with this store to do `what`, or raise Taken. A process that dies lets go."""
        folder = Path(f"{self.path.resolve()}-locks")
        folder.mkdir(exist_ok=True)
        name = hashlib.sha256(os.fsencode(what)).hexdigest()[:16]
        with os.fdopen(os.open(folder / name, os.O_RDONLY | os.O_CREAT, _MODE)) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Taken(what) from None
            yield


@contextmanager
def open_store(path: Path, create: bool = False) -> Iterator[Store]:
    """Open a store, and bring it to today's format if it has an earlier one.

    `path` is the file, or a folder that holds `alerts.sqlite`. With `create`, a missing store is made.
    """
    path = path / NAME if path.is_dir() else path
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(_MODE)
    if not path.is_file():
        raise InputError(f"There is no alert store at {path}. Make one with `fedids detect` and --follow or --store.")
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as db:
            store = Store(db, path)
            if _format(store, create) != schema.FORMAT:
                _upgrade(store, create)
            # A power cut may then undo the last commits, whole, and their flows are read again.
            db.execute(f"PRAGMA synchronous = {'NORMAL' if create else 'FULL'}")
            db.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
            yield store
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"The alert store {path} cannot be used: {error}. Check its disk and permissions, or restore a copy."
        ) from error


def read_verdicts(path: Path) -> list[Verdict]:
    """The marked alerts of the store at `path`, each with the flows that were judged."""
    with open_store(Path(path)) as store:
        return verdicts.read(store.db)


def _format(store: Store, create: bool) -> int:
    """0 for a file that has nothing in it yet."""
    query = "SELECT *, (SELECT count() FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, tables = store.db.execute(query).fetchone()
    if create and not tables:
        return 0
    if application != schema.APPLICATION:
        raise InputError(f"{store.path} is not a fedids alert store. Give another path.")
    check_format(version, store.path, schema.FORMAT)
    return version


def _upgrade(store: Store, create: bool) -> None:
    # SQLite does not wait for its turn to change the journal's mode, so commands that start together queue here.
    with store.owning("the format", wait=True):
        store.db.execute("PRAGMA journal_mode = WAL")
        with store.writing():
            schema.upgrade(store.db, _format(store, create))
