"""The stored detector: a model, the fields that it reads, its thresholds, and the one path from values to scores."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Literal

import numpy as np

from fedids import migrations
from fedids.detection.profile import Profile
from fedids.detection.thresholds import BINS
from fedids.errors import InputError
from fedids.fields import Field
from fedids.learners.catalogue import learner_named
from fedids.learners.interface import Learner, Model, Plan, Predict
from fedids.learners.scores import Scores, margins_of
from fedids.packing import Array, Arrays, Record, Stored
from fedids.runtime import cores

# Rows are scored this many at a time, which the cache can hold.
_BLOCK = 4096
# With more blocks than this, threads are worth starting.
_FEW_BLOCKS = 4


class Calibration(Record):
    # An alert is a margin above this.
    threshold: float = 0
    # The histogram of benign validation margins, from which any other threshold follows.
    benign: Array = np.zeros(BINS, np.int64)
    # Taken from every margin, so that a score of 0.5 is even odds, or an autoencoder's threshold.
    shift: float = 0
    # Added to the log probabilities when a class is chosen.
    offsets: Array | None = None
    profile: Arrays = {}
    # For a detector of behaviour: the alerts for each inside host and day, at a threshold on each of EDGES.
    alert_rates: Array | None = None


class Detector(Stored):
    """It holds what scoring needs and no recipe, so that settings can come and go without breaking it."""

    fields: tuple[Field, ...]
    classes: tuple[str, ...]
    families: dict[str, str]
    model: Model
    calibration: Calibration = Calibration()
    # `family` picks the likeliest family, and then a class in it.
    decoding: Literal["flat", "family"] = "flat"
    # Probabilities are rounded to this many decimals, unless it is 0.
    score_digits: int = 0
    # The site whose hybrid this is.
    site: str | None = None
    notes: tuple[str, ...] = ()

    from_format_1 = migrations.detector

    @classmethod
    def of(cls, plan: Plan, model: Model, calibration: Calibration | None = None) -> "Detector":
        return cls(
            fields=plan.fields,
            classes=plan.classes,
            families=plan.families,
            model=model,
            calibration=calibration or Calibration(),
            decoding=plan.recipe.scoring.decoding,
            score_digits=plan.recipe.scoring.score_digits,
        )

    @property
    def learner(self) -> Learner:
        return learner_named(self.model.learner)

    @property
    def profile(self) -> Profile:
        return Profile(**self.calibration.profile)

    @property
    def kin(self) -> np.ndarray:
        """For each pair of classes, 1 if they are of one family."""
        family = np.array([self.families.get(name, name) for name in self.classes])
        return (family[:, None] == family).astype(np.float32)

    def predictor(self) -> Predict:
        """Raises ValueError if the model does not fit the fields and classes."""
        return _predictor(_Identity(self.model), len(self.fields), len(self.classes))

    def alerts(self, values: np.ndarray) -> np.ndarray:
        return self.score(values).margins > self.calibration.threshold

    def score(self, values: np.ndarray) -> Scores:
        """`values` has one column for each of `fields`."""
        try:
            predict = self.predictor()
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"The detector is damaged: {error}. Restore it from a copy, or train again.") from None
        count = len(values)
        scores = Scores(
            probabilities=np.empty((count, len(self.classes)), np.float32),
            margins=np.empty(count, np.float32),
            classes=np.empty(count, np.int16),
        )

        def fill(start: int) -> None:
            rows = slice(start, start + _BLOCK)
            probabilities = predict(values[rows], self.calibration.shift)
            scores.classes[rows] = self._choose(probabilities)
            if self.score_digits:
                probabilities = probabilities.round(self.score_digits)
            scores.probabilities[rows] = probabilities
            scores.margins[rows] = margins_of(probabilities)

        starts = range(0, count, _BLOCK)
        if len(starts) > _FEW_BLOCKS:
            with ThreadPoolExecutor(cores()) as pool:
                list(pool.map(fill, starts))
        else:
            for start in starts:
                fill(start)
        return scores

    def _choose(self, probabilities: np.ndarray) -> np.ndarray:
        offsets = self.calibration.offsets
        votes = probabilities if offsets is None else probabilities * np.exp(offsets)
        if self.decoding == "family":
            kin = self.kin
            votes = votes * kin[(votes @ kin).argmax(axis=1)]
        return votes.argmax(axis=1)


class _Identity:
    """A model as a key. Models never change, and comparing their arrays would cost more than the cache saves."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __hash__(self) -> int:
        return id(self.model)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.model is self.model


@lru_cache(maxsize=8)
def _predictor(key: _Identity, fields: int, classes: int) -> Predict:
    return learner_named(key.model.learner).predictor(key.model, fields, classes)
