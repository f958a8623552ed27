"""How fedids uses the machine: one single-threaded compiled function per core, and a compilation cache on disk."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

# A call then runs on the thread that makes it, so sites on different threads run side by side.
jax.config.update("jax_cpu_enable_async_dispatch", False)

if not jax.config.values["jax_compilation_cache_dir"]:
    _cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "fedids"
    jax.config.update("jax_compilation_cache_dir", str(_cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

# Splitting one small product or loop over threads costs more than it gains, and would tie results to the core count.
_OPTIONS = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
    # Lets a loop update its weights in place.
    "xla_cpu_copy_insertion_use_region_analysis": True,
}


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=_OPTIONS, **options)


def buffer(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An uncleared array, aligned so that a compiled function can use it without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
