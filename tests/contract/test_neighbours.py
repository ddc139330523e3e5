"""`nearest` and `farthest`: order, ties, limits and missing neighbours."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearwood
from tests.helpers import generators
from tests.helpers.generators import FLOAT32_GENERATORS, GENERATORS, queries_for, radii_for
from tests.helpers.oracle import MISSING

needs = pytest.mark.needs
both_ways = pytest.mark.parametrize("search", ["nearest", pytest.param("farthest", marks=needs("farthest"))])


@both_ways
@pytest.mark.parametrize("name", GENERATORS)
def test_hostile_data(checked, rng, name, search):
    for d, k in (1, 3), (2, 1), (3, 16), (5, 17):
        points = GENERATORS[name](rng, 2500, d)
        getattr(checked(points), search)(queries_for(rng, points, 30), k)


@pytest.mark.parametrize("name", FLOAT32_GENERATORS)
def test_float32_points_are_ranked_in_float64(checked, rng, name):
    points = GENERATORS[name](rng, 2500, 3).astype(np.float32)
    index, queries = checked(points), queries_for(rng, points, 30)
    index.nearest(queries, 1)
    index.nearest(queries.astype(np.float32), 10)


@both_ways
@pytest.mark.parametrize("d", [4, 7, 8, 9, 16, 33, 130])
def test_any_dimension(checked, rng, d, search):
    points = generators.clustered(rng, 700, d)
    getattr(checked(points), search)(queries_for(rng, points, 20), 5)


@both_ways
def test_every_k_breaks_ties_alike(checked, rng, search):
    points = generators.lattice(rng, 1500, 2)
    index, queries = checked(points), queries_for(rng, points, 8)
    for k in [*range(1, 19), 31, 32, 33, 64, 65, 100, 1000]:
        getattr(index, search)(queries, k)


@both_ways
def test_k_of_n_and_beyond_around_every_block_size(checked, rng, search):
    for n in 1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 2047, 2048, 2049:
        index, queries = checked(generators.lattice(rng, n, 2)), rng.random((2, 2))
        assert getattr(index, search)(queries, n).found.all()
        assert (getattr(index, search)(queries, n + 1).ids[:, n] == MISSING).all()


@pytest.mark.parametrize("name", ["clustered", "lattice", "ascending", "up_then_down", "circle"])
def test_a_deep_tree_and_a_large_batch(checked, rng, name):
    points = GENERATORS[name](rng, 70_000, 2)
    index = checked(points, sample=25)
    index.nearest(rng.permutation(points)[:20_000] + 1e-3, 3)
    index.nearest(points[:20_000], 1)


@needs("own_points", "workers")
@pytest.mark.parametrize("name", GENERATORS)
def test_the_one_nearest_in_a_large_batch_is_the_first_of_two(checked, rng, name):
    """On the tree, such a batch goes in lockstep, and hands queries with much to see to the traversal."""
    for d, n in (2, 12_000), (7, 1500):
        points = GENERATORS[name](rng, n, d)
        index = checked(points, sample=5, workers=2)
        queries = np.concatenate([queries_for(rng, points, 300), np.tile(points.mean(axis=0), (40, 1))])
        radius = np.median(index.tree.nearest(queries).distances)
        for batch, limit in (queries, None), (queries, radius), *[(None, None)] * (d == 7):
            two = index.tree.nearest(batch, 2, max_distance=limit)
            for found, expected in zip(index.nearest(batch, 1, max_distance=limit), two, strict=True):
                assert_array_equal(found, expected[:, :1])


def test_the_answer_does_not_depend_on_the_batch(build, rng):
    points = generators.decimal_lattice(rng, 5000, 3)
    tree, queries = build(points), queries_for(rng, points, 20_000)
    whole = tree.nearest(queries, 4)
    assert_array_equal(tree.nearest(queries[::-1], 4).ids[::-1], whole.ids)
    for rows in slice(0, 1), slice(5, 40), slice(100, 1200), 77:
        part = tree.nearest(queries[rows], 4)
        assert_array_equal(part.ids, whole.ids[rows], strict=True)
        assert_array_equal(part.distances, whole.distances[rows], strict=True)


def test_a_grid_breaks_ties_by_id(build):
    tree = build(np.indices((8, 8), float).reshape(2, -1).T)
    assert tree.nearest([0.5, 0.5], 2).ids.tolist() == [0, 1]
    assert tree.nearest([0.5, 0.5], 3).ids.tolist() == [0, 1, 8]


def test_thousands_of_copies_give_their_lowest_ids(build):
    tree = build(np.repeat([0.25, 0.75], 5000)[:, None])
    assert tree.nearest([0.7], 3).ids.tolist() == [5000, 5001, 5002]


@both_ways
def test_sums_that_share_a_root_are_ranked_by_sum(checked, search):
    points = np.array([[1.0, 2.0**-26], [1.0, 0.0], [1.0, 2.0**-26]])
    result = getattr(checked(points), search)([0.0, 0.0], 3)
    assert result.distances.tolist() == [1, 1, 1]
    assert result.ids.tolist() == ([1, 0, 2] if search == "nearest" else [0, 2, 1])


def test_a_small_patch_queried_from_all_over_the_sphere(checked, rng):
    sphere = generators.sphere(rng, 200_000, 3)
    checked(sphere[sphere[:, 2] > 0.98]).nearest(np.vstack([sphere[:100], [0, 0, 0], [0, 0, -1]]), 3)


def test_float32_far_from_the_origin_in_a_large_batch(build):
    points = np.array([[0, 0], [1, 0], [3, 0]], np.float32) + np.float32(1e5)
    distances, ids = build(points).nearest(np.tile(points[2], (64_000, 1)), 3)
    assert (ids == [2, 1, 0]).all()
    assert (distances == [0, 2, 3]).all()


def test_rows_of_timestamps_find_themselves(build):
    points = np.zeros((40, 16))
    points[:, 0] = 1.7e9 + np.arange(40)
    distances, ids = build(points).nearest(points)
    assert ids[:, 0].tolist() == list(range(40))
    assert not distances.any()


@both_ways
@pytest.mark.parametrize("name", ["uniform", "decimal_lattice", "offset"])
def test_max_distance_includes_exactly_its_boundary(checked, rng, name, search):
    points = GENERATORS[name](rng, 1000, 3)
    index, queries = checked(points), queries_for(rng, points, 30)
    for query, radius in zip(queries, radii_for(rng, index.oracle, queries), strict=True):
        getattr(index, search)(query, rng.choice([1, 8, 50]), max_distance=radius)
    getattr(index, search)(queries, 3, max_distance=0)
    getattr(index, search)(queries, 3, max_distance=np.inf)


def test_max_distance_of_a_rounded_root(build):
    tree = build([[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]])
    assert tree.nearest([0.0, 0.0, 0.0], 2, max_distance=np.sqrt(3.0)).ids.tolist() == [0, 1]


@needs("allowed")
@both_ways
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
def test_allowed_as_a_mask_or_as_ids(checked, rng, share, search):
    points = generators.lattice(rng, 2000, 2)
    find, queries = getattr(checked(points), search), queries_for(rng, points, 15)
    mask = rng.random(len(points)) < share
    ids = rng.permutation(np.flatnonzero(mask))
    find(queries, 1, allowed=mask)
    find(queries, 6, allowed=[*ids, *ids[:2]])
    find(queries, 20, allowed=ids, max_distance=9.0)


@needs("own_points")
@both_ways
@pytest.mark.parametrize("name", ["uniform", "duplicates", "lattice"])
def test_without_queries_each_point_is_excluded_by_id(checked, rng, name, search):
    index = checked(GENERATORS[name](rng, 600, 2), sample=60)
    for k in 1, 4, 20, 600:
        getattr(index, search)(k=k)


@needs("allowed", "own_points", "updates")
@pytest.mark.parametrize(("metric", "dtype"), [("euclidean", np.int64), ("cosine", np.float32)])
@pytest.mark.parametrize("count", [0, 1, 10, 400])
def test_a_few_allowed_among_many(checked, rng, metric, dtype, count):
    points = (1 + generators.lattice(rng, 6000, 3)).astype(dtype) * 10**8
    index = checked(points, metric, sample=8)
    index.remove(np.arange(5, 6000, 10))
    ids = np.append(np.array([0, 5999][:count], int), rng.choice(index.oracle.ids, max(count - 2, 0)))
    for allowed in ids[::-1], np.isin(index.oracle.ids, ids):
        for queries in points[0], points[:100], None:
            index.nearest(queries, 4, allowed=allowed)
            index.farthest(queries, 2, allowed=allowed)
            r = index.oracle.measure(points[0])[1][7]
            index.within(queries, r, allowed=allowed)
            index.count_within(queries, r, allowed=allowed)
    with pytest.raises(ValueError, match="allowed has id 5,"):
        index.tree.nearest(points[0], allowed=[*ids, 5])


@needs("own_points", "allowed")
def test_without_queries_under_both_limits(checked, rng):
    checked(generators.lattice(rng, 200, 2)).nearest(k=3, max_distance=1.0, allowed=rng.random(200) < 0.5)


@needs("own_points")
def test_identical_points_are_each_others_neighbours(build):
    assert build(np.ones((3, 2))).nearest().ids.tolist() == [[1], [0], [0]]
    assert build(np.ones((1, 2))).nearest().found.tolist() == [[False]]


@both_ways
def test_empty_trees_and_batches_give_the_usual_shapes(checked, search):
    assert not getattr(checked(np.empty((0, 3))), search)(np.ones((2, 3)), 4).found.any()
    assert getattr(checked(np.empty((0, 3))), search)(np.ones(3)).ids.tolist() == [MISSING]
    assert getattr(checked(np.ones((5, 3))), search)(np.empty((0, 3)), 4).ids.shape == (0, 4)


def test_a_missing_id_cannot_index_an_array(build):
    missing = build([[1.0]]).nearest([0.0], 2).ids[1:]
    assert missing[0] == nearwood.MISSING == MISSING
    trips = missing.astype(float).astype(int), json.loads(json.dumps(missing.tolist())), missing.astype("i4")
    for ids in missing, *trips:
        with pytest.raises(IndexError):
            np.zeros(1000)[ids]
