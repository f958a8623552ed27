"""What a good answer looks like, and the sum of the good ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fedids.packing import Arrays

# The reason that is given when a defence leaves a site out. A site that gets it often becomes a suspect.
SCREENED = "its reply stands out from the others"


@dataclass(frozen=True)
class Expected:
    # Zeros, with the names, shapes and types of a good answer.
    template: Arrays
    # Given one answer, or the sum of several, and how many: why it cannot be right, or None.
    objection: Callable[[Arrays, int], str | None] | None = None

    # These three act on single answers, so only under plain sums.

    # From an answer as it was sent to one like the template. It may raise ValueError, KeyError or TypeError.
    unpack: Callable[[Arrays], Arrays] | None = None
    # An answer's weight and the length of its weighted update, for the report.
    measure: Callable[[Arrays], tuple[float, float]] | None = None
    keep_singles: bool = False

    def fault(self, sums: Arrays, sites: int = 1) -> str | None:
        """Why one answer, or the sum of several, cannot be used."""
        if sums.keys() != self.template.keys():
            return "its reply has the wrong parts"
        for name, zeros in self.template.items():
            array = sums[name]
            if array.shape != zeros.shape or array.dtype != zeros.dtype:
                return f"its {name} has the wrong shape or type"
            if zeros.dtype.kind == "f" and not _finite(array):
                return f"its {name} is not finite"
        return self.objection(sums, sites) if self.objection else None


@dataclass
class Total:
    sums: Arrays
    counted: list[str] = field(default_factory=list)
    # Site to the reason why it was not counted.
    left_out: dict[str, str] = field(default_factory=dict)
    # Each site's answer and its measure, where they were asked for.
    singles: dict[str, Arrays] = field(default_factory=dict)
    sizes: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def empty(cls, expected: Expected) -> "Total":
        return cls({name: np.zeros_like(zeros) for name, zeros in expected.template.items()})

    def add(self, site: str, sums: Arrays, expected: Expected) -> None:
        self.counted.append(site)
        for name, array in sums.items():
            self.sums[name] += array
        if expected.measure:
            self.sizes[site] = expected.measure(sums)
        if expected.keep_singles:
            self.singles[site] = sums


def _finite(array: np.ndarray) -> bool:
    # For one number, NumPy's way takes twenty times as long.
    return bool(np.isfinite(array).all()) if array.ndim else math.isfinite(array)
