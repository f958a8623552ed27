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
key, community_id           the sensor's own name for the flow, and its Community ID. For scoring only
"""

from functools import lru_cache

import polars as pl

from fedids.flows.addresses import PRIVATE, Network, Ranges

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


def with_sides(about: pl.DataFrame, home: tuple[Network, ...]) -> pl.DataFrame:
    """With whether each end is inside."""
    more = []
    for side in ("src", "dst"):
        if side in about.columns:
            inside = pl.lit(_ranges(home or PRIVATE).contain(about[side]))
            if not home and f"{side}_local" in about.columns:
                inside |= pl.col(f"{side}_local").fill_null(False)
            more.append(inside.alias(f"{side}_inside"))
    return about.with_columns(more)


@lru_cache(maxsize=8)
def _ranges(networks: tuple[Network, ...]) -> Ranges:
    return Ranges(networks)
