import numpy as np
import pytest

from fedids.learners import grid
from fedids.learners.trees import edges, routing
from fedids.learners.trees.fitting import fit
from fedids.learners.trees.forest import UNIT
from fedids.learners.trees.model import TreeModel
from tests.learners.trees.toys import FIELDS, flows


@pytest.fixture(scope="module")
def model():
    return fit(*flows(2000, noise=0.1), FIELDS, 4, rounds=6)


@pytest.fixture(scope="module")
def awkward(model):
    """Ordinary flows, and flows with values on the edges of bins, missing, infinite or huge."""
    rng = np.random.default_rng(0)
    values = flows(1500, seed=1)[0]
    for field, own in enumerate(model.bins.edges):
        odd = np.append(own[np.isfinite(own)][:20], [np.nan, np.inf, -np.inf, 3e38, -0.0])
        values[::3, field] = rng.choice(odd, 500)
    return values


def walked(forest, bins):
    """One flow's sum of leaves, a split at a time."""
    splits, leaves, total = iter(forest.splits.tolist()), forest.leaves, 0
    for size in forest.sizes.tolist():
        reached = 0
        for new in range(1, size + 1):
            leaf, field, low, span = next(splits)
            if leaf == reached and low <= bins[field] <= low + span:
                reached = new
        total += leaves[reached] / UNIT
        leaves = leaves[size + 1 :]
    return total


def test_logits_are_those_of_a_plain_walk(model, awkward):
    for flow, logits in zip(awkward[:60], model.logits(awkward), strict=False):
        bins = np.where(np.isnan(flow), model.bins.missing, 1 + (model.bins.edges < flow[:, None]).sum(axis=1))
        margin, kind = walked(model.margin, bins), walked(model.kind, bins)
        np.testing.assert_allclose(logits, [0, *(margin + kind - np.logaddexp.reduce(kind))], atol=1e-5)


def test_numpy_and_the_compiled_loops_agree_exactly(model, awkward):
    columns = np.empty(awkward.shape[::-1], np.uint8)
    routing.bin_values(awkward, model.bins.edges, model.bins.missing, columns, 0)
    assert np.array_equal(columns, model.bins.columns(awkward))
    for forest in model.forests.values():
        sums = np.zeros((len(awkward), forest.outputs), np.int32)
        routing.add_trees(columns, *forest, sums)
        assert np.array_equal(sums[:200] / UNIT, [walked(forest, bins) for bins in columns.T[:200]])


def test_values_of_any_size_and_sign_get_the_bins_that_a_search_gives():
    rng = np.random.default_rng(0)
    values = rng.integers(2**32, size=(3000, 1), dtype=np.uint32).view(np.float32)
    values = np.concatenate([values, 1 + rng.random((500, 1), np.float32) / 100, np.float32([[0], [-0.0]])])
    for zero in 0.0, -0.0:
        own = np.append(
            np.unique(np.append(values[np.isfinite(values)][:-2:14][:253], np.float32(zero))), [np.inf] * 255
        )
        own, columns = own[None, :255].astype(np.float32), np.empty((1, len(values)), np.uint8)
        routing.bin_values(values, own, np.zeros(1, np.uint8), columns, 0)
        assert np.array_equal(columns[0], np.where(np.isnan(values[:, 0]), 0, 1 + own[0].searchsorted(values[:, 0])))


def test_a_flows_logits_do_not_depend_on_its_batch(model, awkward):
    alone = np.concatenate([model.logits(awkward[i : i + 1]) for i in range(40)])
    assert np.array_equal(alone, model.logits(awkward)[:40])
    assert model.logits(awkward[:0]).shape == (0, 4)


def test_a_value_that_training_never_missed_counts_as_the_median(model):
    values = flows(300, seed=2)[0]
    missing, usual = values.copy(), values.copy()
    missing[:, 0], usual[:, 0] = np.nan, np.median(flows(2000)[0][:, 0])
    assert np.array_equal(model.logits(missing), model.logits(usual))


def bins_of(values):
    histogram = grid.count(values, FIELDS)
    cells = edges.fullest_cells(histogram, FIELDS)
    return edges.fit_bins(histogram, cells, edges.count_slices(values, cells), FIELDS).columns(values)


def test_bins_part_small_whole_numbers_and_every_category():
    values = np.array([[i, i * 1e6, i - 20, i % 5] for i in range(40)], np.float32)
    assert [len(set(column)) for column in bins_of(values)] == [40, 40, 40, 5]


def test_bins_part_close_values_only_where_many_rows_have_them():
    values = np.array([[8080 + i, 1448 + 4 * i, 1e30 * (i - 1), 0] for i in range(3)], np.float32)
    assert [len(set(column)) for column in bins_of(values.repeat(50, axis=0))] == [3, 3, 3, 1]
    assert len(set(bins_of(values)[0])) == 1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("margin.splits", lambda splits: splits + np.uint16(4)),
        ("margin.sizes", lambda sizes: sizes + np.uint8(1)),
        ("kind.leaves", lambda leaves: leaves[:-1]),
        ("kind.leaves", lambda leaves: leaves[:, :2]),
        ("edges", lambda edges: edges[:, :100]),
        ("missing", lambda missing: missing[:2]),
    ],
)
def test_a_damaged_model_is_refused_before_it_is_walked(model, name, damage):
    model.check(4, 4)
    with pytest.raises(ValueError, match=r"match|exist|add up"):
        TreeModel.of(model.arrays() | {name: damage(model.arrays()[name])}).check(4, 4)
