"""The figure and the tests of each ranking."""

from fedids.reports import charts
from fedids.reports.document import Figure, Number, Row, count, percent, tabled
from fedids.reports.parts import Parts
from fedids.research.studies.reporting.columns import INTERVAL, measure, model_name, share
from fedids.research.studies.result import Contest, Ranking

_METHOD = (
    "Two-sided, on runs paired by seed and fold, with the variance widened where folds share training flows. Corrected "
    "p is the t-test's after Holm's correction for this table's tests. Under 6 pairs, Wilcoxon's p is never below 0.05."
)


def ranking_parts(name: str, contest: Contest, where: str = "") -> Parts:
    """`name` begins the name of each file, and `where` ends each title."""
    for number, ranking in enumerate(contest["rankings"], 1):
        own = name if number == 1 else f"{name}-{number}"
        places = sorted((*ranking["places"], *ranking["baselines"]), key=lambda place: -place["score"]["mean"])
        scores = {f"{place['label']} · {model_name(place['kind'])}": share(place["score"]) for place in places}
        figure = charts.intervals(scores, f"{measure(ranking)} (%)")
        yield Figure(f"{own}-scores", f"Ranked by {measure(ranking)}{where}", figure, INTERVAL, wide=True)
        yield from tabled(f"{own}-tests", f"Paired tests of {measure(ranking)}{where}", _test_rows(ranking), _METHOD)


def _test_rows(ranking: Ranking) -> list[Row]:
    detector = model_name(ranking["places"][0]["kind"])
    return [
        {
            f"Variant ({detector})": test["of"],
            "Against": test["label"],
            "Model": model_name(test["kind"]),
            "Pairs": count(test["pairs"]),
            "Lead (points)": percent(test["difference"], 2, test["margin"]),
            "Corrected p": Number(test["p"], ".2g"),
            "t-test p": Number(test["t_p"], ".2g"),
            "Wilcoxon p": Number(test["w_p"], ".2g"),
            "Cohen's d": Number(test["d"], ".2f"),
        }
        for test in ranking["tests"]
    ]
