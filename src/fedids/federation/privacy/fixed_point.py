"""Arrays as one vector of 64-bit words, which add exactly and so can be masked or encrypted.

A site's words leave enough of their top bits free for every other site's, so a sum cannot overflow.
An array of uint64 is the exception: its learner has packed it, and it is added modulo 2**64.
"""

import hashlib
from collections.abc import Mapping

import numpy as np

WORD = np.dtype("<u8")
_SIGNED = np.dtype("<i8")


def _format(array: np.ndarray) -> tuple[int, int]:
    """Words for each value, and bits after the point."""
    if array.dtype in (np.int64, WORD):
        return 1, 0
    if array.dtype == np.float32 and array.size > 64:
        # A model's update, the only thing that is both long and sent every round.
        return 1, 26
    if array.dtype in (np.float32, np.float64):
        return 6, 96
    raise ValueError(f"{array.dtype} values cannot be summed")


def _bits(sites: int) -> int:
    return 63 - (sites - 1).bit_length()


def limit(array: np.ndarray, sites: int) -> int:
    """Values of this array must be smaller than this in magnitude."""
    limbs, fraction = _format(array)
    return 2 ** (limbs * _bits(sites) - fraction)


def length(arrays: Mapping[str, np.ndarray]) -> int:
    return sum(_format(array)[0] * array.size for array in arrays.values()) + 1


def layout(arrays: Mapping[str, np.ndarray]) -> bytes:
    """The same for two sets of arrays only if their words line up."""
    parts = [(name, array.dtype.str, array.shape) for name, array in sorted(arrays.items())]
    return hashlib.sha256(repr(parts).encode()).digest()


def encode(arrays: Mapping[str, np.ndarray], sites: int) -> np.ndarray:
    """Raises ValueError for a value that is not finite, or too large for a sum over this many sites."""
    words = np.empty(length(arrays), _SIGNED)
    start = 0
    # In a sum, this word counts the sites.
    words[-1] = 1
    for name, array in sorted(arrays.items()):
        limbs, fraction = _format(array)
        if array.dtype == WORD:
            words[start : start + array.size] = array.ravel().view(_SIGNED)
            start += array.size
            continue
        bound = limit(array, sites)
        if not -bound < array.min(initial=0).item() <= array.max(initial=0).item() < bound:
            raise ValueError(f"{name} is not finite, or reaches the limit of {bound:.3g} for {sites} sites")
        rows = words[start : start + limbs * array.size].reshape(limbs, array.size)
        start += rows.size
        rest = array.ravel() if limbs == 1 else array.ravel().astype(np.float64)
        for limb in range(limbs - 1, 0, -1):
            unit = 2.0 ** (limb * _bits(sites) - fraction)
            rows[limb] = whole = np.trunc(rest / unit)
            rest -= whole * unit
        rows[0] = np.rint(rest * 2.0**fraction) if fraction else rest
    return words.view(WORD)


def decode(words: np.ndarray, template: Mapping[str, np.ndarray], sites: int, added: int) -> dict[str, np.ndarray]:
    """The arrays in a sum of `added` vectors. Raises ValueError if a mask is left on it."""
    if words[-1] != added:
        raise ValueError("the sum is garbled")
    arrays = {}
    start = 0
    for name, zeros in sorted(template.items()):
        limbs, fraction = _format(zeros)
        rows = words[start : start + limbs * zeros.size].view(_SIGNED).reshape(limbs, zeros.size)
        start += rows.size
        values = rows[0] * 2.0**-fraction if fraction else rows[0]
        for limb in range(1, limbs):
            values += rows[limb] * 2.0 ** (limb * _bits(sites) - fraction)
        with np.errstate(over="ignore"):
            arrays[name] = values.astype(zeros.dtype).reshape(zeros.shape)
    return arrays
