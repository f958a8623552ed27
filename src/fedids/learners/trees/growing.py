"""One tree, as the coordinator grows it from summed histograms."""

from typing import NamedTuple

import numpy as np

from fedids.learners.trees import cells, search
from fedids.learners.trees.forest import MOST_SPLITS
from fedids.recipes.trees import TreeSettings

# No Newton step is longer than this, in logits. Where the Hessian is tiny, the step means little.
LONGEST_STEP = 4.0


class _Pair(NamedTuple):
    """The two leaves of a split, neither of which has a histogram yet."""

    gain: float
    # The leaf that is asked for, being the smaller. The other's histogram is the parent's less this one's.
    asked: int
    other: int
    parent: np.ndarray


class GrowingTree:
    def __init__(self, settings: TreeSettings, roles: np.ndarray, scale: float) -> None:
        """`scale` is the number of steps to 1 in the histograms, and `roles` says what may be done with each field."""
        self._settings = settings
        self._roles = roles
        self._scale = scale
        self._splits: list[tuple[int, int, int, int]] = []
        # The lowest and highest Newton step of each leaf. A split on a monotone field narrows them.
        self._bounds = [(-LONGEST_STEP, LONGEST_STEP)]
        self._waiting: list[_Pair] = []
        self._asked: list[_Pair] = []
        self.starts = np.zeros(0, np.int32)
        self.gains = np.zeros(len(roles))

    @property
    def splits(self) -> np.ndarray:
        return np.array(self._splits, np.uint16).reshape(-1, 4)

    def take_root(self, root: np.ndarray, starts: np.ndarray, merit: np.ndarray, rng: np.random.Generator) -> None:
        chosen = cells.choose(root, starts, merit, self._settings.tree_cuts, rng)
        self.starts = starts[chosen]
        self._split(0, self._search([0], root[None], starts)[0], cells.merge(root, starts, chosen))

    def next_nodes(self) -> np.ndarray:
        """The leaves whose histograms to ask for: those under the splits that gained most."""
        room = min(self._settings.tree_width, (MOST_SPLITS - len(self._splits)) // 2)
        self._waiting.sort(key=lambda pair: -pair.gain)
        self._asked = self._waiting[:room]
        self._waiting = self._waiting[room:]
        return np.array([pair.asked for pair in self._asked], np.uint8)

    def take_level(self, histograms: np.ndarray, same_sites: bool) -> None:
        """If other sites were counted than at the last level, no earlier histogram can be subtracted from."""
        leaves = [pair.asked for pair in self._asked]
        if same_sites:
            leaves += [pair.other for pair in self._asked]
            histograms = np.concatenate([histograms, np.array([pair.parent for pair in self._asked]) - histograms])
        else:
            self._waiting = []
        found = self._search(leaves, histograms, self.starts)
        for leaf, best, histogram in zip(leaves, found, histograms, strict=True):
            self._split(leaf, best, histogram)

    def steps(self, gradients: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        """The Newton step of each output in each leaf."""
        lowest, highest = np.array(self._bounds).T[:, :, None]
        return (-gradients / (hessians.clip(0) + self._settings.tree_penalty)).clip(lowest, highest)

    def _search(self, leaves: list[int], histograms: np.ndarray, starts: np.ndarray) -> list[list[float]]:
        bounds = np.array([self._bounds[leaf] for leaf in leaves])
        penalty = float(self._settings.tree_penalty * self._scale)
        return search.best_splits(histograms, bounds, starts, self._roles, penalty, self._settings.min_rows).tolist()

    def _split(self, leaf: int, found: list[float], histogram: np.ndarray) -> None:
        gain = found[search.GAIN] / self._scale
        if gain <= 1e-6:
            return
        field, low, span = map(int, found[search.FIELD : search.SPAN + 1])
        self._splits.append((leaf, field, low, span))
        self._bounds.append(self._bounds[leaf])
        self.gains[field] += gain
        new = len(self._splits)
        if self._roles[field] in (-1, 1) and low + span > 0:
            # The range holds the field's lower values. Whatever grows below, the two sides can no longer cross.
            lowest, highest = self._bounds[leaf]
            middle = (found[search.VALUE_IN] + found[search.VALUE_OUT]) / 2
            lower, upper = (new, leaf) if self._roles[field] == 1 else (leaf, new)
            self._bounds[lower] = (lowest, middle)
            self._bounds[upper] = (middle, highest)
        rows_in = found[search.ROWS_IN]
        rows_out = found[search.ROWS_OUT]
        if max(rows_in, rows_out) >= 2 * self._settings.min_rows:
            asked, other = (new, leaf) if rows_in <= rows_out else (leaf, new)
            self._waiting.append(_Pair(gain, asked, other, histogram))
