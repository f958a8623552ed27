"""Where an address lies, and keys that stand for addresses."""

from enum import IntEnum

import numpy as np
import polars as pl

from fedids.flows.context.behaviour.kernels import hash_texts

# 224.0.0.0/4, 255.255.255.255 and ff00::/8, as sensors spell them.
_MULTICAST = r"^(22[4-9]\.|23[0-9]\.|255\.255\.255\.255$|[fF]{2}[0-9a-fA-F]{2}:)"


class Place(IntEnum):
    OUTSIDE = 0
    INSIDE = 1
    MULTICAST = 2


def is_multicast(addresses: pl.Series) -> pl.Series:
    return addresses.str.contains(_MULTICAST).fill_null(False)


def keys_of(addresses: pl.Series) -> np.ndarray:
    """Keys are stored, so they cannot be Polars's own hashes, which change with its version."""
    keys, text = np.empty(len(addresses), np.uint64), addresses.str.join("").cast(pl.Binary).item()
    lengths = addresses.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    hash_texts(np.frombuffer(text, np.uint8), lengths, keys)
    return mixed(keys, 0)


def mixed(keys: np.ndarray, more: np.ndarray | int) -> np.ndarray:
    """One key for each pair of values, with its bits well stirred (the finaliser of SplitMix64)."""
    keys = keys * np.uint64(0x9E3779B97F4A7C15) + np.asarray(more).astype(np.uint64)
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> 31)
