"""Host context: what a flow's source and destination did in the last minute. Scans and floods show only there."""

import io
import zlib

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import CONTEXT, Field

WINDOW_SECONDS = 60
WINDOW_FLOWS = 65_536
# Sensors write a flow when it times out, some minutes after its end. A flow later than this is out of order.
LATE_SECONDS = 600
# The clock starts again when this many flows in a row are that late, as they are after a wrong timestamp.
RESTART_FLOWS = 32

FIELDS = tuple(
    Field(f"{side}_{name}", CONTEXT, f"{unit} in {WINDOW_SECONDS} s")
    for side, peers in (("src", "destinations"), ("dst", "sources"))
    for name, unit in (("flows", "flows"), (peers, "hosts"), ("ports", "ports"), ("unanswered", "of flows"))
)

# A sort key is a value in the high bits and a position in the low ones: far faster than a stable argsort.
_BITS = 18
_POSITION = (1 << _BITS) - 1
_BLOCK = (1 << _BITS) - WINDOW_FLOWS
# A clock reading is milliseconds in the low bits and restarts in the high ones, so it never goes back.
_TIME_BITS = 44
_TIME = (1 << _TIME_BITS) - 1
_STATE_VERSION = 1
_SCHEMA = pl.Schema(
    {"end": pl.Int64, "src": pl.String, "dst": pl.String, "dst_port": pl.Int32, "answered": pl.Boolean}
    | {"clock": pl.Int64}
)


class HostContext:
    """Counts per host over the flows up to each one. They are the same however the flows are batched."""

    fields = FIELDS
    horizon: float = WINDOW_SECONDS
    columns: tuple[str, ...] = ("end", "src", "dst", "dst_port", "answered")

    def __init__(self) -> None:
        self._window = _with_keys(pl.DataFrame(schema=_SCHEMA))

    def step(self, about: pl.DataFrame) -> np.ndarray:
        """One row of FIELDS for each flow. A count is NaN where the flow lacks what it takes, or is out of order."""
        values = np.empty((len(FIELDS), len(about)), np.float32)
        for first in range(0, len(about), _BLOCK):
            values[:, first : first + _BLOCK] = self._block(about.slice(first, _BLOCK))
        return values.T

    def state(self) -> bytes:
        # Addresses are stored and their hashes are not, since those change with the version of Polars.
        buffer = io.BytesIO()
        self._window.select(_SCHEMA.names()).write_ipc_stream(buffer, compression="lz4")
        return _heading(buffer.getvalue()) + b"\n" + buffer.getvalue()

    def dump(self) -> list[memoryview]:
        return [memoryview(self.state())]

    def load(self, state: bytes | memoryview) -> None:
        heading, _, content = bytes(state).partition(b"\n")
        if heading != _heading(content):
            raise InputError("The stored host context is damaged or from a newer fedids. Upgrade, or start afresh.")
        self._window = _with_keys(pl.read_ipc_stream(content))

    def _block(self, about: pl.DataFrame) -> np.ndarray:
        new, held = _columns(about), len(self._window)
        ends = new["end"].to_numpy()
        clock = _clock(ends, self._window.tail(RESTART_FLOWS))
        flows = pl.concat([self._window, _with_keys(new.with_columns(clock=clock))], rechunk=True)
        clocks = flows["clock"].to_numpy()
        # Only the windows of the new flows matter, so the held ones share the first new flow's.
        oldest = np.searchsorted(clocks, clock - WINDOW_SECONDS * 1000, side="right")
        oldest = np.maximum(oldest, np.arange(held, len(flows)) - WINDOW_FLOWS + 1)
        oldest = np.concatenate([np.zeros(held, np.int64), oldest])

        src, dst = flows["src_key"].to_numpy(), flows["dst_key"].to_numpy()
        ports = flows["dst_port"].fill_null(0).to_numpy().astype(np.int64) << _BITS
        unanswered = ~flows["answered"].fill_null(True).to_numpy()
        values = np.empty((2, 4, len(flows)), np.float32)
        _count(src, dst, ports, unanswered, oldest, held, values[0])
        _count(dst, src, ports, unanswered, oldest, held, values[1])
        values = values[:, :, held:]

        for name, part in (
            ("src", values[0]),
            ("dst", values[1]),
            ("dst_port", values[:, 2]),
            ("answered", values[:, 3]),
        ):
            if new[name].has_nulls():
                part[..., new[name].is_null().to_numpy()] = np.nan
        values[..., (ends == 0) | ((clock & _TIME) - ends > LATE_SECONDS * 1000)] = np.nan

        kept = flows.tail(max(len(flows) - int(oldest[-1]), RESTART_FLOWS))
        self._window = kept.with_columns(pl.col("clock") - (int(clock[-1]) & ~_TIME))
        return values.reshape(len(FIELDS), -1)


