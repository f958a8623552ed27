"""Differential privacy at a site: every figure that leaves it is noised here, and charged before it goes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedids.packing import Arrays
from fedids.privacy import noise
from fedids.privacy.accounting import Ledger, Part, cost, noise_for
from fedids.recipes.schema import Recipe
from fedids.site.rows import Rows
from fedids.training.loop import Chunk


@dataclass(frozen=True)
class Privacy:
    recipe: Recipe
    ledger: Ledger
    # Names one split of the rows into training and validation.
    run: str

    def rows(self, count: int) -> float:
        if self.run not in self.ledger.spending.rows:
            noised = self._release(np.asarray(count), noise_for(self.recipe).counts, 1, "train")
            self.ledger.remember_rows(self.run, max(1.0, float(noised)))
        return self.ledger.spending.rows[self.run]

    def statistic(self, name: str, sums: Arrays) -> Arrays | None:
        """None for a statistic that has no bound on what one row adds."""
        multipliers = noise_for(self.recipe)
        if name == "counts":
            classes = self._release(sums["classes"], multipliers.counts, 1, "train")
            return {"classes": classes, "rows": np.asarray(self.rows(int(sums["rows"])), np.int64)}
        if name == "histogram":
            # A row adds one to one bin of each field.
            return {name: self._release(sums[name], multipliers.histogram, len(sums[name]) ** 0.5, "train")}
        return None

    def check(self, sums: Arrays) -> Arrays:
        return {"verdicts": self._release(sums["verdicts"], noise_for(self.recipe).validation, 1, "validation")}

    def chunks(self, rows: Rows, steps: int, size: int) -> Iterator[Chunk]:
        """Poisson samples of the rows, each with the noise for its step."""
        multiplier, sampling = noise_for(self.recipe).step, self.recipe.sampling
        expected = np.float32(sampling * self.rows(len(rows)))
        self.ledger.charge(self.run, "train", steps * cost(multiplier, sampling))
        for _ in range(steps):
            chosen = np.flatnonzero(noise.uniform(len(rows)) < sampling)
            padding = (1 << max(6, (len(chosen) - 1).bit_length())) - len(chosen)
            yield Chunk(
                np.pad(rows.take(chosen), ((0, padding), (0, 0)))[None],
                np.pad(rows.labels[chosen], (0, padding), constant_values=-1)[None],
                np.int32(1),
                np.uint32(noise.uniform(1)[0] * 2**24),
                noise.gaussian((1, size), multiplier * self.recipe.row_clip),
                expected,
            )

    def _release(self, exact: np.ndarray, multiplier: float, sensitivity: float, part: Part) -> np.ndarray:
        self.ledger.charge(self.run, part, cost(multiplier))
        return np.asarray(np.rint(exact + noise.gaussian(exact.shape, multiplier * sensitivity)), exact.dtype)
