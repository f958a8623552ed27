"""How the sites' updates become one: the interface of a combiner, and the built-in ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fedids.errors import InputError
from fedids.recipes.groups import Group, Slot, setting

# Fewer sites than this cannot outvote one of them.
FEWEST_TO_DEFEND = 3


class Singles(NamedTuple):
    """What each site sent. Every array has one row for each of `sites`."""

    sites: tuple[str, ...]
    updates: np.ndarray
    # What the recipe's `weighting` gives each site, scaled to add up to 1.
    weights: np.ndarray
    # Of the global model, on each site's validation rows. NaN where a site sent none.
    losses: np.ndarray
    accuracies: np.ndarray
    # How many of the sites to take as hostile, by the setting `hostile`.
    hostile: int


@dataclass(frozen=True)
class Updates:
    """What a round brought in. An update is a site's change to the learnt weights, as one vector."""

    # Over the sites, by their weights: the mean update, and the mean of each array that `measure` gave.
    mean: np.ndarray
    measures: Mapping[str, np.ndarray]
    # The global weights that the updates are changes to.
    shared: np.ndarray
    round: int
    rng: np.random.Generator
    # Arrays and numbers, by any name, to keep for later rounds. They are checkpointed, and rolled back with the model.
    memory: dict[str, Any]
    singles: Singles | None = None

    @property
    def each(self) -> Singles:
        if self.singles is None:
            raise InputError("A combiner with `sums_only = True` cannot read `updates.each`. Leave one of them out.")
        return self.singles


class Combiner(Group):
    """A subclass has its settings as fields, and defines `combine`."""

    combiner: str = setting(
        "mean", "How the remaining updates become one: `mean`, `median`, `trimmed`, or a registered name."
    )

    # Whether it does without `updates.each`. Only then can it work under masking, or in asynchronous rounds.
    sums_only: ClassVar[bool] = False
    # Whether it reads `updates.each.hostile`, so that the setting `hostile` acts.
    uses_hostile: ClassVar[bool] = False

    def combine(self, updates: Updates) -> np.ndarray:
        """One update, shaped like `updates.mean`. The coordinator's optimiser then applies it."""
        raise NotImplementedError

    def measure(self, update: np.ndarray) -> Mapping[str, Any]:
        """At each site: more arrays to send, from its update alone. Their shapes must not depend on its values."""
        return {}

    def combine_statistics(self, statistics: Updates) -> np.ndarray:
        """The same for the running statistics of batch normalisation, which are values and not changes."""
        return statistics.mean


class Mean(Combiner):
    sums_only = True

    def combine(self, updates: Updates) -> np.ndarray:
        return updates.mean


class ByRank(Combiner):
    """The mean of each coordinate without its lowest and highest values."""

    buckets: int = setting(1, "Average random groups of this many updates before they are ranked.", ge=1)

    def cut(self, each: Singles) -> int:
        """How many values to leave out at each end, or as many as leave some."""
        raise NotImplementedError

    def combine(self, updates: Updates) -> np.ndarray:
        rows = updates.each.updates
        if len(rows) < FEWEST_TO_DEFEND:
            return updates.mean
        groups = np.array_split(updates.rng.permutation(len(rows)), -(-len(rows) // self.buckets))
        ranked = np.sort([rows[group].mean(axis=0) for group in groups], axis=0)
        cut = min(self.cut(updates.each), (len(ranked) - 1) // 2)
        return ranked[cut : len(ranked) - cut].mean(axis=0)

    def combine_statistics(self, statistics: Updates) -> np.ndarray:
        return self.combine(statistics)


class Median(ByRank):
    def cut(self, each: Singles) -> int:
        return len(each.sites)


class Trimmed(ByRank):
    uses_hostile = True

    def cut(self, each: Singles) -> int:
        return each.hostile


COMBINERS = Slot(
    key="combiner", default="mean", parts={"mean": Mean, "median": Median, "trimmed": Trimmed}, base=Combiner
)
