"""The results of arms that were carried to other data sets."""

from collections.abc import Sequence
from typing import Any

from fedids.research.studies.figures import CellMetrics
from fedids.research.studies.result import Contest, SourceResult, Transfer
from fedids.research.studies.significance import estimates, means
from fedids.research.studies.summary.finished import Finished, by_label, in_all, tested_alike
from fedids.research.studies.summary.rankings import Entrant, ranked
from fedids.research.studies.transfer import AS_IT_IS


def transfers(finished: Sequence[Finished]) -> tuple[list[Transfer], list[Contest]]:
    """Each variant on every pair of source and target, and the rankings of those that had the same pairs."""
    carried = [item for item in finished if item.arm.protocol.transfers]
    pairs = {label: _pairs_name(items) for label, items in by_label(carried).items()}
    results: list[Transfer] = []
    contests: list[Contest] = []
    for name, alike in tested_alike(carried, lambda item: pairs[item.arm.label]).items():
        protocol = alike[0].arm.protocol
        entrants = []
        for label, items in by_label(alike).items():
            # One run of each source makes one repeat.
            repeats = {repeat: _over_pairs(runs) for repeat, runs in in_all([item.runs for item in items]).items()}
            entrants.append(Entrant(label, "global", {key: each["away"][AS_IT_IS] for key, each in repeats.items()}))
            results.append(
                {
                    "label": label,
                    "regime": protocol.regime,
                    "contest": name,
                    "sources": {item.arm.source_names: _source_result(item) for item in items},
                    "mean": {"home": {}, "away": {}} | estimates(list(repeats.values())),
                }
            )
        contests.append({"name": name, "rankings": ranked(entrants, "binary_macro_f1", 2, "global", protocol.folds)})
    return results, contests


def _pairs_name(items: Sequence[Finished]) -> str:
    """It tells apart variants whose means are over other pairs, as when all the cells of one source failed."""
    targets = sorted({name for item in items for name in item.arm.targets})
    if items[0].arm.protocol.regime == "leave-one-out":
        every = sorted({*targets, *items[0].arm.sources})
        left_out = "each" if targets == every else ", ".join(targets)
        return f"{' + '.join(every)}, leaving out {left_out}"
    sources = sorted(item.arm.source_names for item in items)
    return f"From {', '.join(sources)} to {'each other' if sources == targets else ', '.join(targets)}"


def _source_result(item: Finished) -> SourceResult:
    return {
        "home": estimates([run["home"] for run in item.runs.values()]),
        "away": estimates([run["away"] for run in item.runs.values()]),
        "cells": item.files,
        "features": item.first["features"],
    }


def _over_pairs(runs: Sequence[CellMetrics]) -> dict[str, Any]:
    return {
        "home": means([run["home"] for run in runs]),
        "away": means([ways for run in runs for ways in run["away"].values()]),
    }
