"""Inputs whose meaning an array would lose: masks, units, column names, times and zero vectors."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import neighbors
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import cosine_distances
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedShuffleSplit

import nearwood.sklearn as ours
from nearwood._search.metrics import NORMS
from tests.sklearn.models import (
    DROP_INS,
    ESTIMATORS,
    PREDICTORS,
    X,
    answers,
    labels_or_values,
    methods_of,
    new,
)

REGRESSORS = [name for name in PREDICTORS if "Regressor" in name]
TUNED = [name for name in ESTIMATORS if name not in DROP_INS]


class Unit:
    def __str__(self):
        return "km"


class Quantity(np.ndarray):
    """As astropy's is made."""

    unit = Unit()


def masked(values):
    return np.ma.array(values, mask=np.arange(np.size(values)).reshape(np.shape(values)) == 0)


def with_unit(values):
    return np.asarray(values).view(Quantity)


def refused(name):
    return pytest.raises((ValueError, TypeError), match=rf"\b{name}\b.* (is masked|has the unit km)")


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("spoil", [masked, with_unit, lambda rows: list(masked(rows))])
@pytest.mark.parametrize("searched_by", ["nearwood", "scikit-learn"])
def test_masks_and_units_are_refused_in_rows(name, spoil, searched_by):
    model = new(name, metric="canberra") if searched_by != "nearwood" and name in DROP_INS else new(name)
    y = labels_or_values(model)
    model.fit(np.ma.array(X), y)  # nothing is masked
    fits = [getattr(model, method) for method in ("fit", "partial_fit", "score") if hasattr(model, method)]
    for call in methods_of(model) + [lambda rows, fit=fit: fit(rows, y) for fit in fits]:
        with refused("X"):
            call(spoil(X))


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.parametrize("spoil", [masked, with_unit])
def test_masks_and_units_are_refused_in_targets(name, spoil):
    model, y = new(name), np.arange(30) % 3
    model.fit(X, y)
    for method in "fit", "score", *(["partial_fit"] if name in DROP_INS else []):
        with refused("y"):
            getattr(model, method)(X, spoil(y))
    with refused("sample_weight"):
        model.score(X, y, spoil(np.ones(30)))


@pytest.mark.parametrize("spoil", [masked, with_unit])
def test_masks_and_units_are_refused_in_other_arguments(spoil):
    y, rows = np.arange(30) % 3, np.arange(30)
    for name in TUNED:
        for argument in "sample_weight", "groups":
            with refused(argument):
                new(name).fit(X, y, **{argument: spoil(y + 1)})
        for parameter, value in (
            ("column_weights", spoil([1.0, 2])),
            ("unscaled", spoil([True, False])),
            ("cv", iter([(spoil(rows[:20]), rows[20:])])),
            ("weights", lambda distances: spoil(1 + distances)),
        ):
            with refused(parameter):
                new(name, **{parameter: value}).fit(X, y)
    with refused("class_weight"):
        new("KNeighborsClassifierCV", class_weight={0: spoil(2.0)}).fit(X, y)
    with refused("metric_params"):
        new("NearestNeighbors", metric_params={"w": spoil([1.0, 2])}).fit(X)
    with refused("classes"):
        new("KNeighborsClassifier").partial_fit(X, y, spoil([0, 1, 2]))
    with refused("weights"):
        new("KNeighborsRegressor", weights=lambda distances: spoil(1 + distances)).fit(X, y).predict(X)
    with refused("radius"):
        ours.radius_neighbors_graph(X, spoil(0.5))
    with refused("X"):
        ours.kneighbors_graph(spoil(X), 2)
    for metric in "euclidean", "cosine", "haversine", "canberra":
        model = new("NearestNeighbors", metric=metric).fit(X)
        for method in model.radius_neighbors, model.radius_neighbors_graph:
            with refused("radius"):
                method(X, spoil(np.ones(30)))


# ---- Column names


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("columns", [["a", "b"], [0, 1], [1, 0], [2019, 2020], [("a", 1), ("a", 2)]])
def test_reordered_columns_are_matched_or_refused(name, columns):
    model, frame = new(name), pd.DataFrame(X, columns=columns)
    y = labels_or_values(model)
    model = pickle.loads(pickle.dumps(model.fit(frame, y)))
    assert_equal(answers(model, frame), answers(new(name).fit(X, y), X))
    if name not in DROP_INS:
        assert_equal(answers(model, frame[columns[::-1]]), answers(model, frame))
        return
    for call in [*methods_of(model), lambda rows: model.partial_fit(rows, y)]:
        with pytest.raises(ValueError, match="order"):
            call(frame[columns[::-1]])


def test_reordered_targets_are_refused():
    y = pd.DataFrame(X, columns=["price", "rent"])
    model = new("KNeighborsRegressor").fit(X, y)
    for method in model.partial_fit, model.score:
        with pytest.raises(ValueError, match=r"y has the columns.*order"):
            method(X, y[["rent", "price"]])


