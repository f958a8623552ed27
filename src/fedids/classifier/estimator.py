"""The estimator: `fit` deals the rows to simulated sites and trains their global detector."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from fedids.classifier.columns import Column, split_up
from fedids.classifier.labels import Labels
from fedids.classifier.recipe import named, suited
from fedids.errors import InputError
from fedids.federation.simulation import Simulation
from fedids.flows.table import Flows
from fedids.learners.scores import Scores
from fedids.parts.registry import own_parts
from fedids.recipes.schema import Recipe
from fedids.research.sources import make_sites
from fedids.research.splits import Split
from fedids.wording import listed

_NESTED = "settings__"

log = logging.getLogger("fedids")


class Classifier(ClassifierMixin, BaseEstimator):
    """A federation as a scikit-learn classifier, for arrays and for pandas and Polars frames.

    Every column is a feature, and may hold text or missing values. The recipe's `validation_fraction` of the rows
    decides when to stop, and the rest are trained on.

    Args:
        recipe: A named recipe or a TOML file.
        settings: Changes to the recipe, such as `{"rounds": 20}`. A search may name one as `settings__rounds`.
        sites: Deal the rows to this many sites. By default 1, or as `split` has it.
        split: How to deal them: `iid`, `dirichlet:ALPHA`, or `column:NAME`, which makes that column no feature.
        seed: The same seed gives the same detector, unless the recipe adds noise.
        benign: The label of normal traffic. By default one such as "normal", or else 0, or else the commonest.

    Attributes:
        classes_: The labels, sorted, which are the columns of `predict_proba`.
        benign_: The one that was taken for normal traffic.
        detector_: The global detector.

    Example:
        search = GridSearchCV(fedids.Classifier(sites=5), {"settings__tree_depth": [4, 8]}).fit(X, y)
    """

    def __init__(
        self,
        recipe: str | Path | Recipe = "default",
        settings: Mapping[str, Any] | None = None,
        sites: int | None = None,
        split: str | None = None,
        seed: int = 0,
        benign: Any = None,
    ) -> None:
        self.recipe = recipe
        self.settings = settings
        self.sites = sites
        self.split = split
        self.seed = seed
        self.benign = benign

    def fit(self, X: Any, y: Any) -> Self:
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise InputError(f"seed={self.seed!r} is not a seed. Give a whole number, 0 or more.")
        if not isinstance(self.sites, int | np.integer | None):
            raise InputError(f"sites={self.sites!r} is not a number of sites. Give a whole number.")
        cells = split_up(X)
        validate_data(self, X, y, skip_check_array=True)
        labels = Labels.of(y, self.benign)
        check_consistent_length(cells[0], labels.codes)
        recipe = suited(named(self.recipe, self.settings), labels)

        names = list(getattr(self, "feature_names_in_", (f"x{place}" for place in range(len(cells)))))
        dealer = self._dealer(names)
        self._columns = {
            place: Column.fitted(name, cells[place], recipe.private)
            for place, name in enumerate(names)
            if place != dealer
        }
        flows = Flows(
            source="X",
            format="table",
            fields=tuple(column.field for column in self._columns.values()),
            values=self._values(cells),
            labels=labels.codes,
            classes=labels.names,
            about=pl.DataFrame({} if dealer is None else {"site": cells[dealer]}),
        )
        split = self.split if dealer is None else "column:site"
        holdings = make_sites({"all": flows}, recipe, int(self.seed), self.sites, split, test_fraction=0)
        outcome = Simulation(holdings, recipe, int(self.seed)).run()
        for note in outcome.state.notes:
            log.warning("%s", note)

        self.detector_ = outcome.shared
        self.classes_ = labels.classes
        self.benign_ = labels.benign
        # The detector has its own order of fields and of classes.
        self._inputs = [flows.fields.index(field) for field in self.detector_.fields]
        self._outputs = np.array([self.detector_.classes.index(name) for name in labels.names])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """One row for each of X, and one column for each of `classes_`."""
        return self._probabilities(self._scores(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label, or under `class_thresholds` the one that passes its threshold furthest."""
        scores = self._scores(X)
        if self.detector_.calibration.offsets is None:
            return self.classes_[self._probabilities(scores).argmax(axis=1)]
        return self.classes_[self._outputs.argsort()[scores.classes]]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, each of `settings` appears as `settings__NAME` too."""
        settings = self.settings if deep and isinstance(self.settings, Mapping) else {}
        return super().get_params(deep) | {_NESTED + key: value for key, value in settings.items()}

    def set_params(self, **params: Any) -> Self:
        """`settings__NAME` changes one setting, and keeps the others."""
        nested = {key.removeprefix(_NESTED): params.pop(key) for key in list(params) if key.startswith(_NESTED)}
        super().set_params(**params)
        if nested:
            self.settings = {**(self.settings or {}), **nested}
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "detector_")

    def __getstate__(self) -> dict[str, Any]:
        """Parts of one's own go along, since the processes of a parallel search have not registered them."""
        parts = []
        # A fault in the recipe is for `fit` to report.
        with suppress(InputError):
            parts = own_parts(named(self.recipe, self.settings))
        return super().__getstate__() | {"_parts": parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for part in state.pop("_parts"):
            part.register()
        super().__setstate__(state)

    def _dealer(self, names: list[str]) -> int | None:
        """The place of the column that says which site holds each row."""
        column = Split.parse(self.split).column
        if column is not None and column not in names:
            raise InputError(f"X has no column '{column}' to split by. Its columns: {listed(names, 30)}.")
        return None if column is None else names.index(column)

    def _values(self, cells: list[pl.Series]) -> np.ndarray:
        values = np.empty((len(cells[0]), len(self._columns)), np.float32)
        for field, (place, column) in enumerate(self._columns.items()):
            values[:, field] = column.values(cells[place])
        return values

    def _scores(self, X: Any) -> Scores:
        check_is_fitted(self)
        cells = split_up(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self.detector_.score(self._values(cells).take(self._inputs, axis=1))

    def _probabilities(self, scores: Scores) -> np.ndarray:
        # scikit-learn's metrics want sums of 1 to the precision of float64.
        probabilities = scores.probabilities[:, self._outputs].astype(np.float64)
        return probabilities / probabilities.sum(axis=1, keepdims=True)
