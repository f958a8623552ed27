"""Picking out and naming a run's scores, so that its sentences and its tables quote the same ones."""

import math
from collections.abc import Mapping

from fedids.detection.figures import ModelFigures, RunMetrics, Share, SiteFigures
from fedids.wording import counted

ALL_FLOWS_TITLE = "The whole federation's test flows, scored by each site's model (%)"


def scored(metrics: RunMetrics) -> dict[str, ModelFigures]:
    """The models that met test flows. The one that the run detects with comes first."""
    first = "hybrid" if metrics.get("own_site") else "global"
    kinds = sorted(metrics["models"], key=lambda kind: kind != first)
    return {kind: metrics["models"][kind] for kind in kinds if metrics["models"][kind]["rows"]}


def macro_f1_name(model: ModelFigures) -> str:
    """It is a mean over the classes that the test flows hold."""
    if len(model["classes"]) == len(model["confusion"]["classes"]) == 2:
        return "binary macro-F1"
    return f"macro-F1 over {counted(len(model['classes']), 'class')}"


def own_f1(site: SiteFigures, kind: str) -> Share:
    """The macro-F1 of a site's model on its own test flows."""
    scores = site.get("models", {}).get(kind)
    return scores["own"]["macro_f1"] if scores else None


def worst_first(sites: Mapping[str, SiteFigures]) -> dict[str, SiteFigures]:
    """By the macro-F1 of their hybrids. Sites without one come last."""

    def score(name: str) -> float:
        f1 = own_f1(sites[name], "hybrid")
        return math.inf if f1 is None else f1

    return {name: sites[name] for name in sorted(sites, key=score)}


def own_flows_title(metrics: RunMetrics) -> str:
    """Of the first table."""
    if site := metrics.get("own_site"):
        flows = f"the test flows of {site}"
    elif len(metrics["sites"]) == 1:
        flows = "the test flows"
    else:
        flows = "each site's own test flows, counted together"
    if metrics.get("planted"):
        return f"Planted attacks, which are synthetic, and {flows} (%)"
    return f"{flows[0].upper()}{flows[1:]} (%)"


def column_meanings(model: ModelFigures) -> str:
    return (
        f"Accuracy and the macro figures are over {counted(len(model['classes']), 'class')}. The others are for attack "
        "against benign: at the alert threshold where they say so, and else at a score of 0.5."
    )