def test_a_series_of_settings_for_the_columns_goes_by_name():
    frame, y = pd.DataFrame(X, columns=["a", "b"]), np.arange(30.0)
    named = {"column_weights": pd.Series({"b": 9, "a": 1}), "unscaled": pd.Series({"b": True, "a": False})}
    found, expected = (
        new("KNeighborsRegressorCV", scaling="zscore", **options).fit(frame, y).kneighbors()
        for options in (named, {"column_weights": [1, 9], "unscaled": ["b"]})
    )
    assert_equal(found, expected)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("name", DROP_INS)
@pytest.mark.parametrize("columns", [["longitude", "latitude"], ["pickup_lng", "pickup_lat"], ["x", "y"]])
def test_haversine_never_takes_a_longitude_for_a_latitude(name, columns):
    model, frame = new(name, metric="haversine"), pd.DataFrame(X, columns=columns)
    y = labels_or_values(model)
    model.fit(pd.DataFrame(X, columns=["lat", "lon"]), y).fit(X, y)
    for call in *methods_of(model), lambda rows: model.fit(rows, y), lambda rows: model.partial_fit(rows, y):
        with pytest.raises(ValueError, match="latitude first"):
            call(frame)


@pytest.mark.parametrize("place", [[51.5, -0.1], [0.9, -999], [0.9, 9.97e36]])
def test_haversine_refuses_what_cannot_be_radians(place):
    model = new("NearestNeighbors", metric="haversine").fit(X)
    by_object = new("NearestNeighbors", metric=DistanceMetric.get_metric("haversine"))
    for method in model.fit, model.partial_fit, model.kneighbors, model.radius_neighbors, by_object.fit:
        with pytest.raises(ValueError, match=r"np\.radians"):
            method([place])


@pytest.mark.parametrize(("size", "p"), [(1e200, 2), (1e-200, 2), (1e110, 3), (1e200, 2.5)])
def test_rows_whose_powers_overflow_or_vanish_are_refused(size, p):
    with pytest.raises(ValueError, match="rescale"):
        new("NearestNeighbors", p=p).fit(X * size)


# ---- Times


def nearness(distances):
    return 1 / (1 + distances)


@pytest.mark.parametrize("name", REGRESSORS)
@pytest.mark.parametrize("weights", ["uniform", "distance", nearness])
@pytest.mark.parametrize("start", [np.datetime64("2024-02-28T12:00:00"), np.timedelta64(0, "s")])
@pytest.mark.parametrize("shape", [(30,), (30, 2)])
def test_a_regressor_predicts_times(rng, name, weights, start, shape):
    seconds, queries = rng.integers(10**8, size=shape), X + 0.01
    plain = new(name, weights=weights).fit(X, seconds)
    model = pickle.loads(pickle.dumps(new(name, weights=weights).fit(X, start + seconds)))
    predicted = model.predict(queries)
    assert predicted.dtype == start.dtype
    assert_allclose((predicted - start).astype(float), plain.predict(queries), rtol=0, atol=1)
    assert model.score(queries, start + seconds) == pytest.approx(plain.score(queries, seconds), abs=1e-6)


@pytest.mark.parametrize(
    "form", [pd.Series, pd.DatetimeIndex, lambda days: days.astype("M8[ns]"), lambda days: days.tolist()]
)
def test_dates_come_in_many_forms(form):
    days = np.datetime64("1999-12-25") + np.arange(30) * 400
    assert_array_equal(ours.KNeighborsRegressor(1).fit(X, form(days)).predict(X), days)


def test_durations_are_averaged_as_in_scikit_learn(rng):
    y = rng.integers(-50, 50, 30).astype("m8[h]")
    mine, theirs = (module.KNeighborsRegressor(3).fit(X, y).predict(X) for module in (ours, neighbors))
    assert_array_equal(mine, theirs, strict=True)


def test_times_may_grow_finer_and_have_no_mean():
    model = ours.RadiusNeighborsRegressor().fit([[0.0]], np.array(["2020-01-01"], "M8[D]"))
    model.partial_fit([[0.5]], np.array(["2020-01-01T06"], "M8[h]")).partial_fit(
        [[5.0]], [datetime.date(2021, 1, 1)]
    )
    with pytest.warns(UserWarning, match="no neighbors"):
        assert model.predict([[0.0], [5], [9]]).astype(str).tolist() == [
            "2020-01-01T03",
            "2021-01-01T00",
            "NaT",
        ]
    for y in [1.0], np.array([1], "m8[h]"):
        with pytest.raises(TypeError, match="fitted on datetime64"):
            model.partial_fit([[0.0]], y)


