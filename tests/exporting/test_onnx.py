import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from typer.testing import CliRunner

import fedids
from fedids.cli import app
from fedids.detection.loaded import LoadedDetector
from fedids.flows.synthetic.logs import write_log
from fedids.learners.interface import Model
from fedids.learners.trees.bins import BINS
from fedids.learners.trees.forest import Forest
from fedids.learners.trees.model import TreeModel
from fedids.learners.trees.stored import store
from tests.exporting.runtime import assert_same
from tests.federations import blobs, small_recipe

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture(scope="module")
def table():
    """With a text column, missing and infinite values, and a field whose pieces are as narrow as they can be."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=3000)
    size = np.exp(rng.normal(kinds))
    return pl.DataFrame(
        {
            "size": np.where(rng.random(3000) < 0.1 * kinds, np.nan, size),
            "rate": np.where(rng.random(3000) < 0.02, np.inf, rng.normal(kinds)),
            "narrow": rng.normal(1000 + 10 * kinds, 10),
            "service": np.array(["dns", "http", "ntp", "ssh", "tls"])[(kinds + rng.integers(3, size=3000)) % 5],
            "label": np.array(["benign", "ddos", "scan"])[kinds],
        }
    )


@pytest.fixture(scope="module")
def trees(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "run"
    fedids.train(table, folder, sites=2, split="dirichlet:0.5", settings={"rounds": 8, "class_thresholds": True})
    return folder


def test_the_command_writes_a_model_that_takes_a_tables_raw_columns(trees, table, tmp_path):
    out = tmp_path / "site.onnx"
    assert CliRunner().invoke(app, ["export", str(trees), "--site", "site-2", "--out", str(out)]).exit_code == 0
    session = onnxruntime.InferenceSession(out)
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert (about["site"], about["classes"], about["host_context"]) == ("site-2", ["benign", "ddos", "scan"], [])

    table = table.with_columns(service=pl.col("service").replace("ssh", "never seen"))
    words = about["categories"]["service"]
    coded = table.with_columns(pl.col("service").replace_strict(words, range(len(words)), default=len(words)))
    (taken,) = session.get_inputs()
    probabilities, score, alert, _ = session.run(None, {taken.name: coded[about["fields"]].to_numpy().astype("f4")})
    detector = fedids.load(trees, "site-2")
    np.testing.assert_allclose(probabilities, detector.predict_proba(table), atol=1e-5, rtol=0)
    assert about["fields"] == detector.fields
    assert alert.tolist() == (score > about["threshold"]).tolist() == detector.alerts(table).tolist()


def test_any_range_of_bins_with_values_on_and_beside_its_edges(trees):
    rng, detector = np.random.default_rng(0), fedids.load(trees).detector
    model = TreeModel.of(detector.model.arrays)
    forest = Forest.empty(1)
    for size in rng.integers(12, size=80):
        fields = rng.integers(len(detector.fields), size=size)
        lows = rng.integers(model.bins.sizes[fields]) * rng.integers(2, size=size)
        spans = rng.integers(np.where(rng.random(size) < 0.3, 1, BINS - lows))
        splits = np.column_stack([rng.integers(np.arange(size) + 1), fields, lows, spans]).astype(np.uint16)
        forest = forest.with_tree(splits, rng.normal(0, 0.2, (size + 1, 1)))
    edges = model.bins.edges.T
    near = np.concatenate([edges, np.nextafter(edges, np.float32(9e9)), np.nextafter(edges, np.float32(-9e9))])
    values = rng.permuted(np.tile(np.where(np.isinf(near), np.nan, near), (4, 1)), axis=0)
    values[rng.random(values.shape) < 0.1] = np.nan
    assert_same(detector.replace(model=store(model._replace(margin=forest))), values)


def test_the_default_network_and_its_hybrids(table):
    run = fedids.train(table, sites=2, split="dirichlet:0.3", recipe=small_recipe(edges=12, rounds=20))
    assert any("own" in hybrid.model.arrays for hybrid in run.hybrids.values())
    for detector in (run.shared, *run.hybrids.values()):
        assert_same(detector, run.detector().matrix(table))


def test_the_logarithm_is_jaxs_to_the_last_bit():
    import jax

    from fedids.exporting.graph import Graph, Value
    from fedids.exporting.logarithm import signed_log
    from fedids.learners import grid

    graph = Graph()
    graph.name(signed_log(Value(graph, "x")), "y")
    x, y = ([onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None])] for name in "xy")
    sizes = np.exp(np.random.default_rng(0).uniform(-20, 80, 20_000))
    values = np.concatenate([sizes, -sizes, np.arange(2000), 2.0 ** np.arange(-9, 30, 0.5) / 1e6]).astype(np.float32)
    (found,) = onnxruntime.InferenceSession(graph.model(x, y).SerializeToString()).run(None, {"x": values})
    np.testing.assert_array_equal(found, jax.jit(lambda values: grid.signed_log(values, jax.numpy))(values))


@pytest.mark.parametrize(
    "settings",
    [
        {"encoding": "minmax", "scaling": "ccfa", "batch_norm": True, "hybrid": "ensemble", "decoding": "family"},
        {"model": "vae", "encoding": "zscore", "pca": 0.9},
    ],
    ids=["anomlocal's parts", "vae"],
)
def test_other_dense_networks(settings):
    flows = blobs()
    run = fedids.train(flows, sites=2, recipe=small_recipe(rounds=3, **settings))
    assert_same(run.hybrids["site-1"], flows.values)


def test_rounded_scores_stay_rounded(trees, table):
    detector = fedids.load(trees)
    assert_same(detector.detector.replace(score_digits=1), detector.matrix(table))


@pytest.mark.parametrize("site", [None, "office"])
def test_a_run_of_the_first_release(site):
    detector = fedids.load(FORMAT_1 / "run", site)
    assert_same(detector.detector, detector.matrix(FORMAT_1 / "synthetic.conn.log"))


def test_the_starter_says_that_its_fields_are_counted_outside(tmp_path, caplog):
    detector = fedids.load("starter")
    assert_same(detector.detector, detector.matrix(write_log(tmp_path / "conn.log", seed=0, flows=1500)))
    fedids.export("starter", tmp_path / "starter.onnx")
    about = {item.key: json.loads(item.value) for item in onnx.load(tmp_path / "starter.onnx").metadata_props}
    assert about["host_context"] == about["fields"] and "host context" in caplog.text


@pytest.mark.parametrize("recipe", ["default", "network"])
def test_on_real_flows(real_data, recipe):
    flows = fedids.read_flows(real_data / "cic-iot2023" / "sample-28-features.parquet")
    run = fedids.train(flows, recipe=recipe, sites=2, split="dirichlet:0.3", settings={"rounds": 15})
    assert_same(run.hybrids["site-1"], run.detector().matrix(flows))


def test_a_file_is_not_overwritten_unasked(trees, tmp_path):
    out = tmp_path / "model.onnx"
    out.write_text("mine")
    for target, message in ((out, "already exists"), (tmp_path, "is a folder")):
        with pytest.raises(fedids.InputError, match=message):
            fedids.export(trees, target)
    assert out.read_text() == "mine"
    fedids.export(fedids.load(trees), out, overwrite=True)
    assert onnx.load(out).producer_name == "fedids"


def test_what_cannot_be_exported_is_refused(trees, tmp_path, monkeypatch):
    network = fedids.load(FORMAT_1 / "run").detector
    lstm = network.model.replace(values=network.model.values | {"architecture": "lstm"})
    for model, message in ((lstm, "'lstm' cannot be exported"), (Model(learner="own"), "'own' cannot be exported")):
        with pytest.raises(fedids.InputError, match=message):
            fedids.export(LoadedDetector(network.replace(model=model)), tmp_path / "model.onnx")
    with pytest.raises(fedids.InputError, match="damaged"):
        fedids.export(LoadedDetector(network.replace(fields=network.fields[1:])), tmp_path / "model.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(fedids.InputError, match=r"fedids\[onnx\]"):
        fedids.export(trees, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
