"""The searches inside a user's own compiled functions."""

import gc
import weakref
from typing import NamedTuple

import numpy as np
import pytest

pytest.importorskip("numba", reason="needs the extra `numba`")

from numba import njit, prange, typeof
from numba.experimental import jitclass
from numpy.testing import assert_array_equal

from nearwood import KDTree
from nearwood import numba as search
from nearwood._compiler.sources import package_digest
from tests.helpers import generators
from tests.helpers.generators import queries_for, radii_for
from tests.helpers.oracle import Oracle
from tests.helpers.private import index_of
from tests.helpers.processes import in_a_fresh_process

needs = pytest.mark.needs


@njit
def nearest(handle, query, distances, ids):
    return search.nearest(handle, query, distances, ids)


@njit
def farthest(handle, query, distances, ids):
    return search.farthest(handle, query, distances, ids)


@njit
def within(handle, query, r, distances, ids):
    return search.within(handle, query, r, distances, ids), search.count_within(handle, query, r)


def assert_ranks_alike(handle, oracle, queries, k, find=nearest):
    distances, ids = np.empty(k), np.empty(k, np.int64)
    for query in queries:
        found = find(handle, query, distances, ids)
        assert_array_equal(
            (distances[:found], ids[:found]), oracle.ranking(query, k, farthest=find is farthest)
        )


@needs("numba")
@pytest.mark.parametrize("find", [nearest, farthest], ids=["nearest", "farthest"])
@pytest.mark.parametrize("n", [0, 10, 3000])
def test_neighbours(build, rng, find, n):
    points = generators.lattice(rng, 3000, 2)
    for k in 1, 5, 40:
        handle = search.handle(build(points[:n]))
        assert_ranks_alike(handle, Oracle(points[:n]), queries_for(rng, points, 10), k, find)


@needs("numba", "own_ids", "updates")
def test_your_own_ids(build, rng):
    points, ids = generators.lattice(rng, 500, 2), rng.permutation(500) * -7
    tree = build(points, ids=ids)
    handle = search.handle(tree)
    tree.upsert(points[:50] + 1, ids[:50])
    assert_ranks_alike(handle, Oracle(points, ids=ids), points[:10], 5)


@needs("numba", "cosine")
def test_a_metric_that_transforms_the_query(build, rng):
    points = rng.standard_normal((500, 3))
    assert_ranks_alike(search.handle(build(points, "cosine")), Oracle(points, "cosine"), points[:10] + 1, 5)


@needs("numba", "ranges")
@pytest.mark.parametrize("room", [0, 4, 100])
def test_a_radius_search_counts_all_and_writes_the_nearest_that_fit(build, rng, room):
    points = generators.decimal_lattice(rng, 2000, 2)
    handle, oracle, queries = search.handle(build(points)), Oracle(points), queries_for(rng, points, 20)
    for query, r in zip(queries, radii_for(rng, oracle, queries), strict=True):
        distances, ids = np.empty(room), np.empty(room, np.int64)
        expected = np.array(oracle.ranking(query, max_distance=r))
        count = expected.shape[1]
        assert within(handle, query, r, distances, ids) == (count, count)
        assert_array_equal((distances[:count], ids[:count]), expected[:, :room])


@needs("numba", "updates")
def test_a_handle_is_a_snapshot(build, rng):
    points, queries = rng.random((2, 2000, 2))
    tree = build(points[:1000])
    tree.insert(points[1000:])
    handle = search.handle(tree)
    tree.remove(5)
    tree.insert(queries)
    tree.remove(np.arange(10, 2000))
    assert_ranks_alike(handle, Oracle(points), [points[5], *queries[:10]], 5)
    del tree
    gc.collect()
    build(queries)
    assert_ranks_alike(handle, Oracle(points), queries[:10], 5)


@needs("numba")
@pytest.mark.parametrize(
    ("query", "room"), [([0.0], 2), ([0.0, 0.0, 0.0], 2), ([0.0, np.nan], 2), ([0.0, 0.0], 1)], ids=str
)
def test_a_bad_query_or_a_short_buffer_is_refused(build, query, room):
    with pytest.raises(ValueError):
        nearest(search.handle(build(np.ones((5, 2)))), np.array(query), np.empty(room), np.empty(2, np.int64))


def test_a_refused_query_leaks_nothing(rng):
    tree = KDTree(rng.random((100, 2)))
    arrays = [weakref.ref(array) for array in index_of(tree).tree]
    with pytest.raises(ValueError, match="NaN"):
        nearest(search.handle(tree), np.array([0.0, np.nan]), np.empty(2), np.empty(2, np.int64))
    del tree
    gc.collect()
    assert [array() for array in arrays] == [None] * len(arrays)


def test_a_handle_that_compiled_code_has_outlived_is_refused():
    handle = search.handle(KDTree([[0.0, 0.0]]))

    @jitclass([("handle", typeof(handle))])
    class Holder:
        def __init__(self, handle):
            self.handle = handle

        def count(self):
            return search.count_within(self.handle, np.zeros(2), 1.0)

    holder = Holder(handle)
    assert holder.count() == 1
    del handle
    other = search.handle(KDTree([[5.0, 5.0]]))  # takes the same record
    with pytest.raises(ValueError, match="handle is gone"):
        holder.count()
    assert within(other, np.zeros(2), 1.0, np.empty(1), np.empty(1, np.int64)) == (0, 0)


def search_in_a_parallel_loop():
    @njit(parallel=True)
    def all_nearest(handle, queries, distances, ids):
        for row in prange(len(queries)):
            search.nearest(handle, queries[row], distances[row], ids[row])

    points, queries = np.random.default_rng(0).random((2, 2000, 2))
    distances, ids = np.empty((2000, 5)), np.empty((2000, 5), np.int64)
    all_nearest(search.handle(KDTree(points)), queries, distances, ids)
    assert_array_equal((distances, ids), Oracle(points).nearest(queries, 5))


def test_prange():
    # Numba's threads would outlive the test, and some of its threading layers do not survive a fork.
    in_a_fresh_process(search_in_a_parallel_loop)


def test_an_upgrade_changes_the_type_that_a_users_cache_is_keyed_on():
    assert package_digest() in typeof(search.handle(KDTree([[1.0]]))).name


def test_the_users_own_named_tuples_still_work():
    class Fields(NamedTuple):
        nearest: int
        bound: int
        term: int

    assert njit(lambda fields: fields.nearest + fields.bound + fields.term)(Fields(1, 2, 3)) == 6
