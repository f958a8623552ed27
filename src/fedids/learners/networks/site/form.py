"""Whether a question is well formed, and allowed by the recipe. Nothing here sees a row, so a refusal tells of none."""

import numpy as np

from fedids.learners.interface import Plan, Question
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.encoding.statistics import STATISTICS
from fedids.learners.networks.questions import MEMBERS_STEP, TRAIN_STEP, Check, Content, Members, Statistic, Train
from fedids.learners.networks.stored import Trained, network_of, require
from fedids.packing import Arrays

# Through an encoder's other parts, such as fences, one row's inputs depend on other rows.
_ROW_BY_ROW = {"fill", "low", "slope", "centre", "indicator", "source", "logged"}
# Order statistics are asked for two at a time.
_QUANTILES = 2


def checked_content(plan: Plan, question: Question) -> Content:
    """What the question holds. Raises ValueError."""
    recipe, name = plan.recipe, question.name
    in_a_round = 1 <= question.round <= recipe.rounds
    if name == "train" and in_a_round and question.step == TRAIN_STEP:
        return _checked_train(plan, question.open(Train))
    if name == "members" and in_a_round and question.step == MEMBERS_STEP:
        members = question.open(Members)
        network_of(plan, _encoder(plan, members.encoder))
        return members
    if name == "check" and question.round:
        check = question.open(Check)
        _check_weights(plan, check)
        return check
    # Under privacy no statistic of the learner's own is paid for.
    if name in STATISTICS and not question.round and not recipe.private:
        return _checked_statistic(plan, name, question.open(Statistic))
    raise ValueError(f"{name!r} is no question for step {question.step} of round {question.round}")


def check_model(plan: Plan, trained: Trained) -> None:
    """Raises ValueError."""
    _encoder(plan, trained.encoder)
    if trained.architecture != plan.recipe.model or trained.layers != plan.recipe.network.layers:
        raise ValueError("the model's shape is not the recipe's")
    trained.check(len(plan.fields), len(plan.classes))


def _encoder(plan: Plan, arrays: Arrays) -> Encoder:
    if plan.recipe.private and not arrays.keys() <= _ROW_BY_ROW:
        raise ValueError("under epsilon, an encoder must treat each row by itself")
    return Encoder.checked(arrays, len(plan.fields))


def _check_weights(plan: Plan, task: Check) -> int:
    """Gives the number of weights that are learnt."""
    network = network_of(plan, _encoder(plan, task.encoder))
    require(task.weights, (network.size,), "weights")
    return network.trained


def _checked_train(plan: Plan, task: Train) -> Train:
    settings = plan.recipe.network
    trained = _check_weights(plan, task)
    require(task.class_counts, (len(plan.classes),), "class counts", np.int64)
    if task.variate is not None:
        require(task.variate, (trained,), "a variate")
    if task.steps > max(settings.local.steps, settings.local.max_steps):
        raise ValueError(f"{task.steps} steps are more than the recipe allows")
    return task


def _checked_statistic(plan: Plan, name: str, task: Statistic) -> Statistic:
    _encoder(plan, task.encoder)
    if task.arguments.keys() != ({"prefixes", "shift"} if name == "digits" else set()):
        raise ValueError(f"{name} has the wrong arguments")
    if name == "digits":
        require(task.arguments["prefixes"], (_QUANTILES, len(plan.fields)), "prefixes", np.int64)
        require(task.arguments["shift"], (), "a shift", np.int64)
    return task
