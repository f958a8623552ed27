"""The tables and figures that a run's report and a study's have in common."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedids.detection.figures import Audit, ClassFigures, Confusion, Curve, Share
from fedids.fields import BENIGN
from fedids.reports import charts
from fedids.reports.document import Figure, Row, Table, count, percent, tabled
from fedids.reports.svg import COLOURS
from fedids.wording import grouped, listed

_MOST_DRAWN = 40

Parts = Iterator[Table | Figure | str]


def class_table(name: str, title: str, classes: Mapping[str, ClassFigures], folded: bool = False) -> list[Table]:
    rows: list[Row] = [
        {
            "Class": label,
            "Test flows": count(figures["rows"]),
            "Precision": percent(figures["precision"]),
            "Recall": percent(figures["recall"]),
            "F1": percent(figures["f1"]),
            "AUC": percent(figures["auc"]),
            "Called an attack": percent(figures["detected"]),
            "Alerted": percent(figures["alerted"]),
        }
        for label, figures in classes.items()
    ]
    return tabled(name, title, rows, "Called an attack: a score above 0.5, whichever class was chosen.", folded)


def confusion(name: str, title: str, matrix: Confusion) -> Figure:
    counts = np.array(matrix["counts"])
    classes = np.array(matrix["classes"])
    support = counts.sum(axis=1)
    used = np.flatnonzero(support + counts.sum(axis=0))
    largest_first = used[np.argsort(-support[used], kind="stable")]
    columns = np.sort(largest_first[:_MOST_DRAWN])
    rows = columns[support[columns] > 0]

    note = "Each row is the share of a class's test flows, in percent."
    if len(columns) < len(used):
        note += f" Only the {_MOST_DRAWN} largest classes are drawn."
    shares = counts[np.ix_(rows, columns)] / support[rows, None]
    svg = charts.heat_map(classes[rows].tolist(), classes[columns].tolist(), shares, "True class", "Chosen class")
    return Figure(name, title, svg, note, wide=True)


def curves(prefix: str, models: Mapping[str, Curve | None], suffix: str = "") -> Iterator[Figure]:
    """The ROC and precision-recall figures. `prefix` goes before their names, and `suffix` after their titles."""
    drawn = {label: curve for label, curve in models.items() if curve}
    if not drawn:
        return
    points = {label: (_percents(curve["fpr"]), _percents(curve["recall"])) for label, curve in drawn.items()}
    svg = charts.lines(points, "False-positive rate (%)", "Recall (%)", log_x=True)
    yield Figure(f"{prefix}roc", f"ROC curve{suffix}", svg, "The logarithmic axis shows where false alarms are few.")

    points = {label: (_percents(curve["recall"]), _percents(curve["precision"])) for label, curve in drawn.items()}
    svg = charts.lines(points, "Recall (%)", "Precision (%)")
    note = "Precision falls where attacks are rarer than in these flows."
    yield Figure(f"{prefix}precision-recall", f"Precision and recall{suffix}", svg, note)


def learning(
    name: str, title: str, scores: Mapping[str, Sequence[Share]], label: str, note: str = ""
) -> Iterator[Figure]:
    """A line for each model's validation scores, round by round."""
    series: dict[str, charts.Points] = {}
    for line, values in scores.items():
        # One round has scored only the untrained model.
        if len(values) < 2 or all(value is None for value in values):
            continue
        # A round scores the model that it starts from. The untrained one's score would flatten the rest of the line.
        enough_without_first = len(values) > 3 and any(value is not None for value in values[1:])
        first = 1 if enough_without_first else 0
        series[line] = range(first, len(values)), [percent(value).value for value in values[first:]]
    if series:
        yield Figure(name, title, charts.lines(series, "Rounds trained", label), f"On validation flows. {note}".strip())


def class_mix(name: str, title: str, sites: Mapping[str, Mapping[str, int]]) -> Iterator[Figure]:
    """A bar for each site, from its training rows by class."""
    totals: Counter[str] = Counter()
    for classes in sites.values():
        totals.update(classes)
    if not totals:
        return
    named = sorted(totals, key=lambda label: (label != BENIGN, -totals[label]))
    if len(named) > len(COLOURS):
        named = named[: len(COLOURS) - 1]
    bars = {site: [own.get(label, 0) for label in named] for site, own in list(sites.items())[:_MOST_DRAWN]}
    if len(named) < len(totals):
        bars = {site: [*sizes, sum(sites[site].values()) - sum(sizes)] for site, sizes in bars.items()}
        named.append("all others")
    note = "Training flows."
    if len(sites) > _MOST_DRAWN:
        note += f" The first {_MOST_DRAWN} of {len(sites):,} sites."
    yield Figure(name, title, charts.stacked(bars, named), note, wide=True)


def audits(data: Mapping[str, Audit]) -> Parts:
    sources: list[Row] = [
        {
            "Data": name,
            "Format": audit["format"],
            "Flows": count(audit["rows"]),
            "Unlabelled": count(audit["unlabelled"]),
            "Classes": count(len(audit["classes"]) or None),
        }
        for name, audit in data.items()
    ]
    yield from tabled("data", "Sources", sources)
    yield from grouped({name: [*audit["notes"], *audit["findings"]] for name, audit in data.items()})
    dropped = dict.fromkeys(pair for audit in data.values() for pair in audit["dropped"].items())
    left_out = ({"Column": column, "Why": why} for column, why in dropped)
    yield from tabled("dropped", "Columns that are not features", left_out, folded=True)


def data_cautions(data: Mapping[str, Audit]) -> Iterator[str]:
    if any("synthetic" in audit["source"] for audit in data.values()):
        yield "By its path, this data is synthetic, so the figures say nothing about real networks."
    leaky = [name for name, audit in data.items() if audit["shortcuts"]]
    if leaky:
        yield f"One column nearly gives the label away in {listed(leaky)}, so scores may flatter. See Data."


def _percents(shares: Sequence[float]) -> list[float]:
    return [100 * share for share in shares]
