"""The little that behaviour needs to know of a flow, in one form for every sensor and for planted flows."""

import numpy as np
import polars as pl

from fedids.flows.context.behaviour.addresses import Place, is_multicast
from fedids.flows.context.behaviour.services import Service, Transport, service_of
from fedids.flows.hashing import keys_of

# `sent` and `received` are IP bytes, and `packets` those sent. They and `failed` are NaN where the sensor cannot tell.
EVENT = np.dtype(
    [
        *((name, np.uint64) for name in ("src", "dst")),
        *((name, np.float64) for name in ("start", "end")),
        *((name, np.float32) for name in ("sent", "received", "packets", "failed")),
        ("port", np.uint16),
        *((name, np.uint8) for name in ("transport", "src_place", "dst_place")),
    ],
    align=True,
)
_MEASURES = {"sent": "src_bytes", "received": "dst_bytes", "packets": "src_packets", "failed": "failed"}
_TYPES = {
    **dict.fromkeys(("src", "dst", "proto"), pl.String),
    **dict.fromkeys(("start", "end"), pl.Float64),
    **dict.fromkeys(("src_port", "dst_port"), pl.UInt16),
    **dict.fromkeys(("handshake", "src_inside", "dst_inside"), pl.Boolean),
    **dict.fromkeys(_MEASURES.values(), pl.Float32),
}
COLUMNS = tuple(_TYPES)
_LAST_SECOND = 2**32 - 1
# Unreachable, time exceeded, and IPv6's talk between neighbours. Zeek gives the type as the source port.
_ICMP_NOTICES = (1, 3, 11, 130, 131, 132, 133, 134, 135, 136, 143)


def events_of(about: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are calls from one host to another at a known time, and an EVENT for each of those."""
    flows = about.select(
        (pl.col(name) if name in about else pl.repeat(None, pl.len())).cast(kind, strict=False).alias(name)
        for name, kind in _TYPES.items()
    )
    whole = pl.col("src").is_not_null() & pl.col("dst").is_not_null() & pl.col("end").is_between(0, _LAST_SECOND)
    flows = flows.with_row_index("row").filter(whole)
    rows, events = flows["row"].to_numpy(), _events(flows)
    replies = _is_reply(flows, events)
    return (rows[~replies], events.compress(~replies)) if replies.any() else (rows, events)


def _events(flows: pl.DataFrame) -> np.ndarray:
    events = np.zeros(len(flows), EVENT)
    for side in ("src", "dst"):
        events[side] = keys_of(flows[side])
    events["src_place"] = flows["src_inside"].fill_null(False).to_numpy()
    events["dst_place"] = flows["dst_inside"].fill_null(False).to_numpy()
    events["dst_place"][is_multicast(flows["dst"]).to_numpy()] = Place.MULTICAST
    events["end"] = flows["end"].to_numpy()
    events["start"] = np.fmin(flows["start"].to_numpy(), events["end"]).clip(min=0)
    for name, column in _MEASURES.items():
        events[name] = flows[column].clip(0, 1e15).to_numpy()
    # Every flow has a first packet. With none from the source, the sensor lost that direction.
    for name in ("sent", "packets"):
        events[name][events[name] == 0] = np.nan
    events["transport"] = flows.select(_transport()).to_series().to_numpy()
    events["port"] = flows["dst_port"].fill_null(0).to_numpy() * (events["transport"] < Transport.ICMP)
    return events


def _transport() -> pl.Expr:
    proto = pl.col("proto").fill_null("tcp")
    return (
        pl.when(proto == "tcp")
        .then(Transport.TCP.value)
        .when(proto == "udp")
        .then(Transport.UDP.value)
        .when(proto.str.contains("icmp", literal=True))
        .then(Transport.ICMP.value)
        .otherwise(Transport.OTHER.value)
    )


def _is_reply(flows: pl.DataFrame, events: np.ndarray) -> np.ndarray:
    """A server's half of an exchange, logged as a flow of its own.

    NetFlow logs every reply so, and other sensors do when they miss the request. Such flows would make each server
    look like a scanner of its clients' ports.
    """
    transport, src_port = events["transport"], flows["src_port"].fill_null(0).to_numpy()
    from_service = (service_of(transport, src_port) < Service.UNKNOWN) | ((src_port > 0) & (src_port < 1024))
    to_client = (service_of(transport, events["port"]) >= Service.UNKNOWN) & (events["port"] >= 1024)
    # A source that was seen to open a TCP connection is a caller, whichever port it chose.
    opened = (transport == Transport.TCP) & (flows["handshake"].fill_null(False).to_numpy() | (events["failed"] == 1))
    notice = (transport == Transport.ICMP) & np.isin(src_port, _ICMP_NOTICES)
    return (from_service & to_client & ~opened) | notice
