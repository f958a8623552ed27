"""Learners by name. A built-in one is imported when first used, so trees never load JAX."""

import importlib

from fedids.learners.interface import Learner
from fedids.recipes.schema import LEARNERS, NETWORK, missing_part
from fedids.recipes.trees import TREES

_BUILT_IN = {TREES: "fedids.learners.trees.learner", NETWORK: "fedids.learners.networks.learner"}
REGISTERED: dict[str, Learner] = {}


def learner_named(name: str) -> Learner:
    if name in _BUILT_IN:
        return importlib.import_module(_BUILT_IN[name]).LEARNER
    if name not in REGISTERED:
        raise missing_part(LEARNERS, name)
    return REGISTERED[name]
