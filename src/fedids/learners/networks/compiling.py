"""Compiling functions so that each runs on one thread, and gives the same result on any number of cores."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

# Splitting one small product or loop over threads costs more than it gains, and would tie results to the core count.
_OPTIONS = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
    # Lets a loop update its weights in place.
    "xla_cpu_copy_insertion_use_region_analysis": True,
}
# XLA runs up to this many operations one after the other, without looking for other threads.
_IN_ORDER = 8


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=_OPTIONS, **options)


def compiled_loop(function: Callable[..., Any], long_sums: bool) -> Callable[..., Any]:
    """For many small steps of training. `long_sums` says whether a step sums over all the weights."""
    if jax.default_backend() != "cpu":
        return compiled(function)
    # The barriers of `fedids.models.gradients` must stand until operations have been fused.
    options = _OPTIONS | {"xla_disable_hlo_passes": f"{_OPTIONS['xla_disable_hlo_passes']},cse_barrier_expander"}
    # On one thread, an order of operations that reuses memory beats one that lets them overlap.
    options["xla_cpu_enable_concurrency_optimized_scheduler"] = False
    if not long_sums:
        # Calling a library for a sum over one batch costs more than the sum.
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    return jax.jit(function, compiler_options=options)


def on_this_thread(function: Callable[[Any], Any], argument: Any) -> Any:
    """`function(argument)`, where that gives many arrays, each by one cheap operation.

    Once more than a few operations are ready at a time, XLA moves the rest of the call to a thread of its own, which
    costs as much as three small steps. A conditional counts as one operation, and runs a few of its own in order.
    """
    shapes, tree = jax.tree.flatten(jax.eval_shape(function, argument))

    def some(which: slice) -> list[jax.Array]:
        return jax.lax.cond(
            jax.lax.optimization_barrier(True),
            lambda: jax.tree.leaves(function(argument))[which],
            lambda: [jax.numpy.zeros_like(shape) for shape in shapes[which]],
        )

    groups = [some(slice(start, start + _IN_ORDER)) for start in range(0, len(shapes), _IN_ORDER)]
    return jax.tree.unflatten(tree, [array for group in groups for array in group])


def buffer(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An uncleared array, aligned so that a compiled function can use it without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(dtype).reshape(shape)
