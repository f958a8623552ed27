"""A detector's whole ONNX model: its input, its outputs, and the metadata that says how to use them."""

import json
from importlib.metadata import version

import numpy as np
from onnx import ModelProto, TensorProto, helper

from fedids.detection.detector import Detector
from fedids.errors import InputError
from fedids.exporting.graph import Graph, Value
from fedids.fields import ENRICHED
from fedids.learners.scores import LIMIT
from fedids.recipes.schema import NETWORK
from fedids.recipes.trees import TREES

_EXPORTED = (TREES, "mlp", "autoencoder", "vae")
_INPUT = "values"
_ABOUT = (
    "A fedids detector. `values` has a row for each flow and a column for each of the metadata's `fields`, in their "
    "`units`. NaN is a missing value. A field in `categories` holds its word's place in that list, or the list's "
    "length for any other word. The fields in `host_context` are counted over earlier flows, outside this model."
)


def onnx_model(detector: Detector) -> ModelProto:
    _check(detector)
    graph = Graph()
    values = Value(graph, _INPUT)
    # Readers of flows take an infinite value for a missing one.
    values = values.where(values.apply("IsInf").apply("Not"), np.nan)

    probabilities = _probabilities(detector, values)
    chosen = _chosen(detector, probabilities)
    if detector.score_digits:
        steps = 10.0**detector.score_digits
        probabilities = (probabilities * steps).apply("Round") / steps
    margins = _margins(probabilities, len(detector.classes))

    outputs: dict[str, tuple[Value, int, list[str | int]]] = {
        "probabilities": (probabilities, TensorProto.FLOAT, ["flows", len(detector.classes)]),
        "score": (margins.apply("Sigmoid"), TensorProto.FLOAT, ["flows"]),
        "alert": (margins.apply("Greater", float(detector.calibration.threshold)), TensorProto.BOOL, ["flows"]),
        "class": (chosen, TensorProto.INT64, ["flows"]),
    }
    declared = []
    for name, (value, kind, shape) in outputs.items():
        graph.name(value, name)
        declared.append(helper.make_tensor_value_info(name, kind, shape))
    taken = helper.make_tensor_value_info(_INPUT, TensorProto.FLOAT, ["flows", len(detector.fields)])
    model = graph.model([taken], declared)
    model.producer_name = "fedids"
    model.producer_version = version("fedids")
    model.doc_string = _ABOUT
    helper.set_model_props(model, {key: json.dumps(value) for key, value in _metadata(detector).items()})
    return model


def _check(detector: Detector) -> None:
    learner = detector.model.learner
    kind = detector.model.values.get("architecture") if learner == NETWORK else learner
    if kind not in _EXPORTED or learner not in (TREES, NETWORK):
        raise InputError(f"The model '{kind}' cannot be exported. Train one of these: {', '.join(_EXPORTED)}.")
    # Scoring refuses a damaged detector.
    detector.score(np.zeros((0, len(detector.fields)), np.float32))


def _probabilities(detector: Detector, values: Value) -> Value:
    # Imported late, so that trees need no JAX.
    if detector.model.learner == TREES:
        from fedids.exporting.trees import probabilities
    else:
        from fedids.exporting.networks import probabilities
    return probabilities(detector.model, values, detector.calibration.shift)


def _chosen(detector: Detector, probabilities: Value) -> Value:
    """As `Detector.score` chooses a class."""
    offsets = detector.calibration.offsets
    votes = probabilities if offsets is None else probabilities * np.exp(offsets)
    if detector.decoding == "family":
        likeliest = (votes @ detector.kin).apply("ArgMax", axis=1, keepdims=0)
        votes = votes * votes.graph.node("Gather", detector.kin, likeliest)
    return votes.apply("ArgMax", axis=1, keepdims=0)


def _margins(probabilities: Value, classes: int) -> Value:
    """The log-odds of attack. Alerts are decided on them, since a threshold may be a score that rounds to 1."""
    attack = probabilities.columns(np.arange(1, classes)).row_sums()
    benign = probabilities.columns([0])
    margins = (attack + 1e-30).apply("Log") - (benign + 1e-30).apply("Log")
    return margins.clip(-LIMIT, LIMIT).apply("Squeeze", [1])


def _metadata(detector: Detector) -> dict[str, object]:
    fields = detector.fields
    return {
        "fields": [field.name for field in fields],
        "units": [field.unit for field in fields],
        "categories": {field.name: field.vocabulary for field in fields if field.vocabulary is not None},
        "host_context": [field.name for field in fields if field.group in ENRICHED],
        "classes": detector.classes,
        "threshold": float(1 / (1 + np.exp(-detector.calibration.threshold))),
        "site": detector.site,
    }
