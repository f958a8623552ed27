"""What a site computes about its rows before training. Each result can be summed over sites."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedids.fields import Field
from fedids.learners import grid
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.rows import Labelled
from fedids.packing import Arrays

# The coordinator's way to get one of these statistics, summed: ask(name, encoder, **arguments).
Ask = Callable[..., Arrays]

_FOREST_ROWS = 4000
_BLOCK = 16384


@dataclass(frozen=True)
class Sample:
    """Values and labels (0 is benign, -1 unlabelled) from one site. An empty one gives each statistic's shape."""

    fields: tuple[Field, ...]
    classes: int
    encoder: Encoder
    seed: int
    train: Labelled
    validation: Labelled
    # Of all the site's training rows, of which `train` may be a part.
    class_counts: np.ndarray
    rows: int

    @classmethod
    def empty(cls, fields: tuple[Field, ...], classes: int, encoder: Encoder) -> "Sample":
        nothing = np.zeros((0, len(fields)), np.float32), np.zeros(0, np.int16)
        return cls(fields, classes, encoder, 0, nothing, nothing, np.zeros(classes, np.int64), 0)


def counts(sample: Sample) -> Arrays:
    return {"classes": sample.class_counts, "rows": np.asarray(sample.rows, np.int64)}


def histogram(sample: Sample) -> Arrays:
    return {"histogram": grid.count(sample.train[0], sample.fields)}


def moments(sample: Sample) -> Arrays:
    values = transformed(sample.train[0], sample.encoder)
    return {
        "present": (~np.isnan(values)).sum(axis=0),
        "sum": np.nansum(values, axis=0),
        "squares": np.nansum(values**2, axis=0),
    }


def digits(sample: Sample, prefixes: np.ndarray, shift: np.ndarray) -> Arrays:
    """Counts of the next byte of the values that begin with each prefix: one step of a radix select."""
    values = sample.train[0]
    bits = values.view(np.uint32).astype(np.int64)
    keys = np.where(bits >> 31, bits ^ 0xFFFFFFFF, bits | 1 << 31) >> int(shift)
    slots = (keys & 255) + 256 * np.arange(values.shape[1])
    found = [slots[(keys >> 8 == prefix) & ~np.isnan(values)] for prefix in prefixes]
    return {"digits": np.stack([np.bincount(f, minlength=256 * values.shape[1]).reshape(-1, 256) for f in found])}


def covariance(sample: Sample) -> Arrays:
    """Products of the inputs, the binary label and a constant: enough for correlations and PCA."""
    values, labels = sample.train
    products = np.zeros((sample.encoder.width + 2,) * 2)
    for start in range(0, len(values), _BLOCK):
        attack = labels[start : start + _BLOCK] > 0
        inputs = sample.encoder.transform(values[start : start + _BLOCK])
        block = np.column_stack([inputs, attack, np.ones(len(attack))])
        products += block.T @ block
    return {"products": products}


def forest(sample: Sample) -> Arrays:
    """A small random forest's importances, weighted by rows, and its confusion on validation rows."""
    from sklearn.ensemble import RandomForestClassifier

    importance = np.zeros(sample.encoder.width)
    confusion = np.zeros((sample.classes,) * 2, np.int64)
    if len(sample.train[0]) and len(sample.validation[0]):
        rng = np.random.default_rng(sample.seed)
        values, labels = _some(sample.train, rng)
        held, truth = _some(sample.validation, rng)
        model = RandomForestClassifier(16, max_depth=12, random_state=sample.seed)
        importance = model.fit(sample.encoder.transform(values), labels).feature_importances_ * sample.rows
        np.add.at(confusion, (truth, model.predict(sample.encoder.transform(held))), 1)
    return {"importance": importance, "confusion": confusion}


def _some(rows: Labelled, rng: np.random.Generator) -> Labelled:
    values, labels = rows
    chosen = rng.permutation(len(labels))[:_FOREST_ROWS]
    return values[chosen], labels[chosen]


def transformed(values: np.ndarray, encoder: Encoder) -> np.ndarray:
    """Values in float64, on the scale on which the encoder works."""
    wide = values.astype(np.float64)
    return wide if encoder.logged is None else np.where(encoder.logged, grid.signed_log(wide), wide)


STATISTICS: dict[str, Callable[..., Arrays]] = {
    function.__name__: function for function in (counts, histogram, moments, digits, covariance, forest)
}
