"""A host context that is stored in pieces, by a follower that may be killed between any two."""

import random

import numpy as np
import pytest

from fedids.flows.context import enrichers
from fedids.flows.context.behaviour.fields import FIELDS
from fedids.flows.stream import FlowStream
from fedids.operations.following.checkpoint import Checkpoint, Checkpoints
from fedids.operations.following.position import Position
from fedids.operations.storing import contexts
from fedids.operations.storing.store import open_store
from tests.watching import header_and_lines


@pytest.mark.parametrize("seed", range(3))
def test_any_restart_gives_the_values_of_one_pass_and_old_pieces_go(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(contexts, "PIECE_BYTES", 40_000)
    monkeypatch.setattr(enrichers, "_SHORT_JOURNAL", 200)
    monkeypatch.setattr(enrichers, "_BYTES_PER_FLOW", 1 << 20)
    rng, (header, lines) = random.Random(seed), header_and_lines()
    texts = [header, *("".join(lines[start : start + 80]) for start in range(0, len(lines), 80))]
    _, expected = FlowStream("log", FIELDS).feed("".join(texts).encode())
    values, checkpoints, unfinished = [], None, 0
    with open_store(tmp_path, create=True) as store:
        for text in texts:
            if checkpoints is None or rng.random() < 0.2:
                unfinished += checkpoints is not None and checkpoints._steps is not None
                stream = FlowStream("log", FIELDS)
                checkpoints = Checkpoints(store, "log", stream)
                checkpoints.restore()
            if batch := stream.feed(text.encode()):
                values.append(batch[1])
            with store.writing():
                checkpoints.save(Checkpoint("sensor", 0, Position()))
            for _ in range(rng.randrange(4)):
                checkpoints.work()
        for _ in range(100):
            checkpoints.work()
        (generations,) = store.db.execute("SELECT count(DISTINCT generation) FROM contexts").fetchone()
    np.testing.assert_array_equal(np.concatenate(values), expected)
    assert unfinished and generations <= 2
