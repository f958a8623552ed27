"""The shape of an audit: the facts about one source that `fedids inspect --json` prints, and that runs keep."""

from typing import NotRequired, TypedDict


class Summary(TypedDict):
    source: str
    format: str
    rows: int
    # Class to its number of rows.
    classes: dict[str, int]
    unlabelled: int
    features: list[str]
    shared_features: list[str]
    # Column to the reason why it is not a feature.
    dropped: dict[str, str]
    # The first start and the last end, in seconds since 1970.
    start: float | None
    end: float | None
    notes: list[str]


class Repeats(TypedDict):
    rows_compared: int
    # Rows that repeat another's values, and labelled rows whose values also occur under another class.
    duplicates: int
    conflicts: int


class Shortcut(TypedDict):
    """A column that nearly gives the label away."""

    column: str
    # `copy` of the label, or what it tells alone: the `class`, or the `binary` verdict.
    kind: str
    feature: bool
    # Unless it is a copy: its accuracy alone, and that of the best feature that is clearly behind it.
    score: NotRequired[float]
    next_column: NotRequired[str]
    next_score: NotRequired[float]


class ColumnScores(TypedDict):
    rows_scored: int
    # The accuracy of guessing, and of each of the best features alone.
    largest_class: float | None
    best_columns: dict[str, float]
    shortcuts: list[Shortcut]


class Audit(Summary, Repeats, ColumnScores):
    # What matters of the above, as sentences.
    findings: list[str]
