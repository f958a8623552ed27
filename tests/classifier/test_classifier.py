import pickle
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import fedids
from fedids import Classifier
from fedids.parts.modules import load_modules
from tests.federations import blobs, small_recipe
from tests.registering import parts_restored

QUICK = {"rounds": 5}
IRIS = load_iris(return_X_y=True)
KINDS = np.random.default_rng(0).integers(3, size=600)


@parametrize_with_checks([Classifier(settings=QUICK)])
def test_scikit_learns_estimator_checks(estimator, check):
    """None is excused. Those of sample weights are not made, since `fit` takes none."""
    check(estimator)


def test_column_names_are_checked_as_scikit_learn_does():
    check_dataframe_column_names_consistency("Classifier", Classifier(settings=QUICK))


def test_it_trains_the_detector_that_train_does():
    flows = blobs(1500)
    binary = flows.labels.clip(max=1)
    fitted = Classifier(settings=QUICK, sites=3, split="dirichlet:0.5", seed=4).fit(flows.values, binary)
    table = pl.DataFrame(flows.values, [f"x{place}" for place in range(6)]).with_columns(label=binary)
    run = fedids.train(table, settings=QUICK, sites=3, split="dirichlet:0.5", seed=4, test_fraction=0)
    np.testing.assert_allclose(fitted.predict_proba(flows.values), run.detector().predict_proba(table), atol=1e-6)


def test_in_a_pipeline_and_a_search_of_nested_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"rounds": 8, "min_rows": 1000}
    pipeline = make_pipeline(StandardScaler(), Classifier(settings=settings, sites=2))
    search = GridSearchCV(pipeline, {"classifier__settings__min_rows": np.array([1000, 4])}, cv=3).fit(*IRIS)
    assert search.best_estimator_[-1].settings == {"rounds": 8, "min_rows": 4}
    assert search.best_score_ > 0.9 and search.cv_results_["mean_test_score"][0] < 0.4
    assert settings == {"rounds": 8, "min_rows": 1000}
    assert search.best_estimator_.get_params()["classifier__settings__rounds"] == 8
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc_ovr", "neg_log_loss"])
def test_cross_validation_with_the_default_settings(scoring):
    floor = -0.4 if scoring == "neg_log_loss" else 0.9
    assert cross_val_score(Classifier(), *IRIS, cv=2, scoring=scoring, error_score="raise").mean() > floor


@pytest.mark.parametrize(
    ("labels", "benign"),
    [
        (np.array(["DoS", "Normal", "dos"]), "Normal"),
        (np.array(["unknown", "", "attack"], object), ""),
        (np.array([7, 0, -1], np.int8), 0),
        (np.array([3.0, 2.0, 1e6]), 2.0),
        (np.array([True, False, True]), False),
        (np.array([10, 20, 20], object), 20),
        (np.array(["2026-01-01", "2026-01-02", "2026-01-02"], "M8[D]"), np.datetime64("2026-01-02")),
    ],
)
def test_it_predicts_the_callers_own_labels(labels, benign):
    kinds = np.append(KINDS, [1] * 50)
    fitted = Classifier(settings=QUICK).fit(kinds[:, None], labels[kinds])
    predicted = fitted.predict(np.arange(3)[:, None])
    assert (predicted.tolist(), predicted.dtype, fitted.benign_) == (labels.tolist(), labels.dtype, benign)


@pytest.mark.parametrize("series", [pl.Series, pd.Series, lambda labels: pd.Series(labels, dtype="category")])
def test_labels_in_a_series(series):
    fitted = Classifier(settings=QUICK, benign="c").fit(KINDS[:, None], series(np.array(list("cab"))[KINDS]))
    assert (fitted.predict([[0], [1], [2]]).tolist(), fitted.benign_) == (list("cab"), "c")


@pytest.mark.parametrize("library", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("label", [5, 6, 7]),
        ("src_ip", ["10.0.0.1", "10.0.0.2", None]),
        ("timestamp", [1.7e9, 1.7e9 + 1, 1.7e9 + 2]),
        ("id", [1e-9, 2e-9, None]),
        ("dst_port", [-3e12, -2e12, np.inf]),
        ("flag", [True, False, None]),
        ("seen", [datetime(2026, 1, 1), datetime(2026, 1, 2), None]),
        ("lasted", [timedelta(1), timedelta(2), None]),
        ("proto", ["TCP", "tcp", "-"]),
    ],
)
def test_any_column_is_a_feature_whatever_it_looks_like(library, name, cells):
    frame = library({name: [cells[kind] for kind in KINDS], "other": [0] * len(KINDS)})
    assert Classifier(settings=QUICK).fit(frame, KINDS).score(frame, KINDS) == 1


