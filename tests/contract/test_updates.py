"""Inserts and removals."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.helpers import generators
from tests.helpers.generators import GENERATORS, queries_for
from tests.helpers.invariants import check

needs = pytest.mark.needs
pytestmark = needs("updates")


def verify(index, queries):
    check(index.tree)
    index.content()
    index.nearest(queries, 5)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_sliding_window_over_hostile_data(checked, rng, name):
    points = GENERATORS[name](rng, 9000, 2)
    index = checked(points[:0])
    for batch in np.array_split(points, 12):
        index.insert(batch)
        index.remove(index.tree.ids[:-3000])
        verify(index, queries_for(rng, points, 5))


@pytest.mark.parametrize("name", ["ascending", "up_then_down", "circle", "duplicates"])
def test_one_point_at_a_time(checked, rng, name):
    points = GENERATORS[name](rng, 2500, 2)
    index = checked(points[:0])
    assert [index.tree.insert(point) for point in points] == index.oracle.insert(points).tolist()
    verify(index, queries_for(rng, points, 20))
    gone = rng.permutation(2500)[:2400]
    for id_ in gone:
        index.tree.remove(id_)
    index.oracle.remove(gone)
    verify(index, queries_for(rng, points, 20))


def test_large_batches(checked, rng):
    index, queries = checked(rng.random((40_000, 3))), rng.random((10, 3)) * 2
    for batch in rng.random((30_000, 3)), 1 + rng.random((20_000, 3)) * 1e-3:
        index.insert(batch)
        verify(index, queries)
    index.remove(rng.permutation(index.tree.ids)[:85_000])
    verify(index, queries)


def test_identical_and_collinear_points_are_all_found_and_removable(checked):
    index = checked(np.empty((0, 2)))
    for point in [[1.0, 1.0]] * 200 + [[1.0, float(y)] for y in range(200)]:
        index.insert(point)
    assert index.nearest([1.0, 1.0], 400).found.all()
    for id_ in range(400):
        index.remove(id_)
    verify(index, [1.0, 1.0])


def test_ids_count_on_and_are_never_reused(build):
    tree = build(np.ones((3, 2)))
    tree.remove([2, 1])
    one = tree.insert([1.0, 1.0])
    assert (np.shape(one), one) == ((), 3)
    tree.remove(tree.ids)
    assert_array_equal(tree.insert(np.ones((2, 2))), np.array([4, 5]), strict=True)


def test_an_emptied_tree_is_ordinary(checked, rng):
    index, queries = checked(rng.random((500, 2))), rng.random((3, 2))
    index.remove(index.tree.ids)
    verify(index, queries)
    index.nearest(k=2)
    index.within(queries, np.inf)
    index.remove([])
    index.insert(np.empty((0, 2)))
    index.insert(rng.random((50, 2)))
    verify(index, queries)


def test_points_on_a_split_value_are_removed_once(checked, rng):
    points = generators.lattice(rng, 3000, 2) % 5
    index = checked(points)
    for value in 2, 1, 3:
        index.remove(index.tree.ids[(index.tree.points() == value).any(axis=1)])
        verify(index, points[:10])


def test_churn_at_one_spot_leaves_nothing_behind(build, rng):
    points = rng.random((1000, 2))
    tree, spot, last = build(points), points[-1], 999
    for turn in range(50_000):
        tree.remove(last)
        last = tree.insert(spot)
        if turn == 100:
            settled = tree.nbytes
    assert tree.ids.tolist() == [*range(999), last]
    assert tree.within(spot, 0).ids.tolist() == [50_999]
    assert tree.nbytes <= 2 * settled
    check(tree)


def test_memory_follows_the_live_points(build, rng):
    tree = build(rng.random((20_000, 3)))
    fresh = tree.nbytes
    for turn in range(200):
        tree.insert(rng.random((2000, 3)) + np.array([turn / 10, 0, 0]))
        tree.remove(tree.ids[:2000])
    assert tree.nbytes <= 2 * fresh
    tree.remove(tree.ids[200:])
    assert tree.nbytes <= fresh / 4


@pytest.mark.parametrize(
    ("dtype", "point"),
    [
        (np.float32, [0.1, 1e60]),
        (np.float32, [2**24 + 1, 0]),
        (np.uint8, [-1, 300]),
        (np.uint8, [2**40 + 1, 0]),
        (np.int64, [0.1, 0.5]),
    ],
    ids=str,
)
def test_the_storage_widens_rather_than_round(checked, rng, dtype, point):
    index = checked(rng.integers(100, size=(200, 2)).astype(dtype))
    assert index.tree.points([index.insert(point)]).tolist() == [point]
    verify(index, [point, [3, 3]])


def test_float32_stays_float32_while_it_is_exact(build):
    tree = build(np.ones((5, 2), np.float32))
    tree.insert([[0.5, 3.0]])
    assert tree.dtype == np.float32


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"metric": "cosine"}, marks=needs("cosine")),
        pytest.param({"metric": "haversine"}, marks=needs("haversine")),
        pytest.param({"period": 50.0}, marks=needs("period")),
    ],
    ids=str,
)
def test_transformed_points_keep_their_originals(checked, rng, options):
    points = rng.uniform(-90, 90, (900, 2))
    index = checked(points[:300].astype(np.float32), **options)
    index.insert(points[300:])
    index.remove(rng.permutation(900)[:400])
    index.insert(points[0])
    verify(index, points[:20])


@needs("allowed", "own_points")
def test_masks_and_rows_follow_the_live_ids(checked, rng):
    index = checked(generators.lattice(rng, 300, 2))
    index.insert(generators.lattice(rng, 100, 2))
    index.remove(np.arange(0, 400, 2))
    index.nearest(k=3, allowed=rng.random(200) < 0.5)
    index.within(r=rng.random(200) * 3, allowed=index.tree.ids[::3])
    with pytest.raises(ValueError, match="allowed"):
        index.tree.nearest([0.0, 0.0], allowed=[1, 2])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_batch_with_one_bad_row_changes_nothing(checked, rng, value):
    index, batch = checked(rng.random((100, 2), np.float32)), rng.random((50, 2))
    batch[37, 1] = value
    with pytest.raises(ValueError, match="row 37"):
        index.tree.insert(batch)
    for bad in batch[37], np.ones(3), np.ones((2, 3)):
        with pytest.raises(ValueError):
            index.tree.insert(bad)
    assert index.tree.dtype == np.float32
    index.insert(batch[:5])
    verify(index, batch[:5])


@pytest.mark.parametrize("bad", [7, 100, -1, 20, 2**32 + 3, 2**52 + 2**31 - 1])
def test_a_batch_with_one_unknown_or_repeated_id_changes_nothing(checked, rng, bad):
    index = checked(rng.random((100, 2)))
    index.remove(7)
    with pytest.raises(ValueError, match=rf"{bad}\b"):
        index.tree.remove([20, 30, bad, 40])
    verify(index, rng.random((5, 2)))


@pytest.mark.parametrize("ids", [[1.5], ["1"], [True, False], None], ids=str)
def test_only_integers_are_ids(build, ids):
    tree = build(np.ones((5, 2)))
    with pytest.raises((ValueError, TypeError), match="ids"):
        tree.remove(ids)
    assert len(tree) == 5
