"""DBSCAN and HDBSCAN against scikit-learn's. `upstream.py` also runs scikit-learn's own tests on them."""

import inspect
import pickle
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform
from sklearn import cluster
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.utils.estimator_checks import check_estimator

import nearwood.sklearn as ours
from tests.jobs.test_hierarchy import by_first_row
from tests.released.test_released import globals_in

pytestmark = pytest.mark.filterwarnings("ignore:The default value of `copy`")

METRICS = [
    ("euclidean", {}),
    ("l1", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.5, "w": np.array([1.0, 3])}),
    ("sqeuclidean", {}),
    ("seuclidean", {"V": np.array([2.0, 5])}),
    ("mahalanobis", {"VI": np.array([[2.0, 1], [1, 3]])}),
    ("haversine", {}),
    ("cosine", {}),
]
each_metric = pytest.mark.parametrize(("metric", "parameters"), METRICS)
each_class = pytest.mark.parametrize("name", ["DBSCAN", "HDBSCAN"])


def clumps(count=300, columns=2, seed=0):
    return make_blobs(count, columns, centers=6, cluster_std=0.06, center_box=(-1, 1), random_state=seed)[0]


def both(name, X, fit=None, **options):
    """Ours must do without scikit-learn's fit."""
    with mock.patch.object(getattr(cluster, name), "fit", side_effect=AssertionError):
        mine = getattr(ours, name)(**options).fit(X, **fit or {})
    return mine, getattr(cluster, name)(**options).fit(X, **fit or {})


def assert_same_dbscan(mine, theirs):
    for name in "labels_", "core_sample_indices_", "components_":
        assert_array_equal(getattr(mine, name), getattr(theirs, name), strict=True)


@pytest.mark.parametrize("name", ["DBSCAN", "HDBSCAN", "dbscan"])
def test_has_scikit_learns_parameters(name):
    mine, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (ours, cluster)
    )
    assert mine == theirs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["DBSCAN", "HDBSCAN", "KernelDensity"])
def test_passes_the_estimator_checks(name):
    check_estimator(getattr(ours, name)(), on_skip=None)


@each_metric
@pytest.mark.parametrize("weighted", [False, True])
def test_dbscan_gives_scikit_learns_labels(rng, metric, parameters, weighted):
    points, fit = clumps(), {"sample_weight": rng.uniform(-0.3, 2, 300)} if weighted else {}
    eps = np.quantile(pairwise_distances(points, metric=metric, **parameters), 0.02) * 1.0001
    mine, theirs = both("DBSCAN", points, fit, eps=eps, metric=metric, metric_params=parameters)
    assert_same_dbscan(mine, theirs)
    assert 0 < len(mine.components_) < np.count_nonzero(mine.labels_ >= 0) < 300


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize(("columns", "eps", "min_samples"), [(2, 3.5, 1), (2, 0.5, 999), (60, 62.5, 4)])
def test_dbscan_on_other_types_and_sizes(dtype, columns, eps, min_samples):
    points = (100 * clumps(400, columns)).astype(dtype)
    assert_same_dbscan(*both("DBSCAN", points, eps=eps, min_samples=min_samples, algorithm="kd_tree"))


@pytest.mark.parametrize("eps", [0.2, 0.3, 0.4, 0.5, 0.6, 0.7])
@pytest.mark.parametrize("min_samples", [2, 5, 12, 20])
def test_rounded_rows_fall_on_scikit_learns_side_of_eps(eps, min_samples):
    assert_same_dbscan(*both("DBSCAN", load_iris().data, eps=eps, min_samples=min_samples))


def test_the_dbscan_function(rng):
    options = {"eps": 0.05, "p": 1, "min_samples": 4, "sample_weight": rng.integers(3, size=300)}
    for mine, theirs in zip(
        ours.dbscan(clumps(), **options), cluster.dbscan(clumps(), **options), strict=True
    ):
        assert_array_equal(mine, theirs, strict=True)


@each_metric
def test_hdbscan_without_ties_is_scikit_learns(metric, parameters):
    options = {"min_cluster_size": 9, "min_samples": 1, "store_centers": "both", "algorithm": "brute"}
    mine, theirs = both("HDBSCAN", clumps(), metric=metric, metric_params=parameters, **options)
    assert_array_equal(mine.labels_, by_first_row(theirs.labels_), strict=True)
    assert_allclose(mine.probabilities_, theirs.probabilities_, atol=1e-5)
    order = list(dict.fromkeys(theirs.labels_[theirs.labels_ >= 0]))
    assert_allclose(mine.centroids_, theirs.centroids_[order], atol=1e-6)
    assert_array_equal(mine.medoids_, theirs.medoids_[order])


