"""The coordinator's state, and how it begins."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedids.learners.trees.course import Course
from fedids.learners.trees.forest import no_splits
from fedids.learners.trees.model import KIND, MARGIN, PARTS, TreeModel
from fedids.recipes.trees import TreeSettings

# No attack class weighs more than this many times another.
_HEAVIEST = 30


class Progress(NamedTuple):
    model: TreeModel
    # The share of each class's rows that the sites keep.
    shares: np.ndarray
    courses: dict[str, Course]

    @classmethod
    def start(cls, model: TreeModel, counts: np.ndarray, settings: TreeSettings) -> "Progress":
        """From the training rows of each class, and a model that may have trees already, and fewer classes."""
        shares = shares_kept(counts, settings.max_rows)
        # A class without rows would be trained against and never for, so it takes no part.
        balance = _balance(counts, settings) * (counts > 0)
        kinds = int(np.count_nonzero(balance))
        if kinds == 1 and model.margin.trees and counts[1 + model.kind.outputs :].any():
            # A lone new class can be learnt only against the old ones.
            balance[1:] = 1
            kinds = len(counts) - 1
        kept = counts * shares
        courses = {
            # A kept row stands for those that were left out.
            MARGIN: _course(1 / shares, kept, model, settings.min_rows),
            KIND: _course(balance / shares, kept, model, settings.min_rows, needed=kinds > 1),
        }
        return cls(_with_priors(model, counts, balance), shares, courses)

    @classmethod
    def at_site(cls, model: TreeModel, own: np.ndarray, counts: np.ndarray, settings: TreeSettings) -> "Progress":
        """For a site's own trees. It keeps the rows that it kept in training, and may learn that a class is absent."""
        shares = shares_kept(counts, settings.max_rows)
        balance = _balance(counts, settings)
        courses = {
            MARGIN: _course(1 / shares, own * shares, model, settings.min_rows),
            KIND: _course(balance / shares, own * shares, model, settings.min_rows, needed=len(own) > 2),
        }
        return cls(model, shares, courses)

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "Progress":
        courses = {}
        for part in PARTS:
            stored = (arrays[f"{part}.{name}"] for name in Course._fields)
            courses[part] = Course._make(array if array.ndim else array.item() for array in stored)
        return cls(TreeModel.of(arrays), arrays["shares"], courses)

    def arrays(self) -> dict[str, np.ndarray]:
        named = self.model.arrays() | {"shares": self.shares}
        for part, course in self.courses.items():
            named |= {f"{part}.{name}": np.asarray(value) for name, value in course._asdict().items()}
        return named

    def best(self) -> TreeModel:
        """Without the trees that have not lowered the validation loss. The newest has had no chance to."""
        forests = self.model.forests
        for part, course in self.courses.items():
            if course.best_trees and forests[part].trees > course.best_trees + 1:
                forests[part] = forests[part].first(course.best_trees)
        return self.model.with_forests(forests)

    @property
    def growing(self) -> bool:
        return any(course.growing for course in self.courses.values())


def shares_kept(counts: np.ndarray, most: int) -> np.ndarray:
    """Small classes are kept whole, and the others are cut to one size, so that `most` rows are left."""
    if counts.sum() <= most:
        return np.ones(len(counts))
    ordered = np.sort(counts)
    left = most - (ordered.cumsum() - ordered)
    size = (left / np.arange(len(counts), 0, -1)).max()
    return np.minimum(size / counts.clip(1), 1)


def _balance(counts: np.ndarray, settings: TreeSettings) -> np.ndarray:
    """The weight of a row of each class, in telling attacks apart."""
    attacks = counts[1:].clip(1)
    return np.append(0, np.minimum((attacks.max(initial=1) / attacks) ** settings.tree_balance, _HEAVIEST))


def _course(weights: np.ndarray, kept: np.ndarray, model: TreeModel, min_rows: int, needed: bool = True) -> Course:
    """Weights are scaled to a mean of 1. With too few rows for a split, no histogram is ever asked for."""
    rows = float(kept[weights > 0].sum())
    weights = weights * rows / (weights @ kept) if rows else weights
    return Course(weights, np.zeros(len(model.bins.edges)), size=rows, growing=needed and rows >= 2 * min_rows)


def _with_priors(model: TreeModel, counts: np.ndarray, balance: np.ndarray) -> TreeModel:
    """A forest begins with a tree of one leaf, and so does each class that is new to it."""
    margin = model.margin
    kind = model.kind
    if not margin.trees:
        margin = margin.with_tree(no_splits(), np.log([[(counts[1:].sum() + 0.5) / (counts[0] + 0.5)]]))
    known = kind.outputs if kind.trees else 0
    if known < len(counts) - 1:
        mass = (balance * counts)[1:] + 1e-3
        priors = np.log([mass / mass.sum()])
        priors[:, :known] = 0
        kind = kind._replace(leaves=np.pad(kind.leaves, ((0, 0), (0, len(mass) - kind.outputs))))
        kind = kind.with_tree(no_splits(), priors)
    return TreeModel(model.bins, margin, kind)
