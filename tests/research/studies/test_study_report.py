import csv
import json
import re
import types
import typing

import polars as pl
import pytest

from fedids.research.studies.load import load_study
from fedids.research.studies.reporting.findings import findings, verdict
from fedids.research.studies.reporting.report import study_document
from fedids.research.studies.result import StudyResult
from fedids.research.studies.summary.rankings import Entrant, ranked
from tests.research.studies.small import rows, run, write_flows, written

UNLIKE = """
data = ["north"]
[variants.weak]
rounds = 2
tree_depth = 1
poison = "label-flip:0.5"
baselines = ["pooled"]
[variants.strong]
[variants.private]
recipe = "private"
baselines = ["trees"]
[variants.unlabelled]
recipe = "autoencoder"
hidden = [4]
steps = 5
hybrid_steps = 0
"""


@pytest.fixture(scope="module")
def unlike(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlike")
    write_flows(folder / "north.csv", (600, 200, 200, 0), 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("FEDIDS_DATA", raising=False)
        return folder, run(folder, UNLIKE, "seeds = [0, 1]")


def table(folder, ending):
    (file,) = (folder / "out" / "tables").glob(f"*{ending}.csv")
    return {row["Variant"]: row for row in csv.DictReader(file.read_text().splitlines())}


def test_two_classes_are_never_ranked_against_three(unlike):
    folder, result = unlike
    fine, binary = result["groups"][0]["rankings"]
    assert (fine["metric"], fine["classes"], binary["metric"]) == ("macro_f1", 3, "binary_macro_f1")
    assert [place["label"] for place in fine["places"]] == ["strong", "weak"]
    assert {test["label"] for test in fine["tests"]} == {"strong", "weak"} and len(binary["places"]) == 4
    document = study_document(result)
    assert document.verdict.startswith("“strong” leads in macro-F1 over 3 classes, with")
    assert "binary macro-F1" in document.findings[1] and "not comparable" in document.cautions[0]
    assert [row["Classes"] for row in table(folder, "family-classes").values()] == ["3", "3", "2", "2"]


def test_every_variant_has_the_same_test_rows(unlike):
    folder, result = unlike
    assert len({frozenset(rows(folder, arm["cells"][0], "test")) for arm in result["groups"][0]["arms"]}) == 1


def test_the_report_says_what_sets_a_variant_apart(unlike):
    folder, result = unlike
    cautions = study_document(result).cautions
    for label, words in [
        ("private", "curve is noised"),
        ("private", "without privacy"),
        ("weak", "false labels"),
        ("weak", "clean rows"),
        ("unlabelled", "autoencoder"),
    ]:
        (caution,) = (caution for caution in cautions if words in caution)
        assert caution.startswith(f"“{label}”: ")
    (curves,) = (folder / "out" / "figures").glob("*-learning.svg")
    legend = " ".join(re.sub("<[^>]*>", " ", curves.read_text()).split())
    assert "private (noised)" in legend and "weak (hostile labels)" in legend
    assert table(folder, "-target")["private"]["Runs that reach it"] == "cannot be told: noised"
    variants = table(folder, "variants")
    assert variants["weak"]["Settings"] == 'tree_depth=1, baselines=["pooled"], poison=label-flip:0.5'
    assert (variants["private"]["Model"], variants["private"]["Rounds"]) == ("mlp", "4")
    assert "epsilon=3" in table(folder, "recipes")["private"]["Settings"]


def check(value, kind):
    """That a value from JSON is of the declared type."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind):
        declared = typing.get_type_hints(kind)
        assert kind.__required_keys__ <= value.keys() <= declared.keys(), kind
        for key, item in value.items():
            check(item, declared[key])
    elif origin in (list, dict):
        for item in value.values() if origin is dict else value:
            check(item, inner[-1])
    elif origin is types.UnionType or origin is typing.Union:
        check(value, type(None) if value is None and type(None) in inner else inner[0])
    elif origin is typing.Literal:
        assert value in inner
    elif kind is not typing.Any:
        assert isinstance(value, int | float if kind is float else kind)


def test_study_json_holds_what_its_records_declare(unlike):
    folder, _ = unlike
    check(json.loads((folder / "out" / "study.json").read_text()), StudyResult)


def test_other_test_rows_or_other_pairs_make_another_ranking(folder):
    variants = """hybrid_trees = 0
    [variants]
    a = { data = ["north"] }
    b = { data = ["north"], test_fraction = 0.5 }
    c = { regime = "across" }
    d = { regime = "leave-one-out" }
    """
    result = run(folder, variants)
    assert [group["name"] for group in result["groups"]] == [
        "north, classes=family, test_fraction=0.2",
        "north, classes=family, test_fraction=0.5",
    ]
    assert [len(contest["rankings"][0]["places"]) for contest in result["transfer_contests"]] == [1, 1]
    check(result, StudyResult)


def test_twelve_variants_are_all_drawn_and_an_edit_leaves_no_old_exports(folder):
    settings = 'data = ["north"]\nhybrid_trees = 0\n[variants.a]\n'
    run(folder, settings + f"grid = {{ rounds = {list(range(1, 13))} }}")
    for ending in ("scores", "learning", "roc"):
        (figure,) = (folder / "out" / "figures").glob(f"*-{ending}.svg")
        assert "rounds=12" in figure.read_text()
    run(folder, settings + 'classes = "binary"')
    exports = [path.name for kind in ("tables", "figures") for path in (folder / "out" / kind).iterdir()]
    assert exports and not [name for name in exports if "family" in name]


def test_a_test_file_that_repeats_the_training_rows_under_coarser_labels_is_named_at_the_top(folder):
    flows = pl.read_csv(folder / "north.csv")
    flows.with_columns(label=(pl.col("label") != "benign").cast(int)).write_csv(folder / "copy.csv")
    result = run(folder, 'data = ["both"]\n[data.both]\npath = "north.csv"\ntest = "copy.csv"')
    cautions = " ".join(study_document(result).cautions)
    assert "90% of the test flows have an identical twin" in cautions
    assert "count them all as errors: attack." in cautions


def test_the_order_of_a_variants_data_sets_does_not_set_it_apart(folder):
    _, arms = load_study(written(folder, 'regime = "combined"\n[variants]\na = {}\nb.data = ["south", "north"]'))
    assert [arm.sources for arm in arms] == [("north", "south")] * 2


def entrant(label, kind, values, metric="macro_f1"):
    return Entrant(label, kind, {(seed, 0): {metric: value} for seed, value in enumerate(values)})


def contest(name, metric="macro_f1", kind="global", **scores):
    entrants = [entrant(label, kind, values, metric) for label, values in scores.items()]
    return {"name": name, "rankings": ranked(entrants, metric, 10, kind, 1)}


def test_a_baseline_that_variants_share_is_tested_once_against_each():
    scores = {"a": [0.9, 0.8], "b": [0.5, 0.6]}
    entrants = [entrant(label, "global", values) for label, values in scores.items()]
    entrants += [entrant(label, "pooled", [0.7, 0.75]) for label in scores]
    (ranking,) = ranked(entrants, "macro_f1", 10, "global", 1)
    tested = [(test["of"], test["label"], test["kind"]) for test in ranking["tests"]]
    assert tested == [("a", "b", "global"), ("a", "a", "pooled"), ("b", "b", "pooled")]


CLEAR = {"a": [0.9, 0.91, 0.92], "b": [0.5, 0.5, 0.5]}
CLOSE = {"a": [0.9, 0.5, 0.92], "b": [0.5, 0.8, 0.5]}


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ([contest("x", **CLEAR)], "the gap is significant (p = 0.0002 over 3 pairs of runs)"),
        ([contest("x", **CLOSE, c=[0.1, 0.2, 0.4])], "not significant (p = 0.54 over 3 pairs of runs, corrected for 2"),
        ([contest("x", a=[1, 1], b=[1, 1])], "“a” and “b” tie in macro-F1 over 10 classes"),
        ([contest("x", mine=[0.1, 0.1, 0.1], **CLEAR)], "“mine” has 10.0 ± 0.0; its gap to the leader is significant"),
        ([contest("x", kind="hybrid", **CLEAR)], "“a” leads in the hybrids' macro-F1 over 10 classes"),
        ([contest("x", a=[1], b=[0.5])], "untested (a test takes several seeds"),
        ([contest("x", **CLEAR), contest("y", **CLOSE)], "in 2 of its 2 comparisons, significantly in 1."),
        ([contest("x", **CLEAR), contest("y", a=[0], b=[1])], "“a” and “b” each lead in macro-F1 in 1 of 2"),
        ([contest("x", **CLEAR), contest("y", "binary_macro_f1", **CLOSE)], "leads in macro-F1 over 10 classes (x)"),
    ],
)
def test_verdicts_and_findings(groups, words):
    result = {"variants": [{"label": "a"}], "groups": groups, "transfer_contests": [], "transfers": [], "unseen": []}
    assert words in " ".join((verdict(result), *findings(result)))
