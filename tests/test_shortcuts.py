"""Repeated small calls take shorter routes, which must answer and refuse as the first call does."""

import sys

import numpy as np
import pytest

from nearwood import KDTree
from tests.checked import Checked


@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": "scan"}, {"metric": "cosine"}, {"period": 7.0}], ids=lambda s: str(s)
)
def test_every_form_of_one_query(settings, rng):
    both = Checked(KDTree, rng.random((500, 3)) * 10, **settings)
    query = np.array([1.0, 2.0, 3.0])
    forms = [
        query,
        query.astype(np.float32),
        query.astype(">f8"),
        query.repeat(2)[::2],
        query.astype(np.uint8),
    ]
    for form in [*forms, *forms, query[None], np.tile(query, (40, 1))]:
        both.nearest(form, 3)
        both.nearest(form, 3, max_distance=1.0)
    assert both.tree.nearest([1, 2, 3], 3).ids.tolist() == both.nearest(query, 3).ids.tolist()
    for bad in (
        np.array([1.0, np.nan, 3.0]),
        query[:2],
        np.array(["1", "2", "3"]),
        [1, 2, 2**60],
        np.array(1.0),
    ):
        with pytest.raises((ValueError, TypeError), match="queries"):
            both.tree.nearest(bad, 3)
    with pytest.raises(ValueError, match="max_distance"):
        both.tree.nearest(query, 3, max_distance=-1.0)


def test_a_zero_vector_is_refused_every_time(rng):
    tree = KDTree(rng.random((50, 3)), "cosine")
    for _ in range(10):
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
    for _ in range(10):
        both.nearest(np.array([5, 0]), 2)
    assert both.nearest(np.array([10**9, 0]), 2).ids.tolist() == [1, 0]


@pytest.mark.parametrize("workers", [1, 3])
def test_hits_that_a_sample_of_the_queries_did_not_foresee(workers, rng):
    """A large batch is listed in one pass, into room sized from a sample. Crowded rows take a second."""
    points = rng.random((3000, 2))
    both = Checked(KDTree, points, workers=workers)
    radii = np.full(3000, 0.01)
    radii[1::500] = 2.0
    both.within(points, radii)
    both.pairs_within(0.02)
    crowd = Checked(KDTree, np.concatenate([points, np.zeros((20, 2))]), workers=workers)
    crowd.pairs_within(0.001)


def test_a_batch_of_mostly_repeated_queries(rng):
    both = Checked(KDTree, rng.integers(20, size=(3000, 2)).astype(float), sample=200)
    queries = rng.integers(12, size=(6000, 2)) + 0.25
    both.nearest(queries, 10)
    both.nearest(queries, 10, max_distance=0.5, allowed=np.arange(1000))
    queries[5000, 1] = np.nan
    with pytest.raises(ValueError, match="row 5000"):
        both.tree.nearest(queries, 10)


def test_removing_from_a_tree_that_was_never_searched():
    tree = KDTree([[0.0], [1.0]])
    tree.remove(0)
    assert tree.ids.tolist() == [1]
