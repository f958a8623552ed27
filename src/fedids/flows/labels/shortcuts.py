"""Single columns that tell the class too well. Each is scored alone, on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedids.facts import ColumnScores, Shortcut
from fedids.fields import BENIGN, ENRICHED, SHARED, UNLABELLED
from fedids.flows.labels.copies import Copies
from fedids.flows.table import Flows

# With fewer rows than this outside the largest class, an honest column can look perfect by chance.
_MIN_ROWS = 30
_BIN_ROWS = 20
# A shortcut avoids this share of the errors of always guessing the largest class, and leads the next feature by this.
_SKILL = 0.9
_LEAD = 0.2
_MAX_SHORTCUTS = 2
# Gives some rows of a table's `about`, where that is not held in memory.
AboutAt = Callable[[np.ndarray], pl.DataFrame]


def sample(rows: int, most: int) -> np.ndarray:
    """Up to `most` row numbers, in order and the same each time."""
    return np.arange(rows) if rows <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def own_columns(flows: Flows) -> list[int]:
    """The source's own columns. Shared fields restate them, and would hide a column's lead behind its twin."""
    own = [i for i, field in enumerate(flows.fields) if field.group not in (SHARED, *ENRICHED)]
    return own or list(range(len(flows.fields)))


@dataclass(frozen=True)
class _Score:
    """How well one column alone names the class of held-out rows, and tells attacks from benign flows."""

    column: str
    feature: bool
    accuracy: dict[str, float]


def score_columns(flows: Flows, most: int, about_at: AboutAt | None = None) -> ColumnScores:
    """The best columns and the shortcuts among them, judged on up to `most` labelled rows."""
    known = np.flatnonzero(flows.labels != UNLABELLED)
    rows = known[sample(len(known), most)]
    # A leak shows best at the finest labels, whichever are being trained on.
    labels = (flows.finest if flows.lineages else flows.labels)[rows].astype(np.int64)
    names = [lineage.attack for lineage in flows.lineages] or flows.classes
    attack = np.array([name != BENIGN for name in names], np.int64)[labels]
    depths = {
        depth: target
        for depth, target in (("class", labels), ("binary", attack))
        if len(rows) - np.bincount(target, minlength=1).max() >= _MIN_ROWS
    }
    if not depths:
        return {"rows_scored": 0, "largest_class": None, "best_columns": {}, "shortcuts": []}
    held = np.random.default_rng(0).random(len(rows)) < 0.5
    values = flows.take(rows)
    features = [pl.Series(flows.fields[i].name, values[:, i], nan_to_null=True) for i in own_columns(flows)]
    names_left_out = [name for name in flows.dropped if name in flows.about]
    about = (about_at(rows) if about_at else flows.about[names_left_out][rows]) if names_left_out else pl.DataFrame()
    dropped = [_as_numbers(about[name]) for name in names_left_out]
    scores = [_score(column, i < len(features), depths, held) for i, column in enumerate(features + dropped)]
    guess = {depth: _accuracy(np.zeros_like(target), target, held) for depth, target in depths.items()}

    benign = names.index(BENIGN) if BENIGN in names and not attack.all() else None
    copies = Copies()
    copies.see(features + dropped, labels, benign)
    copied = copies.found(labels, benign, least_rows=_MIN_ROWS)
    shortcuts: dict[str, Shortcut] = {
        score.column: {"column": score.column, "kind": "copy", "feature": score.feature}
        for score in scores
        if score.column in copied
    }
    others = [score for score in scores if score.column not in copied]
    for depth in depths:
        for shortcut in _shortcuts(others, depth, guess[depth]):
            shortcuts.setdefault(shortcut["column"], shortcut)
    best = sorted((score for score in scores if score.feature), key=lambda score: -score.accuracy["class"])[:5]
    return {
        "rows_scored": len(rows),
        "largest_class": guess["class"],
        "best_columns": {score.column: score.accuracy["class"] for score in best},
        "shortcuts": list(shortcuts.values()),
    }


def _as_numbers(column: pl.Series) -> pl.Series:
    """Text that is mostly numbers is ordered as numbers."""
    numbers = column.cast(pl.Float64, strict=False) if column.dtype == pl.String else column
    return numbers if 2 * numbers.count() > column.count() else column


def _score(column: pl.Series, feature: bool, depths: dict[str, np.ndarray], held: np.ndarray) -> _Score:
    values = column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    counts = np.bincount(values)
    # A frequent value gets a bin of its own, and rare ones share a bin with their neighbours.
    bins = ((counts.cumsum() - counts // 2) // _BIN_ROWS)[values]
    accuracy = {depth: _accuracy(bins, target, held) for depth, target in depths.items()}
    return _Score(column.name, feature, accuracy)


def _accuracy(bins: np.ndarray, target: np.ndarray, held: np.ndarray) -> float:
    """Accuracy on the held rows of answering each bin with its commonest class among the other rows."""
    classes = target.max() + 1
    sizes = np.bincount(target[~held], minlength=classes)
    # Only the pairs of bin and class that occur are counted, since there may be thousands of each.
    pairs, counts = np.unique((bins * classes + target)[~held], return_counts=True)
    # Ties, and bins with nothing to fit on, go to the largest class.
    order = np.lexsort((-(pairs % classes), sizes[pairs % classes], counts, pairs // classes))
    ranked = pairs[order]
    best = ranked[np.append(np.diff(ranked // classes) > 0, True)]
    answers = np.full(bins.max() + 1, sizes.argmax())
    answers[best // classes] = best % classes
    return float(np.mean(answers[bins[held]] == target[held]))


def _shortcuts(scores: list[_Score], depth: str, guess: float) -> list[Shortcut]:
    """The few columns that are nearly always right and far ahead of the rest. Easy data has many good columns."""
    ranked = sorted(scores, key=lambda score: -score.accuracy[depth])
    features = [score for score in ranked if score.feature]
    if not features:
        return []

    def bar(rival: _Score) -> float:
        return max(guess + _SKILL * (1 - guess), rival.accuracy[depth] + _LEAD * (1 - guess))

    # Two leaks must not hide each other, so the lead is over the first feature that is clearly behind the best.
    behind = (score for score in features[: _MAX_SHORTCUTS + 1] if features[0].accuracy[depth] >= bar(score))
    rival = next(behind, features[0])
    return [
        {
            "column": score.column,
            "kind": depth,
            "feature": score.feature,
            "score": score.accuracy[depth],
            "next_column": rival.column,
            "next_score": rival.accuracy[depth],
        }
        for score in ranked
        if score.accuracy[depth] >= bar(rival)
    ]


def shortcut_finding(shortcut: Shortcut) -> str:
    if shortcut["kind"] == "copy":
        fact = "is a copy of the label"
    else:
        task = "names the class" if shortcut["kind"] == "class" else "tells attack from benign"
        fact = (
            f"alone {task} in {shortcut['score']:.1%} of held-out rows, where the next feature, "
            f"{shortcut['next_column']}, reaches {shortcut['next_score']:.1%}"
        )
    if not shortcut["feature"]:
        return f"{shortcut['column']} {fact}. It is not used as a feature."
    return f"{shortcut['column']} {fact}. If that comes from how the data was made, remove the column before training."
