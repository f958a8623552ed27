"""What a run cost in rounds, bytes and time."""

import timeit
from collections.abc import Sequence

import numpy as np

from fedids.detection.detector import Detector
from fedids.research.studies.figures import CellMetrics, Latency

# The flows in a batch whose time is measured.
BATCH = 4096


def latency(detector: Detector, values: np.ndarray) -> Latency:
    """From a flow's values to its score: milliseconds for one flow alone, and microseconds a flow in a batch."""

    def seconds(rows: int) -> float:
        batch = np.resize(values, (rows, values.shape[1]))
        # Other work on the machine can only add to a time, so the least is the truest.
        return min(timeit.repeat(lambda: detector.score(batch), number=1, repeat=5))

    return {"one_flow_ms": 1e3 * seconds(1), "batched_us": 1e6 * seconds(BATCH) / BATCH}


def costs(cell: CellMetrics, target: float, links: Sequence[float]) -> dict[str, object]:
    """Nested figures, for `estimates`. `target` is a binary accuracy on validation rows, and `links` are in Mbps."""
    rounds = cell["rounds"]
    scores = np.array([record["validation_accuracy"] for record in rounds], float)
    megabytes = np.array([record["bytes_up"] + record["bytes_down"] for record in rounds]) / 1e6
    # The median leaves out the round that compiled.
    seconds = float(np.median([record["seconds"] for record in rounds]))
    asked = float(np.mean([max(1, record["sites"] + len(record["left_out"])) for record in rounds]))
    # Simulated sites take turns on the threads, where real ones would all work at once.
    seconds_at_a_site = seconds * min(cell["threads"], asked) / asked
    megabits = 8 * megabytes.mean()
    result: dict[str, object] = {
        "rounds": len(rounds),
        "sites": len(cell["sites"]),
        "megabytes_up": sum(record["bytes_up"] for record in rounds) / 1e6,
        "megabytes_a_round": megabytes.mean(),
        "seconds_a_round": seconds,
        "variance": _late_variance(scores),
        "own_link": {f"{link:g}": seconds_at_a_site + megabits / asked / link for link in links},
        "shared_link": {f"{link:g}": seconds_at_a_site + megabits / link for link in links},
        **cell["latency"],
    }
    good_enough = np.flatnonzero(scores >= target)
    if len(good_enough):
        # A round scores the model that it starts from, so the one at index i has had i rounds of training.
        needed = int(good_enough[0])
        result["to_target"] = {
            "rounds": needed,
            "megabytes": megabytes[:needed].sum(),
            "seconds": needed * seconds,
            "clock": rounds[needed - 1]["clock"] if needed else 0,
        }
    return result


def _late_variance(scores: np.ndarray) -> float | None:
    """Of the change from round to round, in points, over the second half of the rounds."""
    changes = np.diff(100 * scores[len(scores) // 2 :])
    changes = changes[np.isfinite(changes)]
    return changes.var(ddof=1) if len(changes) > 1 else None
