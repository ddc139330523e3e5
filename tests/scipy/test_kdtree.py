"""The SciPy drop-in against SciPy itself and against brute force. `upstream.py` runs SciPy's own tests."""

import copy
import pickle
from math import isqrt

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse
import scipy.spatial
from numpy.testing import assert_allclose, assert_array_equal

import nearwood.scipy
from nearwood.scipy import KDTree, cKDTree
from tests.helpers import generators
from tests.helpers.dressed import DRESSES


def assert_same(ours, theirs):
    """Equal in type, shape and value."""
    assert type(ours) is type(theirs)
    if isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, np.ndarray):
        assert (ours.shape, ours.dtype, ours.tolist()) == (theirs.shape, theirs.dtype, theirs.tolist())
    else:
        assert ours == theirs


def agree(points, call, name="cKDTree", **options):
    ours, theirs = (getattr(module, name)(points, **options) for module in (nearwood.scipy, scipy.spatial))
    for _ in range(2):  # a repeated call may take a shorter route
        assert_same(call(ours), call(theirs))


def squares(a, b):
    return ((a[:, None] - b) ** 2).sum(axis=2)


@pytest.mark.parametrize("name", ["KDTree", "cKDTree"])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (50,), (2, 3)])
def test_shapes_types_and_padding(rng, name, shape):
    points, x, radii = rng.random((6, 3)), rng.random((*shape, 3)), rng.random(shape)
    for k in 1, 2, 2.0, 9, [1], [3, 1, 3], np.array([2, 8]), np.int32(2):
        for bound in np.inf, 0.5, 0, np.nan:
            agree(points, lambda tree, k=k, b=bound: tree.query(x, k, distance_upper_bound=b), name)
    for r in 0.6, 0, np.inf, np.nan, radii, np.where(radii < 0.5, np.nan, radii):
        agree(points, lambda tree, r=r: tree.query_ball_point(x, r, return_sorted=True), name)
        agree(points, lambda tree, r=r: tree.query_ball_point(x, r, return_length=True), name)


def test_the_boundary_is_on_the_square_as_in_scipy():
    corner, origin = [[0, 0, 0], [1, 1, 1]], [0, 0, 0]
    assert np.sqrt(3) ** 2 < 3
    assert cKDTree(corner).query_ball_point(origin, np.sqrt(3)) == [0]
    assert cKDTree([[3, 4]]).query([0, 0], distance_upper_bound=5) == (np.inf, 1)
    grid = np.indices((7, 7, 7)).reshape(3, -1).T
    roots = np.sqrt(np.arange(15))
    for r in *roots, *np.nextafter(roots, 9):
        agree(grid, lambda tree, r=r: tree.query_ball_point(grid[::20], r))
        agree(grid, lambda tree, r=r: tree.query_ball_point(grid[171], r, return_sorted=True))
        agree(grid, lambda tree, r=r: tree.query_pairs(r))
        agree(grid, lambda tree, r=r: tree.query(grid[::20], 15, distance_upper_bound=r)[0])
    agree(grid, lambda tree: tree.count_neighbors(tree, roots))


@pytest.mark.parametrize("p", [1, np.inf, 3])
def test_each_call_has_its_own_p(rng, p):
    points, x = rng.random((500, 3)), rng.random((40, 3))
    ours, theirs = cKDTree(points), scipy.spatial.cKDTree(points)
    for power in 2, p, 2:
        k = 1 if power == 1 else 5
        assert_allclose(ours.query(x, k, p=power, workers=2), theirs.query(x, k, p=power), rtol=1e-14)


def test_a_periodic_box(rng):
    points, x = rng.random((500, 3)), rng.random((40, 3))
    for boxsize in 1, [1, 0, 2], 0:
        ours, theirs = cKDTree(points, boxsize=boxsize), scipy.spatial.cKDTree(points, boxsize=boxsize)
        assert_same(ours.boxsize, theirs.boxsize)
        for queries in x, x[0], x[1], x[2] - 3, x + 2:
            assert_allclose(ours.query(queries, 4), theirs.query(queries, 4), rtol=1e-13)
            assert_same(*(tree.query_ball_point(queries, 0.3, return_length=True) for tree in (ours, theirs)))


