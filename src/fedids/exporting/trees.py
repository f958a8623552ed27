"""Boosted trees as one ONNX tree ensemble.

A split of ours asks whether a field lies in a range, and one of ONNX's whether it lies below a threshold. Most ranges
are open below, so they need no more. Each other range gets a column of its own, which is 0 inside it and 1 outside.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from fedids.exporting.graph import Value
from fedids.learners.interface import Model
from fedids.learners.trees.bins import Bins
from fedids.learners.trees.forest import UNIT, Forest, no_splits
from fedids.learners.trees.model import TreeModel


class _Range(NamedTuple):
    """The values of one field that lie above `low`, up to and including `high`."""

    field: int
    low: float
    high: float
    holds_missing: bool

    @classmethod
    def of(cls, bins: Bins, field: int, first: int, span: int) -> "_Range":
        last = first + span
        # Bin 0 holds no number, and bin b ends at edge b - 1.
        low = bins.edges[field, first - 2] if first > 1 else -np.inf
        high = bins.edges[field, last - 1] if last else -np.inf
        return cls(field, float(low), float(high), bool(first <= bins.missing[field] <= last))


class _Ensemble:
    """The attributes of a TreeEnsembleRegressor, which are lists with an entry for each node or leaf."""

    def __init__(self, bins: Bins) -> None:
        self._bins = bins
        self._trees = 0
        self.attributes: dict[str, list[Any]] = defaultdict(list)
        # The ranges that need a column, each with its number. These columns follow the fields.
        self.columns: dict[_Range, int] = {}

    def add_forest(self, forest: Forest, first_output: int) -> None:
        # ONNX takes no ensemble without trees, and a tree of one zero changes nothing.
        forest = forest.with_tree(no_splits(), np.zeros((1, forest.outputs)))
        start = 0
        for tree, size in enumerate(forest.sizes.tolist()):
            leaves = forest.leaves[start + tree : start + tree + size + 1]
            self._add_tree(forest.splits[start : start + size].tolist(), leaves, first_output)
            start += size

    def _add_tree(self, splits: list[list[int]], leaves: np.ndarray, first_output: int) -> None:
        """Split i is node i, and the leaves follow the splits."""
        # Going backwards: for each leaf, the node that its flows meet next.
        following = list(range(len(splits), len(splits) + len(leaves)))
        branches = []
        for node in reversed(range(len(splits))):
            leaf, field, first, span = splits[node]
            test = self._test(_Range.of(self._bins, field, first, span))
            branches.append((node, "BRANCH_LEQ", *test, following[node + 1], following[leaf]))
            following[leaf] = node
        for branch in reversed(branches):
            self._add_node(*branch)
        for node, values in enumerate(leaves.tolist(), len(splits)):
            self._add_node(node, "LEAF")
            for output, value in enumerate(values, first_output):
                self._add("target", treeids=self._trees, nodeids=node, ids=output, weights=value / UNIT)
        self._trees += 1

    def _test(self, wanted: _Range) -> tuple[int, float, bool]:
        """The column, the threshold, and whether a missing value passes."""
        if wanted.low == -np.inf:
            return wanted.field, wanted.high, wanted.holds_missing
        return self.columns.setdefault(wanted, len(self._bins.edges) + len(self.columns)), 0.5, False

    def _add_node(
        self,
        node: int,
        mode: str,
        column: int = 0,
        threshold: float = 0.0,
        missing_passes: bool = False,
        passed: int = 0,
        failed: int = 0,
    ) -> None:
        self._add("nodes", treeids=self._trees, nodeids=node, modes=mode, featureids=column, values=threshold)
        self._add("nodes", missing_value_tracks_true=int(missing_passes), truenodeids=passed, falsenodeids=failed)

    def _add(self, prefix: str, **entries: Any) -> None:
        for name, entry in entries.items():
            self.attributes[f"{prefix}_{name}"].append(entry)


def probabilities(model: Model, values: Value, shift: float) -> Value:
    trees = TreeModel.of(model.arrays)
    kinds = trees.kind.outputs
    if len(trees.bins.unseen):
        values = _without_unseen(values, trees.bins)
    ensemble = _Ensemble(trees.bins)
    ensemble.add_forest(trees.margin, first_output=0)
    ensemble.add_forest(trees.kind, first_output=1)
    if ensemble.columns:
        values = values.beside(_inside(values, list(ensemble.columns)).apply("Not").as_float())
    # Leaves are multiples of 1 / UNIT, so their sums are exact in float32.
    sums = values.apply("TreeEnsembleRegressor", domain="ai.onnx.ml", n_targets=1 + kinds, **ensemble.attributes)

    benign_and_attack = (sums.columns([0]) * [0.0, 1.0] + [float(shift), 0.0]).softmax()
    which = sums.columns(np.arange(1, 1 + kinds)).softmax()
    return benign_and_attack.columns([0]).beside(which * benign_and_attack.columns([1]))


def _without_unseen(values: Value, bins: Bins) -> Value:
    """A category that training never saw becomes a missing value."""
    ranges = [_Range.of(bins, field, place, 0) for field, place in bins.unseen.tolist()]
    field_of_range = np.eye(len(bins.edges))[bins.unseen[:, 0]]
    unseen = _inside(values, ranges).as_float() @ field_of_range
    return values.where(unseen.apply("Equal", 0.0), np.nan)


def _inside(values: Value, ranges: list[_Range]) -> Value:
    fields, lows, highs, hold_missing = map(np.array, zip(*ranges, strict=True))
    tested = values.columns(fields)
    within = tested.apply("Greater", lows).apply("And", tested.apply("LessOrEqual", highs))
    missing = tested.apply("IsNaN").apply("And", hold_missing)
    return within.apply("Or", missing)