@pytest.mark.parametrize("name", REGRESSORS)
def test_times_that_cannot_be_averaged_are_refused(name):
    times = pd.Series(pd.date_range("2020", periods=30))
    gap = times.where(times.index != 4)
    for y, cause in (
        (gap, "row 4 of y is NaT"),
        (list(gap), "NaT"),
        (times.dt.tz_localize("UTC"), "time zone"),
        (pa.array(times.dt.tz_localize("UTC")), "time zone"),
    ):
        with pytest.raises(ValueError, match=cause):
            new(name).fit(X, y)


def test_rows_of_times_must_keep_their_unit():
    days = np.arange(30).astype("M8[D]")[:, None]
    model = ours.NearestNeighbors(n_neighbors=1).fit(days)
    assert model.kneighbors(days[7:8])[1] == 7
    for method in model.kneighbors, model.partial_fit:
        with pytest.raises(ValueError, match=r"datetime64\[s\].*datetime64\[D\]"):
            method(days.astype("M8[s]"))


# ---- Zero vectors under cosine


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 1])
@pytest.mark.parametrize("columns", [2, 40])
def test_a_zero_vector_is_at_exactly_one_and_ties_go_to_the_earliest_rows(rng, share, columns):
    points, queries = rng.standard_normal((200, columns)), rng.standard_normal((9, columns))
    points[rng.random(200) < share], queries[::4] = 0, 0
    grown = ours.NearestNeighbors(metric="cosine").fit(points[:50]).partial_fit(points[50:])
    tuned = new("KNeighborsRegressorCV", metric="cosine").fit(points, rng.random(200))
    for asked in queries, None:
        expected = cosine_distances(points if asked is None else asked, points)
        if asked is None:
            np.fill_diagonal(expected, np.inf)
        order = expected.argsort(kind="stable")
        ranked = np.take_along_axis(expected, order, axis=1)
        for model in grown, tuned:
            for k in 5, 199:
                distances, rows = model.kneighbors(asked, k)
                assert_array_equal(rows, order[:, :k])
                assert_allclose(distances, ranked[:, :k], atol=1e-12)
                assert (distances[ranked[:, :k] == 1] == 1).all()
        for radius in np.nextafter(1, 0), 1, 1.5:
            found = grown.radius_neighbors(asked, radius, sort_results=True)[1]
            assert_equal(list(found), [rows[row <= radius] for rows, row in zip(order, ranked, strict=True)])


def test_a_zero_query_meets_copies_in_order_of_row():
    model = new("KNeighborsRegressorCV", metric="cosine").fit(np.tile(X[:3], (10, 1)), np.arange(30.0))
    assert model.kneighbors([[0.0, 0]], 4)[1].tolist() == [[0, 1, 2, 3]]
    assert model.voters([[0.0, 0]])[0].rows.tolist() == list(range(30))


# ---- Names of classes and metrics


@pytest.mark.parametrize(
    "cv", [None, 3, StratifiedShuffleSplit(3, random_state=0), StratifiedGroupKFold(3)], ids=type
)
def test_renaming_a_class_changes_no_fold_sample_or_result(rng, cv):
    points, classes = rng.integers(5, size=(150, 3)), rng.permutation(150) % 3
    groups = np.arange(150) // 5 if isinstance(cv, StratifiedGroupKFold) else None
    results = []
    for names in np.array(list("abc")), np.array(list("zbc")), np.array([5, 9, 7]):
        model = ours.KNeighborsClassifierCV([1, 2, 6], scaling="none", cv=cv, max_scored_rows=90)
        model.fit(points, names[classes], groups=groups)
        results.append([model.cv_results_, model.predict(None)[:, None] == names])
    assert_equal(results[1:], [results[0]] * 2)


@pytest.mark.parametrize(("cv", "folds"), [(None, 5), (3, 3)])
def test_groups_stay_together_without_a_splitter(rng, cv, folds):
    groups = np.arange(200) // 5
    points, labels = rng.random((40, 2))[groups], rng.integers(2, size=40)[groups]
    found, expected = (
        new("KNeighborsClassifierCV", cv=splitter).fit(points, labels, groups=groups).best_score_
        for splitter in (cv, GroupKFold(folds))
    )
    assert found == expected < 0.8


def test_a_scorer_that_asks_about_other_rows_is_refused():
    def reversed_error(model, rows, y):
        return -np.abs(model.predict(rows[::-1]) - y[::-1]).mean()

    with pytest.raises(ValueError, match="scoring may only ask"):
        new("KNeighborsRegressorCV", scoring=reversed_error).fit(X, np.arange(30.0))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_new_metric_of_the_tree_is_accepted(monkeypatch, name):
    monkeypatch.setitem(NORMS, "taxicab", NORMS["manhattan"])
    added, known = new(name, metric="taxicab"), new(name, metric="manhattan")
    y = labels_or_values(added)
    assert_equal(answers(pickle.loads(pickle.dumps(added.fit(X, y)))), answers(known.fit(X, y)))
    graphs = (ours.kneighbors_graph(X, 3, metric=metric).toarray() for metric in ("taxicab", "manhattan"))
    assert_array_equal(*graphs)
