"""A trained model: one forest for whether a flow is an attack, and one for which kind."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedids.learners.trees import routing
from fedids.learners.trees.bins import Bins
from fedids.learners.trees.forest import UNIT, Forest

MARGIN, KIND = PARTS = ("margin", "kind")
_BLOCK = 16_384


class TreeModel(NamedTuple):
    bins: Bins
    # The log-odds of attack.
    margin: Forest
    # One logit for each attack class, given that the flow is an attack.
    kind: Forest

    @classmethod
    def empty(cls, bins: Bins, classes: int) -> "TreeModel":
        return cls(bins, Forest.empty(1), Forest.empty(classes - 1))

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "TreeModel":
        try:
            margin, kind = (Forest._make([arrays[f"{part}.{name}"] for name in Forest._fields]) for part in PARTS)
            bins = Bins(arrays["edges"], arrays["missing"])
            # Trees that were stored without a list of unseen categories have none.
            return cls(bins._replace(unseen=arrays.get("unseen", bins.unseen)), margin, kind)
        except KeyError as error:
            raise ValueError(f"the trees lack {error}") from None

    def arrays(self) -> dict[str, np.ndarray]:
        named = self.bins._asdict()
        for part, forest in self.forests.items():
            named |= {f"{part}.{name}": array for name, array in forest._asdict().items()}
        return named

    @property
    def forests(self) -> dict[str, Forest]:
        return {MARGIN: self.margin, KIND: self.kind}

    def with_forests(self, forests: Mapping[str, Forest]) -> "TreeModel":
        return TreeModel(self.bins, **(self.forests | dict(forests)))

    def check(self, fields: int, classes: int) -> None:
        """Raises ValueError if the arrays are not a model for so many fields and classes."""
        self.bins.check(fields)
        self.margin.check(fields, 1)
        self.kind.check(fields, classes - 1)

    def logits(self, values: np.ndarray) -> np.ndarray:
        """Benign comes first, and is 0. The exponentials of the others add up to the odds of attack."""
        values = np.ascontiguousarray(values, np.float32)
        if values.shape[1:] != self.bins.missing.shape:
            raise ValueError(f"expected {len(self.bins.missing)} fields, got values of shape {values.shape}")
        logits = np.zeros((len(values), 1 + self.kind.outputs), np.float32)
        for start in range(0, len(values), _BLOCK):
            margin, kind = self._sums(values[start : start + _BLOCK])
            # NumPy reduces far faster over the long axis.
            kind = np.ascontiguousarray(kind.T, np.float32) / UNIT
            kind -= kind.max(axis=0, initial=-np.inf)
            kind -= np.log(np.exp(kind).sum(axis=0).clip(1))
            logits[start : start + _BLOCK, 1:] = (kind + margin.T.astype(np.float32) / UNIT).T
        return logits

    def margins(self, values: np.ndarray) -> np.ndarray:
        """The log-odds of attack alone, which takes less than half the time."""
        return self._replace(kind=Forest.empty(1)).logits(values)[:, 1]

    def _sums(self, values: np.ndarray) -> list[np.ndarray]:
        columns = np.empty(values.shape[::-1], np.uint8)
        routing.bin_values(values, self.bins.edges, self.bins.missing, columns, 0)
        self.bins.hide_unseen(columns)
        sums = [np.zeros((len(values), forest.outputs), np.int32) for forest in self.forests.values()]
        for forest, total in zip(self.forests.values(), sums, strict=True):
            routing.add_trees(columns, *forest, total)
        return sums
