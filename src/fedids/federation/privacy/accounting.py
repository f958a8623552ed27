"""How much noise a recipe needs, and what a site has spent, in Renyi differential privacy.

Two sets of flows are neighbours if one has a row more. Each row falls into training or validation by its own draw,
so for as long as one split lasts it pays for one of the two only.
"""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from fedids.errors import InputError
from fedids.packing import Arrays, Stored
from fedids.recipes.schema import Recipe

_ORDERS = (*range(2, 33), 40, 48, 64, 96, 128, 192, 256, 512, 1024)
_MOST_RUNS = 1_000_000
Part = Literal["train", "validation"]


@dataclass(frozen=True)
class Noise:
    """Noise multipliers: standard deviations per unit of what one row can change."""

    counts: float
    histogram: float
    margins: float
    step: float
    validation: float


@cache
def cost(multiplier: float, sampling: float = 1) -> np.ndarray:
    """The Renyi divergence of one Gaussian release, at each order."""
    import dp_accounting as dp

    accountant = dp.rdp.RdpAccountant(_ORDERS)
    return accountant.compose(dp.PoissonSampledDpEvent(sampling, dp.GaussianDpEvent(multiplier))).rdp


def epsilon_of(spent: np.ndarray, delta: float) -> float:
    import dp_accounting as dp

    return float(dp.rdp.compute_epsilon(_ORDERS, spent, delta)[0])


def planned_cost(recipe: Recipe, noise: Noise) -> np.ndarray:
    """A whole run: two counts, histograms of values and of margins, every step, and a score around each round."""
    steps = recipe.rounds * recipe.network.local.steps * cost(noise.step, recipe.privacy.sampling)
    training = 2 * cost(noise.counts) + cost(noise.histogram) + cost(noise.margins) + steps
    return np.maximum(training, (recipe.rounds + 1) * cost(noise.validation))


@cache
def noise_for(recipe: Recipe) -> Noise:
    """The least noise that keeps a whole run within the recipe's epsilon."""
    from scipy.optimize import brentq

    epsilon, delta = recipe.privacy.epsilon, recipe.privacy.delta

    def least(spent: Callable[[float], np.ndarray]) -> float:
        try:
            return 1.001 * brentq(lambda z: epsilon_of(spent(z), delta) - epsilon, 0.01, 1e6, rtol=1e-4)
        except ValueError:
            raise InputError(f"No noise gives epsilon={epsilon:g}. Choose one from 0.1 to 100.") from None

    # A single release with this multiplier would take the whole budget. Cost falls with its square, so the
    # statistics below take about a fifth, and validation rows stay a little under what training rows pay.
    whole = least(cost)
    rest = {"counts": 8 * whole, "histogram": 4 * whole, "margins": 3 * whole}
    rest["validation"] = 1.1 * whole * (recipe.rounds + 1) ** 0.5
    return Noise(step=least(lambda z: planned_cost(recipe, Noise(step=z, **rest))), **rest)


def runs_within(budget: float, delta: float, spent: np.ndarray, each: np.ndarray) -> int:
    """How many more runs, which cost `each`, the budget covers."""
    return bisect.bisect(range(1, _MOST_RUNS + 1), budget, key=lambda runs: epsilon_of(spent + runs * each, delta))


class Spending(Stored):
    # "SPLIT/PART" to its cost at each order.
    spent: Arrays = {}

    def total(self) -> np.ndarray:
        splits: dict[str, np.ndarray] = {}
        for key, spent in self.spent.items():
            split = key.rpartition("/")[0]
            splits[split] = np.maximum(splits.get(split, 0), spent)
        return sum(splits.values(), np.zeros(len(_ORDERS)))


class BudgetSpent(Exception):
    pass


class Ledger:
    """A site's spending. With a path it outlives runs, and each charge is on disk before anything is sent."""

    def __init__(self, epsilon: float, delta: float, path: Path | None = None):
        self.epsilon, self.delta, self._path = epsilon, delta, path
        self.spending = Spending.load(path) if path and path.exists() else Spending()

    def charge(self, split: str, part: Part, amount: np.ndarray) -> None:
        key = f"{split}/{part}"
        spent = self.spending.spent
        after = self.spending.replace(spent=spent | {key: spent.get(key, 0) + amount})
        if epsilon_of(after.total(), self.delta) > self.epsilon:
            raise BudgetSpent
        if self._path:
            after.save(self._path, mode=0o600)
        self.spending = after
