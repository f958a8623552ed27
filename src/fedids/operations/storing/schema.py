"""The store's tables, other than those of alerts, and the way to them from format 1."""

import json
import socket
import sqlite3
import zlib

from fedids.operations.alerts import migration, tables
from fedids.operations.alerts.silences import UNKNOWN_SITE
from fedids.operations.following.position import Mark, Position
from fedids.operations.storing import contexts

FORMAT = 2
APPLICATION = int.from_bytes(b"fids")
_TABLES = (
    # Alerts grow only within a stream. `version` counts the transactions that changed its alerts.
    "CREATE TABLE streams (stream INTEGER PRIMARY KEY, sensor, site, fields, version DEFAULT 0)",
    # Fingerprints of the flows in alerts, by the second in which they ended and the command that stored them.
    "CREATE TABLE ledger (second, command, stream, fingerprints)",
    "CREATE INDEX ledger_by_second ON ledger (second, command)",
    # Format 1 kept no fingerprints, so the flows of its alerts are known by source and period.
    "CREATE TABLE inherited (alert PRIMARY KEY, stream, src, first, last)",
    # `flows` counts all that a follower has read. `inherited` says that it goes on from a position of format 1.
    "CREATE TABLE positions (log PRIMARY KEY, sensor, flows, position, reader, inherited)",
    *contexts.SCHEMA,
    """CREATE TABLE health
    (log PRIMARY KEY, sensor, site, detector, flows, last_flow, last_read, behind, heartbeat, quiet, stopped)""",
    "CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, target, body, alert)",
    "CREATE INDEX outbox_by_target ON outbox (target, number)",
    # The receiver of each kind that a follower had last.
    "CREATE TABLE receivers (log, kind, target, PRIMARY KEY (log, kind))",
    "CREATE TABLE told (alert, target, size, severity, PRIMARY KEY (alert, target)) WITHOUT ROWID",
)
_REPLACED = ("streams", "positions", "outbox")


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """From `version`, which is 0 for an empty file. Part of the caller's transaction."""
    if version == 0:
        for statement in (*_TABLES, *tables.SCHEMA):
            db.execute(statement)
    elif version == 1:
        _from_format_1(db)
    db.execute(f"PRAGMA application_id = {APPLICATION}")
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _from_format_1(db: sqlite3.Connection) -> None:
    for table in _REPLACED:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    for statement in _TABLES:
        db.execute(statement)
    for stream, name, fields in db.execute("SELECT stream, name, fields FROM old_streams").fetchall():
        # A follower's stream was named by its log and site, and any other at random.
        sensor, site = json.loads(name) if name.startswith("[") else (socket.gethostname(), UNKNOWN_SITE)
        db.execute("INSERT INTO streams VALUES (?, ?, ?, ?, 0)", (stream, sensor, site, fields))
    db.execute('INSERT INTO inherited SELECT id, stream, src, "first", "last" FROM alerts')
    db.execute("INSERT INTO outbox SELECT number, target, body, NULL FROM old_outbox")
    _move_positions(db)
    migration.migrate(db)
    for table in _REPLACED:
        db.execute(f"DROP TABLE old_{table}")


def _move_positions(db: sqlite3.Connection) -> None:
    """A log had a position for each site that it was scored as. The one that is furthest on is kept."""
    query = "SELECT name, position, reader FROM old_positions ORDER BY json_extract(position, '$[2]'), rowid"
    latest = {json.loads(name)[0]: (text, state) for name, text, state in db.execute(query)}
    for log, (text, state) in latest.items():
        flows, inode, modified, offset, tail = json.loads(text)
        # It counted flows across files, so the count is this file's only if the file has that many lines.
        lines = json.loads(state.partition(b"\n")[0])["line"]
        rows = flows if flows <= lines else None
        mark = Mark((), log, offset, zlib.crc32(bytes.fromhex(tail)), rows, inode, modified)
        position = Position([mark], floor=modified)
        db.execute("INSERT INTO positions VALUES (?, ?, ?, ?, ?, 1)", (log, log, flows, position.text(), state))
