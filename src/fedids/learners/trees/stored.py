"""Trees as the federation stores them, and scoring with them."""

from collections.abc import Sequence

import numpy as np

from fedids.fields import Field
from fedids.learners.interface import Model, Predict
from fedids.learners.scores import softmax
from fedids.learners.trees.model import PARTS, TreeModel
from fedids.recipes.trees import TREES

_LANDMARKS = 32


def store(shared: TreeModel, own: TreeModel | None = None) -> Model:
    """A hybrid's own trees follow the global ones, and the model notes how many they are."""
    if own is None or not own.margin.trees + own.kind.trees:
        return Model(learner=TREES, arrays=shared.arrays())
    whole = shared.with_forests({part: forest.joined(own.forests[part]) for part, forest in shared.forests.items()})
    counts = np.array([own.forests[part].trees for part in PARTS], np.int64)
    return Model(learner=TREES, arrays=whole.arrays() | {"own": counts})


def shared_and_own(model: Model) -> tuple[TreeModel, TreeModel]:
    whole, shared, own = TreeModel.of(model.arrays), {}, {}
    for part, count in zip(PARTS, model.arrays.get("own", (0, 0)), strict=True):
        forest = whole.forests[part]
        shared[part] = forest.first(forest.trees - int(count))
        own[part] = forest.after(forest.trees - int(count))
    return whole.with_forests(shared), whole.with_forests(own)


def predictor(model: Model, fields: int, classes: int) -> Predict:
    trees = TreeModel.of(model.arrays)
    trees.check(fields, classes)
    return lambda values, shift: softmax(trees.logits(values), shift)


def margins(model: Model, values: np.ndarray) -> np.ndarray:
    return TreeModel.of(model.arrays).margins(values)


def parts(model: Model) -> dict[str, Model]:
    if "own" not in model.arrays:
        return {"global": model}
    return {"global": store(shared_and_own(model)[0]), "hybrid": model}


def landmarks(model: Model, fields: Sequence[Field]) -> list[np.ndarray]:
    """Values from bins across each field, and a missing one if training saw any."""
    bins, found = TreeModel.of(model.arrays).bins, []
    for i, field in enumerate(fields):
        values = bins.middles(i)
        if field.vocabulary is None:
            values = values[np.unique(np.linspace(0, len(values) - 1, _LANDMARKS).round().astype(int))]
        found.append(values if bins.missing[i] else np.append(values, np.nan))
    return found
