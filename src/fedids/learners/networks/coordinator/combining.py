"""From the sum of the sites' answers to one update, by the recipe's combiner."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedids.errors import InputError
from fedids.learners.networks.coordinator.state import NetworkState
from fedids.learners.networks.questions import MEASURE
from fedids.learners.scores import accuracy, mean_loss
from fedids.learners.sums import Total
from fedids.packing import Arrays
from fedids.recipes.combiners import FEWEST_TO_DEFEND, Singles, Updates
from fedids.recipes.network import Defence


class Combined(NamedTuple):
    update: np.ndarray
    statistics: np.ndarray
    # What the combiner keeps for later rounds.
    memory: Arrays


def combined(settings: Defence, state: NetworkState, total: Total, round: int, rng: np.random.Generator) -> Combined:
    """The sum's weight must be above zero."""
    combiner, sums = settings.combiner, total.sums
    weight = sums["weight"]
    trained = len(sums["update"])
    # Where sites send their change for each step, this makes it a round's again.
    steps = sums["span"] / weight
    updates = Updates(
        mean=sums["update"] * (steps / weight),
        measures={name.removeprefix(MEASURE): sums[name] / weight for name in sums if name.startswith(MEASURE)},
        shared=state.weights[:trained].copy(),
        round=round,
        rng=rng,
        memory={name: array.copy() for name, array in state.memory.items()},
    )
    statistics = replace(updates, mean=sums["statistics"] / weight, shared=state.weights[trained:].copy())
    if settings.needs_single_replies:
        each = _singles(settings, total, "update", steps)
        if settings.norm_clip and len(each.sites) >= FEWEST_TO_DEFEND:
            each = each._replace(updates=_shortened(each.updates, settings.norm_clip))
            updates = replace(updates, mean=each.weights @ each.updates)
        if not combiner.sums_only:
            updates = replace(updates, singles=each)
            statistics = replace(statistics, singles=_singles(settings, total, "statistics"))

    update = _checked(combiner.combine(updates), updates, f"{type(combiner).__name__}.combine")
    running = statistics.mean
    if running.size:
        running = _checked(combiner.combine_statistics(statistics), statistics, "combine_statistics")
    return Combined(update, running, _storable(updates.memory))


def _singles(settings: Defence, total: Total, part: str, scale: float | np.ndarray = 1) -> Singles:
    answers = {site: sums for site, sums in total.singles.items() if sums["weight"] > 0}
    weights = np.array([sums["weight"] for sums in answers.values()])
    return Singles(
        sites=tuple(answers),
        updates=np.stack([sums[part] * (scale / sums["weight"]) for sums in answers.values()]),
        weights=weights / weights.sum(),
        losses=np.array([mean_loss(sums) for sums in answers.values()], float),
        accuracies=np.array([accuracy(sums) for sums in answers.values()], float),
        hostile=settings.hostile_among(len(answers)),
    )


def _shortened(updates: np.ndarray, median_lengths: float) -> np.ndarray:
    lengths = np.linalg.norm(updates, axis=1, keepdims=True)
    return updates * np.minimum(1, median_lengths * np.median(lengths) / lengths.clip(1e-30))


def _checked(result: np.ndarray, given: Updates, method: str) -> np.ndarray:
    if np.shape(result) != given.mean.shape:
        raise InputError(f"{method} gave shape {np.shape(result)}; {given.mean.shape} is expected.")
    return np.asarray(result, np.float32)


def _storable(memory: dict) -> Arrays:
    arrays = {name: np.array(value) for name, value in memory.items()}
    for name, array in arrays.items():
        if not isinstance(name, str) or array.dtype.kind not in "biuf":
            raise InputError(f"A combiner's memory must map text to numbers or arrays, and {name!r} does not.")
    return arrays
