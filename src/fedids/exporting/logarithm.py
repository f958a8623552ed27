"""The signed logarithm of a network's encoder, to the last bit.

The encoder's narrowest pieces stretch a logarithm 64 times. A runtime's own Log differs from JAX's in the last bit of
about one value in a hundred, and that bit moved probabilities by up to 2e-4. So the graph takes the steps that JAX
takes on a CPU: the polynomial of the Cephes library, with each product and sum rounded together.
"""

from typing import Any

import numpy as np

from fedids.exporting.graph import Value
from fedids.learners import grid

# The coefficients of log(1 + x) from x**11 down to x**3, in threes.
_COEFFICIENTS = (
    (7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1),
    (-1.2420140846e-1, 1.4249322787e-1, -1.6668057665e-1),
    (2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1),
)
# log(2), as a part whose multiples are exact in float32, and the rest.
_LOG_2_HIGH, _LOG_2_LOW = 0.693359375, -2.12194440e-4
# Mantissas run from here to twice as much. It lies just below the float32 that is nearest to the root of one half.
_LOWEST_MANTISSA = 0.70710676


def signed_log(values: Value) -> Value:
    """As `grid.signed_log`."""
    size = values.apply("Abs").clip(0, 1e30)
    return values.apply("Sign") * _log(fused(size, 1 / grid.UNIT, 1.0))


def fused(value: Value, factor: Any, term: Any) -> Value:
    """value * factor + term, rounded once. A product of two float32 is exact in float64."""
    graph = value.graph
    return (graph.widened(value) * graph.widened(factor) + graph.widened(term)).as_float()


def _log(values: Value) -> Value:
    x, exponent = _parted(values)
    square = x * x
    cube = square * x
    first, second, third = (fused(fused(x, a, b), x, c) for a, b, c in _COEFFICIENTS)
    polynomial = fused(fused(first, cube, second), cube, third)
    small = fused(square, -0.5, x) + fused(polynomial, cube, exponent * _LOG_2_LOW)
    return fused(exponent, _LOG_2_HIGH, small)


def _parted(values: Value) -> tuple[Value, Value]:
    """x and the exponent, where a value is (1 + x) * 2**exponent and x is near 0."""
    graph = values.graph
    wide = graph.widened(values)
    two = graph.widened(2.0)
    lowest = graph.constant(np.float64(_LOWEST_MANTISSA))
    exponent = ((wide / lowest).apply("Log") / two.apply("Log")).apply("Floor")
    mantissa = wide / two.apply("Pow", exponent)
    return mantissa.as_float() - 1.0, exponent.as_float()