def test_two_trees(rng):
    a, b = rng.random((150, 2)), rng.random((90, 2))
    agree(a, lambda tree: [sorted(row) for row in tree.query_ball_tree(type(tree)(b), 0.2)])
    agree(a, lambda tree: tree.sparse_distance_matrix(type(tree)(b), 0.2, output_type="dict"))
    agree(a, lambda tree: np.sort(tree.sparse_distance_matrix(tree, 0.2, output_type="ndarray")))
    agree(a, lambda tree: np.unique(tree.query_pairs(0.1, output_type="ndarray"), axis=0))
    for output in "dok_matrix", "coo_matrix":
        ours, theirs = (
            kind(a).sparse_distance_matrix(kind(a[:90]), 0.2, output_type=output)
            for kind in (cKDTree, scipy.spatial.cKDTree)
        )
        assert (type(ours), ours.nnz) == (type(theirs), theirs.nnz)  # zeros are stored too
        assert_array_equal(ours.toarray(), theirs.toarray())
    assert cKDTree(a).count_neighbors(scipy.spatial.cKDTree(b), 0.5) == (squares(a, b) <= 0.25).sum()


@pytest.mark.parametrize("name", ["uniform", "lattice", "clustered", "duplicates"])
@pytest.mark.parametrize("bins", [1, 5, 60])
def test_counts_and_weights_against_brute_force(rng, name, bins):
    points = generators.GENERATORS[name](rng, 2900, 2)
    a, b = points[::10], points[:2500]
    keys, of_a, of_b = squares(a, b), rng.random(len(a)), rng.standard_normal(len(b))
    radii = np.sort(np.sqrt(rng.choice(keys.ravel(), bins)))
    places = np.searchsorted(radii**2, keys.ravel())
    for weights in (None, None), (of_a, None), (None, of_b), (of_a, of_b):
        sides = (np.ones(len(rows)) if w is None else w for rows, w in zip((a, b), weights, strict=True))
        expected = np.bincount(places, np.outer(*sides).ravel(), bins + 1)[:-1]
        binned = KDTree(a).count_neighbors(KDTree(b), radii, weights=weights, cumulative=False)
        assert_allclose(binned, expected, rtol=1e-10, atol=1e-8)
        summed = KDTree(b).count_neighbors(KDTree(a), radii[::-1], weights=weights[::-1])
        assert_allclose(summed[::-1], expected.cumsum(), rtol=1e-10, atol=1e-8)


def test_hits_that_a_sample_of_the_rows_does_not_foresee(rng):
    points = rng.random((3000, 2)) * 1e6
    points[1::24] = points[2::24] = 0  # every 24th row is sampled
    agree(points, lambda tree: tree.query_pairs(1))
    agree(points, lambda tree: tree.sparse_distance_matrix(tree, 1, output_type="dict"))
    agree(points, lambda tree: tree.query_ball_point([0, 0], 1e7, return_sorted=True))


def test_many_dimensions(rng):
    points = rng.integers(4, size=(400, 40))
    agree(points, lambda tree: tree.query(points, 5, distance_upper_bound=8)[0])
    agree(points, lambda tree: tree.query_pairs(8))
    agree(points, lambda tree: tree.count_neighbors(tree, [8, 9], weights=np.arange(400)))


def test_the_forms_of_a_count(rng):
    for r in 0.5, [0.5], [], np.inf, [0, 0.5, 0.5, np.inf, np.inf]:
        for weights in None, np.arange(40):
            for cumulative in True, False:
                arguments = r, 2, weights, cumulative
                agree(rng.random((40, 2)), lambda tree, given=arguments: tree.count_neighbors(tree, *given))


def test_nothing_is_within_a_negative_radius():
    tree = KDTree([[0, 0], [0, 0], [1, 0]])
    assert tree.query_ball_point([0, 0], -2) == []
    assert tree.query_pairs(-2) == set()
    assert tree.query([0, 0], distance_upper_bound=-2) == (np.inf, 3)
    assert tree.count_neighbors(tree, [-np.inf, -1, 0, 1], cumulative=False).tolist() == [0, 0, 5, 4]
    assert tree.count_neighbors(tree, -1) == 0


