"""Where an address lies."""

from enum import IntEnum

import polars as pl

# 224.0.0.0/4, 255.255.255.255 and ff00::/8, as sensors spell them.
_MULTICAST = r"^(22[4-9]\.|23[0-9]\.|255\.255\.255\.255$|[fF]{2}[0-9a-fA-F]{2}:)"


class Place(IntEnum):
    OUTSIDE = 0
    INSIDE = 1
    MULTICAST = 2


def is_multicast(addresses: pl.Series) -> pl.Series:
    return addresses.str.contains(_MULTICAST).fill_null(False)
