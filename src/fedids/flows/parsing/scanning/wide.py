"""Steps of compiled loops that take many bytes of a text at once.

A text is given as its address and its size, since Numba counts references to an array at each call, which costs more
than the step. It must have at least WIDE bytes. The wide steps stop at its end.
"""

from typing import Any

import numpy as np

from fedids.compiling import compiled
from fedids.compiling.steps import WIDE, equal_bytes, fetch_ahead, number_at

Text = tuple[Any, int]
_AHEAD = 16
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


@compiled
def text_of(content: np.ndarray) -> Text:
    return np.int64(content.ctypes.data), len(content)


@compiled
def byte_at(text: Text, at: int) -> np.uint8:
    """The caller stops at the line end with which the text ends."""
    return number_at(text[0] + at, np.uint8)


@compiled
def fetch_cell(text: Text, spans: np.ndarray, row: int) -> None:
    """Ask early for a cell some rows after this one. The cells of one column lie far apart."""
    if row + _AHEAD < len(spans):
        fetch_ahead(text[0] + spans[row + _AHEAD, 0])
        fetch_ahead(text[0] + spans[row + _AHEAD, 1])


@compiled
def places_of(text: Text, start: int, byte: int) -> np.uint64:
    """A bit for each of the WIDE bytes from `start` on, which is set where `byte` stands."""
    address, length = text
    at = start if start < length - WIDE else length - WIDE
    return equal_bytes(address + at, byte) >> np.uint64(start - at)


@compiled
def word_at(text: Text, start: int, stop: int) -> np.uint64:
    """Up to eight bytes as one number, the first in its lowest bits."""
    address, length = text
    at = start if start < length - 8 else length - 8
    size = stop - start if stop - start < 8 else 8
    return number_at(address + at, np.uint64) >> np.uint64(8 * (start - at)) & _MASKS[np.uint64(size)]


@compiled
def stirred(key: np.uint64) -> np.uint64:
    key *= _ODD
    return key ^ key >> np.uint64(32)


@compiled
def hashed(text: Text, start: int, stop: int, seed: np.uint64) -> np.uint64:
    key = stirred(seed + np.uint64(1))
    while start < stop:
        key = stirred(key ^ word_at(text, start, stop))
        start += 8
    return key


@compiled
def hash_of(content: np.ndarray, size: int, seed: np.uint64) -> int:
    """Of its first bytes, for Python to call."""
    return hashed(text_of(content), 0, size, seed)