def test_an_empty_tree():
    none, x = np.empty((0, 2)), np.ones((3, 2))
    agree(none, lambda tree: (tree.query(x, 2), tree.query_ball_point(x, 1), tree.query_pairs(1), tree.mins))
    agree(none, lambda tree: tree.count_neighbors(tree, [0, 1]))
    agree(x, lambda tree: tree.query_ball_tree(type(tree)(none), 1))


def test_a_rank_far_past_the_last_point_costs_no_memory():
    assert cKDTree([[0.0], [1.0]]).query([0.9], [1, 10**12])[1].tolist() == [1, 2]


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_powers_that_would_overflow_or_vanish(scale):
    distances, ids = cKDTree(np.array([[3, 0], [2, 0]]) * scale).query([0, 0], 2, p=8)
    assert ids.tolist() == [1, 0]
    assert_allclose(distances, [2 * scale, 3 * scale])


def test_attributes_copies_and_writes_to_the_data(rng):
    points = rng.random((50, 2))
    for name in "KDTree", "cKDTree":
        agree(points, lambda t: (t.n, t.m, t.leafsize, t.boxsize, t.mins, t.maxes, np.sort(t.indices)), name)
    tree, x = KDTree(points), points.copy()
    assert np.shares_memory(tree.data, points)
    assert not np.shares_memory(KDTree(points, copy_data=True).data, points)
    expected = tree.query(x, 3), tree.query_ball_tree(tree, 0.2), x.max(axis=0)
    points[:] = 0
    for twin in tree, copy.deepcopy(tree), pickle.loads(pickle.dumps(tree)):
        assert_same((twin.query(x, 3), twin.query_ball_tree(twin, 0.2), twin.maxes), expected)


@pytest.mark.parametrize("output", ["dok_array", "coo_array", "dok_matrix", "coo_matrix"])
@pytest.mark.parametrize("r", [0.3, 0, -1])
def test_every_kind_of_sparse_result(rng, output, r):
    points = rng.random((30, 2))
    distances = np.sqrt(squares(points, points[:20]))
    matrix = KDTree(points).sparse_distance_matrix(KDTree(points[:20]), r, output_type=output)
    assert (type(matrix), matrix.nnz) == (getattr(scipy.sparse, output), (distances <= r).sum())
    assert_array_equal(matrix.toarray(), distances * (distances <= r), strict=True)


def test_attributes_are_as_writable_as_those_of_the_installed_scipy(rng):
    ours, theirs = (kind(rng.random((9, 2)), boxsize=1) for kind in (KDTree, scipy.spatial.KDTree))
    for name in "data", "indices", "boxsize", "mins", "maxes":
        assert getattr(ours, name).flags.writeable == getattr(theirs, name).flags.writeable
    for name in "data", "n", "m", "leafsize", "boxsize", "mins":
        with pytest.raises(AttributeError):
            setattr(ours, name, 1)
    assert not hasattr(ours, "tree")


def test_frames_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.random((60, 3)) * [1, 2, 3], columns=["x", "y", "z"])
    plain, mixed = KDTree(frame.to_numpy(), boxsize=[1, 2, 3]), frame[["z", "x", "y"]]
    built = KDTree(frame, boxsize=pd.Series({"z": 3, "x": 1, "y": 2}))
    for tree in built, pickle.loads(pickle.dumps(built)), copy.copy(built):
        for x in mixed, frame.set_axis(["a", "b", "c"], axis=1), frame.to_numpy():
            assert_same(tree.query(x, 3), plain.query(frame, 3))
            assert_same(tree.query_ball_point(x, 0.5), plain.query_ball_point(frame, 0.5))
            assert_same(tree.query_ball_tree(KDTree(x), 0.5), plain.query_ball_tree(plain, 0.5))
        assert tree.query(mixed.iloc[7]) == (0, 7)
        with pytest.raises(ValueError, match="another place"):
            tree.query(mixed.rename(columns={"y": "w"}))
    tree, other = KDTree(frame), KDTree(mixed)
    assert tree.count_neighbors(other, 0) == other.count_neighbors(tree, 0) == 60
    assert tree.sparse_distance_matrix(other, 0, output_type="dict") == {(i, i): 0 for i in range(60)}


