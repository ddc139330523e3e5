"""Ids that the caller chooses, and upserts."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood import MISSING
from tests.helpers import generators
from tests.helpers.generators import own_ids
from tests.helpers.invariants import check

needs = pytest.mark.needs


def verify(index, queries):
    check(index.tree)
    index.content()
    index.nearest(queries, 5)
    some = index.oracle.ids[::-7]
    assert_array_equal(index.tree.points(some), index.oracle.points[::-7])


@needs("own_ids")
@pytest.mark.parametrize("m", [3, 1500])
def test_every_search_gives_them_and_ties_go_to_the_point_stored_first(checked, has, rng, m):
    points, ids = generators.lattice(rng, 1200, 2), own_ids(rng, 1200)
    index, queries = checked(points, ids=ids, sample=10), generators.lattice(rng, m, 2)
    index.content()
    assert_array_equal(index.tree.points(ids[[[5, 3], [5, 900]]]), points[[[5, 3], [5, 900]]])
    for batch in queries, None:
        index.nearest(batch, 7)
        index.nearest(batch, 7, max_distance=1)
        index.farthest(batch, 3)
        index.within(batch, 2)
        index.count_within(batch, 2)
        if "allowed" in has:
            for allowed in ids[::-3], ids[[700, 2, 40]], rng.random(1200) < 0.5:
                index.nearest(batch, 4, allowed=allowed)
                index.count_within(batch, 9, allowed=allowed)
    if "listings" in has:
        index.pairs_within(1)
        index.in_box([2.0, 2.0], [5.0, 6.0])


@needs("own_ids")
@pytest.mark.parametrize(
    ("ids", "error", "words"),
    [
        ([4, -7, 4], ValueError, "id 4 more than once"),
        ([4, MISSING, 5], ValueError, "MISSING"),
        ([4, 5], ValueError, "one id for each of the 3"),
        ([[4], [5], [6]], ValueError, "one id for each of the 3"),
        (np.array([4, 5, 2**63], np.uint64), ValueError, "fit int64"),
        ([4, 5, 2**70], TypeError, "fit int64"),
        ([4.0, 5.0, 6.0], TypeError, "integer"),
        ([4, np.nan, 6], TypeError, "entry 1 of ids is missing"),
        (["a", "b", "c"], TypeError, "integer"),
        ({4, 5, 6}, TypeError, "order"),
        (np.ma.masked_equal([4, 5, 6], 5), ValueError, "masked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_ids_are_refused_and_change_nothing(build, has, ids, error, words):
    with pytest.raises(error, match=words):
        build(np.ones((3, 2)), ids=ids)
    if "updates" in has:
        tree = build(np.zeros((2, 2)))
        for update in tree.insert, tree.upsert:
            with pytest.raises(error, match=words):
                update(np.ones((3, 2)), ids)
        assert tree.insert([1.0, 1.0]) == len(tree) - 1 == 2


@needs("own_ids")
def test_the_tree_keeps_its_own_copy(build):
    ids = np.array([9, -1, 4])
    tree = build([[0.0], [1.0], [2.0]], ids=ids)
    ids[:] = 0
    assert tree.nearest([0.9], 3).ids.tolist() == [-1, 9, 4]
    with pytest.raises(ValueError, match="id 0, which is not in the tree"):
        tree.points([9, 0])


@needs("own_ids", "updates")
def test_an_id_in_the_tree_is_refused_by_insert_and_free_again_once_removed(checked, rng):
    index = checked(rng.random((100, 2)), ids=1000 - np.arange(100))
    with pytest.raises(ValueError, match="id 950, which is in the tree already"):
        index.tree.insert(np.ones((3, 2)), [1, 950, 2])
    for bad in [950, 1], [950, 950]:
        with pytest.raises(ValueError, match=f"id {bad[1]}"):
            index.tree.remove(bad)
    index.remove(950)
    with pytest.raises(ValueError, match="id 950"):
        index.tree.remove(950)
    one = index.insert([2.0, 2.0], 950)
    assert (np.shape(one), one, index.tree.ids[-1]) == ((), 950, 950)
    verify(index, [2.0, 2.0])


@needs("own_ids", "updates", "saving")
@pytest.mark.parametrize("n", [3, 2000])
def test_ids_are_counted_out_until_the_caller_brings_a_new_one(checked, rng, n):
    index = checked(rng.random((n, 2)))
    index.upsert([[5.0, 5.0], [6.0, 6.0]], [2, 0])
    assert index.insert([7.0, 7.0]) == n
    index.tree = pickle.loads(pickle.dumps(index.tree))
    assert index.insert([8.0, 8.0]) == n + 1
    assert index.tree.ids.tolist() == list(range(n + 2))
    index.upsert([9.0, 9.0], -5)
    verify(index, [6.0, 6.0])
    index.remove(index.tree.ids)
    for tree in index.tree, pickle.loads(pickle.dumps(index.tree)):
        with pytest.raises(ValueError, match="pass ids="):
            tree.insert([1.0, 1.0])


@needs("own_ids", "updates")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_upserts_of_every_size(checked, rng, metric):
    index = checked(np.empty((0, 3), np.float32), metric)
    for old, new in (0, 5000), (1, 0), (1, 1), (20, 5), (300, 0), (0, 40), (200, 200), (4000, 9), (9999, 0):
        held = index.oracle.ids
        ids = rng.permutation(np.concatenate([rng.permutation(held)[:old], own_ids(rng, new, held)]))
        points = rng.random((len(ids), 3), np.float64 if old == 200 else np.float32)
        index.upsert(points, ids)
        verify(index, points[:5])


@needs("own_ids", "updates", "saving", "listings")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("moved", [1, 40, 900])
def test_a_replaced_point_keeps_its_place_in_masks_and_ties(checked, rng, metric, moved):
    points, mask = 1 + rng.integers(4, size=(1000, 3)).astype(float), rng.random(1000) < 0.5
    index = checked(points, metric, sample=10)
    index.in_box([0.0] * 3, [2.0] * 3)
    for _ in range(3):
        index.upsert(rng.permutation(points)[:moved], rng.permutation(1000)[:moved])
        assert_array_equal(index.tree.ids, np.arange(1000))
        assert mask[index.nearest(points[:10], 30, allowed=mask).ids].all()
        index.in_box([0.0] * 3, [2.0] * 3)
    verify(index, points[:10])
    index.tree = pickle.loads(pickle.dumps(index.tree))
    verify(index, points[:10])


@needs("own_ids", "updates")
def test_replacing_the_first_of_many_copies_hides_no_point(checked, rng):
    points = np.vstack([np.ones((40, 8)), rng.random((400, 8))])
    index, almost = checked(points), np.ones(8) + np.eye(8)[0] * 2.0**-50
    for id_ in 0, 100, 101:
        index.upsert(almost, id_)
    index.insert([almost, np.ones(8)])
    index.nearest([almost, np.ones(8)], 4)


@needs("own_ids", "updates")
def test_moving_points_for_ever_leaves_nothing_behind(checked, rng):
    ids = own_ids(rng, 1000)
    index = checked(rng.random((1000, 2)), ids=ids)
    for turn in range(6000):
        index.tree.upsert(spot := rng.random(2), ids[turn % 2])
        if turn == 100:
            settled = index.tree.nbytes
        if turn >= 5998:
            index.oracle.insert(spot, ids[turn % 2])
    assert index.tree.nbytes <= 3 * settled
    verify(index, spot)


@needs("own_ids", "updates", "listings")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_running_search_keeps_its_points(checked, rng, metric):
    points, ids = rng.random((2000, 2)), own_ids(rng, 2000)
    index = checked(points, metric, ids=ids)
    index.upsert(points[:2], ids[:2])
    before = index.within(points[:5], 0.1)
    chunks = index.tree.iter_within(points[:5], 0.1)
    with index.tree._store.reading() as reading:
        index.upsert(points[:5] + 3, ids[:5])
        verify(index, points[:5])
        assert_array_equal(reading.contents.points(ids[:5]), points[:5])
    assert_array_equal(next(chunks)[1].ids, before.ids)
