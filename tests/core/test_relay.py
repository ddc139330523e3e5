"""Small calls go through the relay from the first on, and must answer and refuse as large ones do."""

import sys

import numpy as np
import pytest

from nearwood import KDTree
from nearwood._core import contents
from nearwood._jobs import knn, radius
from nearwood._tree import index
from tests.helpers.checked import Checked
from tests.helpers.invariants import check
from tests.helpers.private import only_the_relay, running


def forms_of(queries):
    """The same whole numbers in every type and layout, in batches and alone."""
    typed = [queries.astype(dtype) for dtype in ("f8", "f4", "i8", "i4", "u1")]
    strided = queries.repeat(2, axis=1)[:, ::2], np.asfortranarray(queries)
    misaligned = np.frombuffer(b"-" + queries.tobytes(), offset=1).reshape(queries.shape)
    return [form[rows] for form in (*typed, *strided, misaligned) for rows in (slice(None), 0, slice(1))]


@pytest.mark.parametrize(
    "settings", [{}, {"metric": "manhattan"}, {"metric": "cosine"}, {"period": 7.0}], ids=lambda s: str(s)
)
def test_every_form_of_a_small_call(settings, rng):
    both = Checked(KDTree, rng.random((500, 3)) * 10, **settings)
    queries, mask = rng.integers(1, 9, size=(5, 3)).astype(float), rng.random(500) < 0.5
    r = 0.01 if "cosine" in settings.values() else 1.5

    def search(form):
        both.nearest(form, 3)
        both.nearest(form, 3, max_distance=r, allowed=mask)
        both.within(form, r)
        both.within(form, np.float32(r), allowed=mask)
        both.count_within(form, 2)

    with only_the_relay():
        for form in (*forms_of(queries), queries.tolist()):
            search(form)
    for rare_type in ">f8", "i2", "f2":
        search(queries.astype(rare_type))
    assert both.tree.nearest([1, 2, 3], 3).ids.tolist() == both.nearest(np.array([1, 2, 3]), 3).ids.tolist()
    query = queries[0]
    for bad in (
        np.array([1.0, np.nan, 3.0]),
        query[:2],
        query.astype(str),
        [1, 2, 2**60],
        np.array(1.0),
        [[query[:2]]],
    ):
        for call in both.tree.nearest, both.tree.within, both.tree.count_within:
            with pytest.raises((ValueError, TypeError), match="queries"):
                call(bad, 3)
    for bad in -1.0, np.nan, "1":
        with pytest.raises((ValueError, TypeError), match="max_distance"):
            both.tree.nearest(query, 3, max_distance=bad)
    with pytest.raises(ValueError, match="allowed"):
        both.tree.nearest(query, 3, allowed=mask[1:])
    with pytest.raises(ValueError, match="at least 1"):
        both.tree.farthest(query, -3)
    with pytest.raises(ValueError, match="lower k"):
        both.tree.nearest(query, 10**30)


def test_repeated_boxes_and_farthest_searches(rng):
    both = Checked(KDTree, rng.integers(20, size=(2000, 2)).astype(float))
    for turn in range(30):
        low = rng.integers(20, size=(3, 2)).astype(float)
        high = low + (2 if turn < 25 else np.inf)
        with only_the_relay():
            for form in np.array, list, tuple:
                both.in_box(form(low[0].tolist()), form(high[0].tolist()))
            both.farthest(low, 4)
        assert [ids.tolist() for ids in both.tree.in_box(low, high)] == [
            both.in_box(*box).tolist() for box in zip(low, high, strict=True)
        ]
        both.nearest(low, 4)
    with pytest.raises(ValueError, match="greater than"):
        both.tree.in_box(low[0] + 1, low[0])


def test_small_batches_that_prove_long_or_crowded(rng):
    both = Checked(KDTree, rng.random((20_000, 6)), sample=3)
    for rows, r in [(200, 0.05)] * 6 + [(200, 0.4), (1, 3.0), (200, 0.05)] * 2:
        both.within(rng.random((rows, 6)), r)
        both.nearest(rng.random((rows, 6)), 10)


def test_a_few_points_are_inserted_wholly_where_only_some_have_room(rng):
    both = Checked(KDTree, rng.random((3000, 2)))
    for turn in range(150):
        points = rng.random((8, 2))
        points[turn % 8 :] *= 0.01
        with running(index, "insert_few"):
            both.insert(points)
    points[-1, -1] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        both.tree.insert(points)
    check(both.tree)
    both.content()


def test_single_inserts_stop_at_the_limits(rng, monkeypatch):
    monkeypatch.setattr(contents, "MAX_POINTS", 1100)
    tree = KDTree(rng.random((1000, 2)))
    with pytest.raises(ValueError, match="at most"):
        for point in rng.random((101, 2)):
            tree.insert(point)
    assert len(tree) == 1100


