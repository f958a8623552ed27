"""The caller's labels, of any type, as a detector's classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fedids.classifier.columns import is_missing
from fedids.errors import InputError
from fedids.fields import ATTACK, BENIGN
from fedids.flows.labels.classes import BENIGN_NAMES
from fedids.flows.table import MOST_CLASSES, key
from fedids.wording import listed


@dataclass(frozen=True)
class Labels:
    # The distinct labels, sorted, and each row's place among them.
    classes: np.ndarray
    codes: np.ndarray
    # What the detector calls each. It would merge labels that differ only in case, so it never sees the caller's own.
    names: tuple[str, ...]

    @classmethod
    def of(cls, y: Any, benign: Any) -> Self:
        given = column_or_1d(np.asarray(y), warn=True)
        if given.dtype.kind == "f":
            assert_all_finite(given, input_name="y")
            check_classification_targets(given)
        # In a list of words, NumPy would spell NaN out as one more.
        if isinstance(y, list | tuple) or given.dtype == object:
            _check_present(np.asarray(y, object).ravel())
        try:
            classes, codes, counts = np.unique(given, return_inverse=True, return_counts=True)
        except TypeError:
            raise InputError("y has labels of several types, which cannot be sorted. Give them one type.") from None
        if len(classes) == 1:
            raise InputError(f"y has one class only, {classes[0]}. Give rows of another.")
        if len(classes) > MOST_CLASSES:
            raise InputError(f"y has {len(classes):,} classes. Give at most {MOST_CLASSES}.")

        # Under privacy a detector always has a class named ATTACK, so one of the labels takes that name.
        names = [ATTACK, *(f"class {number}" for number in range(2, len(classes)))]
        names.insert(_benign_place(classes.tolist(), counts, benign), BENIGN)
        return cls(classes, codes.astype(np.int16), tuple(names))

    @property
    def benign(self) -> Any:
        return self.classes[self.names.index(BENIGN)]


def _check_present(labels: np.ndarray) -> None:
    if missing := sum(map(is_missing, labels)):
        raise InputError(f"y has missing labels: {missing:,} of {len(labels):,}. Label those rows, or leave them out.")


def _benign_place(classes: list[Any], counts: np.ndarray, benign: Any) -> int:
    """A detector tells one class from the rest, and then the rest apart. Any class will do for the first."""
    if benign is not None:
        if benign not in classes:
            raise InputError(f"benign={benign!r} is not among the labels: {listed(map(repr, classes))}.")
        return classes.index(benign)
    named = [place for place, label in enumerate(classes) if key(str(label)) in BENIGN_NAMES or label in (0, "0")]
    return named[0] if named else int(counts.argmax())
