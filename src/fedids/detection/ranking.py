"""The policy for alerts: which flows are one behaviour, and how much of a person's attention it deserves."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from fedids.fields import Field
from fedids.flows.context.behaviour.addresses import Place
from fedids.flows.context.behaviour.fields import FIELDS
from fedids.flows.context.behaviour.services import Service
from fedids.flows.planting.classes import (
    BEACONING,
    EXFILTRATION,
    FLOOD,
    GUESSING,
    LATERAL,
    SCAN,
    SPAM,
    SWEEP,
)

# A behaviour that has been silent for this long is over. If it comes back, that is a new alert.
QUIET_SECONDS = 24 * 3600
# The least priority of each.
SEVERITIES = {"high": 100, "medium": 10, "low": 0}
# The `actor` of what comes from too many outside hosts to name.
INTERNET = "internet"
# Flows that agree in all of these are one behaviour.
KEY = ("actor", "kind", "topic")

# An alert's `scope` says who acts. Under a detector without behaviour fields, nobody can tell.
UNKNOWN = ""
INSIDE = "inside"
# An inside host that keeps calling a usual port, as much harmless software does too.
POLLING = "polling"
# An outside host that persists, and outside hosts that flood.
OUTSIDE, FLOODED = "outside", "flooded"
# The scanning that every public address gets.
NOISE = "noise"

# For each scope, pairs of evidence and the priority that it earns.
_SCALES = {
    INSIDE: ((0, 1), (4, 10), (6, 100), (24, 1000)),
    POLLING: ((0, 1), (5.5, 10), (10.5, 100), (28.5, 1000)),
    FLOODED: ((0, 1), (5, 10), (9, 100), (27, 1000)),
    OUTSIDE: ((0, 1), (4.5, 10), (24.5, 20)),
    NOISE: ((0, 0.1), (40, 0.9)),
}
# An outside host gets an alert of its own once a conversation has this many flows in a day, and most are accepted.
PERSISTENT_FLOWS = 100
# So many hosts, ports or flows are no accident.
_MANY = 50
# A conversation of fewer flows is a mere probe.
_BRIEF_FLOWS = 10
# No beacon makes so many flows a second, or sends so much in each.
_FLOOD_RATE, _BULKY_BYTES = 10, 100_000


def ranked(flows: pl.DataFrame, values: np.ndarray, fields: Sequence[Field], threshold: float) -> pl.DataFrame:
    """Add `actor`, `topic`, `scope` and `weight` to flows above the threshold, and settle their `kind`.

    `flows` has src, dst, kind and margin. `values` has one row of `fields` for each of them.
    """
    margin = pl.col("margin").cast(pl.Float64)
    if not set(FIELDS) <= set(fields):
        return flows.with_columns(actor="src", topic=pl.lit(""), scope=pl.lit(UNKNOWN), weight=margin - threshold)
    read = {name for rule in (_kind(), _scope(), _actor(), _topic()) for name in rule.meta.root_names()}
    columns = {field.name: values[:, fields.index(field)].copy() for field in FIELDS if field.name in read}
    known = pl.DataFrame(columns, nan_to_null=True)
    known = known.with_columns(flows["src"], flows["dst"], flows["kind"].cast(pl.String))
    known = known.with_columns(kind=_kind()).with_columns(scope=_scope())
    kind = pl.when(pl.col("scope") == NOISE).then(pl.lit(SCAN)).otherwise("kind")
    settled = known.select("scope", actor=_actor(), kind=kind, topic=_topic())
    return flows.with_columns(*settled, weight=margin.exp().log1p())


def priority(scope: str, weight: float, margin: float) -> float:
    """From the sum of an alert's weights, and its highest margin."""
    if scope == UNKNOWN:
        return weight
    # The surest flow counts most, and then how long the behaviour went on.
    evidence = margin + math.log1p(weight) / 4
    steps, priorities = zip(*_SCALES[scope], strict=True)
    return float(np.interp(evidence, steps, priorities))


def severity(priority: float) -> str:
    return next(name for name, least in SEVERITIES.items() if priority >= least)


