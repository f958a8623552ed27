"""Which end of a connection opened it, told from one-way records. A scanned host must not appear as the scanner.

Each test takes the prefix of one record's columns, so that two records can stand side by side in one row.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
from polars import col

from fedids.flows.formats.declare import has

_OTHER = "=other "
_FIRST_USER_PORT = 1024
_PROBE_PACKETS = 3
# ICMP's echo request in IPv4 and IPv6, as exporters put it in the destination port.
_ECHO_REQUESTS = [8 * 256.0, 128 * 256.0]
_SWAPS = (("sa", "da"), ("sp", "dp"), ("ipkt", "opkt"), ("ibyt", "obyt"), ("flg", "oflg"))
Test = Callable[[str], pl.Expr]


def end(side: str = "") -> pl.Expr:
    return col(f"{side}ts") + col(f"{side}td").fill_null(0)


def two_way(records: pl.DataFrame, first: np.ndarray, second: np.ndarray) -> pl.DataFrame:
    """One flow for each pair of rows, with the originator as its source."""
    second_opened = ~_evaluated(_side_by_side(records, first, second), _opened_first(records)).to_numpy()
    pairs = _side_by_side(records, np.where(second_opened, second, first), np.where(second_opened, first, second))
    start = pl.min_horizontal("ts", f"{_OTHER}ts")
    span = pl.max_horizontal(end(), end(_OTHER)) - start
    longer = pl.max_horizontal("td", f"{_OTHER}td")
    # nfdump's CSV cuts a start to whole seconds and keeps the duration, so the span may be a second too long.
    cut = (col("ts") % 1 == 0) & (col(f"{_OTHER}ts") % 1 == 0) & (longer % 1 != 0)
    duration = pl.when(cut).then(pl.max_horizontal(longer, span - 1)).otherwise(span).round(6)
    replies = {reply: col(_OTHER + sent) for sent, reply in _SWAPS[2:]}
    return pairs.with_columns(ts=start, td=duration, **replies).select(records.columns)


def alone(records: pl.DataFrame, unpaired: pl.Expr) -> pl.DataFrame:
    """A record that found no partner is turned round if it is plainly a reply. What must have been sent is unknown."""
    talks = _flag("", "ack") & (_flag("", "syn") | _flag("", "psh"))
    to_service = (col("dp") < _FIRST_USER_PORT) & (col("sp") >= _FIRST_USER_PORT)
    is_reply = ((_resets("") | _accepts("")) & ~to_service) | (talks & _from_service(""))
    missing = pl.lit(_evaluated(records, unpaired & (talks | is_reply).fill_null(False)))
    unknown = (pl.when(~missing).then(name).alias(name) for name in ("opkt", "obyt"))
    return _turned(records.with_columns(unknown), unpaired & is_reply)


def put_right(records: pl.DataFrame) -> pl.DataFrame:
    """`nfdump -B` guesses the originator from the ports, and so turns some probes round, all but their flags."""
    silent = (col("ipkt") == 0) & (col("opkt") > 0)
    if not records.select(silent.any()).item():
        return records
    return _turned(records, silent, _SWAPS[:-1])


def _opened_first(records: pl.DataFrame) -> pl.Expr:
    """Whether the first record is the originator's. The surest evidence that tells the two apart decides."""
    mid_stream = _flag("", "ack") & _flag(_OTHER, "ack") & ~_flag("", "syn") & ~_flag(_OTHER, "syn")
    no_probe = pl.min_horizontal("ipkt", f"{_OTHER}ipkt") > _PROBE_PACKETS
    lower_port_answers = pl.when(col("sp") != col("dp")).then(col("sp") > col("dp"))
    evidence = [
        _only_first(lambda side: _flag(side, "syn") & ~_flag(side, "ack")),
        pl.when(~no_probe).then(~_only_first(lambda side: _resets(side) & ~_sends_data(_opposite(side)))),
        ~_only_first(_accepts),
        _only_first(lambda side: (col(f"{side}pr") == "icmp") & col(f"{side}dp").is_in(_ECHO_REQUESTS)),
        # In the middle of a long connection, either side may happen to send first.
        pl.when(mid_stream).then(lower_port_answers),
        pl.when(no_probe & ~_flag("", "syn")).then(~_only_first(_from_service)),
        pl.when(col("ts") != col(f"{_OTHER}ts")).then(col("ts") < col(f"{_OTHER}ts")),
    ]
    if "pair_id" in records.columns:
        # Suricata writes the originator's record first.
        evidence.append(pl.when(col("pair_id") == col(f"{_OTHER}pair_id")).then(True))
    evidence += [~_only_first(_sized_like_resets), pl.when(col("pr") != "icmp").then(lower_port_answers)]
    return pl.coalesce(*evidence, True)


def _flag(side: str, name: str) -> pl.Expr:
    return (has(col(f"{side}flg"), name) & (col(f"{side}pr") == "tcp")).fill_null(False)


def _resets(side: str) -> pl.Expr:
    return _flag(side, "rst") & ~_flag(side, "syn") & ~_flag(side, "psh") & ~_flag(side, "fin")


def _sends_data(side: str) -> pl.Expr:
    return _flag(side, "psh") & _flag(side, "ack")


def _accepts(side: str) -> pl.Expr:
    """An originator sends its SYN and its ACK in two packets."""
    return _flag(side, "syn") & _flag(side, "ack") & (col(f"{side}ipkt") == 1)


def _from_service(side: str) -> pl.Expr:
    return (col(f"{side}sp") < _FIRST_USER_PORT) & (col(f"{side}dp") >= _FIRST_USER_PORT)


def _sized_like_resets(side: str) -> pl.Expr:
    """For logs without flags. A SYN nearly always has options, and a reset has none."""
    bare = pl.when(col(f"{side}sa").str.contains(":")).then(60).otherwise(40)
    return (col(f"{side}pr") == "tcp") & (col(f"{side}ibyt") == bare * col(f"{side}ipkt"))


def _only_first(test: Test) -> pl.Expr:
    """True if only the first record passes, false if only the other does, and otherwise null."""
    first, other = test("").fill_null(False), test(_OTHER).fill_null(False)
    return pl.when(first != other).then(first)


def _opposite(side: str) -> str:
    return "" if side else _OTHER


def _side_by_side(records: pl.DataFrame, first: np.ndarray, second: np.ndarray) -> pl.DataFrame:
    return records[first].hstack(records[second].rename(lambda name: _OTHER + name))


def _turned(records: pl.DataFrame, rows: pl.Expr, swaps: tuple[tuple[str, str], ...] = _SWAPS) -> pl.DataFrame:
    both_ways = (*swaps, *((b, a) for a, b in swaps))
    turning = _evaluated(records, rows)
    if not turning.any():
        return records
    return records.with_columns(pl.when(turning).then(b).otherwise(a).alias(a) for a, b in both_ways)


def _evaluated(records: pl.DataFrame, test: pl.Expr) -> pl.Series:
    """The tests ask for the same flags over and over. Only a lazy query works each out once."""
    return records.lazy().select(test).collect().to_series()
