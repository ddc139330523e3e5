"""The drop-ins against scikit-learn itself. `upstream.py` also runs scikit-learn's own tests on them."""

import copy
import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nearwood.sklearn as ours
from nearwood._learn.votes.rules import majority
from tests.sklearn.models import DROP_INS

NAMES = [*DROP_INS, "LocalOutlierFactor", "kneighbors_graph", "radius_neighbors_graph"]
ESTIMATORS = [name for name in NAMES if name[0].isupper()]
PREDICTORS = [name for name in NAMES if name.endswith(("Classifier", "Regressor"))]


def both(name, **options):
    return getattr(ours, name)(**options), getattr(neighbors, name)(**options)


def targets_for(name, rng, shape):
    return rng.random(shape) if name.endswith("Regressor") else rng.choice(["pear", "apple", "fig"], shape)


def assert_same_predictions(model, expected, queries):
    if hasattr(model, "predict_proba"):
        assert_array_equal(model.predict(queries), expected.predict(queries))
        assert_allclose(model.predict_proba(queries), expected.predict_proba(queries))
    else:
        assert_allclose(model.predict(queries), expected.predict(queries), strict=True)


def assert_same_rows(ragged, expected):
    assert (ragged.dtype, ragged.shape) == (expected.dtype, expected.shape)
    for row, expected_row in zip(ragged, expected, strict=True):
        assert_allclose(row, expected_row, atol=1e-12, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_has_scikit_learns_parameters_and_device(name):
    mine, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (ours, neighbors)
    )
    assert mine == [*theirs, ("device", inspect.Parameter.KEYWORD_ONLY, "cpu")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_passes_the_estimator_checks(name):
    check_estimator(getattr(ours, name)(), on_skip=None)


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.parametrize(
    ("options", "outputs"),
    [
        ({}, ()),
        ({"metric": "l2", "n_jobs": -2, "algorithm": "ball_tree"}, (2,)),
        ({"weights": "distance"}, (3,)),
        ({"weights": lambda distances: 1 / (1 + distances)}, ()),
        ({"weights": "distance", "metric": "canberra"}, ()),
    ],
)
def test_predicts_as_scikit_learn(rng, name, options, outputs):
    points, targets = rng.random((300, 3)) + 1, targets_for(name, rng, (300, *outputs))
    models = [model.fit(points, targets) for model in both(name, **options)]
    for queries in np.vstack([rng.random((40, 3)) + 1, points[:5]]), points[:1] + 0.01, None:
        assert_same_predictions(*models, queries)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "haversine"])
