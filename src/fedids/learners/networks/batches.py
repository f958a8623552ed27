"""Drawing the rows of local steps: shuffled passes or, under differential privacy, Poisson samples."""

from collections.abc import Iterator

import numpy as np

from fedids.learners import noise
from fedids.learners.networks.compiling import buffer
from fedids.learners.networks.loop import Batches
from fedids.learners.rows import MIXED_ON_DISK, Rows

# One call of the compiled loop takes about this many rows, so that the cost of the call itself is small.
_ROWS_A_CALL = 8192


def shuffled(rows: Rows, steps: int, batch: int, rng: np.random.Generator) -> Iterator[Batches]:
    """Every row is used once before any is used again."""
    passes, rest = divmod(steps * batch, len(rows))
    parts = [rows.draw(len(rows), rng) for _ in range(passes)]
    # Any start of a shuffled pass is a fair sample, and cheaper than drawing one.
    parts.append(parts[0][:rest] if parts else rows.draw(rest, rng))
    order = np.concatenate(parts)
    seed = int(rng.random() * 2**24)

    most = max(1, _ROWS_A_CALL // batch)
    calls = [order[start : start + most * batch] for start in range(0, len(order), most * batch)]
    for number, (positions, values) in enumerate(zip(calls, _values(rows, calls, most * batch), strict=True)):
        labels = np.empty(most * batch, rows.labels.dtype)
        labels[: len(positions)] = rows.labels[positions]
        yield Batches(
            values=values.reshape(most, batch, -1),
            labels=labels.reshape(most, batch),
            steps=np.int32(len(positions) // batch),
            seed=np.uint32(seed + number * most),
        )


def sampled(rows: Rows, sampling: float, noised_rows: float, size: int, deviation: float) -> Batches:
    """One private step: each row by its own draw, and the noise for a gradient of `size` values."""
    chosen = np.flatnonzero(noise.uniform(len(rows)) < sampling)
    # Up to a power of two, so that a few compilations serve all steps.
    padding = (1 << max(6, (len(chosen) - 1).bit_length())) - len(chosen)
    return Batches(
        values=np.pad(rows.take(chosen), ((0, padding), (0, 0)))[None],
        labels=np.pad(rows.labels[chosen], (0, padding), constant_values=-1)[None],
        steps=np.int32(1),
        seed=np.uint32(noise.uniform(1)[0] * 2**24),
        noise=noise.gaussian((1, size), deviation),
        expected_rows=np.float32(sampling * noised_rows),
    )


def _values(rows: Rows, calls: list[np.ndarray], room: int) -> Iterator[np.ndarray]:
    """For each call, its rows in a buffer of `room` rows. The loop stops before the rest, so that is not cleared."""
    if rows.values is not None:
        for positions in calls:
            padded = buffer((room, rows.values.shape[1]), rows.values.dtype)
            # With any other mode, NumPy would go through a copy.
            rows.values.take(positions, axis=0, out=padded[: len(positions)], mode="clip")
            yield padded
        return
    together = 1 if rows.run == 1 else MIXED_ON_DISK // _ROWS_A_CALL
    for first in range(0, len(calls), together):
        held = rows.take(np.concatenate(calls[first : first + together]))
        for start in range(0, len(held), room):
            some = held[start : start + room]
            padded = buffer((room, held.shape[1]), held.dtype)
            padded[: len(some)] = some
            yield padded
