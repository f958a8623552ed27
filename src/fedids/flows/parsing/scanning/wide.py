"""Steps of compiled loops that take many bytes of a text at once. Numba has no words for them, so they are in LLVM's.

A text is given as its address and its size, since Numba counts references to an array at each call, which costs more
than the step. It must have at least WIDE bytes. The wide steps stop at its end.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fedids.compiling import compiled

Text = tuple[int, int]
WIDE = 64
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_WORD, _BYTES = ir.IntType(64), ir.VectorType(ir.IntType(8), WIDE)


def text_of(content: bytes) -> Text:
    """It holds for as long as `content` is kept."""
    assert len(content) >= WIDE
    return np.frombuffer(content, np.uint8).ctypes.data, len(content)


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


@intrinsic
def _one(typing: Any, address: Any) -> Any:
    return types.uint8(types.int64), lambda _, builder, __, given: _load(builder, given[0], ir.IntType(8))


@intrinsic
def _eight(typing: Any, address: Any) -> Any:
    return types.uint64(types.int64), lambda _, builder, __, given: _load(builder, given[0], _WORD)


@intrinsic
def _equal(typing: Any, address: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        one = builder.insert_element(_BYTES(ir.Undefined), given[1], _WORD(0))
        every = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), WIDE)(None))
        return builder.bitcast(builder.icmp_unsigned("==", _load(builder, given[0], _BYTES), every), _WORD)

    return types.uint64(types.int64, types.uint8), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Its place, or 64 if there is none."""
    return types.int64(types.uint64), lambda _, builder, __, given: builder.cttz(given[0], ir.IntType(1)(0))


@compiled
def byte_at(text: Text, at: int) -> np.uint8:
    """The caller stops at the line end with which the text ends."""
    return _one(text[0] + at)


@compiled
def places_of(text: Text, start: int, byte: int) -> np.uint64:
    """A bit for each of the WIDE bytes from `start` on, which is set where `byte` stands."""
    address, length = text
    at = start if start < length - WIDE else length - WIDE
    return _equal(address + at, byte) >> np.uint64(start - at)


@compiled
def word_at(text: Text, start: int, stop: int) -> np.uint64:
    """Up to eight bytes as one number, the first in its lowest bits."""
    address, length = text
    at = start if start < length - 8 else length - 8
    size = stop - start if stop - start < 8 else 8
    return _eight(address + at) >> np.uint64(8 * (start - at)) & _MASKS[np.uint64(size)]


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
