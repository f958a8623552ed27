import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fedids.research.studies.costs import costs
from fedids.research.studies.significance import compare, estimate, estimates, holm, means
from fedids.research.studies.summary.rankings import Entrant, ranked


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(2, 12))
def test_intervals_and_paired_tests_equal_scipys_own(seed, runs):
    rng = np.random.default_rng(seed)
    one, other = rng.normal(0.9, 0.01, runs), rng.normal(0.89, 0.03, runs)
    low, high = stats.ttest_1samp(one, 0).confidence_interval()
    assert estimate(one)["margin"] == pytest.approx((high - low) / 2)
    found, reference = compare(one, other), stats.ttest_rel(one, other)
    low, high = reference.confidence_interval()
    assert (found["t_p"], found["margin"]) == pytest.approx((reference.pvalue, (high - low) / 2))
    assert found["w_p"] == pytest.approx(stats.wilcoxon(one, other).pvalue)


def test_pairing_finds_a_steady_lead_that_the_splits_spread_hides():
    other = np.array([0.5, 0.6, 0.7, 0.8, 0.9])
    one = other + np.array([0.010, 0.011, 0.009, 0.010, 0.012])
    assert compare(one, other)["t_p"] < 0.001 and stats.ttest_ind(one, other).pvalue > 0.9


def test_folds_widen_the_variance():
    # The differences have a mean of 2 and a variance of 1, which three folds multiply by 1/3 + 1/2.
    found = compare([2, 4, 6], [1, 2, 3], folds=3)
    assert (found["d"], found["w_p"]) == (2, None)
    assert found["t_p"] == pytest.approx(2 * stats.t.sf(2 / (5 / 6) ** 0.5, 2))


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert (holm([0.7, 0.8]), holm([])) == ([1, 1], [])


def test_what_the_runs_cannot_tell_is_none():
    assert estimate([0.5])["margin"] is None
    untested = {"margin": None, "t_p": None, "w_p": None, "d": None}
    assert compare([1], [0.5]) == {"pairs": 1, "difference": 0.5, **untested}
    # These differences are equal but for rounding.
    assert compare([0.3, 0.8], [0.2, 0.7]) == {"pairs": 2, "difference": 0.1, **untested}


def test_estimates_and_means_pass_over_gaps():
    runs = [{"a": {"b": 1, "c": None}}, {"a": {"b": 3}, "d": 0}]
    found = estimates([*runs, {"name": "x"}])
    assert (found.keys(), found["a"].keys(), found["a"]["b"]["mean"], found["d"]["mean"]) == ({"a", "d"}, {"b"}, 2, 0)
    assert means(runs) == {"a": {"b": 2, "c": None}, "d": 0}


def entrant(label, values, kind="global"):
    return Entrant(label, kind, {(seed, 0): {"accuracy": value} for seed, value in enumerate(values)})


def test_runs_are_paired_by_seed_where_some_failed():
    entrants = [entrant("a", [0.5, None, 0.7, 0.9]), entrant("b", [None, 0.1, 0.6, 0.7])]
    ((test,),) = (ranking["tests"] for ranking in ranked(entrants, "accuracy", 2, "global", 1))
    assert (test["pairs"], test["difference"]) == (2, pytest.approx(0.15))


def test_which_pairs_are_tested():
    rng = np.random.default_rng(0)
    levels = {"a": 0.1, "b": 0.5, "c": 0.9}
    entrants = [
        entrant(label, rng.normal(level, 0.01, 3), kind)
        for label, level in levels.items()
        for kind in ("global", "hybrid", "pooled")
    ]
    (ranking,) = ranked(entrants, "accuracy", 2, "global", 1)
    assert [f"{test['of']}{test['label']} {test['kind']}" for test in ranking["tests"]] == [
        *("aa hybrid", "aa pooled", "ab global", "ab pooled", "ac global", "ac pooled"),
        *("bb pooled", "cc pooled", "cb global"),
    ]
    assert [test["p"] for test in ranking["tests"]] == holm([test["t_p"] for test in ranking["tests"]])


def test_among_equal_variants_a_false_finding_is_rare():
    rng = np.random.default_rng(0)
    corrected, uncorrected = [], []
    for _ in range(100):
        entrants = [entrant(str(label), rng.normal(0.9, 0.01, 5)) for label in range(8)]
        tests = ranked(entrants, "accuracy", 2, "global", 1)[0]["tests"]
        corrected.append(min(test["p"] for test in tests) < 0.05)
        uncorrected.append(min(test["t_p"] for test in tests) < 0.05)
    assert np.mean(corrected) < 0.08 and np.mean(uncorrected) > 0.2


def measured(scores, benign_rows=50):
    record = {"bytes_up": 1e6, "bytes_down": 3e6, "seconds": 2, "sites": 4, "left_out": {}}
    rounds = [
        record | {"validation_accuracy": score, "validation_class_accuracy": score - 0.02, "clock": 5 * number}
        for number, score in enumerate(scores, 1)
    ]
    sites = {name: {"classes": {"benign": benign_rows, "scan": 30, "flood": 20}} for name in "abcd"}
    return {"rounds": rounds, "sites": sites, "threads": 1, "latency": {}}


def test_costs_by_hand():
    cell = measured([0.5, 0.8, 0.96, 0.94, 0.95, 0.98])
    found = costs(cell, 0.95, "binary", [8])
    assert found["to_target"] == {"rounds": 2, "megabytes": 8, "seconds": 4, "clock": 10}
    assert (found["own_link"], found["shared_link"], found["clock"]) == ({"8": 1.5}, {"8": 4.5}, 30)
    assert found["variance"] == pytest.approx(2)
    assert costs(cell, 0.95, "classes", [])["to_target"]["rounds"] == 5
    assert "to_target" not in costs(cell, 0.99, "binary", [])


@pytest.mark.parametrize(("first", "benign_rows", "untrained"), [(0.96, 50, 0.96), (0.3, 0, 1), (0.3, 1200, 0.96)])
def test_a_target_that_takes_no_training_has_no_cost(first, benign_rows, untrained):
    found = costs(measured([first, 0.97, 0.99], benign_rows), 0.95, "binary", [])
    assert "to_target" not in found and found["untrained_accuracy"] == untrained
