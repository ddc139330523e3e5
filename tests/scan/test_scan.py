"""The scan's filter must never rule out a right answer, and `auto` must end up on the better engine."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood import KDTree
from nearwood._core.store import Store
from nearwood._scan import index as scan
from nearwood._scan.codes import BLOCK, COPY_OF, SLACK, STEP_SIZE
from tests.helpers.checked import Checked
from tests.helpers.generators import GENERATORS, queries_for
from tests.helpers.private import as_if_large, engine_of, index_of, running

scanned = partial(Checked, partial(KDTree, algorithm="scan"))


def one_huge_column(rng, n, d):
    points = rng.standard_normal((n, d))
    points[:, 0] *= 1e9
    return points


def shell(rng, n, d):
    """Distances from the origin that differ in the last few bits."""
    points = rng.standard_normal((n, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def on_half_steps(rng, n, d):
    """Every coordinate rounds by half a step, along one diagonal: the triangle inequality's worst case."""
    points = np.repeat(rng.integers(-126, 126, (n, 1)) + 0.5, d, axis=1) + rng.normal(0, 1e-9, (n, d))
    points[:, 0] = rng.choice([-127, 127], n)
    return points


def extreme_bytes(rng, n, d):
    """Sums of neighbouring byte products are as large as they get."""
    return rng.choice([-1.0, 1.0], (n, 1)) * (1 - 0.01 * rng.random((n, d)))


def even_signs(rng, n, d):
    """A few directions with all axes alike, so that sums of products are as large as the lengths allow."""
    return rng.choice([-1.0, 1.0], (3, d))[rng.integers(3, size=n)] * rng.uniform(-1, 1, (n, 1))


def wild_rows(rng, n, d):
    points = rng.standard_normal((n, d))
    points[::7] *= 10.0 ** rng.integers(-140, 140, (len(points[::7]), 1))
    return points


HOSTILE = GENERATORS | {
    f.__name__: f for f in (one_huge_column, shell, on_half_steps, extreme_bytes, even_signs, wild_rows)
}


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_filter_keeps_every_right_answer(name, metric, rng):
    for n, d in (3000, 13), (700, 70):
        points = HOSTILE[name](rng, n, d)
        far_out = np.clip(points[:3] * 1e6 + 1e3, -1e149, 1e149)
        queries = np.concatenate([queries_for(rng, points, 14), far_out, np.zeros((1, d))])
        both = scanned(points, metric)
        distances = both.nearest(queries, 10).distances
        both.nearest(queries[0], 10)
        both.count_within(queries, distances[:, 4])
        if metric == "euclidean":
            both.farthest(queries, 10)


@pytest.mark.parametrize("name", sorted(HOSTILE.keys() - {"huge", "tiny"}))
def test_the_filter_keeps_every_largest_product(name, rng):
    for n, d in (2000, 13), (500, 140):
        points = np.clip(HOSTILE[name](rng, n, d), -1e57, 1e57)
        queries = np.concatenate([queries_for(rng, points, 8), rng.standard_normal((3, d)), np.zeros((1, d))])
        both = scanned(points, "inner_product")
        both.nearest(queries, 10)
        both.nearest(queries[0], 10)
        both.farthest(queries, 10)


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize(("metric", "order"), [("euclidean", 2), ("manhattan", 1)])
def test_slack_covers_the_distance_to_the_rounded_point(name, metric, order, rng):
    points = HOSTILE[name](rng, 4 * BLOCK, 24)
    codes = index_of(KDTree(points, metric, algorithm="scan")).codes
    whole = codes.words.transpose(0, 2, 1).copy().view(np.uint8).reshape(points.shape) - 128.0
    steps, slacks = (codes.terms[:, term].ravel() for term in (STEP_SIZE, SLACK))
    coded = slacks < np.inf
    errors = (points[coded] - codes.centre) * codes.unit - (whole * steps[:, None])[coded]
    assert coded.any() and (np.linalg.norm(errors, order, axis=1) < slacks[coded]).all()


def test_sums_do_not_overflow_in_very_many_dimensions(rng):
    points = extreme_bytes(rng, 12, 300_000)
    points[0] = 0
    tree = KDTree(points, algorithm="scan")
    assert_array_equal(tree.nearest(points, 2).ids[:, 0], np.arange(12))
    assert (points[tree.farthest(points[1:], 2).ids[:, 0], 0] * points[1:, 0] < 0).all()


