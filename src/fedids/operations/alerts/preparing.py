"""Flows above the threshold in the one shape that grouping reads, whatever the sensor gave."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fedids.detection import ranking
from fedids.fields import BEHAVIOUR, Field

# A weight of 1, as the whole number that is summed.
WEIGHT_UNIT = 2**24
_HEAVIEST = 1e9
_LAST_SECOND = 200_000_000_000
_LONGEST_TEXT = 255
_TEXTS = ("log", "src", "dst", "proto", "name", "key", "community_id")
_WHOLE = ("row", "src_port", "dst_port", "sent", "received", "users", "calls")
_KINDS: dict[str, type[pl.DataType]] = {"start": pl.Float64, "end": pl.Float64, "handshake": pl.Boolean}
_KINDS |= dict.fromkeys(_TEXTS, pl.String) | dict.fromkeys(_WHOLE, pl.Int64)
# Columns that `Flows.about` calls otherwise.
_ABOUT = {"sent": "src_bytes", "received": "dst_bytes"}
# Behaviour fields that the evidence quotes.
_QUOTED = {"dst_users": "users", "flows": "calls"}


def prepared(flows: pl.DataFrame, values: np.ndarray, fields: Sequence[Field], threshold: float) -> pl.DataFrame:
    """Every column of a Flow, those of the ranking, `users` and `calls`. `values` has one row for each flow."""
    # Series rather than expressions: a follower's batch has a few flows, and planning a query would cost most.
    columns = {series.name: series for series in flows}
    for place, field in enumerate(fields):
        if field.group == BEHAVIOUR and field.name in _QUOTED:
            columns[_QUOTED[field.name]] = pl.Series(values[:, place]).round()
    if "users" in columns and "in_company" in columns:
        columns["users"] = columns["users"].set(~columns["in_company"], None)
    for name, kind in _KINDS.items():
        given = columns.get(_ABOUT.get(name, name))
        columns[name] = pl.Series(dtype=kind).clear(len(flows)) if given is None else given.cast(kind, strict=False)
    start, end = (pl.col(name).fill_nan(None).clip(0, _LAST_SECOND) for name in ("start", "end"))
    weight = pl.col("weight").cast(pl.Float64).clip(0, _HEAVIEST) * WEIGHT_UNIT
    return ranking.ranked(pl.DataFrame(columns), values, fields, threshold).with_columns(
        pl.col("actor", "topic", *_TEXTS).str.slice(0, _LONGEST_TEXT),
        pl.col("handshake").fill_null(False),
        start=pl.coalesce(start, end),
        end=pl.coalesce(end, start),
        weight=weight.round().cast(pl.Int64),
    )
