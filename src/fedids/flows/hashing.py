"""Hashes of 64 bits that may be stored. Polars' own cannot be, since they change with its version."""

import numpy as np
import polars as pl

from fedids.compiling import compiled

# SplitMix64's step.
STEP = np.uint64(0x9E3779B97F4A7C15)


def keys_of(texts: pl.Series) -> np.ndarray:
    """A missing text has the key of an empty one."""
    keys, joined = np.empty(len(texts), np.uint64), texts.str.join("").cast(pl.Binary).item()
    lengths = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    _hash_texts(np.frombuffer(joined, np.uint8), lengths, keys)
    return mixed(keys, 0)


def mixed(keys: np.ndarray, more: np.ndarray | int) -> np.ndarray:
    """One key for each pair of values."""
    return stirred(keys * STEP + np.asarray(more).astype(np.uint64))


def stirred(keys: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64, after which each bit depends on all."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> 31)


@compiled
def _hash_texts(text: np.ndarray, lengths: np.ndarray, keys: np.ndarray) -> None:
    """FNV-1a of each of the texts, which lie end to end."""
    start = 0
    for i in range(len(keys)):
        key = np.uint64(0xCBF29CE484222325)
        for j in range(start, start + lengths[i]):
            key = (key ^ np.uint64(text[j])) * np.uint64(0x100000001B3)
        keys[i] = key
        start += lengths[i]
