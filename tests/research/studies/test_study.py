import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score
from typer.testing import CliRunner

from fedids import api
from fedids.cli import app
from fedids.errors import InputError
from fedids.federation.simulation import Simulation
from fedids.files import locked
from fedids.research.studies import runner, transfer
from fedids.research.studies.data import Library
from fedids.research.studies.division import Division
from fedids.research.studies.load import load_study
from tests.research.studies.small import NETWORK, cell, rows, run, write_flows, written


@pytest.mark.parametrize("lines", ["", NETWORK], ids=["default", "network"])
def test_a_cell_is_the_run_that_train_gives(folder, lines):
    result = run(folder, lines + '[variants.a]\ndata = ["north"]\nbaselines = ["pooled", "local", "ensemble", "trees"]')
    settings = {"rounds": 4} | tomllib.loads(lines)
    recipe = settings.pop("recipe", None)
    trained = api.train(
        folder / "north.csv", recipe=recipe, settings=settings, sites=2, classes="family", baselines=True
    )
    models = result["groups"][0]["arms"][0]["models"]
    for kind in ("global", "local", "pooled"):
        assert models[kind]["macro_f1"]["values"] == [trained.metrics["models"][kind]["macro_f1"]]
    assert min(models[kind]["macro_f1"]["mean"] for kind in ("ensemble", "trees")) > 0.9
    tests = result["groups"][0]["rankings"][0]["tests"]
    assert [test["kind"] for test in tests][-4:] == ["pooled", "local", "ensemble", "trees"]
    assert "| a | scikit-learn boosting |" in (folder / "out" / "summary.md").read_text()


@pytest.mark.parametrize(("line", "kinds"), [("", ["global", "hybrid"]), ("hybrid_trees = 0", ["global"])])
def test_hybrids_are_listed_only_where_sites_build_them(folder, line, kinds):
    (arm,) = run(folder, f'[variants.a]\ndata = ["north"]\n{line}')["groups"][0]["arms"]
    assert list(arm["models"]) == kinds


def test_folds_test_every_row_once(folder):
    files = run(folder, '[variants.a]\ndata = ["north"]\nfolds = 3')["groups"][0]["arms"][0]["cells"]
    assert sorted(row for file in files for row in rows(folder, file, "test")) == list(range(1000))
    assert not set(rows(folder, files[0], "test")) & set(rows(folder, files[0], "train"))


@pytest.mark.parametrize(("balance", "counts"), [("binary", [80, 80]), ("classes", [40, 80])])
def test_balanced_test_rows_and_thinned_training_rows(folder, balance, counts):
    result = run(folder, f'[variants.a]\ndata = ["north"]\nbalance = "{balance}"\ntrain_share = 0.5')
    (file,) = result["groups"][0]["arms"][0]["cells"]
    assert np.bincount(np.array(rows(folder, file, "test")) >= 600).tolist() == counts
    assert len(rows(folder, file, "train")) == pytest.approx(360, abs=2)


def test_a_stopped_study_goes_on_and_new_data_is_noticed(folder, monkeypatch):
    variants, top = '[variants.a]\ndata = ["north"]', "seeds = [0, 1, 2]"
    whole = run(folder, variants, top)["groups"][0]["arms"][0]["models"]
    shutil.rmtree(folder / "out")
    ran, stop, real = [], {2}, runner.run_cell

    def counted(due, *arguments):
        if due.seed in stop:
            raise KeyboardInterrupt
        files = real(due, *arguments)
        ran.append(due.seed)
        return files

    monkeypatch.setattr(runner, "run_cell", counted)
    with pytest.raises(KeyboardInterrupt):
        run(folder, variants, top)
    assert ran
    stop.clear()
    arm = run(folder, variants, top)["groups"][0]["arms"][0]
    assert (arm["models"], sorted(ran)) == (whole, [0, 1, 2])
    (folder / "out" / arm["cells"][0]).write_text("{")
    with pytest.raises(InputError, match="damaged"):
        run(folder, variants, top)
    write_flows(folder / "north.csv", (600, 200, 200, 0), 5)
    run(folder, variants, top)
    assert len(ran) == 6


