"""Telling whether a saved split was made for this data."""

import zlib
from typing import TypedDict

import numpy as np

from fedids.flows.table import Flows

_STAMPED_ROWS = 1024


class Stamp(TypedDict):
    """What tells one data set from another, whichever classes and features are used."""

    rows: int
    # A checksum of each field over some rows.
    fields: dict[str, int]


def stamp_of(flows: Flows) -> Stamp:
    values = flows.take(np.linspace(0, len(flows) - 1, _STAMPED_ROWS).astype(int))
    # A word's number depends on which other words were read.
    numeric = {field.name: i for i, field in enumerate(flows.fields) if field.vocabulary is None}
    varied = {name: np.nan_to_num(values[:, i]) for name, i in numeric.items() if len(np.unique(values[:, i])) > 1}
    return {"rows": len(flows), "fields": {name: zlib.crc32(column.tobytes()) for name, column in varied.items()}}


def other_data(saved: Stamp | None, found: Stamp) -> str:
    """Why the data that was found is not what the split was made for, or "" if it is."""
    if saved is None:
        return ""
    if saved["rows"] != found["rows"]:
        return f"it was made for {saved['rows']:,} rows, and there are {found['rows']:,}. Give the same data."
    # A later fedids may read a field or two otherwise, so most must differ.
    differ = [saved["fields"][name] != value for name, value in found["fields"].items() if name in saved["fields"]]
    if 2 * sum(differ) > len(differ) or (saved["fields"] and not differ):
        return "it was made for other rows, or for these in another order. Give the same data."
    return ""
