"""Loops that run within Numba, and in its own cache. They may allocate, and a call costs next to nothing."""

from collections.abc import Callable
from typing import Any

import numba

from fedids.compiling import tell_of_no_cache


def jitted(function: Callable[..., Any]) -> Any:
    """It lets other threads run meanwhile, and divides by zero as NumPy does."""
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:
        tell_of_no_cache()
        return numba.njit(nogil=True, error_model="numpy")(function)
