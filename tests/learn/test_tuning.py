import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from nearwood._learn.votes import index
from nearwood._search import unique_rows
from nearwood.sklearn import KNeighborsClassifierCV as Classifier
from nearwood.sklearn import KNeighborsRegressorCV as Regressor

FIXED = {"scaling": "none", "metric": "euclidean", "weights": "uniform", "column_weights": None}
SCALERS = {"zscore": StandardScaler(), "minmax": MinMaxScaler(), "none": "passthrough"}


def fixed(estimator, k, **options):
    return estimator(k, **FIXED | options)


def brute_force_votes(points, queries, k, weighting, row_weights):
    """Each training row's share of each query's vote. Without queries, each row is left out in turn."""
    distances = cdist(points if queries is None else queries, points)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    distances[:, row_weights == 0] = np.inf
    votes = (distances <= np.sort(distances)[:, k - 1 : k]) * row_weights
    if weighting == "distance":
        exact = distances == 0
        votes *= np.where(exact.any(axis=1, keepdims=True), exact, 1 / np.where(exact, 1, distances))
    return votes / votes.sum(axis=1, keepdims=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_passes_the_estimator_checks(estimator):
    reason = "a weight multiplies a vote, where a repeated row would take more of the k places"
    excused = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(estimator(), expected_failed_checks=excused, on_skip=None)


@pytest.mark.parametrize("weighting", ["uniform", "distance"])
@pytest.mark.parametrize(("k", "levels", "columns"), [(1, 2, 2), (3, 2, 9), (7, 5, 3), (20, 1000, 2)])
def test_every_row_tied_with_the_kth_votes(rng, weighting, k, levels, columns):
    points, queries = rng.integers(levels, size=(2, 300, columns))
    labels, values, weights = rng.integers(3, size=300), rng.random((300, 2)), rng.integers(4, size=300) / 3
    classifier = fixed(Classifier, k, weights=weighting).fit(points, labels, weights)
    regressor = fixed(Regressor, k, weights=weighting).fit(points, values, weights)
    for rows in queries, None:
        votes = brute_force_votes(points, rows, k, weighting, weights)
        assert_allclose(classifier.predict_proba(rows), votes @ np.eye(3)[labels], atol=1e-12)
        assert_array_equal(classifier.predict(rows), classifier.predict_proba(rows).argmax(axis=1))
        assert_allclose(regressor.predict(rows), votes @ values)
        for voters, expected in zip(regressor.voters(rows), votes, strict=True):
            assert_allclose(np.bincount(voters.rows, voters.shares, 300), expected)


@pytest.mark.parametrize("levels", [2, 1000])
def test_kneighbors_gives_k_other_rows_nearest_first(rng, levels):
    points = rng.integers(levels, size=(100, 3))
    distances, rows = fixed(Regressor, 4).fit(points, rng.random(100)).kneighbors(n_neighbors=9)
    everything = cdist(points, points) + np.diag(np.full(100, np.inf))
    assert_allclose(distances, np.sort(everything)[:, :9])
    assert_allclose(distances, np.take_along_axis(everything, rows, axis=1))
    assert all(len(set(row)) == 9 for row in rows)


@pytest.mark.parametrize(
    ("estimator", "scoring", "cv", "scaling", "metric"),
    [
        (Classifier, "roc_auc", 3, "zscore", "cosine"),
        (
            Classifier,
            "neg_brier_score",
            ShuffleSplit(3, test_size=0.3, random_state=0),
            "minmax",
            "manhattan",
        ),
        (Classifier, "f1_macro", 3, "none", "manhattan"),
        (Classifier, "balanced_accuracy", 2, "zscore", "euclidean"),
        (Classifier, None, LeaveOneOut(), "none", "euclidean"),
        (Regressor, None, GroupKFold(3), "zscore", "euclidean"),
        (Regressor, "neg_mean_absolute_error", 2, "minmax", "euclidean"),
    ],
)
def test_scores_as_a_grid_search(rng, estimator, scoring, cv, scaling, metric):
    points = rng.standard_normal((40, 3)) * [1, 10, 100]
    y = points[:, 0] + rng.standard_normal(40)
    y, peer = (
        (y, neighbors.KNeighborsRegressor)
        if estimator is Regressor
        else (y > 0, neighbors.KNeighborsClassifier)
    )
    groups = np.arange(40) // 5 if isinstance(cv, GroupKFold) else None
    # Tied votes are broken by another rule, and with these weights there are none.
    ks, weights = [1, 3, 9], ["distance"] if scoring == "roc_auc" else ["uniform", "distance"]
    model = fixed(estimator, ks, scaling=scaling, metric=metric, weights=weights, cv=cv, scoring=scoring)
    pipeline = Pipeline([("scale", SCALERS[scaling]), ("knn", peer(metric=metric))])
    grid = [{"knn__weights": [by], "knn__n_neighbors": ks} for by in weights]
    expected = GridSearchCV(pipeline, grid, cv=cv, scoring=scoring).fit(points, y, groups=groups)
    results = model.fit(points, y, groups=groups).cv_results_
    assert_allclose(results["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert model.best_score_ == pytest.approx(expected.best_score_)
    assert (results["params"][model.best_index_], results["rank_test_score"][model.best_index_]) == (
        model.best_params_,
        1,
    )


@pytest.mark.parametrize(
    ("estimator", "scoring"), [(Classifier, None), (Classifier, "neg_log_loss"), (Regressor, None)]
)
def test_scores_are_the_same_in_small_pieces(rng, monkeypatch, estimator, scoring):
    points, y = rng.integers(6, size=(400, 3)), rng.integers(3, size=400)
    model = fixed(estimator, [1, 4, 9], weights=["uniform", "distance"], scoring=scoring)
    expected = model.fit(points, y).cv_results_["mean_test_score"]
    monkeypatch.setattr(index, "_CELLS_PER_SEARCH", 200)
    monkeypatch.setattr("nearwood._learn.scoring.RESULTS_AT_ONCE", 100)
    assert_allclose(model.fit(points, y).cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_targets_unit_does_not_matter(rng, unit):
    points = rng.random((100, 3))
    plain, scaled = (Regressor(metric="euclidean").fit(points, points[:, 0] * size) for size in (1, unit))
    assert scaled.best_params_ == plain.best_params_
    assert_allclose(scaled.predict(None), plain.predict(None) * unit)


def test_a_constant_target_is_predicted_perfectly(rng):
    assert Regressor().fit(rng.random((50, 3)), np.full(50, 0.1)).best_score_ == 1


def test_sample_weights_count_in_the_score(rng):
    points, labels, weights = (
        rng.random((80, 2)),
        rng.integers(3, size=80),
        rng.random(80) * (np.arange(80) > 9),
    )
    for scoring in None, "accuracy", "f1_micro", make_scorer(accuracy_score):
        model = fixed(Classifier, [5], scoring=scoring).fit(points, labels, weights)
        assert model.best_score_ == pytest.approx(model.score(None, labels, weights))


@pytest.mark.parametrize("labels", [["a", "b"], ["z", "b"]])
def test_a_tied_vote_goes_to_the_nearest_member(labels):
    model = fixed(Classifier, 2).fit([[1.0], [2.0]], labels)
    assert model.predict([[1.9]]) == model.classes_[model.predict_proba([[1.9]]).argmax()] == "b"


@pytest.mark.parametrize("scaling", ["zscore", "none"])
def test_neither_class_names_nor_row_order_matter(rng, scaling):
    points, queries = rng.integers(4, size=(2, 90, 3)) / 10
    labels, order, names = np.arange(90) // 30, rng.permutation(90), np.array(["z", "a", "m"])
    model = Classifier(scaling=scaling, column_weights=None).fit(points, labels)
    other = clone(model).fit(points[order], names[labels[order]])
    assert_allclose(model.cv_results_["mean_test_score"], other.cv_results_["mean_test_score"])
    assert_array_equal(names[model.predict(queries)], other.predict(queries))


def test_coincident_rows_share_the_whole_weight():
    assert fixed(Regressor, 3, weights="distance").fit([[2.0], [2], [5]], [10, 20, 99]).predict([[2.0]]) == 15


@pytest.mark.parametrize("scaling", ["zscore", "minmax"])
@pytest.mark.parametrize("size", [1, 1e-20, 1e-200, 1e200])
def test_a_constant_column_adds_nothing_and_others_are_scaled_at_any_size(rng, scaling, size):
    points, queries = rng.random((2, 50, 3)) * [1, 1000, 1]
    points[:, 2] = 0.1
    scaler = clone(SCALERS[scaling]).fit(points[:, :2])
    expected = np.sort(cdist(scaler.transform(queries[:, :2]), scaler.transform(points[:, :2])))[:, :3]
    model = fixed(Regressor, 3, scaling=scaling).fit(points * size, rng.random(50))
    assert_allclose(model.kneighbors(queries * size)[0], expected)


@pytest.mark.parametrize("unscaled", [[1], [-1], ["flag"], "flag", [False, True]])
def test_unscaled_columns_keep_their_gaps(unscaled):
    frame = pd.DataFrame({"size": [0.0, 100.0], "flag": [0, 3]})
    model = fixed(Regressor, 1, scaling="minmax", unscaled=unscaled).fit(frame, [0, 1])
    assert_allclose(model.kneighbors()[0], np.hypot(1, 3))


def test_a_zero_vector_is_at_cosine_distance_one():
    model = fixed(Regressor, 1, metric="cosine").fit([[0.0, 0], [0, 0], [1, 0], [-1, 0]], [1, 2, 3, 6])
    assert_allclose(model.predict([[0.0, 0], [5, 0]]), [3, 3])
    assert_allclose(model.kneighbors()[0], 1)


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
@pytest.mark.parametrize("cv", [None, ShuffleSplit(3, test_size=0.3, random_state=0)])
def test_learns_which_columns_matter_and_can_be_rebuilt_from_json(rng, estimator, cv):
    points, queries = rng.standard_normal((2, 500, 8))
    y, truth = ((rows[:, 2] * rows[:, 5] > 0) * 1 for rows in (points, queries))
    shares = []
    model = estimator(cv=cv, learn_space=False).fit(points, y, progress=shares.append)
    assert set(model.column_weights_.argsort()[-2:]) == {2, 5}
    assert (
        model.score(queries, truth)
        > estimator(column_weights=None, learn_space=False).fit(points, y).score(queries, truth) + 0.1
    )
    assert shares == sorted(shares) and shares[0] > 0 and shares[-1] == 1
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(queries), model.predict(queries))

    expected = model.predict(queries)
    model.set_params(**json.loads(json.dumps(model.best_params_))).fit(points, y)
    assert not hasattr(model, "cv_results_")
    assert_array_equal(model.predict(queries), expected)


def test_column_weights_are_seldom_learned_from_noise(rng):
    models = (
        Classifier(scaling="none").fit(rng.random((60, 30)), rng.integers(2, size=60)) for _ in range(20)
    )
    assert sum(model.best_params_["column_weights"] is not None for model in models) <= 2


def test_default_candidates_for_k(rng):
    def tried(y):
        return (
            fixed(Classifier, "auto")
            .fit(rng.random((len(y), 2)), y)
            .cv_results_["param_n_neighbors"]
            .tolist()
        )

    assert tried(np.arange(60) % 2) == list(range(1, 32, 2))
    assert tried(np.arange(60) % 3) == list(range(1, 32))
    assert tried([0, 0, 1, 2]) == [1, 2, 3]
    assert fixed(Classifier, "sqrt").fit(rng.random((90, 2)), np.arange(90) % 3).n_neighbors_ == 5


def test_a_large_table_is_scored_on_a_seeded_sample_that_has_every_class(rng):
    points, labels = rng.random((3000, 2)), np.append(rng.integers(2, size=2999), 2)
    model = fixed(Classifier, [3, 9], max_scored_rows=100, scoring="roc_auc_ovr").fit(points, labels)
    assert model.n_scored_rows_ == 101
    assert model.best_score_ == clone(model).fit(points, labels).best_score_
    assert model.best_score_ != clone(model).set_params(random_state=1).fit(points, labels).best_score_


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("cv", [None, 5])
def test_classes_of_one_row(rng, cv):
    model = Classifier(cv=cv, class_weight="balanced").fit(rng.random((42, 2)), [*[0] * 40, 1, 2])
    assert model.predict_proba([[0.5, 0.5]]).shape == (1, 3)


def test_class_weights_multiply_votes():
    points, labels = [[0.0], [1], [2], [3]], ["a", "a", "a", "b"]
    for class_weight, shares in ({"b": 9}, [0.25, 0.75]), ("balanced", [0.5, 0.5]):
        model = fixed(Classifier, 4, class_weight=class_weight).fit(points, labels)
        assert_allclose(model.predict_proba([[0.0]]), [shares])


def test_many_copies_of_few_rows_are_searched_as_few(rng):
    points = rng.integers(2, size=(100_000, 2))
    model = Classifier(metric="euclidean", scaling="none").fit(points, points[:, 0] ^ points[:, 1])
    assert (model.best_score_, len(model._model.predictor.blend.plain.vote_index.indexes[0].tree)) == (1, 4)


def test_rows_that_collide_in_the_table_are_not_merged():
    found = unique_rows.UniqueRows(*np.empty((3, 4), np.int64))
    unique_rows._group_rows(np.array([[1], [2], [1], [3]], np.uint64), np.zeros(1, np.int32), found, 0, 0)
    assert found.of_row.tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_neighbors", value) for value in (0, 2.5, "log", [], [3, -1], 99, True)),
        ("scaling", ["zscore", "robust"]),
        ("metric", "jaccard"),
        *(("weights", value) for value in ("heavy", np.zeros_like, np.negative, np.sum)),
        *(("column_weights", value) for value in ("learn", [1], [1, -1], [0, 0], [1, np.nan], True)),
        *(("unscaled", value) for value in ([2], ["name"], [True])),
        ("class_weight", {0: -1}),
        ("scoring", ["accuracy", "f1"]),
        ("cv", []),
        ("max_scored_rows", 0),
        ("n_jobs", 0),
        ("device", "tpu"),
    ],
)
def test_a_bad_parameter_is_named(rng, name, value):
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        Classifier(**{name: value}).fit(rng.random((10, 2)), np.arange(10) % 2)


def test_reaches_the_target_on_california_housing(real_data):
    frame = pd.read_csv(real_data / "tables" / "housing.csv").dropna().sample(frac=1, random_state=0)
    y, X = frame.pop("median_house_value"), pd.get_dummies(frame)
    model = Regressor(unscaled=X.dtypes == "bool").fit(X[:14_000], y[:14_000])
    assert model.score(X[14_000:], y[14_000:]) >= 0.78
