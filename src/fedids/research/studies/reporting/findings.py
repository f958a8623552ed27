"""The sentences at the top of a study's report. Each names the metric that it speaks of."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fedids.research.studies.reporting.columns import in_a_sentence, measure, model_name, share
from fedids.research.studies.result import Contest, Contrast, Place, Ranking, StudyResult, Transfer, UnseenGroup
from fedids.research.studies.significance import SIGNIFICANT
from fedids.research.studies.transfer import AS_IT_IS


def verdict(result: StudyResult) -> str:
    """It speaks of the kind of test that the first variant had, and never adds up wins by different metrics."""
    tests: list[tuple[str, Sequence[Contest]]] = [
        ("On data sets that it never trained on, ", result["transfer_contests"]),
        ("On attacks that it never trained on, ", result["unseen"]),
        ("", result["groups"]),
    ]
    first = result["variants"][0]["label"]
    for opening, contests in sorted(tests, key=lambda test: first not in _labels(test[1])):
        if rankings := {contest["name"]: _main_ranking(contest) for contest in contests if contest["rankings"]}:
            return opening + _summing_up(rankings)
    return f"The test flows give no {in_a_sentence(result['metric'])}, so nothing is ranked."


def findings(result: StudyResult) -> Iterator[str]:
    for contest in result["transfer_contests"]:
        yield from _of_contest(contest, " away")
    yield from map(_of_transfer, (transfer for transfer in result["transfers"] if transfer["mean"]["away"]))
    for unseen in result["unseen"]:
        yield from _of_contest(unseen)
        yield from _of_hardest_attack(unseen)
    for group in result["groups"]:
        yield from _of_contest(group)


def _labels(contests: Sequence[Contest]) -> set[str]:
    return {place["label"] for contest in contests for ranking in contest["rankings"] for place in ranking["places"]}


def _has_rival(ranking: Ranking) -> bool:
    return len(ranking["places"]) > 1


def _main_ranking(contest: Contest) -> Ranking:
    """The finest one in which there is a rival."""
    return next(filter(_has_rival, contest["rankings"]), contest["rankings"][0])


def _summing_up(rankings: dict[str, Ranking]) -> str:
    """Who wins most often by the main ranking's metric or, with too few rankings to count, how that one stands."""
    name = next((name for name, ranking in rankings.items() if _has_rival(ranking)), next(iter(rankings)))
    metric = rankings[name]["metric"]
    alike = [ranking for ranking in rankings.values() if ranking["metric"] == metric and _has_rival(ranking)]
    wins = defaultdict(list)
    for ranking in alike:
        if not _is_tie(ranking):
            wins[ranking["places"][0]["label"]].append(ranking)
    label = max(wins, key=lambda label: len(wins[label]), default=None)
    entered = sum(any(place["label"] == label for place in ranking["places"]) for ranking in alike)
    if label is None or entered < 2:
        where = f" ({name})" if len(rankings) > 1 else ""
        return f"{_standing(rankings[name], where, briefly=True)}."

    most = len(wins[label])
    leaders = [f"“{each}”" for each, won in wins.items() if len(won) == most]
    if len(leaders) > 1:
        return f"{' and '.join(leaders)} each lead in {in_a_sentence(metric)} in {most} of {len(alike)} comparisons."
    clear = sum(_is_clear(ranking, *ranking["places"][:2]) for ranking in wins[label])
    return (
        f"“{label}” leads in {in_a_sentence(metric)} in {most} of its {entered} comparisons, "
        f"significantly in {clear or 'none'}."
    )


def _standing(ranking: Ranking, where: str, briefly: bool = False) -> str:
    first, *others = ranking["places"]
    score = share(first["score"])
    whose = "the hybrids' " if first["kind"] == "hybrid" else ""
    what = f"{whose}{measure(ranking)}{where}"
    if not others:
        return f"“{first['label']}” reaches {score} in {what}"
    second = others[0]
    if _is_tie(ranking):
        return f"“{first['label']}” and “{second['label']}” tie in {what}, with {score}"
    lead = f"“{first['label']}” leads in {what}, with {score}"
    judgement, grounds = _judgement(ranking, first, second)
    if briefly:
        return f"{lead}; the gap to the next is {judgement}"
    return f"{lead} against {share(second['score'])} for “{second['label']}”; the gap is {judgement} ({grounds})"


