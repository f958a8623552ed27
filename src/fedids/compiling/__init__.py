"""Loops that Numba compiles once, and that later commands run without it.

Importing Numba and loading from its cache takes longer than scoring a small file. So a loop is compiled as a plain C
function (building.py), whose machine code is kept on disk (keeping.py) and loaded by LLVM alone.

Such a loop takes numbers and contiguous arrays, gives up to two whole numbers, allocates nothing and raises nothing.
Training needs more than that, and uses jit.py.
"""

import ctypes
import logging
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

import numpy as np

# An array's type and its number of dimensions. A number has none.
Kind = tuple[np.dtype, int]
_LOADING = threading.Lock()
_NUMBERS: dict[type, Kind] = {each: (np.dtype(each), 0) for each in (bool, int, np.int64, np.uint64)}
log = logging.getLogger("fedids")


class Loop:
    """Other threads run meanwhile, and it divides by zero as NumPy does. Loops may call each other freely."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._loaded: dict[tuple[Kind, ...], Callable[..., None]] = {}

    @property
    def results(self) -> int:
        """How many whole numbers it gives, by its annotation."""
        given = self.function.__annotations__["return"]
        return 0 if given is None else len(get_args(given)) or 1

    def __call__(self, *arguments: Any) -> Any:
        # Each array goes as its address and its shape, and the results come back in the words after the last argument.
        kinds: list[Kind] = []
        words: list[int] = []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                if not argument.flags.c_contiguous:
                    raise ValueError(f"{self.function.__name__} takes only contiguous arrays")
                kinds.append((argument.dtype, argument.ndim))
                words += argument.ctypes.data, *argument.shape
            else:
                kinds.append(_NUMBERS[type(argument)])
                words.append(int(argument))
        results = self.results
        block = (ctypes.c_int64 * (len(words) + results))(*words)
        (self._loaded.get(tuple(kinds)) or self._load(tuple(kinds)))(block)
        return None if not results else block[-1] if results == 1 else tuple(block[-results:])

    def _load(self, kinds: tuple[Kind, ...]) -> Callable[..., None]:
        from fedids.compiling import keeping

        with _LOADING:
            if kinds not in self._loaded:
                self._loaded[kinds] = keeping.loaded(self, kinds)
        return self._loaded[kinds]


class Intrinsic:
    """A step of a loop that Numba has no words for. `function` is as `numba.extending.intrinsic` takes it."""

    def __init__(self, function: Any) -> None:
        self.function = function


def compiled(function: Callable[..., Any]) -> Any:
    return Loop(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    return Intrinsic(function)


@cache
def tell_of_no_cache() -> None:
    log.warning("Compiled code cannot be kept, so each start takes seconds. Set NUMBA_CACHE_DIR to a writable folder.")
