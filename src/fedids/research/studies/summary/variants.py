"""What each variant is: its settings, and what a reader must know to compare its figures."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fedids.detection.figures import RELABELLING
from fedids.recipes.load import acting
from fedids.research.attacks.poisoning import Poison
from fedids.research.studies.arms import Arm
from fedids.research.studies.result import Doubt, VariantResult
from fedids.wording import listed

_CURVES: dict[Doubt, str] = {
    "noised": "The learning curve is noised, as is all that a private site sends. Test scores are exact.",
    "hostile labels": "The learning curve rests partly on hostile sites' false labels. Test scores use the true ones.",
}


def variants(arms: Sequence[Arm]) -> list[VariantResult]:
    """One for each label, or several if its data sets have settings of their own."""
    found: dict[str, VariantResult] = {}
    for arm in arms:
        given, from_recipe = _of_recipes(arm)
        new: VariantResult = {
            "label": arm.label,
            "data": [],
            "settings": given | protocol_settings(arm),
            "from_recipe": from_recipe,
            "searched": list(arm.searched),
            "remarks": list(_remarks(arm)),
        }
        variant = found.setdefault(json.dumps(new), new)
        variant["data"] = list(dict.fromkeys((*variant["data"], *arm.sources)))
    return list(found.values())


def doubts(arm: Arm) -> list[Doubt]:
    found: list[Doubt] = []
    if any(recipe.private for recipe in arm.recipes.values()):
        found.append("noised")
    if arm.protocol.poison and Poison.parse(arm.protocol.poison).kind in RELABELLING:
        found.append("hostile labels")
    return found


def _of_recipes(arm: Arm) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of the settings that act in all its recipes alike: those that the study sets, and those that the recipe does."""
    first, *others = (acting(recipe.model_dump(mode="json")) for recipe in arm.recipes.values())
    shared = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    shared = {key: value for key, value in shared.items() if key not in arm.searched}
    given = {key: shared[key] for key in ("model", "rounds", *arm.given) if key in shared}
    if "recipe" not in arm.searched:
        given = {"recipe": arm.given.get("recipe", "default")} | given

    recipe = next(iter(arm.recipes.values()))
    defaults = recipe.defaults()
    changed = {key for key, value in recipe.flat().items() if value != defaults.get(key)}
    return given, {key: value for key, value in shared.items() if key in changed and key not in given}


def protocol_settings(arm: Arm) -> dict[str, Any]:
    """Those that are not at their defaults, and how the rows were dealt."""
    settings = arm.protocol.model_dump(mode="json", exclude_defaults=True)
    if paths := [path for own in arm.split_files.values() for path in own]:
        settings["split_file"] = list(dict.fromkeys(Path(path).name for path in paths))
    if arm.saved_sites:
        settings["split"] = "as saved"
    elif arm.protocol.deals:
        settings |= arm.protocol.model_dump(include={"sites", "split"})
    return settings


def _remarks(arm: Arm) -> Iterator[str]:
    recipes = arm.recipes.values()
    baselines = arm.protocol.baselines
    if not all(recipe.needs_labels for recipe in recipes):
        yield "The model is an autoencoder. It learns from normal flows alone, and cannot name an attack's class."
        if "trees" in baselines:
            yield "Unlike the model, the scikit-learn baseline learns from the attacks' labels."
    if arm.too_rare:
        yield f"These attacks have too few test flows to be left out in turn: {listed(arm.too_rare, 20)}."
    for doubt in doubts(arm):
        yield _CURVES[doubt]
    if baselines and any(recipe.noised for recipe in recipes):
        yield "The baselines were trained without privacy, so the gap to them includes the cost of the noise."
    if baselines and arm.protocol.poison:
        yield "The baselines were trained on clean rows, with no hostile site."
