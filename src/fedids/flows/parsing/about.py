"""The columns of `Flows.about`. They mean the same for every sensor, and a source has those that it can give.

start, end                  seconds since 1970
src, dst                    the originator's address and the responder's; likewise src_port and dst_port
proto                       tcp, udp, icmp or another word
src_packets, dst_packets    what each side sent; likewise src_bytes and dst_bytes, counted at the IP layer,
                            and src_payload and dst_payload, counted without headers
answered                    the responder sent anything, if only a refusal
handshake                   a TCP connection was opened, and the responder then sent data or closed it
failed                      TCP: refused, or a SYN without an answer. Other protocols: not answered
src_local, dst_local        the sensor marks that end as local
src_inside, dst_inside      in the home networks; without any, in a private range or marked as local.
                            In scoring, only for a detector of behaviour
src_key, src_multicast      what behaviour makes of the address; likewise for dst. Only in scoring a long log
key, community_id           the sensor's own name for the flow, and its Community ID. For scoring only
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import polars as pl

from fedids.flows.addresses import PRIVATE, Network, Ranges
from fedids.flows.context.behaviour.addresses import identified
from fedids.flows.parsing.cells import by_code

# Text that differs from flow to flow. A training table does without these, to save memory.
KEYS = ("key", "community_id")
# And scoring does without these.
UNSCORED = ("src_payload", "dst_payload")
_COUNTS = {"src_packets": "src_packets", "dst_packets": "dst_packets"}
_COUNTS |= {"src_bytes": "src_ip_bytes", "dst_bytes": "dst_ip_bytes"}
_LONGEST_SECONDS = 1e9


def described_by(declared: dict[str, pl.Expr], shared: dict[str, pl.Expr], keys: bool) -> dict[str, pl.Expr]:
    """What a format declares, with what follows from its shared quantities."""
    about = {name: value for name, value in declared.items() if keys or name not in KEYS}
    if "start" in about:
        seconds = shared.get("duration", pl.lit(0.0))
        about["end"] = about["start"] + pl.when(seconds.is_between(0, _LONGEST_SECONDS)).then(seconds).otherwise(0)
    if "protocol" in shared:
        about["proto"] = shared["protocol"]
    if "dst_packets" in shared:
        about.setdefault("answered", shared["dst_packets"] > 0)
    if "src" in about:
        about |= {name: shared[quantity] for name, quantity in _COUNTS.items() if quantity in shared}
    for name, value in about.items():
        if name in ("src", "dst"):
            about[name] = value.str.strip_chars()
        elif name.endswith("_port"):
            about[name] = value.cast(pl.Int32, strict=False)
        elif name.endswith(("_packets", "_bytes", "_payload")):
            about[name] = value.cast(pl.Int64, strict=False)
    return about


def completed(about: pl.DataFrame) -> pl.DataFrame:
    """With the outcomes that follow from the other columns."""
    more = []
    if "proto" in about.columns and "answered" in about.columns:
        if_tcp = pl.col("failed") if "failed" in about.columns else ~pl.col("answered")
        more.append(pl.when(pl.col("proto") == "tcp").then(if_tcp).otherwise(~pl.col("answered")).alias("failed"))
    if "handshake" in about.columns:
        more.append(pl.col("handshake").fill_null(False))
    return about.with_columns(more)


def with_sides(
    about: pl.DataFrame, home: tuple[Network, ...], codes: Mapping[str, np.ndarray | None], keys: bool
) -> pl.DataFrame:
    """With whether each end in `codes` is inside. With `keys`, an end that has codes also gets what behaviour needs."""
    more = []
    for side, own in codes.items():
        addresses = about[side] if own is None else by_code(about[side], own)
        found = {"inside": _ranges(home or PRIVATE).contain(addresses)}
        if own is not None and keys:
            found |= identified(addresses)
        columns = pl.DataFrame(found) if own is None else pl.DataFrame(found)[own]
        if not home and f"{side}_local" in about.columns:
            columns = columns.with_columns(columns["inside"] | about[f"{side}_local"].fill_null(False))
        more += [column.alias(f"{side}_{column.name}") for column in columns]
    return about.with_columns(more)


@lru_cache(maxsize=8)
def _ranges(networks: tuple[Network, ...]) -> Ranges:
    return Ranges(networks)
