"""The results of arms that were tested on the data sets that they trained on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fedids.detection.figures import ModelFigures, Share
from fedids.research.studies.costs import costs, validation_scores
from fedids.research.studies.figures import CellMetrics, Score
from fedids.research.studies.result import ArmResult, Group, Ranking
from fedids.research.studies.schema import Study
from fedids.research.studies.significance import estimates, means
from fedids.research.studies.summary.finished import Finished, flat, tested_alike
from fedids.research.studies.summary.rankings import Entrant, ranked
from fedids.research.studies.summary.variants import doubts
from fedids.wording import counted

# What each metric over all classes becomes when attacks are one class.
_BINARY: dict[Score, Score] = {"macro_f1": "binary_macro_f1", "accuracy": "binary_accuracy"}


def groups(study: Study, finished: Sequence[Finished]) -> list[Group]:
    at_home = [item for item in finished if item.arm.protocol.regime in ("in-domain", "combined")]
    return [
        {"name": name, "arms": [_arm_result(study, item) for item in items], "rankings": _rankings(study, items)}
        for name, items in tested_alike(at_home, lambda item: item.arm.source_names).items()
    ]


def _rankings(study: Study, items: Sequence[Finished]) -> list[Ranking]:
    """A score over ten classes is never ranked beside one over two, such as a private model or an autoencoder has."""

    def ranking(among: Sequence[Finished], metric: Score, classes: int) -> list[Ranking]:
        entrants = [
            Entrant(item.arm.label, kind, item.scores(kind)) for item in among for kind in item.kinds(study.detector)
        ]
        return ranked(entrants, metric, classes, study.detector, among[0].arm.protocol.folds)

    if study.metric not in _BINARY:
        return ranking(items, study.metric, 2)
    by_classes = defaultdict(list)
    for item in items:
        by_classes[_classes_scored(item, study.detector)].append(item)
    rankings = []
    for classes in sorted(by_classes, key=len, reverse=True):
        if len(classes) > 2 or len(by_classes) == 1:
            rankings += ranking(by_classes[classes], study.metric, len(classes))
    if len(by_classes) > 1:
        rankings += ranking(items, _BINARY[study.metric], 2)
    return rankings


def _classes_scored(item: Finished, detector: str) -> frozenset[str]:
    return frozenset(name for run in item.runs.values() for name in run["models"][detector]["classes"])


def _arm_result(study: Study, item: Finished) -> ArmResult:
    runs = list(item.runs.values())
    models = estimates([{kind: _model_figures(model) for kind, model in run["models"].items()} for run in runs])
    # A curve that is in doubt does not show when a target was reached.
    target = None if doubts(item.arm) else study.target
    others = [{key: run.get(key) for key in ("twin_share", "home", "poison", "privacy")} for run in runs]
    first = item.first
    return {
        "label": item.arm.label,
        "cells": item.files,
        "models": {kind: models.get(kind, {}) for kind in item.kinds(study.detector)},
        "classes": means([run["models"][study.detector]["classes"] for run in runs]),
        "sites": {} if item.arm.protocol.deals else estimates([_site_figures(run) for run in runs]),
        "costs": estimates([costs(run, target, study.target_on, study.links) for run in runs]),
        "other": estimates(others),
        "learning": _learning(runs, study.target_on),
        "doubts": doubts(item.arm),
        "first": {
            "confusion": first["models"][study.detector]["confusion"],
            "curve": first["models"][study.detector]["curve"],
            "class_mix": {name: site["classes"] for name, site in first["sites"].items()},
            "notes": [*first["notes"], *_site_notes(first, item.arm.protocol.deals), *_lacking_baselines(item)],
        },
    }


def _site_notes(run: CellMetrics, dealt: bool) -> list[str]:
    """They say how the rows were split. Of dealt sites, only what holds for all is kept."""
    notes = {name: site["notes"] for name, site in run["sites"].items()}
    if not dealt:
        return [f"At {name}: {note}" for name, own in notes.items() for note in own]
    first, *others = notes.values()
    return [note for note in first if all(note in own for own in others)]


def _lacking_baselines(item: Finished) -> Iterator[str]:
    for kind in item.arm.protocol.baselines:
        if lacking := len(item.runs) - len(item.scores(kind)):
            yield f"The ranking leaves out {counted(lacking, 'run')} of the baseline {kind}, which some site lacks."


def _model_figures(model: ModelFigures) -> dict[str, object]:
    return {
        **flat(model),
        "without_twins": flat(model["without_twins"]),
        "on_federation": flat(model["on_federation"]),
        "worst_site": model["site_macro_f1"]["worst"],
    }


def _site_figures(run: CellMetrics) -> dict[str, object]:
    """Each site's models, on its own test rows."""
    return {
        name: {kind: flat(scores["own"]) for kind, scores in site["models"].items()}
        for name, site in run["sites"].items()
    }


def _learning(runs: Sequence[CellMetrics], target_on: str) -> list[Share]:
    """The mean validation accuracy in each round, over the runs that got so far."""
    return list(means([dict(enumerate(validation_scores(run, target_on))) for run in runs]).values())
