"""What a site keeps about its rows for one forest. All of it follows from the rows and the trees."""

from typing import NamedTuple

import numpy as np

from fedids.learners.trees import routing, summing
from fedids.learners.trees.forest import Forest


class Binned(NamedTuple):
    labels: np.ndarray
    # With one row for each field, which suits routing.
    columns: np.ndarray
    # Of each flow's values. They stand in for random numbers, and do not depend on which site holds the flow.
    hashes: np.ndarray

    def where(self, kept: np.ndarray) -> "Binned":
        return Binned(self.labels[kept], self.columns.compress(kept, axis=1), self.hashes[kept])


class Target(NamedTuple):
    """What a forest is to learn."""

    # For each class: the output that stands for it, or -1, and the weight of one of its rows.
    output_of: np.ndarray
    weights: np.ndarray
    # The outputs that some class with a weight stands for. The others take no part.
    present: np.ndarray

    @classmethod
    def of(cls, output_of: np.ndarray, weights: np.ndarray) -> "Target":
        present = np.zeros(output_of.max() + 1, bool)
        present[output_of[(weights > 0) & (output_of >= 0)]] = True
        return cls(output_of, weights, present)


class Scored:
    """Some rows, and their chances under the latest forest. Only trees that are new are walked."""

    def __init__(self, rows: Binned, outputs: int) -> None:
        self.rows = rows
        self.chances = np.zeros((len(rows.labels), outputs), np.float32)
        self._sums = np.zeros(self.chances.shape, np.int32)
        self._forest = Forest.empty(outputs)

    def update(self, forest: Forest, target: Target) -> None:
        if not forest.begins_with(self._forest):
            self._sums.fill(0)
            self._forest = Forest.empty(forest.outputs)
        routing.add_trees(self.rows.columns, *forest.after(self._forest.trees), self._sums)
        summing.predict(self._sums, target.present, self.chances)
        self._forest = forest

    def loss(self, target: Target) -> int:
        """Squared error, which one mislabelled row cannot blow up."""
        return summing.squared_error(self.chances, self.rows.labels, target.output_of, target.weights)


class Part:
    """The training rows of one forest, as a tree grows on them."""

    def __init__(self, rows: Binned, outputs: int) -> None:
        self._scored = Scored(rows, outputs)
        # With one row for each flow, which suits histograms.
        self._bins = np.ascontiguousarray(rows.columns.T)
        # Each row's leaf in the growing tree, after so many of its splits.
        self._reached = np.zeros(len(rows.labels), np.uint8)
        self._routed = 0

    def begin(self, forest: Forest, target: Target, groups: np.ndarray, scale: float, salt: np.uint64) -> np.ndarray:
        """Starts a tree. `groups` has flags over the outputs for each group. Returns the size of each's gradients."""
        self._scored.update(forest, target)
        self._target = target
        self._routed = 0
        self._reached.fill(0)
        chances = self._scored.chances
        labels, _, hashes = self._scored.rows
        self._rows = np.empty((len(groups), len(labels)), np.uint32)
        self._words = np.empty(self._rows.shape, np.int64)
        self._counts, sizes = np.zeros((2, len(groups)), np.int64)
        weights = target.weights * scale
        for i, group in enumerate(groups):
            own = group[target.output_of] & (target.output_of >= 0)
            self._counts[i], sizes[i] = summing.round_gradients(
                chances, labels, hashes, group.nonzero()[0], weights, own, salt, self._rows[i], self._words[i]
            )
        return sizes

    def histograms(self, splits: np.ndarray, nodes: np.ndarray, starts: np.ndarray) -> np.ndarray:
        self._route(splits)
        found = np.zeros((len(nodes), len(self._counts), len(starts)), np.int64)
        summing.add_histograms(self._bins, self._reached, self._rows, self._words, self._counts, nodes, starts, found)
        return found

    def leaves(self, splits: np.ndarray) -> np.ndarray:
        self._route(splits)
        chances = self._scored.chances
        target = self._target
        sums = np.zeros((len(splits) + 1, 2, chances.shape[1]), np.int64)
        summing.add_leaves(chances, self._scored.rows.labels, target.output_of, target.weights, self._reached, sums)
        return sums

    def _route(self, splits: np.ndarray) -> None:
        """A tree's earlier splits never change within a round."""
        routing.route(self._scored.rows.columns, splits, self._routed, self._reached)
        self._routed = len(splits)