@pytest.mark.parametrize(("columns", "size"), [(2, 25), (5, 10), (40, 5)])
def test_hdbscan_agrees_with_scikit_learn_up_to_ties(columns, size):
    mine, theirs = both("HDBSCAN", clumps(1500, columns, seed=1), min_cluster_size=size)
    assert adjusted_rand_score(mine.labels_, theirs.labels_) >= 0.99
    heights = np.sort(theirs._single_linkage_tree_["value"])
    assert_allclose(mine._single_linkage_tree_["value"], heights)
    for cut in heights[[300, 1000, 1450]] * 1.00001:
        assert by_first_row(mine.dbscan_clustering(cut)) == by_first_row(theirs.dbscan_clustering(cut))


def test_rows_that_are_not_finite_take_no_part():
    points, odd = clumps(), [0, 7, 8, 299]
    expected = ours.HDBSCAN(store_centers="both").fit(np.delete(points, odd, axis=0))
    points[odd] = [[np.nan, 0], [0, np.inf], [np.inf, np.nan], [np.inf, -np.inf]]
    model = ours.HDBSCAN(store_centers="both").fit(points)
    cut = model.dbscan_clustering(0.05)
    assert model.labels_[odd].tolist() == cut[odd].tolist() == [-3, -2, -3, -2]
    assert_array_equal(model.probabilities_[odd], [np.nan, 0, np.nan, 0])
    assert_array_equal(np.delete(model.labels_, odd), expected.labels_)
    assert by_first_row(np.delete(cut, odd)) == by_first_row(expected.dbscan_clustering(0.05))
    assert_array_equal([model.centroids_, model.medoids_], [expected.centroids_, expected.medoids_])


def test_identical_rows_get_one_label(rng):
    tables = [np.array([[1.0], [3], [0], [3], [-0.0], [2]]), *rng.integers(-3, 4, (30, 25, 2))]
    for rows, metric in product(tables, ["euclidean", "cosine"]):
        model = ours.HDBSCAN(2, min_samples=5, metric=metric).fit(rows)
        firsts = (rows[:, None] == rows).all(axis=2).argmax(axis=1)
        assert_array_equal(model.labels_, model.labels_[firsts])
        assert_array_equal(model.probabilities_, model.probabilities_[firsts])


@pytest.mark.parametrize(("longitude", "west"), [(179.9, -180), (359.9, 0), (0.1, 0)])
def test_the_centroid_of_places_across_the_seam(rng, longitude, west):
    places = np.vstack([rng.normal([-17, longitude], 0.3, (200, 2)), rng.normal([40, 90], 0.3, (200, 2))])
    places[:, 1] = (places[:, 1] - west) % 360 + west
    model = ours.HDBSCAN(50, metric="haversine", store_centers="centroid").fit(np.radians(places))
    assert_allclose(np.degrees(model.centroids_), [[-17, longitude], [40, 90]], atol=0.07)


def test_noise_alone_has_no_centres():
    model = ours.HDBSCAN(200, 2, store_centers="both").fit(clumps())
    assert (model.labels_.max(), model.centroids_.shape, model.medoids_.shape) == (-1, (0, 2), (0, 2))


@each_class
@pytest.mark.parametrize("kind", ["sparse", "precomputed", "canberra", "callable", "alpha"])
def test_what_the_tree_cannot_do_goes_to_scikit_learn(name, kind):
    points = clumps(80)
    X, options = {
        "sparse": (sparse.csr_array(points), {}),
        "precomputed": (pairwise_distances(points), {"metric": "precomputed"}),
        "canberra": (points, {"metric": "canberra"}),
        "callable": (points, {"metric": lambda a, b: abs(a - b).sum()}),
        "alpha": (points, {"alpha": 1.5} if name == "HDBSCAN" else {"metric": "minkowski", "p": 0.5}),
    }[kind]
    mine, theirs = (getattr(module, name)(**options).fit_predict(X.copy()) for module in (ours, cluster))
    assert_array_equal(mine, by_first_row(theirs) if name == "HDBSCAN" else theirs)