@cache
def _kind() -> pl.Expr:
    """Some flows of a scan or a sweep look like other attacks. They must not become alerts of their own."""
    kind, port, brief = pl.col("kind"), pl.col("port_kind"), pl.col("flows") < _BRIEF_FLOWS
    outward, failing = pl.col("dst_place") == Place.OUTSIDE.value, pl.col("port_failed") > 0.5
    # On a usual port, a long conversation beside a sweep may well be the controller.
    part_of_it = ((kind == BEACONING) & (port > Service.PROXY.value)) | (brief & (kind != EXFILTRATION))
    no_spam = (kind == SPAM) & ~(outward & (port == Service.MAIL.value))
    no_spread = (kind == LATERAL) & (outward | failing)
    in_sweep = part_of_it & (kind != SPAM) & failing & (pl.col("port_hosts_hour") >= _MANY)
    in_scan = part_of_it & (pl.col("host_ports_hour") >= _MANY)
    # A flow that arrives during a fast scan shares its busy destination, and nothing else.
    few = pl.max_horizontal("flows_minute", "dst_sources_minute", "packet_rate") < _MANY
    no_flood = (kind == FLOOD) & few & (pl.col("src_inside") == 0)
    return (
        pl.when(in_scan | no_flood)
        .then(pl.lit(SCAN))
        .when(in_sweep | no_spam | no_spread)
        .then(pl.lit(SWEEP))
        .when(kind == BEACONING)
        .then(_kind_of_calls())
        .otherwise(kind)
    )


def _kind_of_calls() -> pl.Expr:
    """Floods, uploads and guessing also repeat one call, and look like beacons until there is enough of them."""
    flows = pl.col("flows")
    rushing = (flows >= _BRIEF_FLOWS) & (flows > _FLOOD_RATE * pl.col("age"))
    bulky = (pl.col("upload") > 0.9) & (pl.col("sent_day") > _BULKY_BYTES * flows)
    logging_in = (pl.col("port_kind") == Service.LOGIN.value) & (pl.col("failed") < 0.9)
    return (
        pl.when(bulky)
        .then(pl.lit(EXFILTRATION))
        .when(logging_in)
        .then(pl.lit(GUESSING))
        .when(rushing)
        .then(pl.lit(FLOOD))
        .otherwise(pl.lit(BEACONING))
    )


@cache
def _scope() -> pl.Expr:
    kind, inside = pl.col("kind"), pl.col("src_inside") == 1
    accepted = pl.col("failed").fill_null(0) <= 0.5
    persistent = (pl.col("flows") >= PERSISTENT_FLOWS) & accepted & ~kind.is_in([SCAN, SWEEP])
    return (
        pl.when(inside & (kind == BEACONING) & (pl.col("port_kind") <= Service.PROXY.value))
        .then(pl.lit(POLLING))
        .when(inside)
        .then(pl.lit(INSIDE))
        .when(kind == FLOOD)
        .then(pl.lit(FLOODED))
        .when(persistent | (kind == EXFILTRATION))
        .then(pl.lit(OUTSIDE))
        .otherwise(pl.lit(NOISE))
    )


@cache
def _actor() -> pl.Expr:
    one_of_many = (pl.col("scope") == FLOODED) & (pl.col("flows_minute") < pl.col("dst_flows_minute") / 10)
    return pl.when(one_of_many | (pl.col("scope") == NOISE)).then(pl.lit(INTERNET)).otherwise("src")


@cache
def _topic() -> pl.Expr:
    """What parts two behaviours of one source and kind.

    Scanning and guessing move from victim to victim, and malware on odd ports from controller to controller. But calls
    to a usual port may be harmless, and then must not swallow a real beacon to another destination.
    """
    aimed = (pl.col("scope") == POLLING) | pl.col("kind").is_in([FLOOD, EXFILTRATION])
    inward = (pl.col("kind") == BEACONING) & (pl.col("dst_place") == Place.INSIDE.value) & (pl.col("scope") == INSIDE)
    return (
        pl.when(aimed & (pl.col("scope") != NOISE))
        .then("dst")
        .when(inward)
        .then(pl.lit("inward"))
        .otherwise(pl.lit(""))
    )
