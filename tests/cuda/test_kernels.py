"""Every kernel and every route, on inputs small enough for the simulator. Also runs on a GPU."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.helpers import generators
from tests.helpers.dressed import DRESSES
from tests.helpers.generators import GENERATORS, near_tied_integers, queries_for, radii_for
from tests.helpers.refusals import assert_refuses_the_rest


@pytest.fixture
def setting(monkeypatch, tree_class):
    return lambda name, value: monkeypatch.setattr(f"nearwood.cuda.{name}", value)


@pytest.fixture
def calls(monkeypatch, tree_class):
    """Counts the rows that the tree and the scan answer, by name."""
    from nearwood.cuda import _index

    rows = {"walk": 0, "scan": 0}

    def counted(name, function, *args):
        given, left = args[4], function(*args)
        rows[name] += len(given) - (0 if left is None else len(left))
        return left

    for name in rows:
        monkeypatch.setattr(_index, name, partial(counted, name, getattr(_index, name)))
    return rows


@pytest.fixture
def filtered(monkeypatch, calls):
    monkeypatch.setattr("nearwood.cuda._index.Index._prunes", lambda *_: False)
    return calls


def every_search(rng, index, queries, k):
    radii = radii_for(rng, index.oracle, queries, 30)
    index.nearest(queries, k)
    index.farthest(queries, k)
    index.within(queries, radii)
    index.count_within(queries, radii)


@pytest.mark.parametrize(
    ("name", "d", "dtype", "metric", "k"),
    [
        ("uniform", 3, np.float32, "euclidean", 1),
        ("lattice", 2, np.float64, "euclidean", 7),
        ("duplicates", 3, np.float32, "manhattan", 20),
        ("decimal_lattice", 1, np.float64, "chebyshev", 4),
        ("sphere", 3, np.float32, "cosine", 2),
        ("mixed_scales", 18, np.float64, "euclidean", 3),
    ],
)
def test_every_search(checked, rng, setting, name, d, dtype, metric, k):
    setting("_walk._MOST_ROWS_FOR_TEAMS", 0)
    points = GENERATORS[name](rng, 100 if d < 10 else 40, d).astype(dtype)
    index = checked(points, metric)
    index.content()
    every_search(rng, index, queries_for(rng, points, 5), k)


def test_a_warp_as_a_team(checked, rng):
    index = checked(generators.lattice(rng, 70, 9), "manhattan")
    index.nearest(np.zeros(9), 2)


def test_a_deep_tree(checked, rng):
    points = generators.clustered(rng, 1060, 2)
    index = checked(points)
    index.nearest(queries_for(rng, points, 40), 3)
    index.count_within(points[:4], [0, 0.2, 0.6, np.inf])


@pytest.mark.parametrize("n", [0, 1, 32, 33])
def test_k_of_n_and_beyond(checked, rng, n):
    index, queries = checked(generators.lattice(rng, n, 2) if n else np.empty((0, 2))), rng.random((2, 2))
    index.content()
    index.nearest(queries, n + 1)
    index.farthest(queries[0], n + 2)
    index.nearest(queries[:0], 3)
    index.nearest(k=2)
    index.within(queries, np.inf)
    index.within(queries + 1000, 1)
    index.count_within(queries[0], np.inf)


@pytest.mark.parametrize(("route", "keys_per_slot"), [("scan", 30_000), ("walk", 0)])
def test_more_neighbours_than_shared_memory_holds(checked, rng, setting, calls, route, keys_per_slot):
    setting("_index._KEYS_PER_HEAP_SLOT", keys_per_slot)
    index, queries = checked(generators.lattice(rng, 140, 2)), rng.random((2, 2))
    index.nearest(queries, 130)
    index.farthest(queries, 150, max_distance=6.0)
    assert calls[route] == 4
    index.within(queries, [np.inf, 2])


def test_limits_and_the_forms_without_queries(checked, rng):
    index, mask = checked(generators.lattice(rng, 40, 2)), rng.random(40) < 0.6
    index.nearest(k=3, max_distance=1.0, allowed=mask)
    index.farthest(k=2, max_distance=np.sqrt(5.0))
    index.within(r=1, allowed=np.flatnonzero(mask))
    index.count_within(r=2 * rng.random(40), allowed=mask)
    index.count_within(r=np.inf)
    index.nearest([0, 0], 2, allowed=[])


def test_identical_points_are_pruned_by_id(tree_class, monkeypatch):
    from nearwood.cuda import _index

    walk = _index.walk

    def within_one_leaf(*args):
        left = walk(*args[:-1], 1)
        assert not len(left)
        return left

    monkeypatch.setattr(_index, "walk", within_one_leaf)
    tree = tree_class(np.repeat([0.25, 0.75], 128)[:, None])
    assert tree.farthest([0.3], 3).ids.tolist() == [128, 129, 130]
    assert tree.nearest([0.75], 3).ids.tolist() == [128, 129, 130]


@pytest.mark.filterwarnings("ignore:overflow")  # sums wrap on purpose, which the simulator reports
def test_integers_are_ranked_exactly(checked, rng):
    index = checked(near_tied_integers(rng, 50, 2))
    every_search(rng, index, np.vstack([near_tied_integers(rng, 2, 2), rng.integers(-3, 4, (2, 2))]), 5)
    index = checked([[2**31, 1], [2**31, 0]])
    assert index.nearest([[0, 0], [-(2**31), 0], [0, 0]]).ids.tolist() == [[1], [0], [1]]


def test_queries_go_in_parts_when_memory_is_short(checked, rng, setting, calls):
    setting("_queries.has_room_for", lambda nbytes: nbytes < 1500)
    index = checked(generators.lattice(rng, 20, 2))
    index.nearest(k=3)
    index.within(r=3 * rng.random(20))
    with pytest.raises(ValueError, match="row 19, column 1 of queries"):
        index.tree.nearest(np.vstack([np.ones((19, 2)), [1, np.nan]]))


@pytest.mark.parametrize(("name", "d", "n"), [("uniform", 9, 300), ("offset", 33, 40)])
def test_the_filter(checked, rng, filtered, name, d, n):
    points = GENERATORS[name](rng, n, d)
    index, queries = checked(points), np.vstack([points[:5], GENERATORS[name](rng, 6, d)])
    index.nearest(queries, 3)
    if n < 100:
        index.farthest(queries, 3)
        index.within(queries, radii_for(rng, index.oracle, queries, 8))
    assert filtered == {"walk": 0, "scan": 0}


def test_rows_that_the_filter_cannot_narrow_go_elsewhere(checked, rng, setting, filtered):
    setting("_filter._LEAST_CAPACITY", 16)
    points = np.vstack([np.ones((20, 9)), rng.random((10, 9))])
    queries = np.vstack([points[[0, 25]], np.full(9, 1e100)])
    checked(points).count_within(queries, [0, 0, np.inf])
    assert filtered == {"walk": 0, "scan": 2}


@pytest.mark.parametrize(
    ("launch", "problem"), [(lambda *_: None, "another way"), (lambda *_: 1 / 0, "does not accept")]
)
def test_without_usable_tensor_cores_other_routes_answer(checked, rng, setting, filtered, launch, problem):
    from nearwood.cuda._tensor_cores import are_usable

    setting("_index.are_usable", are_usable.__wrapped__)
    setting("_tensor_cores.launch", launch)
    with pytest.warns(UserWarning, match=problem):
        checked(rng.random((20, 9))).nearest(rng.random((2, 9)), 3)
    assert filtered == {"walk": 0, "scan": 2}


def test_the_probe_tells_whether_boxes_prune(tree_class, rng, setting):
    setting("_index._FEWEST_TO_PROBE", 0)
    setting("_index._PROBES", 2)
    setting("_walk._MOST_ROWS_FOR_TEAMS", 0)
    setting("_index._LEAST_LEAVES", 3)
    for points, filters in (rng.random((128, 9)), True), (np.outer(np.arange(128.0), np.ones(9)), False):
        tree = tree_class(points)
        assert tree.nearest(points[7]).ids.tolist() == [7]
        assert (tree._contents.index._filter is not None) == filters


def test_a_pickle_keeps_points_and_settings(checked, rng):
    index = checked(rng.integers(1, 9, (20, 3), np.int16), "cosine")
    index.tree = tree = pickle.loads(pickle.dumps(index.tree))
    assert (tree.metric, tree.dtype, tree.dimensions, len(tree)) == ("cosine", np.int16, 3, 20)
    assert_array_equal(tree.points([[7], [3]]), index.oracle.points[[[7], [3]]])
    index.nearest([1, 2, 3], 4)
    with pytest.raises(ValueError, match="newer"):
        tree.__setstate__(tree.__getstate__() | {"version": 99})


def test_what_needs_the_cpu_is_refused(tree_class):
    assert_refuses_the_rest(tree_class, ids=[5, 6, 7], period=1.0)


@pytest.mark.parametrize("metric", ["inner_product", "hamming", "packed_hamming", "jaccard"])
def test_metrics_that_it_lacks_are_refused(tree_class, metric):
    with pytest.raises(ValueError, match=f"metric must be one of .*'cosine'.*, not '{metric}'"):
        tree_class(np.eye(2), metric)


def test_frames_are_matched_by_name_also_after_pickling(tree_class):
    frame = pd.DataFrame({"x": [0.0, 5, 9], "y": [9.0, 5, 0]})
    tree = pickle.loads(pickle.dumps(tree_class(frame)))
    for queries in frame[["y", "x"]], frame.set_axis(["a", "b"], axis=1):
        assert tree.nearest(queries).ids.tolist() == [[0], [1], [2]]
    assert tree.within(frame[["y", "x"]].iloc[2], 0).ids.tolist() == [2]
    with pytest.raises(ValueError, match="another place"):
        tree.nearest(frame.set_axis(["y", "z"], axis=1))


@pytest.mark.parametrize("words", DRESSES)
def test_masks_and_units_are_refused_in_every_argument(tree_class, words):
    dressed, points = DRESSES[words], np.eye(2)
    tree = tree_class(points)
    for call in (
        lambda: tree_class(dressed(points)),
        lambda: tree.nearest(dressed(points)),
        lambda: tree.farthest(max_distance=dressed(1.0)),
        lambda: tree.within(r=dressed([1.0, 1.0])),
        lambda: tree.count_within(r=1, allowed=dressed([True, True])),
        lambda: tree.nearest(allowed=dressed([0, 1])),
        lambda: tree.points(dressed([0, 1])),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            call()


@pytest.mark.filterwarnings("ignore:invalid value")  # the simulator reports dividing the zero vector
def test_bad_input_is_named(tree_class):
    tree = tree_class(np.ones((3, 2)))
    for message, call in {
        "metric must be one of": lambda: tree_class(np.ones((3, 2)), "haversine"),
        "reshape": lambda: tree_class(np.ones(3)),
        "row 1, column 0 of points": lambda: tree_class([[1.0], [np.inf]]),
        "row 1 of points is all zeros": lambda: tree_class([[1.0], [0.0]], "cosine"),
        "queries must have shape": lambda: tree.nearest(np.ones(3)),
        "k must be at least 1": lambda: tree.nearest(k=0),
        "lower k": lambda: tree.nearest(k=10**13),
        "r must be 0 or more": lambda: tree.within(r=-1),
        "allowed has id 3": lambda: tree.nearest(allowed=[0, 3]),
        "ids has id -1": lambda: tree.points([-1]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_series_is_matched_by_its_index(tree_class):
    table = pd.DataFrame({"x": [0.0, 1.0, 2.0], "r": [0.0, 0.5, 9.0]}, index=list("abc"))
    tree, backwards = tree_class(table[["x"]]), table[::-1]
    assert tree.nearest([1.9], allowed=backwards.r == 0).ids.tolist() == [0]
    assert tree.count_within(table[["x"]], backwards.r).tolist() == [1, 1, 3]
    assert tree.count_within(r=backwards.r).tolist() == [0, 0, 2]
    assert 2 in tree and 3 not in tree
    with pytest.raises(ValueError, match="one set of points"):
        tree.nearest([[0.0], [1.0]], allowed=[[0], [1]])
