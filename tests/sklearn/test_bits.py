"""Booleans under Hamming and Jaccard run on the tree, and any other value goes to scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster, neighbors

import nearwood.sklearn as ours
from tests.jobs.test_hierarchy import by_first_row
from tests.sklearn.test_clusters import assert_same_dbscan, both

each_width = pytest.mark.parametrize("columns", [7, 49, 300])
each_metric = pytest.mark.parametrize("metric", ["hamming", "jaccard"])


def flags(rng, count, columns):
    """Five patterns, with a tenth of the bits turned."""
    patterns = np.random.default_rng(1).random((5, columns)) < 0.5
    return patterns[rng.integers(5, size=count)] ^ (rng.random((count, columns)) < 0.1)


def radii_among(distances):
    return np.quantile(distances, [0.02, 0.1, 0.3], method="lower")


@each_metric
@each_width
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_searches_as_brute_force(rng, columns, dtype, metric):
    points, queries = np.split(flags(rng, 230, columns).astype(dtype), [200])
    points[7] = queries[7] = 0
    expected = cdist(queries, points, metric)
    model = ours.NearestNeighbors(metric=metric).fit(points[:50]).partial_fit(points[50:])
    model = pickle.loads(pickle.dumps(model))
    assert model._index is not None
    distances, rows = model.kneighbors(queries)
    assert_array_equal(rows, expected.argsort(kind="stable")[:, :5])
    assert_array_equal(distances, np.sort(expected)[:, :5])
    for radius in radii_among(expected):
        assert_array_equal(model.radius_neighbors_graph(queries, radius).toarray(), expected <= radius)
        graph = model.radius_neighbors_graph(queries, radius, "distance")
        assert_array_equal(graph.toarray(), expected * (expected <= radius))


@each_metric
@each_width
@pytest.mark.parametrize("top", [1, 2], ids=["bits", "a query with other values"])
def test_the_ball_tree_answers_as_brute_force(rng, columns, top, metric):
    points, queries = np.split(flags(rng, 230, columns).astype(int), [200])
    queries[3, 3] = top
    # Under Jaccard, scikit-learn takes any value but 0 as true. SciPy does so only from 1.15 on.
    as_read = queries != 0 if metric == "jaccard" else queries
    tree, expected = ours.BallTree(points, metric=metric), cdist(as_read, points, metric)
    radii = radii_among(expected) + 1e-9 * (top == 2)  # scikit-learn's tree loses rows exactly on a radius
    assert_array_equal(tree.query(queries, 4)[0], np.sort(expected)[:, :4])
    assert_array_equal(
        tree.query_radius(queries, radii[1], count_only=True), (expected <= radii[1]).sum(axis=1)
    )
    assert_array_equal(tree.two_point_correlation(queries, radii), [(expected <= r).sum() for r in radii])
    for kernel, heights in ("tophat", expected < radii[2]), ("exponential", np.exp(-expected / radii[2])):
        peak = neighbors.KDTree(points[:1]).kernel_density(points[:1], radii[2], kernel, return_log=True)
        logs = tree.kernel_density(queries, radii[2], kernel, return_log=True)
        assert_allclose(np.exp(logs - peak), heights.sum(axis=1), atol=1e-9)
    assert tree._has_nodes == (top == 2)


def test_other_values_may_come_at_any_time(rng):
    points, others = flags(rng, 60, 9), rng.integers(3, size=(20, 9))
    model = ours.KNeighborsRegressor(metric="hamming").fit(points, np.ones(60))
    assert_array_equal(model.kneighbors(others)[0], np.sort(cdist(others, points, "hamming"))[:, :5])
    assert_array_equal(model.predict(others.tolist()), 1)
    expected = cdist(others, np.vstack([points, others]), "hamming")
    assert_array_equal(model.partial_fit(others, np.ones(20)).kneighbors(others)[0], np.sort(expected)[:, :5])


@each_metric
@each_width
def test_clusters_are_scikit_learns(rng, columns, metric):
    points = flags(rng, 300, columns)
    for eps in np.maximum(radii_among(cdist(points, points, metric)), 0.01):
        assert_same_dbscan(*both("DBSCAN", points, eps=eps, metric=metric, algorithm="brute"))
    mine, theirs = both("HDBSCAN", points, metric=metric, copy=True)
    heights = np.sort(theirs._single_linkage_tree_["value"])
    assert_array_equal(mine._single_linkage_tree_["value"], heights)
    cut = heights[200] + 1e-9
    assert by_first_row(mine.dbscan_clustering(cut)) == by_first_row(theirs.dbscan_clustering(cut))
    numbers = points * rng.integers(1, 3, size=points.shape)
    assert_same_dbscan(*(module.DBSCAN(0.3, metric="hamming").fit(numbers) for module in (ours, cluster)))
