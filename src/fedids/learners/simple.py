"""The short way to write a learner: one sum in each round. The two halves and the predictor follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fedids.errors import InputError
from fedids.learners.interface import Beginning, Learner, Local, Model, Plan, Predict, Question, RoundResult, Sites
from fedids.learners.rows import CHECK_ROWS, Labelled
from fedids.learners.scores import Scores, check, empty_check, softmax
from fedids.learners.sums import Expected
from fedids.packing import Arrays, Parcel
from fedids.recipes.groups import LearnerSettings, setting

_QUESTION = "summarise"
# Keeps the learner's sums apart from the figures that are sent beside them.
_OWN = "own/"
_MADE_UP_ROWS_OF_A_CLASS = 8


class SimpleLearner(LearnerSettings):
    """A subclass has its settings as fields, and defines `summarise`, `update` and `logits`.

    A model is a dict of arrays. `values` are float32, with a column for each field: a number as it was logged, a
    category as its code, and NaN where there is none. A label of 0 is benign.
    """

    rounds: int = setting(1, "Rounds to run.", ge=1, le=100_000)

    def start(self, plan: Plan) -> Mapping[str, Any]:
        """The model before the first round. The plan has the `fields`, the `classes` and a `seed`."""
        return {}

    def summarise(self, model: Arrays, rows: "SiteRows") -> Mapping[str, Any]:
        """At each site: arrays to add up over the sites. Their shapes must not depend on the rows."""
        raise NotImplementedError

    def update(self, model: Arrays, sums: Arrays) -> Mapping[str, Any]:
        """At the coordinator: the next model."""
        raise NotImplementedError

    def logits(self, model: Arrays, values: np.ndarray) -> np.ndarray:
        """One row for each flow, and one column for each class."""
        raise NotImplementedError


@dataclass(frozen=True)
class SiteRows:
    """A site's training rows."""

    values: np.ndarray
    labels: np.ndarray
    classes: int
    # It differs between sites and rounds, and follows from the run's seed.
    rng: np.random.Generator


def as_learner(kind: type[SimpleLearner]) -> Learner:
    return Learner(kind, _Coordinator, _Site, partial(_predictor, kind))


@dataclass(frozen=True)
class _Coordinator:
    plan: Plan

    def start(self, sites: Sites, beginning: Beginning) -> tuple[Parcel, Sequence[str]]:
        if beginning.earlier is None:
            return Parcel(arrays=_arrays_from(_learner(self.plan).start, self.plan)), []
        if beginning.earlier_classes != len(self.plan.classes):
            raise InputError(f"{self.plan.recipe.model} cannot add classes to a model. Train without --start-from.")
        return Parcel(arrays=beginning.earlier.arrays), []

    def round(self, sites: Sites, state: Parcel) -> RoundResult:
        total = sites.ask(_QUESTION, Parcel(arrays=state.arrays), Expected(_empty_answer(self.plan, state.arrays)))
        if not total.sums["rows"]:
            return RoundResult(state, total)
        sums = {name.removeprefix(_OWN): array for name, array in total.sums.items() if name.startswith(_OWN)}
        model = _arrays_from(_learner(self.plan).update, _arrays(state.arrays), sums)
        return RoundResult(Parcel(arrays=model, values={"learnt": True}), total)

    def finish(self, sites: Sites, state: Parcel) -> tuple[Model | None, Sequence[str]]:
        if not state.values.get("learnt"):
            return None, []
        recipe = self.plan.recipe
        model = Model(learner=recipe.model, arrays=state.arrays, values=recipe.learner.flat())
        # A fault in `logits` comes out here, and not as a refusal by every site.
        _predictor(type(_learner(self.plan)), model, len(self.plan.fields), len(self.plan.classes))
        return model, []