def test_a_search_chooses_without_test_rows(folder):
    variants = NETWORK + '[variants.a]\ndata = ["north"]\nsearch = { rate = [1e-6, 0.1, 1e-5] }'
    first = run(folder, variants)
    (file,) = first["groups"][0]["arms"][0]["cells"]
    assert first["searches"][0]["chosen"] == ["rate=0.1"] and cell(folder, file)["cell"]["recipe"]["rate"] == 0.1
    table, tested = pl.read_csv(folder / "north.csv"), pl.int_range(1000).is_in(rows(folder, file, "test"))
    table.with_columns(pl.when(tested).then(1.0).otherwise(name).alias(name) for name in "xy").write_csv(
        folder / "north.csv"
    )
    second = run(folder, variants)
    assert second["searches"] == first["searches"]
    assert second["groups"][0]["arms"][0]["models"]["global"]["macro_f1"]["mean"] < 0.5


def test_across_data_sets_alignment_and_labels_regain_what_a_shift_loses(folder):
    result = run(folder, NETWORK + '[variants.a]\ndata = ["north", "south"]\nregime = "across"\nfine_tune = [0.2]')
    north = result["transfers"][0]["sources"]["north"]
    away = {way: scores["binary_macro_f1"]["mean"] for way, scores in north["away"]["south"].items()}
    assert away["source's scaler"] < 0.5 and min(away["CCFA"], north["home"]["binary_macro_f1"]["mean"]) > 0.9
    assert away["tuned on 20%"] > away["source's scaler"]
    assert {scores["unseen_rows"]["mean"] for scores in north["away"]["south"].values()} == {10}
    assert list((folder / "out" / "figures").glob("transfer-*family_macro_f1.svg"))


def test_trees_are_carried_across_data_sets_and_a_few_labels_regain_what_a_shift_loses(folder):
    result = run(folder, '[variants.a]\ndata = ["north", "south"]\nregime = "across"\nfine_tune = [0.2]')
    north = result["transfers"][0]["sources"]["north"]
    away = {way: scores["binary_macro_f1"]["mean"] for way, scores in north["away"]["south"].items()}
    assert list(away) == [transfer.AS_IT_IS, "tuned on 20%"]
    assert away[transfer.AS_IT_IS] < 0.5
    assert away["tuned on 20%"] > 0.8 and north["home"]["binary_macro_f1"]["mean"] > 0.9


def test_family_macro_f1_equals_scikit_learns(folder):
    study, arms = load_study(written(folder, '[variants.a]\nregime = "leave-one-out"'))
    arm = next(arm for arm in arms if arm.targets == ("south",))
    (recipe,) = arm.recipes.values()
    write_flows(folder / "south.csv", (600, 200, 200, 50), 1, shift=1.5)
    data = Library(study.data).data(arm, recipe)
    north, south = (Division(each, arm.protocol, recipe, 0, 0).whole() for each in data.values())
    shared = Simulation({"north": north}, recipe).run().shared
    truth = np.array(south.flows.classes)[south.flows.labels[south.test]]
    scores, known = shared.score(south.flows.matrix(shared.fields, south.test)), truth != "Backdoor"
    found = transfer.family_scores(shared, [(shared, south)])
    chosen = np.array(shared.classes)[scores.classes]
    assert found["family_macro_f1"] == pytest.approx(f1_score(truth[known], chosen[known], average="macro"))
    assert found["unseen_detected"] == (scores.margins[~known] > 0).mean()


def test_other_families_are_counted_and_never_trained_on(folder):
    result = run(folder, '[variants.a]\nregime = "combined"\nclasses = "four-families"')
    (arm,) = result["groups"][0]["arms"]
    assert arm["sites"].keys() == {"north", "south"} and arm["other"]["home"]["unseen_rows"]["mean"] == 10
    assert sum(arm["first"]["class_mix"]["south"].values()) == 720
    assert arm["classes"].keys() == {"benign", "DoS/DDoS", "reconnaissance"}


def test_poison_slow_sites_and_a_failed_cell(folder):
    variants = '[variants.a]\npoison = "backdoor:0.5"\nslow_fraction = 0.5\nslowness = 3\n[variants.b]\nsites = 9000'
    command = ["study", str(written(folder, variants)), "--out", str(folder / "out"), "--set", 'data=["north"]']
    assert CliRunner().invoke(app, command).exit_code == 1
    result = json.loads((folder / "out" / "study.json").read_text())
    metrics = cell(folder, result["groups"][0]["arms"][0]["cells"][0])["metrics"]
    assert (metrics["rounds"][-1]["clock"], len(metrics["poison"]["sites"])) == (12, 1)
    assert "cannot be dealt" in result["failures"][0] and "failed" in (folder / "out" / "report.html").read_text()


