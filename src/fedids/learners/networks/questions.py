"""What a network's coordinator asks. Each question has a name, and one of these records as its content."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from fedids.packing import Array, Arrays, Record
from fedids.recipes.combiners import Combiner

# The steps of a round. A site answers each under this number alone, so that no round can be replayed.
MEMBERS_STEP = 0
TRAIN_STEP = 1
# In an answer to `train`, it begins the name of each array that the combiner asked for.
MEASURE = "measure/"


class Statistic(Record):
    """In round 0, under the statistic's own name."""

    encoder: Arrays
    arguments: Arrays = {}


class Members(Record):
    """`members`: rebuilds SCAFFOLD's mean variate when the sites that take part change."""

    encoder: Arrays


class Check(Record):
    """`check`: how a model does on validation rows. It follows the last round."""

    encoder: Arrays
    weights: Array


class Train(Check):
    """`train`: check the model, train it, and send the weighted update."""

    # The round that produced `weights`.
    version: int
    class_counts: Array
    rate: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    # A private site is charged by the step, so a negative number would be a refund.
    steps: PositiveInt
    # SCAFFOLD's mean of the members' control variates.
    variate: Array | None = None


Content = Statistic | Members | Check | Train


def measured(combiner: Combiner, update: np.ndarray, weight: float = 1) -> Arrays:
    """What the combiner has a site send beside its update. It sees nothing else, so `epsilon` covers it."""
    readonly = update.view()
    readonly.flags.writeable = False
    measures = combiner.measure(readonly)
    return {MEASURE + name: np.asarray(np.multiply(array, weight), np.float32) for name, array in measures.items()}
