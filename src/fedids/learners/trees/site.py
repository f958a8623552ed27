"""A site's answers to the questions of `boosting.py`."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedids.fields import Field
from fedids.learners import grid
from fedids.learners.rows import Rows
from fedids.learners.trees import cells, edges, routing, summing
from fedids.learners.trees.bins import Bins
from fedids.learners.trees.forest import no_splits
from fedids.learners.trees.model import KIND, MARGIN, PARTS, TreeModel
from fedids.learners.trees.parts import Binned, Part, Scored, Target
from fedids.packing import Arrays

_BLOCK = 16_384
_ROOT = np.zeros(1, np.uint8)


class TreeSite:
    """It keeps nothing that it could not work out again from its rows and a round's first question."""

    def __init__(self, fields: Sequence[Field], classes: int, train: Rows, validation: Rows) -> None:
        self._fields = fields
        self._classes = classes
        self._train = train
        self._validation = validation
        self._outputs = {name: outputs_of(name, classes) for name in PARTS}
        # The bins and shares for which the rows were last binned.
        self._prepared: tuple[np.ndarray, ...] = ()

    def answer(self, name: str, question: Arrays) -> Arrays:
        match name:
            case "values":
                return self._values(question)
            case "slices":
                return self._slices(question)
            case "root":
                return self._root(question)
            case "level":
                return self._level(question)
        return self._leaves(question)

    def _values(self, question: Arrays) -> Arrays:
        histogram = grid.count(np.zeros((0, len(self._fields)), np.float32), self._fields)
        for _, values in _blocks(self._train, _sampled(self._train.labels, question["shares"])):
            histogram += grid.count(values, self._fields)
        return {"histogram": histogram}

    def _slices(self, question: Arrays) -> Arrays:
        slices = edges.count_slices(np.zeros((0, len(self._fields)), np.float32), question["cells"])
        for _, values in _blocks(self._train, _sampled(self._train.labels, question["shares"])):
            slices += edges.count_slices(values, question["cells"])
        return {"slices": slices}

    def _root(self, question: Arrays) -> Arrays:
        model = TreeModel.of(question)
        answer = {}
        self._prepare(model.bins, question["shares"])
        for name, forest in model.forests.items():
            target = Target.of(self._outputs[name], question[f"{name}.weights"])
            self._held[name].update(forest, target)
            if f"{name}.groups" not in question:
                continue
            part = self._parts[name]
            scale = float(question[f"{name}.scale"])
            salt = np.uint64(question["salt"])
            answer[f"{name}.loss"] = np.array(self._held[name].loss(target), np.int64)
            answer[f"{name}.sizes"] = part.begin(forest, target, question[f"{name}.groups"], scale, salt)
            answer[name] = part.histograms(no_splits(), _ROOT, self._every_bin).view(np.uint64)
        return answer | self._check(question["shares"]) | {"rows": np.array(self._rows, np.int64)}

    def _level(self, question: Arrays) -> Arrays:
        answer = {}
        for name, part in self._parts.items():
            if f"{name}.splits" in question:
                found = part.histograms(
                    question[f"{name}.splits"], question[f"{name}.nodes"], question[f"{name}.starts"]
                )
                answer[name] = found.view(np.uint64)
        return answer

    def _leaves(self, question: Arrays) -> Arrays:
        asked = [name for name in PARTS if f"{name}.splits" in question]
        return {name: self._parts[name].leaves(question[f"{name}.splits"]) for name in asked}

    def _check(self, shares: np.ndarray) -> Arrays:
        """The figures of a `learners.scores.check`. They go into the report."""
        chosen = np.zeros((self._classes, self._classes))
        by_class = np.zeros((self._classes, 3))
        margin = self._held[MARGIN]
        kind = self._held[KIND]
        summing.judge(margin.chances, kind.chances, margin.rows.labels, chosen, by_class)
        totals = (1 / shares @ by_class).astype(np.float32)
        chosen = np.rint(chosen / shares[:, None]).astype(np.int64)
        return {"verdicts": totals[:2], "loss": np.asarray(totals[2]), "chosen": chosen}

    def _prepare(self, bins: Bins, shares: np.ndarray) -> None:
        wanted = (*bins, shares)
        if self._prepared and all(map(np.array_equal, wanted, self._prepared)):
            return
        train = _binned(self._train, bins, shares)
        validation = _binned(self._validation, bins, shares)
        self._parts = {MARGIN: Part(train, 1), KIND: Part(train.where(train.labels > 0), self._classes - 1)}
        self._held = {MARGIN: Scored(validation, 1), KIND: Scored(validation, self._classes - 1)}
        self._rows = len(train.labels)
        self._every_bin = cells.every_bin(bins)
        self._prepared = wanted


def outputs_of(part: str, classes: int) -> np.ndarray:
    """The output of this forest that stands for each class, or -1."""
    outputs = np.arange(classes) - 1
    return outputs.clip(max=0) if part == MARGIN else outputs


def _sampled(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The positions of a share of each class's rows, the same each time. Unlabelled rows are left out."""
    kept = labels >= 0
    if shares.min() < 1:
        kept &= np.random.default_rng(0).random(len(labels), np.float32) < shares.astype(np.float32)[labels]
    return np.flatnonzero(kept)


def _blocks(rows: Rows, positions: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for start in range(0, len(positions), _BLOCK):
        yield start, np.ascontiguousarray(rows.take(positions[start : start + _BLOCK]), np.float32)


def _binned(rows: Rows, bins: Bins, shares: np.ndarray) -> Binned:
    positions = _sampled(rows.labels, shares)
    columns = np.empty((len(bins.edges), len(positions)), np.uint8)
    hashes = np.empty(len(positions), np.uint64)
    for start, values in _blocks(rows, positions):
        routing.bin_values(values, bins.edges, bins.missing, columns, start)
        summing.hash_rows(values.view(np.uint32), hashes[start:])
    bins.hide_unseen(columns)
    return Binned(rows.labels[positions].astype(np.int16), columns, hashes)
