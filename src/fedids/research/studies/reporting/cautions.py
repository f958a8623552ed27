"""What a reader must know before trusting a study's figures."""

from collections.abc import Iterator

from fedids.reports import parts
from fedids.research.studies.reporting.columns import measure
from fedids.research.studies.result import Contest, Group, StudyResult
from fedids.wording import counted, grouped, listed

_MANY_TWINS = 0.5


def cautions(result: StudyResult) -> Iterator[str]:
    if result["full_form"]:
        yield "This is the study's cut form, not the one that --full runs."
    if result["forced"]:
        yield f"Set on every variant, in place of the file's values: {result['forced']}."
    if failures := result["failures"]:
        yield f"{counted(len(failures), 'cell')} failed, so the figures rest on fewer runs. {listed(failures, 3)}"
    for group in result["groups"]:
        yield from _unlike_classes(group)
        yield from _untrained_classes(group)
        yield from _many_twins(group)
    yield from grouped({f"“{variant['label']}”": variant["remarks"] for variant in result["variants"]})
    yield from parts.data_cautions(result["data"])


def _unlike_classes(contest: Contest) -> Iterator[str]:
    """If some of its variants could be ranked together only as attack against benign."""
    rankings = contest["rankings"]
    if len(rankings) > 1:
        finest = {place["label"] for place in rankings[0]["places"]}
        others = [f"“{place['label']}”" for place in rankings[-1]["places"] if place["label"] not in finest]
        yield (
            f"{contest['name']}: the {measure(rankings[0])} is not comparable with that of {listed(others)}, which "
            f"is over other classes. All are ranked together only by {measure(rankings[-1])}."
        )


def _untrained_classes(group: Group) -> Iterator[str]:
    """If the test flows hold a class that no site trains on. A `test` file may, with coarser labels."""
    arm = group["arms"][0]
    trained = {name for mix in arm["first"]["class_mix"].values() for name, rows in mix.items() if rows}
    if untrained := [name for name in arm["classes"] if name not in trained]:
        yield (
            f"{group['name']}: in the first run, no site trains on these classes of the test flows, so scores over "
            f"the classes count them all as errors: {listed(untrained)}. Binary scores do not."
        )


def _many_twins(group: Group) -> Iterator[str]:
    """If most test flows were trained on. A `test` file that repeats the training file shows here."""
    shares = [twins["mean"] for arm in group["arms"] if (twins := arm["other"].get("twin_share"))]
    if shares and min(shares) > _MANY_TWINS:
        yield (
            f"{group['name']}: {min(shares):.0%} of the test flows have an identical twin in training, which flatters "
            "every score. A table gives the scores without them."
        )
