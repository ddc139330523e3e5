"""Radius and box searches."""

from math import isqrt

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from tests.helpers import generators
from tests.helpers.generators import GENERATORS, queries_for, radii_for

needs = pytest.mark.needs
pytestmark = needs("ranges")


@pytest.mark.parametrize("name", GENERATORS)
def test_hostile_data_with_radii_on_the_boundary(checked, rng, name):
    for d, most in (1, 40), (3, 40), (2, 2000):
        points = GENERATORS[name](rng, 2000, d)
        index, queries = checked(points), queries_for(rng, points, 15)
        radii = radii_for(rng, index.oracle, queries, most)
        index.within(queries, radii)
        index.count_within(queries, radii)


@pytest.mark.parametrize("name", ["decimal_lattice", "clustered", "outliers"])
def test_float32_points(checked, rng, name):
    points = GENERATORS[name](rng, 2000, 3).astype(np.float32)
    index, queries = checked(points), queries_for(rng, points, 30)
    radii = radii_for(rng, index.oracle, queries, 500)
    index.within(queries, radii)
    index.count_within(queries, radii)


@pytest.mark.parametrize("r", [0, 1, 2.5, 1e300, np.inf])
def test_one_radius_for_a_batch_or_for_one_point(checked, rng, r):
    points = generators.lattice(rng, 500, 2)
    index = checked(points)
    for queries in points[:10], points[3]:
        index.within(queries, r)
        index.count_within(queries, r)


def test_a_large_batch_with_a_radius_each(checked, rng):
    index = checked(generators.uniform(rng, 30_000, 2), sample=40)
    queries, radii = rng.random((20_000, 2)), rng.random(20_000) * 0.02
    assert_array_equal(np.diff(index.within(queries, radii).offsets), index.count_within(queries, radii))


@needs("listings")
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_unordered_hits_are_the_same_hits(checked, rng, metric, dtype):
    points = (1 + generators.lattice(rng, 3000, 2)).astype(dtype) * 10**7
    index = checked(points, metric, sample=5)
    for queries, most in (points[0], 40), (points[:20], 2500), (points[:2100], 20), (None, 20):
        r = np.median(radii_for(rng, index.oracle, points[:5], most))
        hits = index.within(queries, r, ordered=False)
        chunks = [chunk for _, chunk in index.tree.iter_within(queries, r, ordered=False, max_hits=20_000)]
        assert_array_equal(np.sort(np.concatenate([chunk.ids for chunk in chunks])), np.sort(hits.ids))
    index.within(points[:3], r, ordered=False, allowed=rng.random(3000) < 0.5)
    with pytest.raises(TypeError, match="ordered must be True or False"):
        index.tree.within(points[0], r, ordered="no")


def test_the_radius_of_a_rounded_root(build, has):
    tree, origin, r = build([[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]]), [0.0, 0.0, 0.0], np.sqrt(3.0)
    assert tree.within(origin, r).ids.tolist() == [0, 1]
    assert tree.count_within(origin, r) == 2
    if "listings" in has:
        assert tree.pairs_within(r).tolist() == [[0, 1]]


def test_hits_are_flat_arrays_and_a_sequence_of_rows(build):
    hits = build([[0.0], [3.0], [1.0]]).within([[0.75], [9.0], [3.0]], 1.0)
    assert_array_equal(hits.ids, np.array([2, 0, 1]), strict=True)
    assert_array_equal(hits.distances, np.array([0.25, 0.75, 0]), strict=True)
    assert_array_equal(hits.offsets, np.array([0, 2, 2, 3]), strict=True)
    assert [ids.tolist() for _, ids in hits] == [[2, 0], [], [1]]
    assert hits[-1][1].tolist() == [1]
    with pytest.raises(IndexError):
        hits[3]


@needs("own_points")
@pytest.mark.parametrize(("name", "r"), [("uniform", 0.1), ("lattice", 1), ("duplicates", 0), ("circle", 2)])
def test_without_queries_each_point_is_excluded_by_id(checked, has, rng, name, r):
    index = checked(GENERATORS[name](rng, 200, 2))
    index.within(r=r)
    index.within(r=r * rng.random(200))
    index.count_within(r=r)
    if "listings" in has:
        index.pairs_within(r)


@needs("allowed", "own_points")
def test_allowed(checked, rng):
    points = generators.lattice(rng, 1000, 2)
    index, mask = checked(points, sample=30), rng.random(1000) < 0.3
    for queries, r, allowed in (points[:20], 25, mask), (None, 3, np.flatnonzero(mask)), (None, np.inf, mask):
        index.within(queries, r, allowed=allowed)
        index.count_within(queries, r, allowed=allowed)


