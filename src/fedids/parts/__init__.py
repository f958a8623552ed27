"""All that a combiner, a loss, a model or a learner of one's own is written with. docs/parts.md is the guide."""

from fedids.learners.interface import Learner
from fedids.learners.simple import SimpleLearner, SiteRows
from fedids.recipes.combiners import Combiner, Singles, Updates
from fedids.recipes.groups import Conflict, LearnerSettings, Need, setting
from fedids.recipes.layers import Layers
from fedids.recipes.losses import Batch, Loss, Pass

__all__ = [
    "Batch",
    "Combiner",
    "Conflict",
    "Layers",
    "Learner",
    "LearnerSettings",
    "Loss",
    "Need",
    "Pass",
    "SimpleLearner",
    "Singles",
    "SiteRows",
    "Updates",
    "setting",
]