def in_time_order(about: pl.DataFrame) -> bool:
    """Whether a whole table is close enough to the order of flow end for its host context to mean anything.

    In a shuffled, reversed or class-sorted table the counts follow the row's position, so do not train on them.
    """
    ends = about.select("end")[telling_rows(len(about))].select(_milliseconds()).to_series().to_numpy()
    ends = ends[ends > 0]
    if not len(ends):
        return False
    behind = (_clock(ends, pl.DataFrame(schema=_SCHEMA)) & _TIME) - ends
    limit = np.clip(np.ptp(ends) // 4, 2 * WINDOW_SECONDS * 1000, LATE_SECONDS * 1000)
    return bool(np.mean(behind > limit) < 0.25)


def telling_rows(rows: int) -> np.ndarray:
    """Those by which the order of a table is judged."""
    return np.arange(0, rows, rows // _BLOCK + 1)


def _heading(content: bytes) -> bytes:
    return f"fedids host context {_STATE_VERSION} {zlib.crc32(content):08x}".encode()


def _milliseconds() -> pl.Expr:
    """The flow's end as a whole number, with 0 for none."""
    return (pl.col("end").cast(pl.Float64) * 1000).clip(1, _TIME // 2).cast(pl.Int64, strict=False).fill_null(0)


def _columns(about: pl.DataFrame) -> pl.DataFrame:
    others = (
        (pl.col(name) if name in about else pl.lit(None)).cast(_SCHEMA[name], strict=False).alias(name)
        for name in ("src", "dst", "dst_port", "answered")
    )
    return about.select(_milliseconds(), *others)


def _with_keys(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.with_columns(
        (flows[name].hash().reinterpret(signed=True) & ~_POSITION).alias(f"{name}_key") for name in ("src", "dst")
    )


def _clock(ends: np.ndarray, before: pl.DataFrame) -> np.ndarray:
    """The latest end so far, counted afresh from each point where the log's times fall far back and stay there."""
    last = before["clock"].to_numpy()[-1] if len(before) else 0
    padded = pl.Series(np.concatenate([[0], before["end"].to_numpy(), ends]))
    recent = padded.rolling_max(RESTART_FLOWS, min_samples=1).to_numpy()[len(before) :]
    restarts = np.cumsum(np.diff(recent) < -LATE_SECONDS * 1000)
    return np.maximum(np.maximum.accumulate(restarts << _TIME_BITS | recent[1:]), last)


def _count(
    hosts: np.ndarray,
    peers: np.ndarray,
    ports: np.ndarray,
    unanswered: np.ndarray,
    oldest: np.ndarray,
    held: int,
    out: np.ndarray,
) -> None:
    """Fill `out` with each new flow's four counts over its host's flows from `oldest` to itself."""
    keys = hosts | np.arange(len(hosts))
    if len(hosts) < 2 * held:
        # A small batch needs only the history of its own hosts. Letting a few others through does no harm.
        slots = (hosts >> _BITS) & _POSITION
        wanted = np.zeros(1 << _BITS, bool)
        wanted[slots[held:]] = True
        keys = keys[wanted[slots]]
    keys.sort()
    # From here on the flows are ordered by host, so each window is the run from `first` to the flow itself.
    rows = keys & _POSITION
    places = np.arange(len(keys))
    first = np.searchsorted(keys, keys - rows + oldest[rows])
    expiry = np.bincount(first, minlength=len(keys)).cumsum()
    flows = places - first + 1
    total = np.concatenate([[0], unanswered[rows].cumsum()])
    out[0][rows] = flows
    out[1][rows] = _distinct(peers[rows], places, expiry)
    out[2][rows] = _distinct(ports[rows], places, expiry)
    out[3][rows] = (total[1:] - total[first]) / flows


def _distinct(keys: np.ndarray, places: np.ndarray, expiry: np.ndarray) -> np.ndarray:
    """Each flow stands for its value until the value comes again or the flow leaves the window."""
    keys |= places
    keys.sort()
    order = keys & _POSITION
    stop = expiry[order]
    np.minimum(stop[:-1], order[1:], out=stop[:-1], where=(keys[:-1] ^ keys[1:]).view(np.uint64) <= _POSITION)
    return (1 - np.bincount(stop, minlength=len(keys) + 1)[:-1]).cumsum()
