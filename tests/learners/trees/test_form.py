"""What a site refuses. The coordinator here is a test's, and changes one honest question."""

import numpy as np
import pytest

from fedids.learners.trees.form import MOST_INHERITED
from fedids.learners.trees.learner import LEARNER
from tests.learners.trees.halves import Federation, dealt, plan_of
from tests.learners.trees.toys import flows

PLAN = plan_of(rounds=2, tree_depth=4, tree_width=2, tree_cuts=40, aggregation="masked")
ROOT, LEVEL, LEAVES = 0, 2, 4


@pytest.fixture(scope="module")
def honest():
    run = Federation(PLAN, dealt(*flows(600, noise=0.2), 1))
    run.train()
    return run.locals[0], [question for question, _ in run.asked[1]]


def site_before(honest, step):
    local, questions = honest
    site = LEARNER.site(PLAN, local)
    for question in questions[:step]:
        site.answer(question)
    site.check(questions[step])
    return site, questions[step]


def with_array(question, name, change):
    return question.replace(arrays=question.arrays | {name: change(question.arrays[name])})


@pytest.mark.parametrize(
    ("step", "name", "change", "why"),
    [
        (ROOT, "shares", lambda shares: shares * np.nan, "a share"),
        (ROOT, "kind.weights", lambda weights: -weights, "a weight"),
        (ROOT, "margin.scale", lambda scale: np.asarray(scale * 1e9), "the scale"),
        (ROOT, "kind.groups", lambda groups: np.tile(groups, (2, 1)), "more groups"),
        (ROOT, "kind.groups", lambda groups: np.tile(groups, 2), "groups are malformed"),
        (LEVEL, "margin.nodes", lambda _: np.arange(3, dtype=np.uint8), "more nodes"),
        (LEVEL, "margin.splits", lambda splits: np.tile(splits, (3, 1)), "more splits"),
        (LEVEL, "margin.splits", lambda splits: splits[::-1], "splits have changed"),
        (LEVEL, "kind.splits", lambda splits: splits + np.uint16(4), "does not exist"),
        (LEVEL, "margin.starts", lambda starts: starts[:-1], "cells have changed"),
        (1, "margin.starts", lambda _: np.arange(256, dtype=np.int32), "more cells"),
        (1, "margin.starts", lambda starts: starts + np.int32(1024), "in no field"),
        (1, "margin.starts", lambda _: np.array([0, 5, 300], np.int32), "in order"),
        (1, "margin.starts", lambda _: np.array([5, 6], np.int32), "in order"),
        (LEAVES, "margin.splits", lambda splits: np.tile(splits, (9, 1)), "more splits"),
    ],
)
def test_a_malformed_or_greedy_question_is_refused(honest, step, name, change, why):
    site, question = site_before(honest, step)
    with pytest.raises(ValueError, match=why):
        site.check(with_array(question, name, change))


@pytest.mark.parametrize(
    ("step", "changes"),
    [
        (ROOT, {"round": 3}),
        (ROOT, {"step": 1}),
        (ROOT, {"name": "values"}),
        (LEVEL, {"step": 4}),
        (LEVEL, {"round": 2}),
        (LEAVES, {"step": 5}),
        (LEAVES, {"name": "rows"}),
    ],
)
def test_no_more_levels_or_rounds_are_answered_than_the_recipe_has(honest, step, changes):
    site, question = site_before(honest, step)
    with pytest.raises(ValueError, match=r"recipe has no question|first question of the round"):
        site.check(question.replace(**changes))


def test_a_model_of_too_many_trees_is_refused(honest):
    site, question = site_before(honest, ROOT)
    for name in ("margin.sizes", "margin.leaves"):
        question = with_array(question, name, lambda array: array.repeat(MOST_INHERITED + 2, axis=0))
    with pytest.raises(ValueError, match="more trees"):
        site.check(question)


def test_a_question_that_lacks_an_array_is_refused(honest):
    for step in (ROOT, LEVEL):
        site, question = site_before(honest, step)
        for name in [name for name in question.arrays if not name.endswith((".groups", ".splits", "unseen"))]:
            with pytest.raises(ValueError, match="lack"):
                site.check(question.replace(arrays={key: a for key, a in question.arrays.items() if key != name}))


def test_a_site_that_was_shown_another_root_does_not_add_its_zeros_to_a_masked_sum(honest):
    site, root = site_before(honest, ROOT)
    silenced = with_array(root, "margin.weights", np.zeros_like)
    site.check(silenced)
    assert not site.answer(silenced)["margin"].any()
    with pytest.raises(ValueError, match="first question of the round"):
        site.check(honest[1][1])
