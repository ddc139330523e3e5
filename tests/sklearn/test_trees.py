"""KDTree, BallTree and KernelDensity against brute force."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

import nearwood.sklearn as ours
from tests.released.test_released import globals_in

SETTINGS = [
    ("KDTree", {}),
    ("KDTree", {"metric": "p", "p": 3}),
    ("KDTree", {"metric": "infinity"}),
    ("BallTree", {"metric": "l1"}),
    ("BallTree", {"metric": "minkowski", "p": 1.5, "w": np.array([1.0, 3])}),
    ("BallTree", {"metric": "mahalanobis", "V": np.array([[2.0, 1], [1, 3]])}),
    ("BallTree", {"metric": "haversine"}),
    ("BallTree", {"metric": "canberra"}),  # which scikit-learn searches
]
HEIGHTS = {
    "gaussian": lambda x: np.exp(-x * x / 2),
    "tophat": lambda x: 1.0 * (x < 1),
    "epanechnikov": lambda x: np.maximum(1 - x * x, 0),
    "exponential": lambda x: np.exp(-x),
    "linear": lambda x: np.maximum(1 - x, 0),
    "cosine": lambda x: np.cos(np.pi * x / 2) * (x < 1),
}
each_setting = pytest.mark.parametrize(("name", "options"), SETTINGS)


def distances_under(options, queries, points):
    return DistanceMetric.get_metric(**{"metric": "euclidean"} | options).pairwise(queries, points)


@each_setting
def test_searches_as_brute_force(rng, name, options):
    points, queries = np.split(rng.random((330, 2)), [300])
    tree, expected = getattr(ours, name)(points, **options), distances_under(options, queries, points)
    assert (tree._index is None) == (options.get("metric") == "canberra")
    distances, rows = tree.query(queries, 4)
    assert_array_equal(rows, expected.argsort()[:, :4], strict=True)
    assert_allclose(distances, np.sort(expected)[:, :4])
    assert_array_equal(tree.query(queries.tolist(), return_distance=False), rows[:, :1])
    for radius in 0.2, [0.2], rng.random(30) / 3:
        inside = expected <= np.reshape(radius, (-1, 1))
        assert_array_equal(
            tree.query_radius(queries, radius, count_only=True), inside.sum(axis=1), strict=True
        )
        ranked = tree.query_radius(queries, radius, return_distance=True, sort_results=True)
        for query, rows in enumerate(tree.query_radius(queries, radius)):
            assert_array_equal(np.sort(rows), np.flatnonzero(inside[query]))
            assert_array_equal(ranked[0][query], expected[query].argsort()[: len(rows)])
            assert_allclose(ranked[1][query], np.sort(expected[query])[: len(rows)])
    radii = [0.3, -1, 0, 0.1, np.inf, 0.1]
    assert_array_equal(tree.two_point_correlation(queries, radii), [(expected <= r).sum() for r in radii])


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize("shape", [(60, 3), (400, 40)])
def test_pairs_are_counted_by_their_reported_distance(rng, dtype, shape):
    points, radii = rng.integers(4, size=shape).astype(dtype), np.sqrt(np.arange(4 * shape[1]))
    expected = [(distances_under({}, points, points) <= radius).sum() for radius in radii]
    assert_array_equal(ours.KDTree(points).two_point_correlation(points, radii), expected)


@each_setting
@pytest.mark.parametrize("kernel", HEIGHTS)
def test_densities_are_sums_of_scikit_learns_kernels(rng, name, options, kernel):
    points, queries = np.split(rng.random((130, 2)), [100])
    weights = rng.random(100) if kernel in ("gaussian", "linear") else None
    peak = neighbors.KDTree([[0, 0]]).kernel_density([[0, 0]], 0.3, kernel)
    heights = peak * HEIGHTS[kernel](distances_under(options, queries, points) / 0.3)
    tree = getattr(ours, name)(points, sample_weight=weights, **options)
    sums = heights.sum(axis=1) if weights is None else heights @ weights
    assert_allclose(tree.kernel_density(queries, 0.3, kernel), sums, atol=1e-6 * (tree._index is None))
    parameters = {key: value for key, value in options.items() if key != "metric"}
    model = ours.KernelDensity(
        bandwidth=0.3, kernel=kernel, metric=options.get("metric", "euclidean"), metric_params=parameters
    ).fit(points, sample_weight=weights)
    assert type(model.tree_) is type(tree) or name == "BallTree"
    assert_allclose(np.exp(model.score_samples(queries)), sums / tree.sum_weight, atol=1e-12)


def test_a_far_row_has_a_finite_log_density():
    model = ours.KernelDensity(bandwidth=0.1).fit([[0.0], [1.0]])
    assert_allclose(
        model.score_samples([[1001.0]]), -0.5e8 - np.log(2 * 0.1 * np.sqrt(2 * np.pi)), rtol=1e-13
    )


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_samples_are_scikit_learns(rng, rule):
    points, weights = rng.random((50, 3)), rng.random(50)
    mine, theirs = (
        module.KernelDensity(bandwidth=rule).fit(points, sample_weight=weights)
        for module in (ours, neighbors)
    )
    assert_array_equal(mine.sample(9, random_state=0), theirs.sample(9, random_state=0))


@each_setting
def test_a_pickle_names_only_the_class_and_holds_a_copy_of_the_rows(rng, name, options):
    points, queries = rng.random((2, 50, 2))
    tree = getattr(ours, name)(points, sample_weight=np.arange(1, 51), **options)
    expected, points[:] = (tree.query(queries, 3), tree.kernel_density(queries, 1)), 0
    again, named = globals_in(pickle.dumps(tree))
    assert {pair for pair in named if not pair[0].startswith("numpy")} == {("nearwood.sklearn", name)}
    for twin in again, copy.copy(tree), copy.deepcopy(tree):
        assert_equal((twin.query(queries, 3), twin.kernel_density(queries, 1)), expected)
    with pytest.raises(ValueError, match="newer nearwood"):
        again.__setstate__(tree.__getstate__() | {"version": 99})


@pytest.mark.parametrize("name", ["KDTree", "BallTree"])
def test_the_attributes_are_scikit_learns(rng, name):
    points = rng.random((200, 3))
    mine, theirs = (getattr(module, name)(points, leaf_size=9) for module in (ours, neighbors))
    assert (mine.valid_metrics, mine.sample_weight, mine.sum_weight) == (theirs.valid_metrics, None, 200)
    for attribute in "data", "idx_array", "node_bounds":
        assert_array_equal(getattr(mine, attribute), getattr(theirs, attribute))
    assert_equal(mine.get_arrays(), theirs.get_arrays())
    for module in ours, neighbors:
        assert_allclose(module.NearestNeighbors().fit(mine).kneighbors(points), theirs.query(points, 5))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda tree: tree.query([[0, 0]], 4), "k must be"),
        (lambda tree: tree.query([0, 0]), "2D array"),
        (lambda tree: tree.query(np.zeros((1, 3))), "dimension"),
        (lambda tree: tree.query(np.array([[0, np.nan]])), "(?i)nan"),
        (lambda tree: tree.query(np.ma.masked_equal([[0.0, 1]], 1)), "masked"),
        (lambda tree: tree.query(pd.DataFrame({"b": [0], "a": [1]})), "order"),
        (lambda tree: tree.query_radius([[0, 0]], [1, 2]), "one for each"),
        (lambda tree: tree.query_radius([[0, 0]], 1, sort_results=True), "return_distance"),
        (lambda tree: tree.query_radius([[0, 0]], 1, True, True), "count_only"),
        (lambda tree: tree.kernel_density([[0, 0]], 1, "box"), "kernel"),
        (lambda tree: tree.two_point_correlation([[0, 0]], [np.nan]), "NaN"),
        (lambda tree: ours.KDTree([[0, 0]], leaf_size=0), "leaf_size"),
        (lambda tree: ours.KDTree([[0, 0]], metric="haversine"), "not valid"),
        (lambda tree: ours.KDTree([[0, 0]], sample_weight=[1, 2]), "sample_weight"),
        (lambda tree: ours.BallTree([[51.5, 0]], metric="haversine"), "radians"),
        (lambda tree: ours.BallTree(pd.DataFrame({"lon": [0], "lat": [1]}), metric="haversine"), "latitude"),
    ],
)
def test_bad_arguments_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(ours.KDTree(pd.DataFrame({"a": [0.0, 1, 2], "b": [3.0, 4, 5]})))


@pytest.mark.parametrize("options", [{}, {"metric": "seuclidean", "V": np.array([1 / 9, 1])}])
def test_a_point_on_the_rim_of_a_flat_kernel_is_outside(rng, options):
    points = rng.integers(9, size=(100, 2))
    counts = (distances_under(options, points, points).round(9) < 5).sum(axis=1)
    density = ours.BallTree(points, **options).kernel_density(points, 5, "tophat")
    assert_allclose(density * 25 * np.pi, counts)


def test_every_public_name_of_scikit_learn_imports():
    assert all(hasattr(ours, name) for name in neighbors.__all__)