def test_text_is_read_alike_from_every_kind_of_table():
    words = np.array(["dns", "http", None], object)[KINDS]
    frame = pd.DataFrame({"service": pd.Categorical(words), "size": pd.array([1, None] * 300, "Int64")})
    fitted = Classifier(settings=QUICK).fit(frame, KINDS)
    asked = {"service": ["http", None, "dns", "never seen"], "size": [None] * 4}
    expected = fitted.predict_proba(pd.DataFrame(asked))
    assert expected[:3].argmax(axis=1).tolist() == [1, 2, 0]
    np.testing.assert_array_equal(fitted.predict_proba(pl.DataFrame(asked)), expected)
    as_array = clone(fitted).fit(frame.to_numpy(), KINDS)
    np.testing.assert_array_equal(as_array.predict_proba(pd.DataFrame(asked).to_numpy()), expected)
    sparse = make_column_transformer((OneHotEncoder(), ["service"]), sparse_threshold=1)
    assert make_pipeline(sparse, fitted).fit(frame, KINDS).score(frame, KINDS) == 1


@pytest.mark.parametrize("kind", [int, float, object, "category"])
def test_numbered_categories_are_known_in_any_type(kind):
    protocols = pd.DataFrame({"protocol": np.array([6, 17, 1])[KINDS]})
    fitted = Classifier(settings=QUICK).fit(protocols.astype("category"), KINDS)
    # One missing value is enough to make pandas hold whole numbers as floats.
    assert fitted.score(protocols.astype(float).astype(kind), KINDS) == 1


def test_rare_words_are_merged_aloud(caplog):
    words = np.where(KINDS == 0, "usual", np.arange(600).astype(str) + "th")
    assert Classifier(settings=QUICK).fit(words[:, None], KINDS > 0).predict([["usual"], ["new"]]).tolist() == [0, 1]
    assert "The rarest count as one" in caplog.text


def test_a_column_of_ids_does_no_harm():
    frame = pl.DataFrame({"id": [f"flow {row}" for row in range(600)], "x": KINDS})
    assert Classifier(settings=QUICK).fit(frame, KINDS).score(frame, KINDS) == 1


def test_a_column_can_name_the_sites():
    frame = pl.DataFrame({"owner": np.array(["north", "south", "east"])[KINDS], "x": KINDS})
    fitted = Classifier(settings=QUICK, split="column:owner").fit(frame, KINDS)
    assert [field.name for field in fitted.detector_.fields] == ["x"] and fitted.score(frame, KINDS) == 1


@pytest.mark.parametrize(("name", "settings"), [("network", {}), ("private", {"epsilon": 50, "rounds": 30})])
def test_networks_predict_every_class_and_survive_pickling(name, settings):
    flows = blobs()
    labels = np.array(["z", "b", "a", "c"])[flows.labels]
    fitted = Classifier(small_recipe(name, **settings), sites=2).fit(flows.values, labels)
    assert fitted.score(flows.values, labels) > 0.9
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(restored.predict_proba(flows.values), fitted.predict_proba(flows.values))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"settings": {"round": 3}}, "nearest is 'rounds'"),
        ({"recipe": "behaviour"}, "uses no labels"),
        ({"recipe": "autoencoder"}, "two labels"),
        ({"recipe": "private"}, "would not be private"),
        ({"settings": {"class_names": ["a"]}}, "Merge them in y"),
        ({"benign": "0"}, "not among the labels: 0, 1, 2"),
        ({"split": "column:owner"}, "no column 'owner'"),
        ({"sites": 2.5}, "whole number"),
        ({"settings": ["rounds"]}, "not a dictionary"),
        ({"seed": None}, "not a seed"),
    ],
)
def test_what_cannot_work_is_refused(parameters, message):
    with pytest.raises(fedids.InputError, match=message):
        Classifier(**parameters).fit(pl.DataFrame({"x": np.array(list("abc"))[KINDS]}), KINDS)


@pytest.mark.parametrize("labels", [["a", None, "b"], np.array([1, np.nan, 2], object), ["a", np.nan, "b"]])
def test_a_row_without_a_label_is_not_dropped(labels):
    with pytest.raises(fedids.InputError, match="missing labels"):
        Classifier().fit([[1], [2], [3]], labels)


def test_a_word_among_numbers_is_refused():
    with pytest.raises(fedids.InputError, match="x held numbers in fit, and now holds 'many'"):
        Classifier(settings=QUICK).fit(pl.DataFrame({"x": KINDS}), KINDS).predict(pl.DataFrame({"x": ["many"]}))


def test_a_learner_of_ones_own_goes_along_to_another_process(monkeypatch):
    examples = Path(__file__).parents[2] / "examples"
    monkeypatch.syspath_prepend(examples)
    with parts_restored():
        load_modules(["learner.py"], examples)
        sent = pickle.dumps(Classifier(settings={"model": "bayes"}, sites=2))
    with parts_restored():
        assert pickle.loads(sent).fit(*IRIS).score(*IRIS) > 0.9
