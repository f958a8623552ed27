"""The tables that close a run or an evaluation."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

from fedids.cli.output import percent, print_table
from fedids.detection.figures import Headline, ModelFigures, RunMetrics, SiteFigures
from fedids.reports.run_scores import ALL_FLOWS_TITLE, column_meanings, own_flows_title, scored
from fedids.wording import KINDS, grouped, listed

log = logging.getLogger("fedids")

_MOST_SITES = 20


def print_models(title: str, models: Mapping[str, Headline]) -> None:
    header = "Model", "Accuracy", "Macro-F1", "Binary\naccuracy", "Recall", "FPR", "Alert\nrecall", "Alert\nFPR"
    rows = [
        [
            KINDS.get(name, name),
            percent(model["accuracy"]),
            percent(model["macro_f1"]),
            percent(model["binary"]["accuracy"]),
            percent(model["binary"]["recall"]),
            percent(model["binary"]["fpr"], 2),
            percent(model["alerts"]["recall"]),
            percent(model["alerts"]["fpr"], 2),
        ]
        for name, model in models.items()
    ]
    print_table(title, header, rows)


def print_run(metrics: RunMetrics, run: Path) -> None:
    """The main tables of the run's report, and what it says above them."""
    from fedids.detection.runs import read_recipe
    from fedids.reports.run_cautions import cautions
    from fedids.reports.run_findings import federating

    recipe = read_recipe(run)
    models = scored(metrics)
    notes = []
    if models:
        print_models(own_flows_title(metrics), models)
    if models and not metrics.get("planted"):
        _print_comparisons(metrics, models)
        notes.append(column_meanings(next(iter(models.values()))))
    # An operator who trains without labels has no use for a simulation's baselines, unless they were asked for.
    if "local" in models or not metrics.get("planted"):
        notes += federating(metrics, recipe)
    notes += [*cautions(metrics, recipe), *_notes(metrics)]
    log.info("\n%s", "\n".join(notes))


def _print_comparisons(metrics: RunMetrics, models: Mapping[str, ModelFigures]) -> None:
    # Only a simulation has every site's rows.
    if "twin_share" not in metrics:
        return
    if len(metrics["sites"]) > 1:
        print_models(ALL_FLOWS_TITLE, {kind: model["on_federation"] for kind, model in models.items()})
    if metrics["twin_share"]:
        title = f"Without the {metrics['twin_share']:.1%} of test flows that have a twin in training (%)"
        print_models(title, {kind: model["without_twins"] for kind, model in models.items()})
    _print_unseen(models, {name: site for name, site in metrics["sites"].items() if site["unseen"]})


def _print_unseen(models: Mapping[str, ModelFigures], sites: Mapping[str, SiteFigures]) -> None:
    rows = []
    for name, site in list(sites.items())[:_MOST_SITES]:
        own = site["models"]
        shares = [own[kind]["unseen_detected"] if kind in own else None for kind in models]
        rows.append([name, listed(site["unseen"], 3), *map(percent, shares)])
    if len(sites) > 1:
        rows.append([f"mean of {len(sites)}", "", *(percent(model["unseen_detected"]) for model in models.values())])
    if rows:
        header = "Site", "Never saw", *(KINDS.get(kind, kind) for kind in models)
        print_table("Attacks detected, of classes that the site never saw (%)", header, rows, text_columns=2)


def _notes(metrics: RunMetrics) -> Iterator[str]:
    yield from metrics["notes"]
    own = {name: site.get("notes", ()) for name, site in metrics["sites"].items()}
    if metrics.get("planted"):
        # Any site's note may tell of an infection, so none is left out.
        yield from grouped(own, most=sum(map(len, own.values())))
    else:
        yield from grouped(own)
    if privacy := metrics["privacy"]:
        yield f"Privacy per record: epsilon {privacy['epsilon']:.2f} at delta {privacy['delta']:g}."
    if metrics.get("share_of_rows_seen", 1) < 0.99:
        yield f"Training used about {metrics['share_of_rows_seen']:.0%} of the training rows."
