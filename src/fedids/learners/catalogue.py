"""Learners by name. A built-in one is imported when first used, so trees never load JAX, nor networks Numba."""

import importlib

from fedids.errors import InputError
from fedids.learners.interface import Learner
from fedids.recipes.schema import LEARNER_SETTINGS, NETWORK, Recipe
from fedids.recipes.trees import TREES

_BUILT_IN = {TREES: "fedids.learners.trees.learner", NETWORK: "fedids.learners.networks.learner"}
_REGISTERED: dict[str, Learner] = {}


def learner_named(name: str) -> Learner:
    if name in _BUILT_IN:
        return importlib.import_module(_BUILT_IN[name]).LEARNER
    if name not in _REGISTERED:
        raise InputError(f"There is no learner '{name}'. In Python, call fedids.register_learner with it first.")
    return _REGISTERED[name]


def check_available(recipe: Recipe) -> None:
    """Raises InputError if the recipe names a model that this process does not have."""
    if recipe.learner_name == NETWORK:
        importlib.import_module("fedids.learners.networks.network").factory_named(recipe.model)


def register_learner(name: str, learner: Learner) -> None:
    if name in _BUILT_IN:
        raise InputError(f"'{name}' is a built-in learner. Give yours another name.")
    _REGISTERED[name] = learner
    LEARNER_SETTINGS[name] = learner.settings


def outside_code(recipe: Recipe) -> dict[str, tuple[object, ...]]:
    """The classes and functions behind each part of the recipe that is not built in."""
    if recipe.model in _REGISTERED:
        return {f"model={recipe.model}": tuple(vars(_REGISTERED[recipe.model]).values())}
    if recipe.learner_name != NETWORK:
        return {}
    factory = importlib.import_module("fedids.learners.networks.network").factory_named(recipe.model)
    return {} if factory.__module__.startswith("fedids.") else {f"model={recipe.model}": (factory,)}
