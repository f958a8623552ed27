"""Teaching trees a few verdicts. Each lesson is a box around flows that were judged wrongly, and within it the margin
moves. Outside the boxes every score stays exactly as it was.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedids.learners.interface import Lesson, Model
from fedids.learners.trees.bins import BINS
from fedids.learners.trees.forest import MOST_SPLITS
from fedids.learners.trees.model import TreeModel
from fedids.learners.trees.stored import shared_and_own, store

_MOST_BOXES = 200
_MOST_SIDES = 24
# A side of a box stands this share of the field's bins away from the flows that it holds, so that it holds their like.
_SLACK = 0.04
# A box of this many flows has that slack on every field. One of more flows has less.
_FEW = 10
# What a kept flow counts for, if the correction would not change its verdict.
_HARMLESS = 0.05
# What a flow with the opposite verdict counts for.
_CONTRARY = 1000.0
# A box is small enough once it holds no more than this weight of other flows.
_TOLERATED = 2.0
# A side must raise the share of wrong flows in the box by about this much.
_LEAST_GAIN = 0.02


class _Side(NamedTuple):
    field: int
    low: int
    high: int

    def holds(self, columns: np.ndarray) -> np.ndarray:
        return (columns[self.field] >= self.low) & (columns[self.field] <= self.high)


def correct(model: Model, shift: float, lesson: Lesson, rng: np.random.Generator) -> Model:
    """The boxes join the global trees, so they outlast the next hybrid."""
    whole = TreeModel.of(model.arrays)
    shared, own = shared_and_own(model)
    forest = shared.margin
    for attack in (False, True):
        for sides, change in _boxes(whole, shift, lesson, attack, rng):
            forest = forest.with_tree(*_as_tree(sides, change))
    return store(shared._replace(margin=forest), own)


def _boxes(
    model: TreeModel, shift: float, lesson: Lesson, attack: bool, rng: np.random.Generator
) -> Iterator[tuple[list[_Side], float]]:
    """Around the missed attacks, or around the false alerts. Each comes with its change to the margin."""
    sign = 1 if attack else -1
    contrary = lesson.attack != attack
    short = sign * (lesson.goals - model.margins(lesson.values) + shift)
    left = lesson.wrong & ~contrary & (short > 0)
    if not left.any():
        return
    taught = model.bins.columns(lesson.values)
    slack = (model.bins.sizes * _SLACK).astype(int)
    others = np.hstack([model.bins.columns(lesson.kept), taught[:, contrary]])
    at_stake = sign * (model.margins(lesson.kept) - shift) < (sign * lesson.goals[left]).min()
    weights = np.append(np.where(at_stake, 1, _HARMLESS), np.full(contrary.sum(), _CONTRARY))
    for _ in range(_MOST_BOXES):
        sides = _box(taught[:, left], others, weights, slack, rng)
        inside = np.all([side.holds(taught) for side in sides], axis=0)
        # Where verdicts contradict each other, the model keeps its opinion.
        if not (inside & contrary).any():
            yield sides, sign * short[inside & left].max()
        left &= ~inside
        if not left.any():
            return


def _box(
    wrong: np.ndarray, others: np.ndarray, weights: np.ndarray, slack: np.ndarray, rng: np.random.Generator
) -> list[_Side]:
    """Sides that hold one of the wrong flows, with many of the rest, and few others."""
    seed = wrong[:, rng.integers(wrong.shape[1])]
    sides: list[_Side] = []
    while weights.sum() > _TOLERATED and len(sides) < _MOST_SIDES:
        side = _best_side(seed, wrong, others, weights, slack)
        if side is None and weights.max() == _CONTRARY:
            side = _best_side(seed, wrong, others, weights, np.zeros_like(slack))
        if side is None:
            break
        sides.append(side)
        held = side.holds(others)
        wrong = wrong[:, side.holds(wrong)]
        others = others[:, held]
        weights = weights[held]
    # The others cannot stand for every attack. So the box also closes in on each field, the more so the more it holds.
    lows, highs = _widened(wrong.min(axis=1), wrong.max(axis=1), slack * _FEW // wrong.shape[1])
    sides += map(_Side, range(len(wrong)), lows.tolist(), highs.tolist())
    return sides[:MOST_SPLITS]


def _widened(lows: np.ndarray, highs: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slack never reaches across the line between missing values and others."""
    lows = lows.astype(int)
    highs = highs.astype(int)
    lowered = np.where(lows > 0, (lows - slack).clip(min=1), 0)
    raised = np.where(highs > 0, (highs + slack).clip(max=BINS - 1), 0)
    return lowered, raised


def _best_side(
    seed: np.ndarray, wrong: np.ndarray, others: np.ndarray, weights: np.ndarray, slack: np.ndarray
) -> _Side | None:
    """By the gain of rule learning: the wrong flows that are held, times the rise in the log of their share."""
    best = None
    most = 0.0
    before = np.log(wrong.shape[1] / (wrong.shape[1] + weights.sum()))
    for field, own in enumerate(seed.tolist()):
        wanted = np.append(0, np.bincount(wrong[field], minlength=BINS).cumsum())
        unwanted = np.append(0, np.bincount(others[field], weights, BINS).cumsum())
        bins = np.unique(wrong[field])
        lows, highs = _widened(bins[bins <= own, None], bins[None, bins >= own], slack[field])
        held = wanted[highs + 1] - wanted[lows]
        gains = held * (np.log(held / (held + unwanted[highs + 1] - unwanted[lows])) - before)
        low, high = np.unravel_index(gains.argmax(), gains.shape)
        if gains[low, high] > max(most, _LEAST_GAIN * wrong.shape[1]):
            best = _Side(field, int(lows[low, 0]), int(highs[0, high]))
            most = gains[low, high]
    return best


def _as_tree(sides: list[_Side], change: float) -> tuple[np.ndarray, np.ndarray]:
    """Each side splits the leaf that the last one made, and only the last leaf has a value."""
    splits = np.array([(i, side.field, side.low, side.high - side.low) for i, side in enumerate(sides)], np.uint16)
    logits = np.zeros((len(sides) + 1, 1))
    logits[-1] = change
    return splits, logits