def test_a_zero_vector_is_refused_every_time(rng):
    tree = KDTree(rng.random((50, 3)), "cosine")
    with only_the_relay():
        tree.nearest(np.ones(3), 3)
    with pytest.raises(ValueError, match="all zeros"):
        tree.nearest(np.zeros(3), 3)


def test_answers_are_new_arrays_and_leak_nothing(rng):
    tree, queries = KDTree(rng.random((50, 3))), list(rng.random((2, 3)))
    *_, first, second, again = (tree.nearest(queries[i % 2], 3) for i in range(11))
    assert again.ids.tolist() == first.ids.tolist() != second.ids.tolist()
    assert again.ids.flags.owndata and again.ids.flags.writeable and again.found.all()
    blocks, references = sys.getallocatedblocks(), sys.getrefcount(queries[0])
    for _ in range(5000):
        tree.nearest(queries[0], 3)
    references -= sys.getrefcount(queries[0])
    assert sys.getallocatedblocks() < blocks + 100 and references == 0


def test_repeated_radius_searches_between_updates(rng):
    both = Checked(KDTree, rng.random((2000, 2)))
    for turn in range(200):
        both.within(rng.random(2), 0.05)
        both.within(rng.random((turn % 4, 2)), 0.05 if turn < 190 else 0.5)
        both.insert(rng.random(2))
        if turn % 30 == 0:
            both.remove(both.tree.ids[turn])
    both.within(rng.random(2), 0.5)
    with pytest.raises(ValueError, match=r"\br\b"):
        both.tree.within(rng.random(2), -1.0)


def test_a_large_integer_query_is_still_ranked_exactly():
    both = Checked(KDTree, np.array([[0, 1], [0, 0]]))
    with only_the_relay():
        both.nearest(np.array([5, 0]), 2)
    assert both.nearest(np.array([10**9, 0]), 2).ids.tolist() == [1, 0]


@pytest.mark.parametrize("workers", [1, 3])
def test_hits_that_a_sample_of_the_queries_did_not_foresee(workers, rng):
    """A large batch is listed in one pass, into room sized from a sample. Crowded rows take a second."""
    points = rng.random((3000, 2))
    both = Checked(KDTree, points, workers=workers)
    radii = np.full(3000, 0.01)
    radii[1::500] = 2.0
    with running(radius, "copy_rows"):
        both.within(points, radii)
    both.pairs_within(0.02)
    crowd = Checked(KDTree, np.concatenate([points, np.zeros((20, 2))]), workers=workers)
    crowd.pairs_within(0.001)


def test_a_batch_of_mostly_repeated_queries(rng):
    both = Checked(KDTree, rng.integers(20, size=(3000, 2)).astype(float), sample=200)
    queries = rng.integers(12, size=(6000, 2)) + 0.25
    with running(knn, "best_of"):
        both.nearest(queries, 10)
        assert knn.best_of.call_args.args[0].rows == 144
    both.nearest(queries, 10, max_distance=0.5, allowed=np.arange(1000))
    queries[5000, 1] = np.nan
    with pytest.raises(ValueError, match="row 5000"):
        both.tree.nearest(queries, 10)


def test_removing_from_a_tree_that_was_never_searched():
    tree = KDTree([[0.0], [1.0]])
    tree.remove(0)
    assert tree.ids.tolist() == [1]


@pytest.mark.parametrize(
    "settings", [{}, {"metric": "manhattan"}, {"metric": "cosine"}, {"period": 7.0}], ids=lambda s: str(s)
)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_the_points_of_a_small_tree_are_its_queries(settings, dtype, rng):
    both = Checked(KDTree, (1 + rng.random((70, 3)) * 6).astype(dtype), **settings)
    r = 0.01 if "cosine" in settings.values() else 1.5
    for _ in range(3):
        with only_the_relay():
            pairs, counts = both.tree.pairs_within(r), both.tree.count_within(r=r)
        assert len(pairs) * 2 == counts.sum() > 0
        both.pairs_within(r)
        both.nearest(None, 3)
        both.nearest(None, 2, max_distance=r, allowed=rng.random(len(both.tree)) < 0.5)
        both.farthest(None, 2)
        both.within(None, r)
        both.count_within(None, r)
        both.insert((1 + rng.random((9, 3))).astype(dtype))
    both.remove([5])
    both.pairs_within(r)
    both.nearest(None, 3)


def test_small_calls_do_not_wait_for_a_choice_of_engine(rng):
    tiny, large = (Checked(KDTree, rng.random((n, 10))) for n in (100, 3000))
    with only_the_relay():
        tiny.nearest(rng.random(10), 2)
        assert len(large.in_box(np.zeros(10), np.full(10, 0.7)))
