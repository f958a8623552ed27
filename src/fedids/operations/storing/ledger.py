"""Which flows a store's alerts already count, so that no command counts one again.

A flow is known by a fingerprint of its times, addresses and ports, whatever file it comes from. Equal rows that one
command reads are all counted, as they would be without a store.
"""

import json
import math
import secrets
import sqlite3
import zlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from fedids.flows.hashing import STEP, stirred
from fedids.flows.parsing.cells import distinct_rows
from fedids.operations.alerts.alert import MANY

# Flows without times are filed under negative seconds, so many rows to each.
_ROWS_TO_A_SECOND = 4096
_LAST_SECOND = 200_000_000_000
_FIND = """SELECT stream, fingerprints FROM ledger
WHERE second IN (SELECT value FROM json_each(?1)) AND command < ?2
UNION ALL SELECT stream, fingerprints FROM ledger
WHERE second IN (SELECT value FROM json_each(?1)) AND command > ?2"""


def fingerprinted(flows: pl.DataFrame, values: np.ndarray) -> pl.DataFrame:
    """Add `fingerprint` and `second` to flows that have a `row` and an `index` into `values`."""
    numbers = [flows[name].cast(pl.Float64).to_numpy() for name in ("start", "end", "src_port", "dst_port")]
    words = [_checksums(flows[name]) for name in ("src", "dst", "proto")]
    prints = _mixed([*(np.where(np.isnan(column), -1, column).view(np.uint64) for column in numbers), *words])
    # A flow without addresses has only its values and its place to be known by.
    bare = np.flatnonzero(flows["src"].is_null().to_numpy())
    if len(bare):
        own = np.nan_to_num(values[flows["index"].to_numpy()[bare]], nan=-1).view(np.uint32)
        prints[bare] = _mixed([prints[bare], flows["row"].fill_null(0).to_numpy()[bare], *own.T])
    timed = pl.col("end").fill_nan(None).clip(0, _LAST_SECOND).cast(pl.Int64)
    place = pl.when(pl.col("src").is_null()).then(pl.col("row")).fill_null(0)
    second = timed.fill_null(-1 - place // _ROWS_TO_A_SECOND)
    return flows.with_columns(fingerprint=pl.Series(prints), second=second)


class Ledger:
    """One command's view. Use it inside the transaction that stores the flows."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self._command = secrets.randbits(47)
        # Whether a flow is taken for stored if an alert of format 1 covers its source and time.
        self.heeds_inherited = db.execute("SELECT 1 FROM inherited").fetchone() is not None

    def holders(self, flows: pl.DataFrame) -> np.ndarray:
        """For each fingerprinted flow, the stream in which another command has counted it, or 0."""
        holders = self._inherited(flows) if self.heeds_inherited else np.zeros(len(flows), np.int64)
        held: dict[int, list[bytes]] = {}
        for stream, prints in self.db.execute(_FIND, (json.dumps(flows["second"].unique().to_list()), self._command)):
            held.setdefault(stream, []).append(prints)
        for stream, parts in held.items():
            holders[np.isin(flows["fingerprint"].to_numpy(), np.frombuffer(b"".join(parts), "<u8"))] = stream
        return holders

    def note(self, stream: int, flows: pl.DataFrame) -> None:
        order = np.argsort(flows["second"].to_numpy())
        seconds, starts = np.unique(flows["second"].to_numpy()[order], return_index=True)
        content = flows["fingerprint"].to_numpy()[order].astype("<u8").tobytes()
        bounds = (8 * np.append(starts, len(flows))).tolist()
        rows = zip(seconds.tolist(), bounds, bounds[1:], strict=False)
        query = "INSERT INTO ledger VALUES (?, ?, ?, ?)"
        self.db.executemany(query, ((second, self._command, stream, content[a:b]) for second, a, b in rows))

    def _inherited(self, flows: pl.DataFrame) -> np.ndarray:
        query = 'SELECT stream, src, "first", "last" FROM inherited WHERE "last" >= ? AND "first" <= ? AND src != ?'
        rows = self.db.execute(query, (flows["end"].min(), flows["end"].max(), MANY)).fetchall()
        columns = {"stream": pl.Int64, "src": pl.String, "first": pl.Float64, "last": pl.Float64}
        periods = pl.DataFrame(rows, columns, orient="row").sort("first")
        periods = periods.with_columns(pl.col("last").cum_max().over("src"))
        own = flows.select("src", "end").with_row_index().drop_nulls().sort("end")
        met = own.join_asof(periods, left_on="end", right_on="first", by="src", check_sortedness=False)
        met = met.filter(pl.col("end") <= pl.col("last"))
        holders = np.zeros(len(flows), np.int64)
        holders[met["index"].to_numpy()] = met["stream"].to_numpy()
        return holders


def prune(db: sqlite3.Connection) -> None:
    """Forget the flows from times that no alert covers any more."""
    db.execute("DELETE FROM inherited WHERE alert NOT IN (SELECT id FROM alerts)")
    if not db.execute('SELECT 1 FROM alerts WHERE "first" IS NULL AND flows').fetchone():
        db.execute("DELETE FROM ledger WHERE second < 0")
    covered = -1.0
    periods = db.execute('SELECT "first", "last" FROM alerts WHERE "first" NOT NULL AND flows ORDER BY 1').fetchall()
    for first, last in [*periods, (math.inf, math.inf)]:
        if first > covered:
            db.execute("DELETE FROM ledger WHERE second > ? AND second + 1 <= ?", (covered, first))
        covered = max(covered, last)


def _checksums(words: pl.Series) -> np.ndarray:
    """Polars' own hashes change with its version, so they cannot be stored."""
    distinct, index = distinct_rows(words.fill_null("").to_frame())
    return np.array([zlib.crc32(word.encode()) for word in distinct.to_series().to_list()], np.uint64)[index]


def _mixed(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One 64-bit hash for each row."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state = stirred(state + column.astype(np.uint64) + STEP)
    return state