def _of_contest(contest: Contest, where: str = "") -> Iterator[str]:
    for ranking in contest["rankings"]:
        standing = f"{contest['name']}: {_standing(ranking, where)}."
        yield " ".join((standing, *_of_first_variant(ranking), *_of_best_baseline(ranking)))


def _of_first_variant(ranking: Ranking) -> Iterator[str]:
    """It is the study's subject, so its place is given even if two others are ahead. The first test is always of it."""
    leader = ranking["places"][0]
    for place in ranking["places"][2:]:
        if ranking["tests"] and place["label"] == ranking["tests"][0]["of"]:
            judgement, grounds = _judgement(ranking, leader, place)
            yield f"“{place['label']}” has {share(place['score'])}; its gap to the leader is {judgement} ({grounds})."


def _of_best_baseline(ranking: Ranking) -> Iterator[str]:
    if ranking["baselines"]:
        best = ranking["baselines"][0]
        yield f"The best baseline ({model_name(best['kind'])}, for “{best['label']}”) reaches {share(best['score'])}."


def _of_transfer(transfer: Transfer) -> str:
    home = share(transfer["mean"]["home"].get("binary_macro_f1"))
    ways = {way: share(scores.get("binary_macro_f1")) for way, scores in transfer["mean"]["away"].items()}
    away = ways.pop(AS_IT_IS)
    text = f"“{transfer['label']}” has a binary macro-F1 of {home} at home and {away} away"
    if ways:
        remedies = "; ".join(f"{way}: {score}" for way, score in ways.items())
        text += f" ({remedies})"
    return f"{text}."


def _of_hardest_attack(group: UnseenGroup) -> Iterator[str]:
    for ranking in group["rankings"]:
        leader = ranking["places"][0]
        (arm,) = (arm for arm in group["arms"] if arm["label"] == leader["label"])
        scores = arm["mean"][leader["kind"]]
        caught = {
            attack: recall["mean"]
            for attack, result in arm["attacks"].items()
            if (recall := result["models"][leader["kind"]].get("alerts_recall"))
        }
        text = (
            f"“{arm['label']}” alerts on {share(scores.get('alerts_recall'))}% of the flows of an attack that was left "
            f"out, and on {share(scores.get('alerts_fpr'), 2)}% of benign flows."
        )
        if len(caught) > 1:
            hardest = min(caught, key=lambda attack: caught[attack])
            text += f" It does worst on {hardest}, with {caught[hardest]:.1%}."
        yield text


def _is_tie(ranking: Ranking) -> bool:
    first, second, *_ = ranking["places"]
    return first["score"]["mean"] == second["score"]["mean"]


def _test_of(ranking: Ranking, one: Place, other: Place) -> Contrast | None:
    labels = {one["label"], other["label"]}
    between = (test for test in ranking["tests"] if {test["of"], test["label"]} == labels)
    return next((test for test in between if test["kind"] == one["kind"]), None)


def _is_clear(ranking: Ranking, ahead: Place, behind: Place) -> bool:
    test = _test_of(ranking, ahead, behind)
    if test is None or test["p"] is None:
        return False
    # Where cells failed, the runs that both have may tell another story than the means.
    agrees = (test["difference"] > 0) == (test["of"] == ahead["label"])
    return agrees and test["p"] < SIGNIFICANT


def _judgement(ranking: Ranking, ahead: Place, behind: Place) -> tuple[str, str]:
    """And its grounds."""
    test = _test_of(ranking, ahead, behind)
    if test is None or test["pairs"] < 2:
        return "untested", "a test takes several seeds or folds"
    if test["p"] is None:
        return "untested", "it is the same in every run"
    made = sum(each["p"] is not None for each in ranking["tests"])
    corrected = f", corrected for {made} tests" if made > 1 else ""
    word = "significant" if _is_clear(ranking, ahead, behind) else "not significant"
    return word, f"p = {test['p']:.2g} over {test['pairs']} pairs of runs{corrected}"
