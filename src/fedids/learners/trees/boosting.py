"""The coordinator's side. A round adds one tree to each forest that is still learning, and asks three questions:

root:   here is the model. What is its validation loss, and the histogram of its gradients?
level:  here are the new trees' splits so far. What are the histograms of these leaves? Once for each level.
leaves: here are all the splits. What are the gradient and Hessian of each output in each leaf?
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedids.fields import Field
from fedids.learners.trees import cells, edges, search, words
from fedids.learners.trees.growing import GrowingTree
from fedids.learners.trees.model import KIND, MARGIN, TreeModel
from fedids.learners.trees.progress import Progress, shares_kept
from fedids.packing import Arrays
from fedids.recipes.trees import TreeSettings

# With fewer validation rows than this, one odd row could stop a forest before it has learnt anything.
_JUDGING_ROWS = 30


class Answer(NamedTuple):
    sums: Arrays
    # The sites that are in the sums. There may be none.
    counted: frozenset[str]


# From a question's name and arrays.
Ask = Callable[[str, Arrays], Answer]


@dataclass(frozen=True)
class Booster:
    settings: TreeSettings
    fields: Sequence[Field]
    seed: int

    def start(self, counts: np.ndarray, ask: Ask) -> Progress:
        """`counts` are the training rows of each class."""
        question = {"shares": shares_kept(counts, self.settings.max_rows)}
        histogram = ask("values", question).sums["histogram"]
        sliced = edges.fullest_cells(histogram, self.fields)
        slices = ask("slices", question | {"cells": sliced}).sums["slices"]
        bins = edges.fit_bins(histogram, sliced, slices, self.fields)
        return Progress.start(TreeModel.empty(bins, len(counts)), counts, self.settings)

    def start_from(self, earlier: TreeModel, counts: np.ndarray, ask: Ask) -> Progress:
        """The earlier bins stay. A category that it never saw comes into its own, if the sites hold it now."""
        unseen = earlier.bins.unseen
        if len(unseen):
            histogram = ask("values", {"shares": shares_kept(counts, self.settings.max_rows)}).sums["histogram"]
            absent = edges.unseen_categories(histogram, self.fields).tolist()
            unseen = unseen[[category in absent for category in unseen.tolist()]]
        return Progress.start(earlier._replace(bins=earlier.bins._replace(unseen=unseen)), counts, self.settings)

    def round(self, progress: Progress, number: int, ask: Ask) -> Progress:
        """A round whose first or last sum is over nobody adds no tree."""
        rng = np.random.default_rng([self.seed, number])
        root = ask("root", self._root_question(progress, rng))
        if not root.counted:
            return progress
        progress = self._judged(progress, root)
        trees, progress = self._planted(progress, root.sums, rng)
        if not trees or not self._grow(trees, root.counted, ask):
            return progress
        leaves = ask("leaves", {f"{part}.splits": tree.splits for part, tree in trees.items()})
        return self._with_trees(progress, trees, leaves.sums) if leaves.counted else progress

    @cached_property
    def _roles(self) -> dict[str, np.ndarray]:
        free = np.array([search.FREE if field.vocabulary is None else search.CATEGORY for field in self.fields])
        directions = np.array([self.settings.directions.get(field.name, search.FREE) for field in self.fields])
        return {MARGIN: np.where(free == search.FREE, directions, free), KIND: free}

    def _root_question(self, progress: Progress, rng: np.random.Generator) -> Arrays:
        question = progress.model.arrays() | {"shares": progress.shares, "salt": np.asarray(rng.integers(2**62))}
        for part, course in progress.courses.items():
            question[f"{part}.weights"] = course.weights
            if course.growing:
                question[f"{part}.scale"] = np.asarray(course.scale, np.float64)
                question[f"{part}.groups"] = _groups(part, course.weights, self.settings.tree_groups, rng)
        return question

    def _judged(self, progress: Progress, root: Answer) -> Progress:
        """A forest that has stopped getting better goes back to its best."""
        forests = progress.model.forests
        courses = dict(progress.courses)
        judges = zlib.crc32(repr(sorted(root.counted)).encode())
        for part, course in progress.courses.items():
            if course.growing:
                loss = int(root.sums[f"{part}.loss"])
                rows = root.sums["chosen"][course.weights > 0].sum()
                patience = self.settings.tree_patience if rows >= _JUDGING_ROWS else 0
                courses[part] = course.judged(forests[part], loss, judges, patience)
                if not courses[part].growing:
                    forests[part] = forests[part].first(course.best_trees)
        return Progress(progress.model.with_forests(forests), progress.shares, courses)

    def _planted(
        self, progress: Progress, sums: Arrays, rng: np.random.Generator
    ) -> tuple[dict[str, GrowingTree], Progress]:
        trees = {}
        courses = dict(progress.courses)
        starts = cells.every_bin(progress.model.bins)
        for part, course in progress.courses.items():
            if course.growing:
                size = int(sums[f"{part}.sizes"].max())
                courses[part] = course._replace(size=size / course.scale)
                trees[part] = GrowingTree(self.settings, self._roles[part], course.scale)
                # If the words have overflowed, this tree is one leaf. The next has coarser steps.
                if size < words.CAPACITY:
                    trees[part].take_root(sums[part][0].view(np.int64), starts, course.merit, rng)
        return trees, progress._replace(courses=courses)

    def _grow(self, trees: dict[str, GrowingTree], counted: frozenset[str], ask: Ask) -> bool:
        """Whether any site is left."""
        for _ in range(self.settings.tree_depth - 1):
            question: Arrays = {}
            for part, tree in trees.items():
                if len(nodes := tree.next_nodes()):
                    question |= {f"{part}.splits": tree.splits, f"{part}.nodes": nodes, f"{part}.starts": tree.starts}
            if not question:
                break
            level = ask("level", question)
            if not level.counted:
                return False
            for part, histograms in level.sums.items():
                trees[part].take_level(histograms.view(np.int64), same_sites=level.counted == counted)
            counted = level.counted
        return True

    def _with_trees(self, progress: Progress, trees: dict[str, GrowingTree], sums: Arrays) -> Progress:
        forests = progress.model.forests
        courses = dict(progress.courses)
        for part, tree in trees.items():
            gradients, hessians = sums[part].transpose(1, 0, 2) / words.LEAF_SCALE
            steps = self.settings.step_share * tree.steps(gradients, hessians)
            forests[part] = forests[part].with_tree(tree.splits, steps)
            courses[part] = courses[part].after_tree(tree.gains)
        return Progress(progress.model.with_forests(forests), progress.shares, courses)


def _groups(part: str, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Flags over a forest's outputs. Splits are chosen to tell each group of outputs from the rest."""
    if part == MARGIN:
        return np.ones((1, 1), bool)
    present = np.flatnonzero(weights[1:])
    # Two classes can be parted in only one way.
    groups = np.zeros((count if len(present) > 2 else 1, len(weights) - 1), bool)
    for group in groups:
        group[rng.choice(present, len(present) // 2, replace=False)] = True
    return groups
