import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import trim_mean

from fedids.federation.coordinator.sums import add_replies
from fedids.federation.protocol.messages import Sums
from fedids.learners.networks.coordinator import combining
from fedids.learners.networks.coordinator.screens import screened
from fedids.learners.networks.coordinator.state import NetworkState
from fedids.learners.sums import Expected
from fedids.recipes.network import Defence


def combined(updates, **settings):
    two, rng = np.float32(2), np.random.default_rng(0)
    replies = [{"weight": two, "span": two, "update": 2 * u, "statistics": 2 * u} for u in updates]
    expected = Expected({name: np.zeros_like(array) for name, array in replies[0].items()}, keep_singles=True)
    total = add_replies([(str(i), Sums(sums=sums)) for i, sums in enumerate(replies)], expected)
    defence = Defence().changed(**settings)
    total = screened(total, expected, defence, rng)
    result = combining.combined(defence, NetworkState.model_construct(weights=np.zeros(40)), total, 1, rng)
    if "norm_clip" not in settings:
        np.testing.assert_allclose(result.statistics, result.update, atol=1e-4)
    return result.update, sorted(total.left_out)


@given(st.integers(0, 99), st.integers(5, 11))
def test_combiners_equal_their_references(seed, sites):
    updates = np.random.default_rng(seed).normal(size=(sites, 20)).astype(np.float32)
    updates[1] *= 50
    np.testing.assert_allclose(combined(updates, combiner="median")[0], np.median(updates, axis=0), atol=1e-5)
    np.testing.assert_allclose(combined(updates, combiner="trimmed")[0], trim_mean(updates, 0.2), atol=1e-5)
    lengths = np.linalg.norm(updates, axis=1, keepdims=True)
    shortened = updates * np.minimum(1, np.median(lengths) / lengths)
    np.testing.assert_allclose(combined(updates, norm_clip=1)[0], shortened.mean(axis=0), atol=1e-5)
    hostile = sites // 5
    scores = [sum(sorted(((u - v) ** 2).sum() for v in updates)[1 : sites - hostile - 1]) for u in updates]
    assert combined(updates, screen="krum")[1] == sorted(map(str, np.argsort(scores)[-hostile:]))
    mean, out = combined(updates, screen="subset")
    assert len(out) == hostile
    np.testing.assert_allclose(mean, np.delete(updates, list(map(int, out)), axis=0).mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(combined(updates, combiner="median", buckets=sites)[0], updates.mean(axis=0), atol=1e-4)
