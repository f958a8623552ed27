"""A chart's axes: where ticks and values stand."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Axis:
    ticks: np.ndarray
    # Where its first and last tick stand.
    ends: tuple[float, float]
    log: bool = False

    def place(self, values: np.ndarray) -> np.ndarray:
        warp = np.log10 if self.log else np.asarray
        return np.interp(warp(values.clip(self.ticks[0])), warp(self.ticks[[0, -1]]), self.ends)

    def marks(self) -> list[tuple[float, str]]:
        return [(place, f"{tick:g}") for place, tick in zip(self.place(self.ticks), self.ticks, strict=True)]


def round_ticks(values: np.ndarray, least_step: float = 0) -> np.ndarray:
    """About five round numbers that span the values."""
    low, high = values.min(), values.max()
    rough = max((high - low) / 5 or 1, least_step, 1e-4 * abs(high))
    round_steps = 10.0 ** math.floor(math.log10(rough)) * np.array([1, 2, 5, 10])
    step = round_steps[round_steps >= rough][0]
    last = math.ceil(high / step - 1e-9)
    first = min(math.floor(low / step + 1e-9), last - 1)
    return step * np.arange(first, last + 1)


def powers_of_ten(values: np.ndarray) -> np.ndarray:
    powers = np.log10(values[values > 0])
    return 10.0 ** np.arange(min(math.floor(powers.min()), 1), math.ceil(powers.max()) + 1)
