"""The tables and figures of detectors that a study carried to other data sets."""

from collections.abc import Iterator

import numpy as np

from fedids.reports import charts
from fedids.reports.document import Figure, Row, tabled
from fedids.reports.parts import Parts
from fedids.research.studies.figures import FamilyEstimates, Score
from fedids.research.studies.reporting.columns import INTERVAL, NAMES, mean, shares, slug
from fedids.research.studies.reporting.ranking_tables import ranking_parts
from fedids.research.studies.result import Contest, Transfer
from fedids.research.studies.transfer import AS_IT_IS
from fedids.wording import listed

_COLUMNS: tuple[Score, ...] = ("family_macro_f1", "binary_macro_f1", "binary_recall", "binary_fpr", "unseen_detected")


def transfer_parts(transfers: list[Transfer], contests: list[Contest]) -> Parts:
    for number, contest in enumerate(contests, 1):
        yield from ranking_parts(f"away-{number}", contest, f", as trained. {contest['name']}")

    note = (
        "Family macro-F1 is over those of benign, DoS/DDoS, reconnaissance and brute force that both sides have. "
        "Binary scores are on all test flows. Unseen attacks are of families that the source model never trained on."
    )
    title = "Mean over the pairs of source and target (%)"
    yield from tabled("transfer", title, _mean_rows(transfers), f"{INTERVAL} {note}")

    for number, transfer in enumerate(transfers, 1):
        if transfer["regime"] == "across":
            yield from _matrices(f"transfer-{number}-{slug(transfer['label'])}", transfer)

    unchanged = []
    adapted = []
    for head, way, scores in _pairs(transfers):
        figures = {"Families": mean(scores.get("families"), ".0f"), **shares(scores, *_COLUMNS)}
        if way == AS_IT_IS:
            unchanged.append({**head, **figures})
        else:
            adapted.append({**head, "How": way, **figures})
    yield from tabled("transfer-pairs", "Each pair, with the detector as trained (%)", unchanged)
    yield from tabled("transfer-remedies", "Each pair, adapted to the target (%)", adapted, folded=True)

    used = (source["features"] for transfer in transfers for source in transfer["sources"].values())
    yield from dict.fromkeys(f"Trained on {len(names)} features: {listed(names, 12)}." for names in used)


def _mean_rows(transfers: list[Transfer]) -> Iterator[Row]:
    for transfer in transfers:
        for way, scores in {"at home": transfer["mean"]["home"], **transfer["mean"]["away"]}.items():
            # Trees have no scaler to speak of.
            how = "away, as trained" if way == AS_IT_IS else way
            families = mean(scores.get("families"))
            yield {"Variant": transfer["label"], "How": how, "Families": families, **shares(scores, *_COLUMNS)}


def _matrices(name: str, transfer: Transfer) -> Iterator[Figure]:
    """Every source against every target, with the scores at home on the diagonal."""
    pairs = {}
    for source, result in transfer["sources"].items():
        pairs[source, source] = result["home"]
        for target, ways in result["away"].items():
            pairs[source, target] = ways[AS_IT_IS]
    names = list(transfer["sources"])
    for metric in _COLUMNS[:2]:
        values = [[mean(pairs.get((source, target), {}).get(metric)).value for target in names] for source in names]
        svg = charts.heat_map(names, names, np.array(values, float), "Trained on", "Tested on")
        yield Figure(f"{name}-{metric}", f"{NAMES[metric]}: {transfer['label']}", svg, "With the detector as trained.")


def _pairs(transfers: list[Transfer]) -> Iterator[tuple[Row, str, FamilyEstimates]]:
    """For each source, target and way: the cells that begin its row, the way, and its scores. Home is a target too."""
    for transfer in transfers:
        for source, result in transfer["sources"].items():
            targets = {source: {AS_IT_IS: result["home"]}} | result["away"]
            for target, ways in targets.items():
                for way, scores in ways.items():
                    yield {"Variant": transfer["label"], "Trained on": source, "Tested on": target}, way, scores