def test_searches_as_scikit_learn(rng, metric):
    points = rng.uniform(-7, 7, (200, 2))  # as angles, many are past a pole
    mine, theirs = (model.fit(points) for model in both("NearestNeighbors", metric=metric, algorithm="brute"))
    assert mine._index is not None
    for queries in rng.uniform(-7, 7, (30, 2)), None:
        assert_allclose(mine.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
        for ranked in True, False:
            found, expected = (model.radius_neighbors(queries, 0.5, True, ranked) for model in (mine, theirs))
            assert_same_rows(found[0], expected[0])
            assert_same_rows(found[1], expected[1])


def test_a_reported_angle_is_within_itself_as_a_radius(rng):
    points, queries = rng.uniform(-1.5, 1.5, (2, 200, 2))
    model = ours.NearestNeighbors(metric="haversine").fit(points)
    fifth = model.kneighbors(queries)[0][:, -1]
    for radii, count in (fifth, 5), (np.nextafter(fifth, 0), 4):
        assert set(map(len, model.radius_neighbors(queries, radii, return_distance=False))) == {count}


@pytest.mark.parametrize(("name", "size"), [("kneighbors_graph", 3), ("radius_neighbors_graph", 0.3)])
@pytest.mark.parametrize("options", [{}, {"mode": "distance"}, {"include_self": True}])
def test_graphs_are_scikit_learns(rng, name, size, options):
    points = rng.random((50, 2))
    mine, theirs = (getattr(module, name)(points, size, **options) for module in (ours, neighbors))
    assert type(mine) is type(theirs)
    assert_allclose(mine.toarray(), theirs.toarray())


def test_identical_rows_find_the_earliest_other_one():
    assert ours.NearestNeighbors(n_neighbors=1).fit(np.ones((3, 2))).kneighbors()[1].tolist() == [
        [1],
        [0],
        [0],
    ]


def test_cosine_distances_stay_in_range_and_zero_vectors_are_at_one():
    model = ours.NearestNeighbors(n_neighbors=2, metric="cosine").fit([[2.0, 4, 4], [-1, -2, -2]])
    same, opposite = model.kneighbors([[1.0, 2, 2]])[0][0]
    assert same == 0 and 2 - 1e-14 <= opposite <= 2
    model.fit([[0.0, 0], [0, 0], [1, 0]])
    assert_array_equal(model.kneighbors()[0], np.ones((3, 2)))


@pytest.mark.parametrize("kind", ["sparse", "sparse queries", "precomputed", "huge", "weighted axes"])
def test_what_the_tree_cannot_do_goes_to_scikit_learn(rng, kind):
    points, queries = rng.random((2, 30, 3))
    options = {"algorithm": "brute", "p": 1}
    if kind.startswith("sparse"):
        points, queries = sparse.csr_array(points) if kind == "sparse" else points, sparse.csr_array(queries)
    elif kind == "precomputed":
        points, queries = pairwise_distances(points), pairwise_distances(queries, points)
        options["metric"] = kind
    elif kind == "huge":
        points, queries = points * 1e200, queries * 1e200
    else:
        options["metric_params"] = {"w": np.array([1.0, 5, 9])}
    mine, theirs = (model.fit(points) for model in both("NearestNeighbors", **options))
    assert_allclose(mine.kneighbors(queries), theirs.kneighbors(queries))


def test_integers_beyond_floats_are_rounded_as_in_scikit_learn():
    times = 1_700_000_000 * 10**9 + np.array([[0], [5], [9]]) * 10**9
    assert ours.NearestNeighbors(n_neighbors=1).fit(times).kneighbors(times + 10**9)[1].tolist() == [
        [0],
        [1],
        [2],
    ]


def test_rows_with_no_neighbour_in_the_radius():
    points, queries = [[0.0], [0.1], [5.0]], [[0.0], [99.0]]
    with pytest.raises(ValueError, match=r"No neighbors found for test samples array\(\[1\]\)"):
        ours.RadiusNeighborsClassifier().fit(points, [0, 0, 1]).predict(queries)
    with pytest.warns(UserWarning, match="Outlier label -1"):
        labels = ours.RadiusNeighborsClassifier(outlier_label=-1).fit(points, [0, 0, 1]).predict(queries)
    with pytest.warns(UserWarning, match="no neighbors"):
        means = ours.RadiusNeighborsRegressor().fit(points, [1, 2, 9]).predict(queries)
    assert_array_equal([labels, means], [[0, -1], [1.5, np.nan]])


@pytest.mark.parametrize(
    "options", [{"weights": lambda distances: 1 + 0 * distances}, {"metric": "canberra"}]
)
def test_no_neighbour_is_nan_for_whole_targets_whoever_searches(options):
    model = ours.RadiusNeighborsRegressor(0.2, **options).fit([[1.0], [1.1], [5.0]], [1, 2, 9])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(model.predict([[1.0], [99.0]]), [1.5, np.nan])


def test_coincident_rows_share_the_whole_weight():
    for model in ours.KNeighborsRegressor(3), ours.RadiusNeighborsRegressor(9):
        assert (
            model.set_params(weights="distance").fit([[2.0], [2], [5]], [10, 20, 99]).predict([[2.0]]) == 15
        )


@pytest.mark.parametrize("weighted", [False, True])
def test_a_vote_among_many_classes(rng, weighted):
    classes, weights = rng.integers(4, size=(200, 6)) * 1000, rng.integers(1, 3, (200, 6))
    expected = [np.bincount(*row[: 1 + weighted]).argmax() for row in zip(classes, weights, strict=True)]
    assert_array_equal(majority(classes, weights if weighted else None, 10**9), expected)


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.parametrize(
    ("form", "options", "outputs"),
    [
        (np.asarray, {}, ()),
        (pd.DataFrame, {}, (2,)),
        (sparse.csr_array, {}, ()),
        (np.asarray, {"metric": "braycurtis"}, ()),
    ],
)
def test_partial_fit_predicts_as_one_fit(rng, name, form, options, outputs):
    points, targets = rng.random((120, 2)), np.sort(targets_for(name, rng, (120, *outputs)), axis=0)[::-1]
    grown, whole = both(name, **options)
    for batch in np.split(np.arange(120), [10, 11, 12, 60, 65]):  # later batches bring earlier labels
        grown.partial_fit(form(points[batch]), targets[batch])
    assert_same_predictions(grown, whole.fit(form(points), targets), form(rng.random((30, 2))))
    assert_same_predictions(copy.deepcopy(grown), whole, None)


def test_partial_fit_keeps_the_tree_and_renews_what_follows_from_the_labels(rng):
    model = ours.KNeighborsClassifier("sqrt").partial_fit(
        rng.random((2, 2)), ["b", "c"], classes=["a", "b", "c"]
    )
    tree = model._index.tree
    assert (model.classes_.tolist(), model.n_neighbors_) == (["a", "b", "c"], 1)
    model.partial_fit(rng.random((50, 2)), ["b", "c"] * 25)
    assert (model._index.tree, model.n_neighbors_) == (tree, 5)
    model = ours.RadiusNeighborsClassifier(outlier_label="most_frequent").fit([[0.0]], [1])
    assert model.partial_fit([[0.0], [0.0]], [2, 2]).predict([[9.0]]) == [2]
    transformer = ours.KNeighborsTransformer().fit(rng.random((9, 2))).partial_fit(rng.random((3, 2)))
    assert len(transformer.get_feature_names_out()) == transformer.transform([[0.0, 0.0]]).shape[1] == 12


@pytest.mark.parametrize(
    ("X", "y"),
    [([[np.nan]], ["a"]), ([[1e200]], ["A"]), ([[1.0, 2.0]], ["a"]), ([[1.0]], [3]), ([[1.0]], [["a", "b"]])],
)
def test_a_refused_partial_fit_changes_nothing(X, y):
    model = ours.KNeighborsClassifier(1).fit([[0.0], [5.0]], ["a", "b"])
    with pytest.raises(ValueError):
        model.partial_fit(X, y)
    assert (model.n_samples_fit_, model.classes_.tolist()) == (2, ["a", "b"])
    assert model.partial_fit([[9.0]], ["c"]).predict([[1.0], [4.0], [8.0]]).tolist() == ["a", "b", "c"]


def test_works_in_a_grid_search_and_through_joblib(rng, tmp_path):
    points, labels = rng.random((600, 3)), rng.integers(3, size=600)
    grid = {"kneighborsclassifier__n_neighbors": [1, 4, 9]}
    mine, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid).fit(points, labels)
        for model in both("KNeighborsClassifier")
    )
    assert_allclose(mine.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    joblib.dump(mine, tmp_path / "model")
    assert_same_predictions(joblib.load(tmp_path / "model", mmap_mode="r"), theirs, points)
    assert len(pickle.dumps(mine.best_estimator_)) < 1.5 * (points.nbytes + labels.nbytes)


@pytest.mark.parametrize("options", [{"metric": "canberra"}, {"p": 0.5}])
def test_the_gpu_is_never_left_silently_for_the_cpu(options):
    with pytest.raises(ValueError, match="device='cuda' needs"):
        ours.NearestNeighbors(device="cuda", **options).fit(np.eye(3))