def test_lists_that_overflow_lose_nothing(rng):
    ties = rng.choice([0.75, 1.25], (5000, 8)) + rng.choice([0, 2.0**-52], (5000, 8))
    points = np.concatenate([ties, rng.random((5000, 8))])[rng.permutation(10_000)]
    queries = np.concatenate([np.ones((3, 8)), rng.random((6, 8))])
    both = scanned(points)
    both.nearest(queries, 10)
    both.nearest(queries, 3000)
    both.within(queries, 1.5)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f2", "f4", "i4"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product", "chebyshev"])
def test_narrow_types_stay_narrow(dtype, metric, rng):
    points = rng.integers(256, size=(300, 61 * np.dtype(dtype).itemsize), dtype=np.uint8).view(dtype)
    points[~np.isfinite(points)] = 1
    both = scanned(points, metric)
    assert index_of(both.tree).storage == dtype
    assert both.tree.nbytes < points.nbytes + points.size + 30_000
    both.content()
    both.nearest(points[:5], 30)
    both.nearest(points[0], 3)


def test_every_float16_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    products, ids = KDTree(values[:, None], "inner_product", algorithm="scan").nearest([1.0], len(values))
    assert_array_equal(products, values[ids])


@pytest.mark.parametrize("odd", [-0.0, -1, 256, 0.1, 1 + 2.0**-11, 70_000, 2.0**31])
def test_a_value_that_the_narrow_type_lacks_is_kept(odd, rng):
    points = rng.integers(200, size=(500, 9)).astype(np.float64)
    points[498, 3] = odd
    grown = scanned(points[:400])
    grown.nearest(points[498], 2)
    grown.insert(points[400:])
    for both in grown, scanned(points):
        assert both.tree.points().tobytes() == points.tobytes()
        both.nearest(points[498], 2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product", "hamming"])
def test_copies_are_skipped_only_where_earlier_ones_serve(metric, rng):
    points = rng.integers(2, size=(1500, 40)) * (1 if metric == "hamming" else rng.random((1500, 40)))
    points[::2], points[1::8] = points[0], points[1]
    if metric != "hamming":
        points[(points == 0) & (rng.random(points.shape) < 0.5)] = -0.0
    queries, both = points[:4], scanned(points[:900], metric, sample=12)
    both.insert(points[900:])
    assert np.count_nonzero(index_of(both.tree).codes.terms[:, COPY_OF]) > 900
    for removed in [], np.arange(0, 200, 2), np.arange(1, 1400, 8):
        both.remove(removed)
        for k in 1, 20:
            both.nearest(queries, k)
            both.nearest(queries[0], k, allowed=both.tree.ids > 700)
            both.farthest(1 - queries, k)
            for row, found in enumerate(both.tree.nearest(k=k).ids[:200]):  # a late copy leaves itself out
                own = both.oracle.ids[row]
                assert (
                    row % 9 or found.tolist() == both.oracle.ranking(points[own], k, own_id=own)[1].tolist()
                )
    if metric != "inner_product":
        both.count_within(queries, 0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@as_if_large()
def test_rows_of_bytes_are_their_own_codes(dtype, metric, rng):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for d in 3, 37, 300:
        calm = rng.integers(low + 1, low + 9, (301, d))
        extreme = np.where(rng.random((200, d)) < rng.random((200, 1)) ** 0.2, high, low + 1)
        extreme[:, 1:2] = low
        both = scanned(calm.astype(dtype), metric)
        queries = np.vstack([calm[:3], extreme[:6], extreme[:3] * 1e5, calm[:3] + rng.random((3, d))])
        for added in extreme, rng.integers(low, high + 1, (90, d)), calm[:5] + 0.5, None:
            assert (len(index_of(both.tree).codes.words) == 0) == (added is not None)
            both.nearest(queries, 10)
            both.nearest(queries[4], 10)
            both.farthest(queries, 10)
            if added is not None:
                both.insert(added)
                both.remove(both.tree.ids[-3:])


def test_bytes_take_little_more_than_their_own_size(rng):
    points = rng.integers(-128, 128, (15_000, 300), np.int8)
    assert KDTree(points).nbytes < 1.1 * points.nbytes


@as_if_large()
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("name", sorted(HOSTILE))
def test_the_stored_points_as_queries_get_the_trees_answers(name, metric, rng):
    points = HOSTILE[name](rng, 701, 21)
    points[~points.any(axis=1), 0] = 1
    both = scanned(points, metric, sample=15, workers=int(rng.integers(1, 4)))
    tree = KDTree(points, metric, algorithm="tree")
    for queries, k in (None, 1), (None, 15), (points, 4), (points[::-1], 4):
        assert_array_equal(both.nearest(queries, k), tree.nearest(queries, k))


@as_if_large()
@pytest.mark.parametrize("n", [1, 2, 65, 900])
def test_stored_points_with_many_ties_as_queries(n, rng):
    points = rng.random((n, 450)) < 0.5
    points[::2] = np.eye(450)[: len(points[::2])]
    for metric in "hamming", "euclidean":
        scanned(points, metric, sample=25).nearest(k=3)


def low_rank(rng, n, d):
    return rng.random((n, 3)) @ rng.standard_normal((3, d))


def test_auto_goes_by_the_data_and_not_by_the_dimension(rng):
    assert engine_of(KDTree(rng.standard_normal((20_000, 64)))) == "scan"
    assert engine_of(KDTree(low_rank(rng, 20_000, 64))) == "tree"


def test_auto_leaves_a_tree_that_prunes_nothing_and_keeps_ids(rng):
    both = Checked(KDTree, rng.standard_normal((20_000, 18)), sample=10)
    both.remove(np.arange(0, 2000, 3))
    both.nearest(rng.standard_normal(18), 10)
    assert engine_of(both.tree) == "tree", "one query does not pay for another index"
    both.nearest(rng.standard_normal((1000, 18)), 10)
    assert engine_of(both.tree) == "scan"
    both.insert(rng.standard_normal(18))
    both.content()
    both.nearest(rng.standard_normal(18), 10)


def test_auto_looks_again_after_updates(rng):
    tree = KDTree(rng.standard_normal((3000, 64)))
    tree.insert(low_rank(rng, 20_000, 64))
    tree.remove(np.arange(3000))
    points = tree.points()
    assert_array_equal(tree.nearest(points, 2).ids[:, 0], tree.ids)
    assert engine_of(tree) == "tree"


@pytest.mark.parametrize("rows", [1, 10])
def test_auto_also_learns_from_many_small_calls(rows, rng):
    tree = KDTree(rng.standard_normal((20_000, 18)))
    assert engine_of(tree) == "tree"
    for queries in rng.standard_normal((300 // rows, rows, 18)):
        tree.nearest(queries, 5)
    assert engine_of(tree) == "scan"


def test_auto_notices_when_small_calls_move_to_where_the_tree_is_slow(rng):
    points = rng.standard_normal((20_000, 18))
    tree = KDTree(points)
    for point in points[:600]:
        tree.nearest(point)
    assert engine_of(tree) == "tree"
    for query in rng.standard_normal((600, 18)):
        tree.nearest(query, 5)
    assert engine_of(tree) == "scan"


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
def test_a_pickled_scan_keeps_its_filter_and_holds_no_codes(metric, rng):
    """Dask pickles an index to spill or move it, perhaps to a CPU whose codes have another layout."""
    both = Checked(KDTree, rng.standard_normal((500, 12)), metric, algorithm="scan", sample=9)
    both.remove([3, 77])
    pickled = pickle.dumps(both.tree._store.contents)
    assert b"Codes" not in pickled
    both.tree._store = Store(pickle.loads(pickled))
    with running(scan, "scan_rows"):
        both.nearest(rng.standard_normal((1100, 12)), 3)
        assert scan.scan_rows.call_args.args[-1] is None, "every point was measured"
    both.content()


@pytest.mark.parametrize("metric", ["euclidean", "inner_product", "manhattan"])
@pytest.mark.parametrize("workers", [2, 7, 60])
def test_threads_share_the_sweep_of_a_few_queries(metric, workers, rng, monkeypatch):
    monkeypatch.setattr("nearwood._scan.index.SWEPT_ALONE", 1000)
    monkeypatch.setattr("nearwood._core.store.Store.relay", lambda *_: None)
    points = rng.normal(size=(1500, 40))
    points[rng.random(1500) < 0.3] = points[7]
    index = Checked(KDTree, points, metric, algorithm="scan", workers=workers)
    index.remove(np.arange(0, 1500, 11))
    for queries in points[7], np.vstack([points[:5], np.zeros(40)]):
        for k in 1, 10, 2000:
            index.nearest(queries, k)
        index.farthest(queries, 5, allowed=index.tree.ids[::2])
        index.nearest(queries, 10, **{} if metric == "inner_product" else {"max_distance": 7.5})


def test_the_room_for_a_few_rows_hits_does_not_grow_with_the_threads(rng, monkeypatch):
    monkeypatch.setattr("nearwood._core.limits.available_memory", lambda: 3e8)
    tree = KDTree(points := rng.random((5000, 40)), algorithm="scan", workers=64)
    assert tree.within(points[:300], 0.1).ids.tolist() == list(range(300))
