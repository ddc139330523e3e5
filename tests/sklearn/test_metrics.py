"""The metrics that are a change of coordinates, in every drop-in, against SciPy's formulas."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors

import nearwood.sklearn as ours

MIXING = np.random.default_rng(1).standard_normal((4, 4))
COVARIANCE = MIXING @ MIXING.T
WEIGHTS = np.array([0.5, 3, 0, 7])
METRICS = {
    "mahalanobis": ("mahalanobis", {"VI": np.linalg.inv(COVARIANCE)}),
    "mahalanobis by V": ("mahalanobis", {"V": COVARIANCE}),
    "singular": ("mahalanobis", {"VI": MIXING[:, :3] @ MIXING[:, :3].T}),
    "asymmetric": ("mahalanobis", {"VI": np.triu(2 * COVARIANCE, 1) + np.diag(COVARIANCE.diagonal())}),
    "seuclidean": ("seuclidean", {"V": WEIGHTS + 0.1}),
    "sqeuclidean": ("sqeuclidean", {}),
    "correlation": ("correlation", {}),
    **{f"weighted {p}": ("minkowski", {"p": p, "w": WEIGHTS}) for p in (1, 2, 3, 2.5)},
}


def distances_under(case, queries, points):
    metric, parameters = METRICS[case]
    if case == "mahalanobis by V":
        parameters = {"VI": np.linalg.inv(COVARIANCE)}
    return cdist(queries, points, metric, **parameters)


def search_under(case):
    metric, parameters = METRICS[case]
    return ours.NearestNeighbors(metric=metric, p=None, metric_params=parameters)


@pytest.mark.parametrize("case", METRICS)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_searches_as_brute_force(rng, case, offset):
    points, queries = np.split(rng.standard_normal((230, 4)) + offset, [200])
    expected = distances_under(case, queries - offset, points - offset)
    order, radius = expected.argsort(), np.quantile(expected, 0.05)
    model = search_under(case).fit(points[:50]).partial_fit(points[50:])
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each._index is not None
        distances, rows = each.kneighbors(queries)
        assert_array_equal(rows, order[:, :5])
        assert_allclose(distances, np.sort(expected)[:, :5], rtol=1e-9)
        assert_allclose(
            each.radius_neighbors_graph(queries, radius, "distance").toarray(),
            expected * (expected <= radius),
        )
        assert_array_equal(each.radius_neighbors_graph(queries, radius).toarray(), expected <= radius)


@pytest.mark.parametrize("case", METRICS)
def test_a_row_is_at_zero_from_its_copy_in_any_batch(rng, case):
    points = rng.standard_normal((100, 4)).astype(np.float32)
    model = search_under(case).fit(points)
    for rows in slice(None), slice(7, 8), slice(3, 20):
        assert not model.kneighbors(np.asfortranarray(points[rows], np.float64), 1)[0].any()


@pytest.mark.parametrize(
    ("metric", "parameters", "radius"),
    [
        ("minkowski", {"w": np.array([1.0, 3, 5]), "p": 2}, 3),
        ("seuclidean", {"V": np.array([9.0, 9, 36])}, 1),
        ("mahalanobis", {"VI": np.array([[2.0, 1, 0], [1, 2, 0], [0, 0, 2]])}, 2),
        ("sqeuclidean", {}, 3),
    ],
)
def test_rows_exactly_on_the_radius_are_inside(rng, metric, parameters, radius):
    points = rng.integers(8, size=(300, 3))
    expected = cdist(points, points, metric, **parameters).round(9)
    model = ours.NearestNeighbors(metric=metric, p=None, metric_params=parameters).fit(points)
    graph = model.radius_neighbors_graph(points, radius, "distance")
    assert (expected == radius).any() and graph.max() == radius
    assert_array_equal(model.radius_neighbors_graph(points, radius).toarray(), expected <= radius)


def test_whole_squared_distances_stay_whole(rng):
    points = rng.integers(1000, size=(50, 3))
    distances, _ = ours.NearestNeighbors(metric="sqeuclidean").fit(points).kneighbors(points, 50)
    assert_array_equal(distances, np.sort(cdist(points, points, "sqeuclidean")))


def test_columns_in_very_different_units_and_one_wild_row(rng):
    points = rng.standard_normal((200, 4)) @ MIXING * (units := np.array([1e-9, 1, 1e3, 1e9]))
    inverse = np.linalg.inv(np.cov((points / units).T)) / np.outer(units, units)
    points[0] = -9.97e36
    model = ours.NearestNeighbors(metric="mahalanobis", metric_params={"VI": inverse}).fit(points)
    expected = np.sort(cdist(points[1:], points, "mahalanobis", VI=inverse))[:, :5]
    assert_allclose(model.kneighbors(points[1:])[0], expected, rtol=1e-9)


def test_a_constant_row_is_uncorrelated_with_every_row():
    model = ours.NearestNeighbors(n_neighbors=2, metric="correlation").fit([[0.1] * 3, [1, 2, 4], [8, 4, 2]])
    distances, rows = model.kneighbors([[2, 4, 8], [0.7] * 3])
    assert (distances.tolist(), rows.tolist()) == ([[0, 1], [1, 1]], [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "seuclidean", "metric_params": {"V": np.ones(3)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(3)}},
        {"metric_params": {"w": -WEIGHTS}},
        {"metric_params": {"w": WEIGHTS}, "algorithm": "kd_tree"},
        {"metric": "correlation", "algorithm": "ball_tree"},
    ],
)
def test_what_scikit_learn_refuses_is_refused(rng, options):
    for module in neighbors, ours:
        with pytest.raises(ValueError):
            module.NearestNeighbors(**options).fit(rng.random((30, 4)))