@pytest.mark.parametrize("words", DRESSES)
def test_masks_and_units_are_refused_in_every_argument(words):
    dressed, points = DRESSES[words], np.eye(3) / 2
    tree, one, each = KDTree(points), dressed(1.0), dressed(np.ones(3))
    for call in (
        lambda: KDTree(dressed(points)),
        lambda: KDTree([points[0], each]),
        lambda: KDTree(points, boxsize=each),
        lambda: tree.query(each),
        lambda: tree.query(points, dressed([1, 2])),
        lambda: tree.query(points, p=one),
        lambda: tree.query(points, distance_upper_bound=one),
        lambda: tree.query_ball_point(dressed(points), 1),
        lambda: tree.query_ball_point(points, one),
        lambda: tree.query_ball_point(points, each),
        lambda: tree.query_ball_point(points, [one] * 3),
        lambda: tree.query_ball_tree(tree, one),
        lambda: tree.query_pairs(one),
        lambda: tree.count_neighbors(tree, each),
        lambda: tree.count_neighbors(tree, 1, weights=each),
        lambda: tree.count_neighbors(tree, 1, weights=(None, each)),
        lambda: tree.sparse_distance_matrix(tree, one),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            call()
    assert tree.query(np.ma.array(points[1], mask=False)) == (0, 1)


def test_a_pickle_is_versioned_and_keeps_added_attributes():
    tree = KDTree([[1.0], [2.0]], 3)
    tree.version = "the caller's"
    twin = pickle.loads(pickle.dumps(tree))
    assert (type(twin), twin.leafsize, twin.version) == (KDTree, 3, "the caller's")
    assert b"nearwood.scipy." not in pickle.dumps(tree)
    with pytest.raises(ValueError, match="newer"):
        twin.__setstate__(tree.__getstate__() | {"version": 99})


def test_more_pairs_than_memory_holds_are_counted_but_not_listed(rng):
    n = max(70_000, isqrt(psutil.virtual_memory().total // 4))
    tree = KDTree(rng.random((n, 2)))
    assert tree.count_neighbors(tree, 2) == n * n
    assert tree.count_neighbors(tree, 2, weights=np.full(n, 2)) == 4 * n * n
    for listing in tree.query_ball_tree, tree.sparse_distance_matrix:
        with pytest.raises(ValueError, match="count_neighbors"):
            listing(tree, 2)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, "shape", lambda tree: KDTree([1, 2])),
        (ValueError, "finite", lambda tree: KDTree([[1, np.nan]])),
        (ValueError, "leafsize", lambda tree: KDTree([[1]], 0)),
        (ValueError, "boxsize", lambda tree: KDTree([[1]], boxsize=1)),
        (ValueError, "boxsize", lambda tree: KDTree([[-0.5]], boxsize=1)),
        (TypeError, "complex", lambda tree: tree.query([1j, 0])),
        (ValueError, "length 2", lambda tree: tree.query([0, 0, 0])),
        (ValueError, "finite", lambda tree: tree.query([0, np.inf])),
        (ValueError, "finite", lambda tree: tree.query_ball_point([0, np.nan], 1)),
        (ValueError, "k must", lambda tree: tree.query([0, 0], 0)),
        (ValueError, "k must", lambda tree: tree.query([0, 0], [1, 0])),
        (ValueError, "k must", lambda tree: tree.query([0, 0], 2.5)),
        (ValueError, "p must", lambda tree: tree.query([0, 0], p=0.5)),
        (ValueError, "workers", lambda tree: tree.query([0, 0], workers=0)),
        (ValueError, "output_type", lambda tree: tree.query_pairs(1, output_type="list")),
        (ValueError, "output_type", lambda tree: tree.sparse_distance_matrix(tree, 1, output_type="csr")),
        (TypeError, "other", lambda tree: tree.query_ball_tree(tree.data, 1)),
        (ValueError, "dimension", lambda tree: tree.count_neighbors(KDTree([[1]]), 1)),
        (ValueError, "decreasing", lambda tree: tree.count_neighbors(tree, [2, 1], cumulative=False)),
        (ValueError, "weights", lambda tree: tree.count_neighbors(tree, 1, weights=np.ones(2))),
        (ValueError, "tuple", lambda tree: tree.count_neighbors(KDTree(tree.data), 1, weights=np.ones(3))),
    ],
)
def test_bad_arguments(error, words, call):
    with pytest.raises(error, match=words):
        call(KDTree(np.ones((3, 2))))
