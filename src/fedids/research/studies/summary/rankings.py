"""Ranking models that were scored alike, and testing the gaps between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fedids.detection.figures import Share
from fedids.research.studies.figures import Score
from fedids.research.studies.result import Contrast, Place, Ranking
from fedids.research.studies.significance import compare, estimate, holm
from fedids.research.studies.summary.finished import FEDERATED, Repeat, in_all


@dataclass(frozen=True, eq=False)
class Entrant:
    """A variant's model of one kind, with its shares in each repeat."""

    label: str
    kind: str
    scores: Mapping[Repeat, Mapping[str, Share]]

    def values(self, metric: Score) -> dict[Repeat, float]:
        return {repeat: value for repeat, run in self.scores.items() if (value := run.get(metric)) is not None}

    def place(self, metric: Score) -> Place:
        return {"label": self.label, "kind": self.kind, "score": estimate(list(self.values(metric).values()))}


def ranked(entrants: Sequence[Entrant], metric: Score, classes: int, detector: str, folds: int) -> list[Ranking]:
    """Their ranking, or none if no detector has this metric. `detector` is the kind that stands for a variant."""
    scored = [entrant for entrant in entrants if entrant.values(metric)]
    places = {entrant: entrant.place(metric) for entrant in scored}
    best_first = sorted(scored, key=lambda entrant: -places[entrant]["score"]["mean"])
    detectors = [entrant for entrant in best_first if entrant.kind == detector]
    if not detectors:
        return []
    tests = [test for one, other in _pairs(scored, detectors) for test in _tested(one, other, metric, folds)]
    _correct(tests)
    ranking: Ranking = {
        "metric": metric,
        "classes": classes,
        "places": [places[entrant] for entrant in detectors],
        "baselines": [places[entrant] for entrant in best_first if entrant.kind not in FEDERATED],
        "tests": tests,
    }
    return [ranking]


def _pairs(entrants: Sequence[Entrant], best_first: Sequence[Entrant]) -> Iterator[tuple[Entrant, Entrant]]:
    """The pairs worth a test. Each further one would make the correction harsher for all."""
    detectors = {entrant.label: entrant for entrant in entrants if entrant.kind == best_first[0].kind}
    first = next(iter(detectors.values()))
    for other in entrants:
        is_rival = other.kind == first.kind or other.kind not in FEDERATED
        if other is not first and (is_rival or other.label == first.label) and not _repeats_baseline(other, entrants):
            yield first, other
    for other in entrants:
        if other.kind not in FEDERATED and other.label in detectors and other.label != first.label:
            yield detectors[other.label], other
    if first not in best_first[:2]:
        yield best_first[0], best_first[1]


def _repeats_baseline(entrant: Entrant, entrants: Sequence[Entrant]) -> bool:
    """Variants that differ only in how they federate have the very same baselines."""
    earlier = entrants[: entrants.index(entrant)]
    same = any(other.kind == entrant.kind and other.scores == entrant.scores for other in earlier)
    return same and entrant.kind not in FEDERATED


def _tested(one: Entrant, other: Entrant, metric: Score, folds: int) -> Iterator[Contrast]:
    """Over the repeats that both have finished, if there are any."""
    if pairs := in_all([one.values(metric), other.values(metric)]):
        ours, theirs = zip(*pairs.values(), strict=True)
        yield {"of": one.label, "label": other.label, "kind": other.kind, **compare(ours, theirs, folds), "p": None}


def _correct(tests: Sequence[Contrast]) -> None:
    made = {place: p for place, test in enumerate(tests) if (p := test["t_p"]) is not None}
    for place, corrected in zip(made, holm(list(made.values())), strict=True):
        tests[place]["p"] = corrected
