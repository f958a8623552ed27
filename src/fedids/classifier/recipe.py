"""The recipe that a classifier trains with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fedids.classifier.labels import Labels
from fedids.errors import InputError
from fedids.recipes.load import load_recipe
from fedids.recipes.schema import HYBRID_SIZES, Recipe


def named(recipe: str | Path | Recipe, settings: Mapping[str, Any] | None) -> Recipe:
    if not isinstance(settings, Mapping | None):
        raise InputError(f"settings={settings!r} is not a dictionary. Give one such as {{'rounds': 20}}.")
    return load_recipe(recipe, {key: _plain(value) for key, value in (settings or {}).items()})


def suited(recipe: Recipe, labels: Labels) -> Recipe:
    """A recipe that cannot predict each of these labels is refused."""
    if recipe.data.planted:
        raise InputError("This recipe plants attacks in sensor logs, and uses no labels. Use fedids.train.")
    if recipe.data.class_names:
        raise InputError("class_names would merge labels that must be predicted. Merge them in y instead.")
    if not recipe.needs_labels and len(labels.classes) > 2:
        raise InputError(f"Only binary classification is supported by model={recipe.model}. Give y two labels.")
    # Only the global detector predicts, so no site needs to train a hybrid.
    changes: dict[str, Any] = {key: 0 for key in HYBRID_SIZES if key in recipe.flat()}
    if recipe.private:
        # Private sites do not name their classes.
        changes["class_names"] = labels.names
    return recipe.changed(**changes)


def _plain(value: Any) -> Any:
    """A search's grid may hold NumPy's numbers."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