@dataclass(eq=False)
class _Site:
    plan: Plan
    local: Local

    def check(self, question: Question) -> None:
        if (question.name, question.step) != (_QUESTION, 0) or not 1 <= question.round <= self.plan.recipe.rounds:
            raise ValueError(f"{question.name!r} is no question for step {question.step} of round {question.round}")
        try:
            _empty_answer(self.plan, question.arrays)
        except (LookupError, TypeError) as error:
            raise ValueError("the model does not fit the learner") from error

    def answer(self, question: Question) -> Arrays:
        learner = _learner(self.plan)
        classes = len(self.plan.classes)
        answer = _empty_answer(self.plan, question.arrays)
        if len(self.local.train):
            rows = SiteRows(*self._train, classes, np.random.default_rng([self.local.secret, question.round]))
            sums = _summarised(learner, question.arrays, rows)
            _check_sums(learner, sums, answer)
            answer |= sums
            answer["rows"] = np.asarray(len(rows.labels), np.int64)
        # The first model is untrained, and may be empty.
        if question.round > 1 and question.arrays and len(self.local.validation):
            values, labels = self.local.validation.sample(CHECK_ROWS)
            answer |= check(Scores.of(_probabilities(learner, question.arrays, values)), labels)
        return answer

    def localise(self, model: Model) -> Model:
        return model

    def personalise(self, model: Model, shift: float, class_counts: np.ndarray) -> tuple[Model, Sequence[str]]:
        return model, []

    @cached_property
    def _train(self) -> Labelled:
        values, labels = self.local.train.sample()
        # They serve every round.
        values.flags.writeable = labels.flags.writeable = False
        return values, labels


def _predictor(kind: type[SimpleLearner], model: Model, fields: int, classes: int) -> Predict:
    learner = kind.model_validate(model.values)
    try:
        shape = np.shape(learner.logits(model.arrays, np.ones((2, fields), np.float32)))
    except LookupError as error:
        raise ValueError(f"its arrays do not fit {kind.__name__}.logits ({error!r})") from error
    if shape != (2, classes):
        raise InputError(f"{kind.__name__}.logits turned 2 rows into shape {shape}; {(2, classes)} is expected.")
    return partial(_probabilities, learner, model.arrays)


def _probabilities(learner: SimpleLearner, model: Arrays, values: np.ndarray, shift: float = 0) -> np.ndarray:
    # A class that no site holds may have a logit of minus infinity, or none.
    logits = np.nan_to_num(np.asarray(learner.logits(model, values), np.float64), nan=-np.inf)
    return softmax(logits.clip(-1e30, 1e30), shift)


def _empty_answer(plan: Plan, model: Arrays) -> Arrays:
    """The shapes and types of an answer, found by summarising made-up rows."""
    rng = np.random.default_rng(0)
    classes = len(plan.classes)
    labels = np.arange(classes, dtype=np.int16).repeat(_MADE_UP_ROWS_OF_A_CLASS)
    values = rng.integers(2, size=(len(labels), len(plan.fields))).astype(np.float32)
    sums = _summarised(_learner(plan), model, SiteRows(values, labels, classes, rng))
    empty = {name: np.zeros_like(array) for name, array in sums.items()}
    return empty | empty_check(classes) | {"rows": np.zeros((), np.int64)}


def _summarised(learner: SimpleLearner, model: Arrays, rows: SiteRows) -> Arrays:
    """As float64, which hidden sums add without loss."""
    sums = _arrays_from(learner.summarise, _arrays(model), rows)
    return {_OWN + name: np.asarray(array, np.float64) for name, array in sums.items()}


def _check_sums(learner: SimpleLearner, sums: Arrays, expected: Arrays) -> None:
    """The coordinator would only leave the site out, and go on to a model of the other sites."""
    for name, array in sums.items():
        gave = f"{type(learner).__name__}.summarise gave '{name.removeprefix(_OWN)}'"
        if name not in expected or array.shape != expected[name].shape:
            raise InputError(f"{gave} a shape that depends on the rows. Size it by the fields and `rows.classes`.")
        if not np.isfinite(array).all():
            raise InputError(f"{gave} with NaN or infinity. Allow for missing values, and for classes without rows.")


def _arrays_from(method: Callable[..., object], *arguments: object) -> Arrays:
    result = method(*arguments)
    if not isinstance(result, Mapping):
        raise InputError(f"{method.__qualname__} gave {type(result).__name__}. Return a dict of arrays.")
    return _arrays(result)


def _arrays(model: Mapping[str, Any]) -> Arrays:
    """Copies, so that a learner may change them in place."""
    return {name: np.array(array) for name, array in model.items()}


def _learner(plan: Plan) -> SimpleLearner:
    assert isinstance(plan.recipe.learner, SimpleLearner)
    return plan.recipe.learner