def test_grids_draws_and_the_full_form(folder):
    variants = """[variants.a]
    recipe = "network"
    data = ["north"]
    grid = { algorithm = ["fedavg", "fedprox"], sites = [2, 3] }
    search = { rate = [0.1, 0.2, 0.3], batch = [8, 16] }
    draws = 4
    [full]
    variants.a.draws = 0
    data.north = "whole.csv"
    """
    for full, draws, name in ((False, 4, "north.csv"), (True, 6, "whole.csv")):
        study, arms = load_study(written(folder, variants), full)
        assert [len(set(arm.recipes.values())) for arm in arms] == [draws] * 4
        assert (arms[3].label, study.data["north"].path) == ("a, algorithm=fedprox, sites=3", (str(folder / name),))


@pytest.mark.parametrize(
    ("variants", "cause"),
    [
        ("[variants.a", "cannot be read"),
        ("[variants.a]\nrouns = 3", "nearest is 'rounds'"),
        ("[variants.a]\nregim = 'combined'", "nearest is 'regime'"),
        ("[variants.a]\nseeds = [0, 1]", "seeds is a key of the study"),
        ("[variant.a]", "no such key. Choose from title"),
        ("[data.west]\npath = 'north.csv'\ntests = 'south.csv'", "no such key. Choose from path, test"),
        ("[variants.a]\nbaselines = 'pooled'", "baselines: give a list"),
        ("[variants.a]\ngrid = { rounds = [2, 2] }", "would be named 'a, rounds=2'"),
        ("[variants.a]\ngrid = { rounds = [1, 2] }\nsearch = { rounds = [3, 4] }", "both its grid and its search"),
        ("[variants]\na = { grid = { rate = [1, 2] } }\nb = { recipe = 'network' }", "a: .* nothing in this variant"),
        ("[variants.a]\ngrid = { rate = [] }", "grid.rate"),
        ("[variants.a]\nregime = 'sideways'", "leave-one-out"),
        ("[variants.a]\nregime = 'across'\ndata = ['north']", "two data sets"),
        ("[variants.a]\ndata = ['west']", "north, south"),
        ("[variants.a]\nsplit = 'by luck'", "dirichlet"),
        ("[variants.a]\nsearch = { test_fraction = [0.1, 0.2] }", "Put it in a grid"),
        ("[variants.a]\nsearch = { rounds = [1, 2] }\nvalidation_fraction = 0", "validation rows"),
        ("[variants.a]\nsearch = { recipe = ['default', 'autoencoder'] }", "tell different classes apart"),
        ("[variants.a]\nsearch = { class_names = [['DDoS'], []] }", "tell different classes apart"),
        ("[variants.a]\nhidden = [8]", "setting of networks"),
        ("hidden = [8]\n[variants.a]", "does nothing in any variant"),
        ("[variants.a]\nrecipe = 'behaviour'", "plants attacks"),
        ("[data.west]\npath = 'west.csv'", "FEDIDS_DATA"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(folder, variants, cause):
    with pytest.raises(InputError, match=cause):
        run(folder, variants)
    assert not (folder / "out").exists()


def test_a_folder_with_other_files_is_left_alone(folder):
    with pytest.raises(InputError, match="not a study"):
        api.study(written(folder, ""), folder)


def test_two_commands_do_not_write_one_folder(folder):
    variants = '[variants.a]\ndata = ["north"]'
    (folder / "out").mkdir()
    with locked(folder / "out", ""), pytest.raises(InputError, match="Another command"):
        run(folder, variants)
    assert not list((folder / "out").iterdir())


def test_a_key_of_the_study_is_not_a_setting():
    with pytest.raises(InputError, match="seeds is a key of the study"):
        load_study(Path(__file__).parents[3] / "studies/paper2-folds.toml", settings={"seeds": [0]})


@pytest.mark.parametrize("file", sorted(Path(__file__).parents[3].glob("studies/*.toml")), ids=lambda file: file.stem)
def test_the_papers_studies_are_valid_in_both_forms(file):
    for full in (False, True):
        study, arms = load_study(file, full)
        assert any(arm.label.startswith("default") for arm in arms)
        assert all(("/full/" in path) == full for source in study.data.values() for path in source.path)
