"""What a run cost in rounds, bytes and time."""

import timeit
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fedids.detection.detector import Detector
from fedids.detection.figures import Share
from fedids.fields import BENIGN
from fedids.research.studies.figures import CellMetrics, Latency

# The flows in a batch whose time is measured.
BATCH = 4096


def latency(detector: Detector, values: np.ndarray) -> Latency:
    """From a flow's values to its score: milliseconds for one flow alone, and microseconds a flow in a batch."""

    def seconds(rows: int) -> float:
        batch = np.resize(values, (rows, values.shape[1]))
        # The least, since other cells only ever add to it.
        return min(timeit.repeat(lambda: detector.score(batch), number=1, repeat=5))

    return {"one_flow_ms": 1e3 * seconds(1), "batched_us": 1e6 * seconds(BATCH) / BATCH}


def validation_scores(cell: CellMetrics, target_on: str) -> list[Share]:
    """The accuracy that each round started from: of attack against benign, or over the classes."""
    if target_on == "binary":
        return [record["validation_accuracy"] for record in cell["rounds"]]
    return [record.get("validation_class_accuracy") for record in cell["rounds"]]


def costs(cell: CellMetrics, target: float | None, target_on: str, links: Sequence[float]) -> dict[str, object]:
    """One run's part of `Costs`. `target` is an accuracy on validation rows, and `links` are in Mbps."""
    rounds = cell["rounds"]
    scores = np.array(validation_scores(cell, target_on), float)
    megabytes = np.array([record["bytes_up"] + record["bytes_down"] for record in rounds]) / 1e6
    # The median leaves out the round that compiled.
    seconds = float(np.median([record["seconds"] for record in rounds]))
    asked = float(np.mean([max(1, record["sites"] + len(record["left_out"])) for record in rounds]))
    # Simulated sites take turns on the threads, where real ones would all work at once.
    seconds_at_a_site = seconds * min(cell["threads"], asked) / asked
    megabits = 8 * megabytes.mean()
    untrained = float(np.fmax(scores[0], _commonest_share(cell, target_on)))
    result: dict[str, object] = {
        "rounds": len(rounds),
        "clock": rounds[-1]["clock"],
        "sites": len(cell["sites"]),
        "megabytes_up": sum(record["bytes_up"] for record in rounds) / 1e6,
        "megabytes_a_round": megabytes.mean(),
        "seconds_a_round": seconds,
        "own_link": {f"{link:g}": seconds_at_a_site + megabits / asked / link for link in links},
        "shared_link": {f"{link:g}": seconds_at_a_site + megabits / link for link in links},
        "untrained_accuracy": untrained,
        **cell["latency"],
    }
    if target is None:
        return result
    result["variance"] = _late_variance(scores)
    good_enough = np.flatnonzero(scores >= target)
    # A target that takes no training says nothing of how fast a method learns.
    if len(good_enough) and untrained < target:
        # A round scores the model that it starts from, so the one at index i has had i rounds of training.
        needed = int(good_enough[0])
        result["to_target"] = {
            "rounds": needed,
            "megabytes": megabytes[:needed].sum(),
            "seconds": needed * seconds,
            "clock": rounds[needed - 1]["clock"],
        }
    return result


def _commonest_share(cell: CellMetrics, target_on: str) -> float:
    """The accuracy of always giving the same answer. Validation rows have the class shares of the training rows."""
    answers: Counter[object] = Counter()
    for site in cell["sites"].values():
        for name, rows in site["classes"].items():
            answers[name == BENIGN if target_on == "binary" else name] += rows
    return max(answers.values(), default=0) / max(answers.total(), 1)


def _late_variance(scores: np.ndarray) -> float | None:
    """Of the change from round to round, in points, over the second half of the rounds."""
    changes = np.diff(100 * scores[len(scores) // 2 :])
    changes = changes[np.isfinite(changes)]
    return changes.var(ddof=1) if len(changes) > 1 else None
