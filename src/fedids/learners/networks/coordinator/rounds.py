"""A round, as functions from the coordinator's state to a question, and from the state and the answers to the next."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedids.learners.interface import Plan
from fedids.learners.networks.compression import with_update
from fedids.learners.networks.coordinator.combining import combined
from fedids.learners.networks.coordinator.server import server_step
from fedids.learners.networks.coordinator.state import NetworkState
from fedids.learners.networks.questions import Train, measured
from fedids.learners.scores import accuracy, empty_check, mean_loss
from fedids.learners.sums import Expected, Total
from fedids.packing import Arrays
from fedids.recipes.network import NetworkSettings

# The share of the rounds over which the rate rises.
_WARM_UP = 0.04


@dataclass(frozen=True)
class Answers:
    """What a round brought in."""

    total: Total
    # The task that the validation figures in `total` answer.
    task: Train
    # The round of each counted site's task.
    rounds: dict[str, int]
    # SCAFFOLD: the weighted sum of the changes in the counted sites' variates.
    variate_change: np.ndarray | None


def train_task(settings: NetworkSettings, state: NetworkState, round: int) -> Train:
    done = (round - 1) / settings.rounds
    # Cosine starts gently, since the first rounds have no variates yet to hold the sites together.
    cosine = min(1, round / (_WARM_UP * settings.rounds)) * (1 + math.cos(math.pi * done)) / 2
    decay = {"cosine": cosine, "inverse": 1 / (1 + done), "constant": 1}[settings.local.schedule]
    return Train(
        encoder=state.encoder,
        version=state.version,
        weights=state.weights,
        class_counts=state.class_counts,
        # A variate is an update divided by the rate, so the rate stays clear of zero.
        rate=settings.local.rate * max(decay, 0.01),
        steps=state.steps,
        variate=state.variate,
    )


def expected_update(plan: Plan, state: NetworkState, trained: int) -> Expected:
    settings = plan.recipe.network
    floats = {"weight": (), "span": (), "update": (trained,), "statistics": (len(state.weights) - trained,)}
    template = {name: np.zeros(shape, np.float32) for name, shape in floats.items()}
    template |= {name: np.zeros((), np.int64) for name in ("rows", "lost")}
    template |= empty_check(len(plan.classes), plan.recipe.private)
    with np.errstate(all="ignore"):
        measures = measured(settings.defence.combiner, template["update"])
    template |= {name: np.zeros_like(array) for name, array in measures.items()}
    # The span scales the whole round's update, so it is held to what the recipe's steps can give.
    if not settings.combining.sends_change_per_step:
        spans = 1.0, 1.0
    elif settings.local.epochs:
        spans = 1.0, 1e9
    else:
        spans = state.steps, state.steps / (1 - settings.local.momentum)
    return Expected(
        template,
        objection=partial(objection, limit=settings.combining.weight_limit, spans=spans),
        unpack=partial(with_update, size=trained) if settings.upload.compressed else None,
        measure=_weight_and_length,
        keep_singles=settings.defence.needs_single_replies,
    )


def objection(sums: Arrays, sites: int, limit: float, spans: tuple[float, float] = (0, 0)) -> str | None:
    weight = float(sums["weight"])
    if not 0 <= weight <= sites * limit:
        return f"its weight of {weight:g} is not between 0 and the cap of {limit:g}"
    if "span" in sums and not 0.999 * weight * spans[0] <= float(sums["span"]) <= 1.001 * weight * spans[1]:
        return "its number of steps is not the recipe's"
    return None


def variate_change(task: Train, sums: Arrays) -> np.ndarray | None:
    """It follows from the update, so it needs no upload of its own."""
    if task.variate is None:
        return None
    return sums["update"] * np.float32(-1 / task.rate) - sums["weight"] * task.variate


def judged(
    settings: NetworkSettings, state: NetworkState, version: int, weights: np.ndarray, score: float | None
) -> NetworkState | None:
    """The state once a model's validation accuracy is known, or None if that model is wrecked."""
    if score is None or version < state.good_version:
        return state
    if version == state.good_version:
        # The good model was measured again, perhaps on other sites. It cannot be its own undoing.
        return state.replace(good_accuracy=min(score, state.good_accuracy))
    if score < state.good_accuracy - settings.combining.rollback:
        return None
    # Early rounds swing widely, so only an accuracy that has held for two rounds sets the bar.
    bar = max(min(score, state.last_accuracy), state.good_accuracy)
    return state.replace(good_version=version, good_weights=weights, good_memory=state.memory, good_accuracy=bar)


def rolled_back(state: NetworkState, round: int) -> NetworkState:
    """The sites' variates and residues took part in the wreck too, so all start afresh."""
    good = {"version": state.good_version, "weights": state.good_weights, "memory": state.good_memory}
    return afresh(state, round).replace(**good, moments={})


def afresh(state: NetworkState, round: int) -> NetworkState:
    """Sites are to forget what they carry from `round` and before."""
    variate = None if state.variate is None else np.zeros_like(state.variate)
    return state.replace(variate=variate, afresh_after=round)


def advance(
    settings: NetworkSettings, state: NetworkState, answers: Answers, round: int, rng: np.random.Generator
) -> tuple[NetworkState, bool]:
    """The next state, and whether the round was rolled back."""
    sums, task = answers.total.sums, answers.task
    accepted = judged(settings, state, task.version, task.weights, accuracy(sums))
    state = _with_validation(accepted or state, sums)
    if accepted is None:
        return rolled_back(state, round), True
    if sums["weight"] <= 0:
        return state, False

    with np.errstate(over="ignore", invalid="ignore"):
        update, statistics, memory = combined(settings.defence, state, answers.total, round, rng)
        step, moments = server_step(settings.combining, update, tuple(state.moments.values()))
        if statistics.size and round == settings.rounds:
            # Batch-norm statistics were measured at the sites' weights, so the run must end at their mean.
            step = update
        weights = np.concatenate([state.weights[: len(step)] + step, statistics])
    if not np.isfinite(weights).all():
        return rolled_back(state, round), True

    if state.variate is not None and answers.variate_change is not None:
        variate = state.variate + answers.variate_change / np.float32(max(state.members_weight, 1e-30))
        # A site that lost its variate, or was counted without being a member, makes the running mean wrong.
        intact = not sums["lost"] and set(answers.rounds) <= set(state.members)
        state = state.replace(variate=variate, members=state.members if intact else ())
    named = {str(place): array for place, array in enumerate(moments)}
    return state.replace(version=round, weights=weights, moments=named, memory=memory), False


def _with_validation(state: NetworkState, sums: Arrays) -> NetworkState:
    state = state.replace(last_accuracy=accuracy(sums) or 0)
    if (loss := mean_loss(sums)) is None:
        return state
    if state.least_loss is None or loss < state.least_loss:
        return state.replace(least_loss=loss, rounds_since_least=0)
    return state.replace(rounds_since_least=state.rounds_since_least + 1)


def _weight_and_length(sums: Arrays) -> tuple[float, float]:
    return float(sums["weight"]), float(np.einsum("i,i", sums["update"], sums["update"])) ** 0.5
