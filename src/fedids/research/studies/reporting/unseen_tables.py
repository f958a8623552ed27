"""The tables and figures of attack classes that were left out of training."""

from collections.abc import Iterator

import numpy as np

from fedids.reports import charts
from fedids.reports.document import Figure, Row, tabled
from fedids.reports.parts import Parts
from fedids.research.studies.figures import Score
from fedids.research.studies.reporting.columns import INTERVAL, mean, model_name, shares
from fedids.research.studies.reporting.ranking_tables import ranking_parts
from fedids.research.studies.result import UnseenGroup

_COLUMNS: tuple[Score, ...] = ("binary_auc", "binary_recall", "binary_fpr", "alerts_recall", "alerts_fpr")


def unseen_parts(name: str, group: UnseenGroup, detector: str) -> Parts:
    """`name` begins the name of each file."""
    yield from ranking_parts(name, group, ", on attacks left out")
    rows = (
        {"Variant": arm["label"], "Model": model_name(kind), **shares(scores, *_COLUMNS)}
        for arm in group["arms"]
        for kind, scores in arm["mean"].items()
    )
    note = (
        "Each attack is left out of every site's training and validation flows, and tested beside the benign test "
        "flows. All attacks count alike. Recall and FPR are at a score of 0.5, or at the alert threshold."
    )
    yield from tabled(f"{name}-mean", "Mean over the attacks left out (%)", rows, f"{INTERVAL} {note}")
    yield _alerted(f"{name}-alerted", group, detector)
    yield from tabled(f"{name}-attacks", "Each attack left out (%)", _attack_rows(group))


def _alerted(name: str, group: UnseenGroup, detector: str) -> Figure:
    labels = [arm["label"] for arm in group["arms"]]
    attacks = list(group["arms"][0]["attacks"])
    values = [
        [mean(arm["attacks"][attack]["models"][detector].get("alerts_recall")).value for attack in attacks]
        for arm in group["arms"]
    ]
    svg = charts.heat_map(labels, attacks, np.array(values, float), "Variant", "Attack left out")
    return Figure(name, f"Alert recall of the {detector} model (%)", svg, "A blank is 0.", wide=True)


def _attack_rows(group: UnseenGroup) -> Iterator[Row]:
    for attack in group["arms"][0]["attacks"]:
        for arm in group["arms"]:
            result = arm["attacks"][attack]
            head: Row = {"Attack": attack, "Test flows": mean(result["rows"], ",.0f"), "Variant": arm["label"]}
            for kind, scores in result["models"].items():
                yield {**head, "Model": model_name(kind), **shares(scores, *_COLUMNS)}
