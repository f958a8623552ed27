"""Means, intervals and paired tests over repeated runs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from fedids.research.studies.figures import Comparison, Estimate

SIGNIFICANT = 0.05
# Scores are shares, so anything finer than this is rounding.
_DIGITS = 12


def estimate(values: Sequence[float]) -> Estimate:
    """The mean, and half the width of its 95% interval by Student's t."""
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "margin": margin, "values": list(map(float, values))}


def estimates(runs: Sequence[Any]) -> Any:
    """Nested figures of several runs as the same nest of estimates. What no run has, or is no number, is left out."""
    numbers = [run for run in runs if isinstance(run, int | float)]
    if numbers:
        return estimate(numbers)
    tables = [run for run in runs if isinstance(run, dict)]
    names = dict.fromkeys(name for table in tables for name in table)
    inner = {name: estimates([table.get(name) for table in tables]) for name in names}
    return {name: found for name, found in inner.items() if found}


def means(runs: Sequence[Any]) -> Any:
    """Nested figures of several runs as the same nest of means. One that no run has a value for is None."""
    known = [run for run in runs if run is not None]
    if not known:
        return None
    if not isinstance(known[0], dict):
        return float(np.mean(known))
    names = dict.fromkeys(name for table in known for name in table)
    return {name: means([table.get(name) for table in known]) for name in names}


def compare(one: Sequence[float], other: Sequence[float], folds: int = 1) -> Comparison:
    """Two-sided tests of scores that were taken in pairs, on the same split. A positive figure favours `one`."""
    differences = np.subtract(one, other).round(_DIGITS)
    pairs = len(differences)
    mean = float(differences.mean())
    result: Comparison = {"pairs": pairs, "difference": mean, "margin": None, "t_p": None, "w_p": None, "d": None}
    # Without any spread, there is no telling how much of the difference is chance.
    if len(set(differences)) == 1:
        return result
    deviation = float(differences.std(ddof=1))
    # Folds share most of their training rows, so they agree more than independent runs would. The second term is
    # Nadeau and Bengio's allowance for that.
    overlap = 1 / (folds - 1) if folds > 1 else 0
    error = deviation * math.sqrt(1 / pairs + overlap)
    result["margin"] = float(stats.t.ppf(0.975, pairs - 1)) * error
    result["t_p"] = float(2 * stats.t.sf(abs(mean) / error, pairs - 1))
    result["d"] = mean / deviation
    # The signed ranks have no such allowance.
    if folds == 1:
        result["w_p"] = float(stats.wilcoxon(differences[differences != 0]).pvalue)
    return result


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value corrected for the number of tests, so that the chance of any false finding is at most its level."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected.tolist()
