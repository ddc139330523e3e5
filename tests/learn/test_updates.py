"""Rows come and go without a refit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearwood.sklearn import KNeighborsClassifierCV as Classifier
from nearwood.sklearn import KNeighborsRegressorCV as Regressor

FIXED = {"scaling": "none", "metric": "euclidean", "weights": "distance", "column_weights": None}


def twins(model, folder):
    model.save(folder / "model")
    return model, type(model).load(folder / "model"), pickle.loads(pickle.dumps(model))


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def contents(model, folder):
    model.save(folder / "model")
    return (folder / "model").read_bytes() + pickle.dumps(model)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", ["classes", "class weights", "numbers"])
def test_textbook_knn_answers_as_if_fitted_on_the_rows_that_are_left(rng, tmp_path, kind, metric):
    X, queries = rng.integers(-3, 4, (2, 400, 3)).astype(float)  # with ties, copies and zero vectors
    weights = rng.choice([0, 1, 7.0], 400)
    y = rng.random((400, 2)) if kind == "numbers" else rng.choice(["b", "d"], 400)
    if kind == "classes":
        y[[305, 390]] = "a", "c"
    options = FIXED | {"metric": metric} | ({"class_weight": {"b": 3}} if kind == "class weights" else {})
    new = lambda: (Regressor if kind == "numbers" else Classifier)(4, **options)  # noqa: E731
    model, left = new(), np.arange(400)
    for rows in np.split(left, [300, 304, 310, 315, 380, 392, 396]):
        weights[rows[0]] = 2
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    for removed in [], [399, 0, 0, *np.flatnonzero(weights == 0)[5:8]]:
        model, left = model.remove_rows(removed) if removed else model, np.setdiff1d(left, removed)
        expected = new().fit(X[left], y[left], weights[left])
        for each in twins(model, tmp_path):
            assert each.n_samples_fit_ == len(left)
            for asked in queries, None:
                assert_allclose(answers(each, asked), answers(expected, asked), atol=1e-9)
            for found, voters in zip(each.voters(queries[:20]), expected.voters(queries[:20]), strict=True):
                assert sorted(found.rows) == sorted(left[voters.rows])


@pytest.fixture(scope="module")
def visits():
    """Rows of repeated ids, of which the last 40 are copies of the first."""
    rng = np.random.default_rng(0)
    who = rng.integers(60, size=360)
    X = pd.DataFrame({"patient_id": [f"P{n:04}" for n in who], "a": rng.random(360), "b": rng.random(360)})
    y = 5 * X.a.to_numpy() + rng.normal(size=60)[who]
    rows = np.r_[:360, :40]
    return X.iloc[rows].reset_index(drop=True), y[rows], pickle.dumps(Regressor().fit(X.iloc[rows], y[rows]))


def test_added_rows_vote_in_every_space_and_leave_no_trace_once_removed(visits, tmp_path):
    X, _, saved = visits
    model, more = pickle.loads(saved), X[100:103].assign(a=[0.123456789, 0.5, 0.9])
    assert model._model.of_known_ids.blend.repeats and model.blend_["learned"]
    queries, y = pd.concat([more, more.assign(patient_id="")]), np.array([77.125, 88.25, 99.5])
    before, untouched = model.predict(queries), contents(model, tmp_path)
    grown = model.partial_fit(more, y).predict(queries)
    for each in twins(model, tmp_path):
        assert_allclose(each.predict(queries), grown)
        assert [found.rows[0] for found in each.voters(queries)] == [400, 401, 402] * 2
        assert each.predict_interval(None).shape == (403, 2) and each.feature_importances_.argmax() == 1
    predictors = model._model.predictor, model._model.of_known_ids
    parts = [
        (p.blend.rows.points[-3, 0], p.blend.rows.targets[-3], p.blend.repeats.points[-3, 0])
        for p in predictors
    ]
    traces = [np.float64(value).tobytes() for value in (0.123456789, *parts[0], *parts[1])]
    assert all(trace in contents(model, tmp_path) and trace not in untouched for trace in traces)
    assert_allclose(model.remove_rows([402, 400, 401]).predict(queries), before)
    assert not any(trace in contents(model, tmp_path) for trace in traces)
    assert model.partial_fit(more[:1], y[:1]).voters(more[:1])[0].rows[0] == 403


def test_copies_vote_once_until_the_last_is_removed(visits):
    X, _, saved = visits
    model = pickle.loads(saved)
    before = model.predict(X[:1])
    for _ in range(2):
        (voter,) = {0, 360} & set(model.voters(X[:1])[0].rows)
        assert_array_equal(model.predict(X[:1]), before)
        model.remove_rows(voter)
    assert not {0, 360} & set(model.voters(X[:1])[0].rows) and model.predict(X[:1]) != before
    assert model.remove_rows(np.arange(100, 300)).predict_interval(None).shape == (198, 2)


def test_classes_can_be_promised_and_stay_balanced():
    X, y = np.arange(8.0)[:, None], [1] * 6 + [3] * 2
    model = Classifier(2, **FIXED).partial_fit(X, y, classes=[0, 1, 3])
    assert model.classes_.tolist() == [0, 1, 3] and model.predict_proba([[7]]).tolist() == [[0, 0, 1]]
    model = Classifier(2, class_weight="balanced", **FIXED).fit(X, y).partial_fit([[10], [12]], [1, 3])
    assert_allclose(model.predict_proba([[11]]), [[0.25, 0.75]])
    with pytest.raises(ValueError, match="class_weight"):
        model.partial_fit([[9]], [2])


def test_added_dates_count_from_the_same_origin():
    days = np.datetime64("2020-01-01") + np.arange(6)
    model = Regressor(1, **FIXED).fit(np.arange(4.0)[:, None], days[:4]).partial_fit([[4], [5]], days[4:])
    assert_array_equal(model.predict(np.arange(6.0)[:, None]), days)


@pytest.mark.filterwarnings("ignore:X. far outside")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.remove_rows([1, 10]), "row 10 is not a training row"),
        (lambda model: model.remove_rows([-1]), "row -1 is not a training row"),
        (lambda model: model.remove_rows([9]), "was removed before"),
        (lambda model: model.remove_rows(np.arange(9) < 1), "flatnonzero"),
        (lambda model: model.remove_rows(range(7)), "only 2 rows would be left"),
        (lambda model: model.partial_fit([[1, 2]], [5]), "features"),
        (lambda model: model.partial_fit([[1], [2]], [5]), "inconsistent"),
        (lambda model: model.partial_fit([[1]], ["a"]), "Mix of label"),
        (lambda model: model.partial_fit([[1]], [5], sample_weight=[-1]), "negative"),
        (lambda model: model.partial_fit([[1]], [5], classes=["a"]), "Mix of label"),
        (lambda model: model.partial_fit([[1e300]], [5]), "range"),
    ],
)
def test_a_change_that_fails_changes_nothing(change, message):
    model = Classifier(3, **FIXED).fit(np.arange(10.0)[:, None], [0, 1] * 5).remove_rows(9)
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=message):
        change(model)
    assert pickle.dumps(model) == before
