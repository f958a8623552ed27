"""From a model's probabilities to margins, and the cheap check of a model that every round can afford."""

from typing import Any, NamedTuple

import numpy as np

from fedids.packing import Arrays

# A margin is cut off here.
LIMIT = 32


class Scores(NamedTuple):
    probabilities: np.ndarray
    # The log-odds of attack, which keep their precision where a score rounds to 1.
    margins: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray) -> "Scores":
        return cls(probabilities, margins_of(probabilities), probabilities.argmax(axis=1).astype(np.int16))

    @property
    def attack(self) -> np.ndarray:
        return 1 / (1 + np.exp(-self.margins.astype(np.float64)))


def softmax(logits: np.ndarray, shift: float = 0) -> np.ndarray:
    """Probabilities from logits, with `shift` added to the benign one."""
    # With classes in rows, NumPy works along whole rows, which is several times as fast.
    powers = np.array(logits.T, np.float32, order="C")
    powers[0] += np.float32(shift)
    powers -= powers.max(axis=0)
    np.exp(powers, out=powers)
    return (powers / powers.sum(axis=0)).T


def log_odds(probabilities: Any, xp: Any = np) -> Any:
    """Of attack. `xp` is NumPy or a module like it."""
    # Column by column: that is fast for few classes, and no row's rounding depends on its place in the batch.
    attack = sum(probabilities[:, column] for column in range(1, probabilities.shape[1]))
    return xp.log(attack + 1e-30) - xp.log(probabilities[:, 0] + 1e-30)


def margins_of(probabilities: np.ndarray) -> np.ndarray:
    return log_odds(probabilities).clip(-LIMIT, LIMIT)


def empty_check(classes: int, private: bool = False) -> Arrays:
    """Rows judged rightly and wrongly as attack or benign. Without privacy, also the loss and the classes chosen."""
    verdicts = {"verdicts": np.zeros(2, np.float32)}
    if private:
        return verdicts
    return verdicts | {"loss": np.zeros((), np.float32), "chosen": np.zeros((classes, classes), np.int64)}


def check(scores: Scores, labels: np.ndarray, reconstructs: bool = False) -> Arrays:
    classes = scores.probabilities.shape[1]
    truth = labels.clip(0).astype(np.intp)
    if reconstructs:
        # Uncalibrated, an autoencoder's P(benign) is 1 / (1 + error), which serves as its accuracy.
        right = scores.probabilities[:, 0].sum()
        loss = np.exp(scores.margins).sum()
    else:
        right = np.where(truth > 0, scores.margins > 0, scores.margins < 0).sum()
        loss = -np.log(scores.probabilities[np.arange(len(truth)), truth] + 1e-12).sum()
    return {
        "verdicts": np.array([right, len(truth) - right], np.float32),
        "loss": np.asarray(loss, np.float32),
        "chosen": confusion(truth, scores.classes, classes),
    }


def accuracy(sums: Arrays) -> float | None:
    """Binary accuracy, from a check or a sum of checks."""
    right, wrong = sums.get("verdicts", np.zeros(2)).clip(0)
    return float(right / (right + wrong)) if right + wrong else None


def mean_loss(sums: Arrays) -> float | None:
    """From a check or a sum of checks. A private one has none."""
    rows = sums["verdicts"].sum() if "loss" in sums else 0
    return float(sums["loss"] / rows) if rows else None


def confusion(truth: np.ndarray, chosen: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with the true class in rows."""
    return np.bincount(truth * np.intp(classes) + chosen, minlength=classes**2).reshape(classes, classes)


def f1_scores(counts: np.ndarray) -> np.ndarray:
    """Each class's F1, from a confusion matrix."""
    return 2 * np.diag(counts) / np.maximum(counts.sum(axis=0) + counts.sum(axis=1), 1)


def macro_f1(counts: np.ndarray) -> float | None:
    """The mean F1 of the classes that the rows hold."""
    scores = f1_scores(counts)[counts.any(axis=1)]
    return float(scores.mean()) if len(scores) else None