def test_labels_and_centres_are_the_same_whoever_clusters():
    options = {"min_cluster_size": 9, "min_samples": 1, "store_centers": "both"}
    mine, theirs = (ours.HDBSCAN(alpha=alpha, **options).fit(clumps()) for alpha in (1, 1 + 1e-12))
    assert_array_equal(mine.labels_, theirs.labels_)
    assert_allclose([mine.centroids_, mine.medoids_], [theirs.centroids_, theirs.medoids_])


@each_class
def test_a_pickle_names_only_the_class_and_numpy(name):
    model = getattr(ours, name)().fit(pd.DataFrame(clumps(), columns=["a", "b"]))
    again, named = globals_in(pickle.dumps(model))
    assert {pair for pair in named if not pair[0].startswith("numpy")} == {("nearwood.sklearn", name)}
    assert_array_equal(again.labels_, model.labels_)
    assert again.feature_names_in_.tolist() == ["a", "b"]
    if name == "HDBSCAN":
        assert_array_equal(again.dbscan_clustering(0.05), model.dbscan_clustering(0.05))


@each_class
@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        (np.ma.masked_less(clumps(), 0), {}, "masked"),
        (clumps() * 90, {"metric": "haversine"}, "radians"),
        (pd.DataFrame(clumps(), columns=["lon", "lat"]), {"metric": "haversine"}, "latitude"),
        (clumps(), {"metric": "cosine", "algorithm": "kd_tree"}, "cosine"),
        (clumps(), {"min_samples": 0}, "min_samples"),
        (np.array([[0], [1], [None]] * 3, "m8[s]"), {}, "NaT"),
        (pd.DataFrame({"at": pd.to_datetime(["2020-01-01", None] * 5)}), {}, "NaT"),
        (clumps() * 1e200, {}, "range"),
    ],
)
def test_a_refused_fit_changes_nothing(name, X, options, cause):
    model = getattr(ours, name)().fit(clumps(50, 3))
    labels = model.labels_
    with pytest.raises(ValueError, match=cause):
        model.set_params(**options).fit(X)
    assert model.labels_ is labels and model.n_features_in_ == 3


def with_zero_vectors(rng, rows, zeros):
    points = rng.standard_normal((rows, 3))
    points[rng.choice(rows, zeros, replace=False)] = 0
    return points


@pytest.mark.parametrize("zeros", [1, 10, 80])
@pytest.mark.parametrize("min_samples", [1, 3])
def test_dbscan_keeps_rows_of_zeros_on_the_tree(rng, zeros, min_samples):
    points, options = with_zero_vectors(rng, 80, zeros), {"min_samples": min_samples, "metric": "cosine"}
    for weights in None, rng.integers(4, size=80):
        assert_same_dbscan(*both("DBSCAN", points, {"sample_weight": weights}, eps=0.04, **options))
    assert not ours.DBSCAN(1, **options).fit_predict(points).any()  # a zero vector then links all rows


@pytest.mark.parametrize(("rows", "zeros", "min_samples"), [(80, 1, 4), (80, 20, 4), (6, 2, 1), (30, 2, 18)])
def test_hdbscan_keeps_rows_of_zeros_on_the_tree(rng, rows, zeros, min_samples):
    points = with_zero_vectors(rng, rows, zeros)
    distances = pairwise_distances(points, metric="cosine")
    cores = np.sort(distances)[:, min_samples - 1]
    expected = linkage(squareform(np.maximum(distances, np.maximum.outer(cores, cores)), checks=False))
    model, _ = both("HDBSCAN", points, min_samples=min_samples, metric="cosine")
    assert_allclose(cophenet(np.array(model._single_linkage_tree_.tolist())), cophenet(expected), atol=1e-12)
    assert (model.labels_[~points.any(axis=1)] == -1).all()


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (sparse.csr_array, {}),
        (np.array, {"metric": "canberra"}),
        (pairwise_distances, {"metric": "precomputed"}),
    ],
)
def test_identical_rows_get_one_label_where_scikit_learn_clusters(rng, form, options):
    for points in rng.integers(1, 6, (20, 12, 1)).astype(float):
        model = ours.HDBSCAN(2, min_samples=5, copy=True, **options).fit(form(points))
        outcomes = set(zip(points[:, 0], model.labels_, model.probabilities_, strict=True))
        assert len(outcomes) == len(np.unique(points))
        assert_array_equal(model.labels_, by_first_row(model.labels_))
