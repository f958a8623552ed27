"""How a cell divides a data set into training, validation and test rows, and among sites."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fedids.federation.site.holding import PARTS, Holding, hold_out
from fedids.federation.site.site import site_secret
from fedids.fields import BENIGN, UNLABELLED
from fedids.flows.table import Flows
from fedids.recipes.schema import Recipe
from fedids.research.splits import Split, by_owner, deal
from fedids.research.studies.data import DataSet
from fedids.research.studies.schema import Protocol
from fedids.research.studies.split_files import SavedSplit


@dataclass(frozen=True)
class Division:
    """The same seed and fold give every variant the same test rows, whether or not they are dealt."""

    data: DataSet
    protocol: Protocol
    recipe: Recipe
    seed: int
    fold: int
    saved: SavedSplit | None = None
    # The class that is left out of training.
    attack: str = ""

    def whole(self) -> Holding:
        """The data set as one site."""
        held = self._held_out()
        return held.where(self._kept(held))

    def dealt(self) -> dict[str, Holding]:
        held = self._held_out()
        if self.saved and self.saved.sites:
            sites = _at_saved_sites(held, self.saved)
        else:
            sites = deal(held, self.protocol.sites, Split.parse(self.protocol.split), self.seed)
        kept = self._kept(held)
        return {name: replace(holding.where(kept), notes=held.notes) for name, holding in sites.items()}

    def _held_out(self) -> Holding:
        flows = self.data.flows
        if self.saved:
            train, validation, test = map(self.saved.rows, PARTS)
            note = f"The split is that of {self.saved.file}, which uses {len(self.saved.table):,} of the "
            note += f"{len(flows):,} rows."
            held = Holding(flows, train, validation, test, (note,))
            return held if len(validation) else self._with_validation(held)
        if self.data.test_start is not None:
            train, test = np.split(np.arange(len(flows), dtype=np.int32), [self.data.test_start])
            return self._with_validation(Holding(flows, train, train[:0], test))
        if self.protocol.folds > 1:
            return self._hold_out(flows, 1 / self.protocol.folds, self.fold)
        return self._hold_out(flows, self.protocol.test_fraction)

    def _hold_out(self, flows: Flows, test_fraction: float, fold: int | None = None) -> Holding:
        # A private site would draw test rows of its own, and ignore time.
        recipe = self.recipe.changed(epsilon=0)
        return hold_out(flows, recipe, test_fraction, site_secret(self.seed, ""), fold)

    def _with_validation(self, held: Holding) -> Holding:
        """With validation rows taken from its training rows."""
        flows, rows = held.flows, held.train
        about = flows.about[rows] if flows.about.width else flows.about
        # Only labels and times decide.
        own = self._hold_out(replace(flows, values=np.empty((len(rows), 0)), labels=flows.labels[rows], about=about), 0)
        return Holding(flows, rows[own.train], rows[own.validation], held.test, (*held.notes, *own.notes))

    def _kept(self, held: Holding) -> np.ndarray:
        """Which of all rows are used."""
        flows = held.flows
        kept = np.ones(len(flows), bool)
        if self.attack:
            # Benign rows are 0, and those of the attack 1.
            roles = flows.labels_as([BENIGN, self.attack])
            kept = roles != 1
            kept[held.test] = roles[held.test] != UNLABELLED
        if self.protocol.balance != "none":
            kept[self._surplus(flows, held.test[kept[held.test]])] = False
        return kept

    def _surplus(self, flows: Flows, test: np.ndarray) -> np.ndarray:
        """The test rows to leave out, so that every group has as many as the smallest."""
        test = np.random.default_rng([self.seed, 4]).permutation(test[flows.labels[test] != UNLABELLED])
        if self.protocol.classes == "four-families":
            test = test[in_four_families(flows)[test]]
        groups = flows.labels_as([BENIGN], 1)[test] if self.protocol.balance == "binary" else flows.labels[test]
        members = [test[groups == group] for group in np.unique(groups)]
        smallest = min(map(len, members), default=0)
        return np.concatenate([test[:0], *(rows[smallest:] for rows in members)])


def in_four_families(flows: Flows) -> np.ndarray:
    return flows.labels_as(list(flows.families)) != UNLABELLED


def thinned(holding: Holding, share: float, seed: int) -> Holding:
    """With a random share of its training rows."""
    rows = np.random.default_rng([seed, 7]).permutation(holding.train)
    return replace(holding, train=np.sort(rows[: math.ceil(share * len(rows))]))


def _at_saved_sites(held: Holding, saved: SavedSplit) -> dict[str, Holding]:
    numbers = {site: number for number, site in enumerate(saved.sites)}
    owners = np.zeros(len(held.flows), np.int16)
    owners[saved.table["row"].to_numpy()] = saved.table["site"].replace_strict(numbers).to_numpy()
    train, validation, test = (by_owner(rows, owners, len(numbers)) for rows in held.parts)
    return {site: Holding(held.flows, train[i], validation[i], test[i]) for site, i in numbers.items()}
