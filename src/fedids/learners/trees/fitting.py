"""Training on arrays in this process, by the same questions and answers as a federation of one site."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedids.fields import Field
from fedids.learners.rows import Rows
from fedids.learners.trees.boosting import Answer, Ask, Booster
from fedids.learners.trees.model import TreeModel
from fedids.learners.trees.progress import Progress
from fedids.learners.trees.site import TreeSite
from fedids.recipes.trees import TreeSettings


def fit(
    values: np.ndarray,
    labels: np.ndarray,
    fields: Sequence[Field],
    classes: int,
    validation: tuple[np.ndarray, np.ndarray] | None = None,
    seed: int = 0,
    **settings: Any,
) -> TreeModel:
    """Labels count from 0, which is benign. Without validation values and labels, every round is run."""
    train = Rows.in_memory(values, labels)
    held = Rows.in_memory(*validation or (values[:0], labels[:0]))
    for rows in (train, held):
        if rows.sample(1)[0].shape[1:] != (len(fields),):
            raise ValueError(f"expected a value for each of {len(fields)} fields")
        if classes < 2 or rows.labels.max(initial=0) >= classes:
            raise ValueError(f"expected at least 2 classes, and labels below their number, {classes}")
    ask = asking(TreeSite(fields, classes, train, held))
    booster = Booster(TreeSettings(**settings), fields, seed)
    return boost(booster, booster.start(train.class_counts(classes), ask), ask)


def asking(site: TreeSite) -> Ask:
    return lambda name, question: Answer(site.answer(name, question), frozenset({"here"}))


def boost(booster: Booster, progress: Progress, ask: Ask) -> TreeModel:
    for number in range(1, booster.settings.rounds + 1):
        if progress.growing:
            progress = booster.round(progress, number, ask)
    return progress.best()