@needs("listings")
@pytest.mark.parametrize("max_hits", [1, 50, 10**6])
@pytest.mark.parametrize("own", [False, pytest.param(True, marks=needs("own_points"))])
def test_chunks_add_up_to_the_whole(build, rng, max_hits, own):
    tree, radii = build(rng.random((150, 2))), rng.random(150) * 0.3
    queries = None if own else rng.random((150, 2))
    whole = tree.within(queries, radii)
    rows, chunks = zip(*tree.iter_within(queries, radii, max_hits=max_hits), strict=True)
    assert [row for part in rows for row in range(150)[part]] == list(range(150))
    assert [len(hits) for hits in chunks] == [len(range(150)[part]) for part in rows]
    assert all(len(hits.ids) <= max_hits or len(hits) == 1 for hits in chunks)
    assert_array_equal(np.concatenate([hits.ids for hits in chunks]), whole.ids)
    assert_array_equal(np.concatenate([hits.distances for hits in chunks]), whole.distances)


@needs("listings")
@pytest.mark.parametrize("name", ["uniform", "decimal_lattice", "adjacent_floats", "outliers", "halving"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_boxes_include_exactly_their_faces(checked, rng, name, dtype):
    points = GENERATORS[name](rng, 3000, 3).astype(dtype)
    index = checked(points)
    lows, highs = np.sort(points[rng.integers(3000, size=(2, 8))].astype(float), axis=0)
    lows[::2] = np.minimum(np.nextafter(lows[::2], np.inf), highs[::2])
    lows[0, 0], highs[1] = -np.inf, np.inf
    for ids, low, high in zip(index.tree.in_box(lows, highs), lows, highs, strict=True):
        assert_array_equal(ids, index.in_box(low, high))
    assert len(index.in_box([-np.inf] * 3, [np.inf] * 3)) == 3000
    assert 5 in index.in_box(points[5], points[5])


def test_empty_trees_and_batches_give_the_usual_shapes(checked, has):
    for n, m in (0, 3), (3, 0), (0, 0):
        index = checked(np.ones((n, 2)))
        index.within(np.ones((m, 2)), 1.0)
        index.count_within(np.ones((m, 2)), 1.0)
        if "listings" in has:
            index.pairs_within(1.0)
            index.in_box([2, 2], [3, 3])


def test_more_pairs_than_memory_holds_are_counted_but_not_listed(build, has, rng):
    n = max(70_000, isqrt(psutil.virtual_memory().total // 4))
    points = rng.random((n, 2))
    tree = build(points)
    asked = points if "subtree_counts" in has else points[:1000]
    assert tree.count_within(asked, 2.0).sum() == len(asked) * n and n * n > 2**32
    refusal = r"(?s)\d.*(iter|count)_within"
    with pytest.raises(ValueError, match=refusal):
        tree.within(points, 2.0)
    if "listings" in has:
        with pytest.raises(ValueError, match=refusal):
            tree.pairs_within(2.0)
        rows, hits = next(iter(tree.iter_within(asked, 2.0, max_hits=2 * n)))
        assert len(hits.ids) == n * len(points[rows]) <= 2 * n


@pytest.mark.parametrize("search", ["within", "count_within"])
@pytest.mark.parametrize("r", [-1, np.nan, [1, 2], [1, -1, 1], "far", None])
def test_a_bad_radius_is_refused(build, search, r):
    with pytest.raises((ValueError, TypeError), match=r"\br\b"):
        getattr(build(np.ones((5, 2))), search)(np.ones((3, 2)), r)


@needs("listings", "haversine", "own_ids")
def test_a_box_on_the_globe_may_cross_any_meridian(checked, rng):
    points = np.column_stack([rng.integers(-90, 91, 2000), rng.integers(-360, 361, 2000)]).astype(float)
    index = checked(points, "haversine", ids=rng.permutation(2000))
    spans = [
        (170, -170),
        (170, 190),
        (-190, -170),
        (350, 10),
        (180, 180),
        (-180, 180),
        (0, 999),
        (-np.inf, 0),
    ]
    lows, highs = ([[south, span[end]] for span in spans] for end, south in enumerate([-40, 50]))
    for ids, low, high in zip(index.tree.in_box(lows, highs), lows, highs, strict=True):
        assert_array_equal(ids, index.in_box(low, high))
    assert not len(checked([[0.0, 0.0]], "haversine").in_box([-5, 170], [5, -170]))
    with pytest.raises(ValueError, match="ask for two"):
        checked(points, period=360).tree.in_box([0, 350], [9, 10])


@needs("listings")
@pytest.mark.parametrize("low", [[0, np.nan], [0, 0, 0]])
def test_a_bad_box_is_refused(build, low):
    with pytest.raises(ValueError, match="low"):
        build(np.ones((5, 2))).in_box(low, [1, 1])
