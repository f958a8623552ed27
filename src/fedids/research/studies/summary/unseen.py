"""The results of arms that left one attack class out of training."""

from collections.abc import Sequence

from fedids.fields import BENIGN
from fedids.research.studies.figures import CellMetrics
from fedids.research.studies.result import AttackResult, UnseenGroup, UnseenResult
from fedids.research.studies.significance import estimate, estimates, means
from fedids.research.studies.summary.finished import Finished, by_label, in_all, tested_alike
from fedids.research.studies.summary.rankings import Entrant, ranked


def unseen_groups(finished: Sequence[Finished], detector: str) -> list[UnseenGroup]:
    """They are ranked by AUC. The share caught would reward false alarms, and F1 would hang on a class's size."""
    left_out = [item for item in finished if item.arm.attack]
    groups: list[UnseenGroup] = []
    for name, alike in tested_alike(left_out, lambda item: item.arm.source_names).items():
        for attacks, variants in _by_attacks(alike).items():
            arms, entrants = [], []
            for label, items in variants.items():
                own = [_over_attacks(label, kind, items) for kind in items[0].kinds(detector)]
                arms.append(_result(label, items, own))
                entrants += own
            rankings = ranked(entrants, "binary_auc", 2, detector, alike[0].arm.protocol.folds)
            groups.append({"name": f"{name}, leaving out {_named(attacks, alike)}", "arms": arms, "rankings": rankings})
    return groups


def _by_attacks(alike: Sequence[Finished]) -> dict[tuple[str, ...], dict[str, list[Finished]]]:
    """Means can be compared only if they are over the same attacks."""
    found: dict[tuple[str, ...], dict[str, list[Finished]]] = {}
    for label, items in by_label(alike).items():
        found.setdefault(tuple(item.arm.attack for item in items), {})[label] = items
    return found


def _named(attacks: Sequence[str], alike: Sequence[Finished]) -> str:
    has_all = set(attacks) == {item.arm.attack for item in alike}
    return f"each of {len(attacks)} attacks" if has_all and len(attacks) > 3 else ", ".join(attacks)


def _over_attacks(label: str, kind: str, items: Sequence[Finished]) -> Entrant:
    """One run without each attack makes one repeat."""
    repeats = in_all([item.scores(kind) for item in items])
    return Entrant(label, kind, {repeat: means(runs) for repeat, runs in repeats.items()})


def _result(label: str, items: Sequence[Finished], entrants: Sequence[Entrant]) -> UnseenResult:
    kinds = [entrant.kind for entrant in entrants]
    return {
        "label": label,
        "attacks": {item.arm.attack: _attack_result(item, kinds) for item in items},
        "mean": {entrant.kind: estimates(list(entrant.scores.values())) for entrant in entrants},
    }


def _attack_result(item: Finished, kinds: Sequence[str]) -> AttackResult:
    return {
        "rows": estimate([_attack_rows(run) for run in item.runs.values()]),
        "models": {kind: estimates(list(item.scores(kind).values())) for kind in kinds},
        "cells": item.files,
    }


def _attack_rows(run: CellMetrics) -> float:
    return sum(figures["rows"] for name, figures in run["models"]["global"]["classes"].items() if name != BENIGN)
