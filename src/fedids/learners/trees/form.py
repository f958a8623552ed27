"""The form of each question, which a site checks before it touches a row.

The compiled loops check no bounds, so whatever they use as an index is checked here.
"""

import numpy as np

from fedids.learners.trees.bins import BINS
from fedids.learners.trees.edges import GRID_CELLS, SLICED_CELLS
from fedids.learners.trees.forest import MOST_SPLITS, check_splits
from fedids.learners.trees.model import PARTS, TreeModel
from fedids.packing import Arrays
from fedids.recipes.trees import TreeSettings

# A run may go on from a model with this many trees in a forest.
MOST_INHERITED = 3000
_HEAVIEST = 2.0**30
_FINEST = 2.0**10


def check_values(question: Arrays, classes: int) -> None:
    shares = _array(question, "shares", np.float64, (classes,))
    _require(shares.min() > 0 and shares.max() <= 1, "a share is not above 0 and at most 1")


def check_slices(question: Arrays, fields: int, classes: int) -> None:
    check_values(question, classes)
    _require(_array(question, "cells", np.int64, (fields, SLICED_CELLS)).max() < GRID_CELLS, "a cell is off the grid")


def check_model(arrays: Arrays, fields: int, classes: int, added: int) -> TreeModel:
    """`added` is the most trees that this run can have grown in a forest."""
    model = TreeModel.of(arrays)
    model.check(fields, classes)
    # One more tree holds the priors.
    most = MOST_INHERITED + 1 + added
    _require(max(model.margin.trees, model.kind.trees) <= most, "there are more trees than the recipe allows")
    return model


def check_root(question: Arrays, settings: TreeSettings, fields: int, classes: int, round: int) -> None:
    check_values(question, classes)
    _require(classes > 1, "there is no attack class")
    _require(_array(question, "salt", np.int64, ()) >= 0, "the salt is negative")
    for part, forest in check_model(question, fields, classes, round - 1).forests.items():
        weights = _array(question, f"{part}.weights", np.float64, (classes,))
        _require(weights.min() >= 0 and weights.max() <= _HEAVIEST, "a weight is out of range")
        if (groups := question.get(f"{part}.groups")) is not None:
            _require(groups.dtype == bool and groups.shape[1:] == (forest.outputs,), "the groups are malformed")
            _require(1 <= len(groups) <= settings.tree_groups, "there are more groups than the recipe allows")
            _require(0 < _array(question, f"{part}.scale", np.float64, ()) <= _FINEST, "the scale is out of range")


class TreeForm:
    """What a site has been told of the trees of one round. Later questions may only add to it."""

    def __init__(self, root: Arrays, settings: TreeSettings, fields: int) -> None:
        self._settings = settings
        self._fields = fields
        self._splits = {part: b"" for part in PARTS if f"{part}.groups" in root}
        self._starts: dict[str, bytes] = {}

    def check(self, question: Arrays, levels: int, histograms: bool) -> None:
        """`levels` is the number of sums that may have come before this one in the round."""
        parts = [part for part in PARTS if f"{part}.splits" in question]
        _require(parts and self._splits.keys() >= set(parts), "it names no tree that was begun in this round")
        most = min(MOST_SPLITS, 1 + 2 * self._settings.tree_width * (levels - 1))
        for part in parts:
            splits = question[f"{part}.splits"]
            check_splits(splits, self._fields)
            _require(len(splits) <= most, "the tree has more splits than the recipe allows")
            _require(splits.tobytes().startswith(self._splits[part]), "the tree's earlier splits have changed")
            if histograms:
                self._check_nodes(question[f"{part}.nodes"])
                self._check_cells(part, question[f"{part}.starts"])

    def note(self, question: Arrays) -> None:
        """Call this for a question that has passed, once it is answered."""
        for part in self._splits:
            if f"{part}.splits" in question:
                self._splits[part] = question[f"{part}.splits"].tobytes()
            if f"{part}.starts" in question:
                self._starts[part] = question[f"{part}.starts"].tobytes()

    def _check_nodes(self, nodes: np.ndarray) -> None:
        _require(nodes.dtype == np.uint8 and nodes.ndim == 1, "the nodes are malformed")
        _require(1 <= len(nodes) <= self._settings.tree_width, "there are more nodes than the recipe allows")

    def _check_cells(self, part: str, starts: np.ndarray) -> None:
        _require(starts.dtype == np.int32 and starts.ndim == 1, "the cells are malformed")
        if part in self._starts:
            _require(starts.tobytes() == self._starts[part], "the tree's cells have changed")
            return
        # Besides its cuts, a field may have a first cell and one for missing values.
        most = self._settings.tree_cuts + 1 + 2 * self._fields
        _require(1 <= len(starts) <= most, "there are more cells than the recipe allows")
        _require(starts[0] >= 0 and starts[-1] < BINS * self._fields, "a cell is in no field")
        earlier = starts[:-1]
        later = starts[1:]
        in_order = (later > earlier) & ((later % BINS == 0) | (later // BINS == earlier // BINS))
        _require(starts[0] % BINS == 0 and in_order.all(), "the cells do not cover their fields in order")


def _array(question: Arrays, name: str, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    array = question[name]
    _require(array.dtype == dtype and array.shape == shape, f"{name} has the wrong type or shape")
    return array


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
