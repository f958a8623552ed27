"""What a run's report says above its tables."""

import copy
import re

import pytest

import fedids
from fedids.cli.summary import print_run
from fedids.flows.synthetic.logs import write_log
from fedids.recipes.load import load_recipe
from fedids.reports.document import Figure, Table
from fedids.reports.run_report import run_document
from tests.federations import blobs

RECIPE = load_recipe("default", {"rounds": 3})


@pytest.fixture(scope="module")
def trained():
    return fedids.train(blobs(2000), recipe=RECIPE, sites=3, split="dirichlet:0.2", baselines=True).metrics


@pytest.fixture
def metrics(trained):
    return copy.deepcopy(trained)


def first_table(document):
    table = next(part for part in document.parts() if isinstance(part, Table))
    return {row[0]: dict(zip(table.header, map(str, row), strict=True)) for row in table.rows}


def curve(document):
    return next(part for part in document.parts() if isinstance(part, Figure) and part.name == "learning-accuracy")


@pytest.mark.parametrize(
    ("local", "effect"), [(0.7, "helped"), (0.795, "made little difference"), (0.9, "did not help")]
)
def test_the_first_finding_says_whether_federating_helped_in_the_first_tables_figures(metrics, local, effect):
    for kind, f1 in {"global": 0.6, "hybrid": 0.8, "local": local}.items():
        metrics["models"][kind]["macro_f1"] = f1
        # The mean over the sites points the other way.
        metrics["models"][kind]["site_macro_f1"]["mean"] = 1 - f1
    document = run_document(metrics, RECIPE)
    assert document.findings[0].startswith(f"Federating {effect} on the sites' own test flows: macro-F1 over 4 classes")
    shown = [first_table(document)[kind]["Macro-F1"] for kind in ("hybrid", "global", "local-only")]
    assert re.findall(r"\d+\.\d", document.findings[0]) == shown


def test_without_baselines_it_cannot_say(metrics):
    del metrics["models"]["local"], metrics["models"]["pooled"]
    assert re.search("cannot say whether federating helped.*--baselines", run_document(metrics, RECIPE).findings[0])


def test_every_finding_that_quotes_a_score_names_its_metric(metrics):
    quoting = [finding for finding in run_document(metrics, RECIPE).findings if re.search(r"\d\.\d", finding)]
    assert len(quoting) >= 5
    assert all(re.search("macro-F1 over 4 classes|binary recall|over that site's classes", text) for text in quoting)


def test_the_top_names_the_data_and_the_recipe(metrics):
    about = run_document(metrics, load_recipe("anomlocal", {"rounds": 3, "hidden": [8, 4]})).about
    assert "blobs (table, 2,000 flows)" in about and "3 simulated sites by dirichlet:0.2" in about
    assert "Recipe: anomlocal, with rounds=3, hidden=[8, 4]." in about


def test_a_sites_own_run_leads_with_its_hybrid(metrics):
    del metrics["models"]["local"], metrics["models"]["pooled"]
    metrics["models"]["hybrid"]["alerts"]["recall"] = 0.123
    document = run_document(metrics | {"own_site": "north", "sites": {"north": {}}}, RECIPE)
    assert "at the site north" in document.title and "the hybrid of north alerts on 12.3%" in document.verdict
    assert list(first_table(document)) == ["hybrid", "global"]


def test_it_says_what_is_noised_and_that_the_baselines_were_not(metrics):
    metrics["privacy"] = {"epsilon": 3, "delta": 1e-5, "unit": "record"}
    document = run_document(metrics, load_recipe("private"))
    assert "baselines were trained without privacy" in document.findings[0] and "noised" in curve(document).title


@pytest.mark.parametrize(("kind", "false_labels"), [("label-flip", True), ("backdoor", True), ("noise", False)])
def test_it_says_when_a_curve_rests_on_hostile_labels(metrics, kind, false_labels):
    document = run_document(metrics | {"poison": {"kind": kind, "sites": ["site-1"]}}, RECIPE)
    assert ("false labels" in curve(document).note) == false_labels and "clean rows" in document.findings[0]


def test_an_autoencoders_curve_is_not_called_accuracy(metrics):
    document = run_document(metrics, load_recipe("autoencoder"))
    assert "is an autoencoder" in document.cautions[0] and "accuracy" not in curve(document).title + curve(document).svg


@pytest.mark.parametrize("labelled", [True, False])
def test_one_site_and_one_round_are_singular_and_an_operator_hears_of_no_twins(tmp_path, caplog, capsys, labelled):
    caplog.set_level("INFO", "fedids")
    log = write_log(tmp_path / "conn.log", seed=0, flows=1500, labelled=labelled)
    run = fedids.train(log, tmp_path / "run", settings={"rounds": 1})
    print_run(run.metrics, tmp_path / "run")
    said = caplog.text + capsys.readouterr().out + (tmp_path / "run" / "report.html").read_text()
    assert "nothing was federated" in said and not re.search(r"(?<![\d,.])[01] (sites|classes|rounds)", said)
    assert labelled or not re.search("twin|[Nn]ot features", said.replace(str(tmp_path), ""))
