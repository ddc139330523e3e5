"""KNNImputer against brute force, and against scikit-learn where no distances tie."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute

from nearwood._jobs import donors
from nearwood.sklearn import KNNImputer, _imputer


def filled_by_brute_force(train, rows, k):
    filled = rows.copy()
    for row, column in np.argwhere(np.isnan(rows)):
        squares = (train - rows[row]) ** 2
        totals, shared = np.nancumsum(squares, axis=1)[:, -1], (~np.isnan(squares)).sum(axis=1)
        able = np.flatnonzero(~np.isnan(train[:, column]) & (shared > 0))
        nearest = able[(totals[able] / shared[able]).argsort(kind="stable")[:k]]
        filled[row, column] = train[nearest, column].mean() if len(able) else np.nanmean(train[:, column])
    return filled


def with_gaps(rng, rows, share):
    return np.where(rng.random(rows.shape) < share, np.nan, rows)


TABLES = {
    "plain": lambda rng, shape: rng.standard_normal(shape),
    "ties": lambda rng, shape: rng.integers(3, size=shape) / 10,
    "flags": lambda rng, shape: 1.0 * (rng.random(shape) < 0.2),
    "piles": lambda rng, shape: rng.random((4, shape[1]))[rng.integers(4, size=shape[0])],
    "timestamps": lambda rng, shape: rng.random(shape) * np.append(1e18, np.ones(shape[1] - 1)),
    "offset": lambda rng, shape: rng.random(shape) + 1e12,
    "two far clumps": lambda rng, shape: rng.random(shape) + 1e7 * rng.integers(2, size=(shape[0], 1)),
    "near ties": lambda rng, shape: rng.integers(3, size=shape) + 1e-9 * rng.random(shape),
    "heavy tails": lambda rng, shape: rng.standard_normal(shape) * 10.0 ** rng.integers(-30, 30, shape),
    "huge": lambda rng, shape: rng.random(shape) * 1e149,
    "tiny": lambda rng, shape: rng.random(shape) * 1e-155,
}


@pytest.fixture(params=["sweep", "trees"])
def route(request, monkeypatch):
    if request.param == "trees":
        monkeypatch.setattr(donors, "MANY_DONORS", 12)
        monkeypatch.setattr(donors, "MANY_RECEIVERS", 2)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("columns", "share", "k"), [(2, 0.4, 1), (4, 0.2, 5), (19, 0.03, 3), (3, 0.7, 40)])
def test_fills_as_brute_force(rng, route, table, columns, share, k):
    train, rows = np.split(with_gaps(rng, TABLES[table](rng, (260, columns)), share), [200])
    expected = filled_by_brute_force(train, rows, k)
    assert_allclose(KNNImputer(n_neighbors=k).fit(train).transform(rows), expected, rtol=1e-13)


@pytest.mark.parametrize("size", [1e-40, 1e6, 1e25, 1e140])
def test_rows_of_another_size_than_the_training_rows(rng, route, size):
    train, rows = with_gaps(rng, rng.random((150, 3)), 0.2), with_gaps(rng, rng.random((20, 3)) * size, 0.3)
    assert_allclose(KNNImputer().fit(train).transform(rows), filled_by_brute_force(train, rows, 5))


def nearness(distances):
    return 1 / (1 + distances)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance", "add_indicator": True},
        {"weights": nearness, "keep_empty_features": True},
        {"missing_values": -1, "n_neighbors": 500},
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fills_as_scikit_learn(rng, monkeypatch, options, dtype):
    monkeypatch.setattr(_imputer, "_DONORS_AT_ONCE", 100)
    train, rows = np.split(with_gaps(rng, rng.random((140, 5)), 0.3).astype(dtype), [100])
    train[:, 2] = rows[0] = np.nan
    if "missing_values" in options:
        train, rows = np.nan_to_num(train, nan=-1), np.nan_to_num(rows, nan=-1)
    mine = KNNImputer(**options).fit(train)
    expected = impute.KNNImputer(**options).fit(train.astype(float)).transform(rows.astype(float))
    for model in mine, pickle.loads(pickle.dumps(mine)), copy.copy(mine):
        assert_allclose(model.transform(rows), expected.astype(dtype), rtol=1e-6, strict=True)


def test_a_gap_whose_donors_all_weigh_nothing_gets_the_mean_of_its_column():
    model = KNNImputer(n_neighbors=2, weights=lambda distances: distances < 1).fit([[0, 1], [5, 2], [9, 9]])
    assert_array_equal(model.transform([[5.1, np.nan], [3, np.nan]]), [[5.1, 2], [3, 4]])


def test_filling_in_place_leaves_the_donors_as_they_were(rng):
    rows = with_gaps(rng, rng.random((50, 3)), 0.3)
    model, given = KNNImputer(copy=False), rows.copy()
    filled = model.fit_transform(given)
    assert_array_equal(given, filled)
    assert_array_equal(copy.copy(model).transform(rows), filled)


def test_frames_keep_their_names_and_index(rng):
    frame = pd.DataFrame(with_gaps(rng, rng.random((30, 3)), 0.2), range(5, 35), list("abc"))
    mine, theirs = (kind().set_output(transform="pandas") for kind in (KNNImputer, impute.KNNImputer))
    pd.testing.assert_frame_equal(mine.fit_transform(frame), theirs.fit_transform(frame))


@pytest.mark.parametrize("add_indicator", [False, True])
def test_an_empty_column_that_is_kept_keeps_its_name(add_indicator):
    frame = pd.DataFrame({"a": [1, np.nan, 3], "empty": np.nan, "c": [1.0, 2, 3]})
    model = KNNImputer(keep_empty_features=True, add_indicator=add_indicator).set_output(transform="pandas")
    indicators = ["missingindicator_a", "missingindicator_empty"] * add_indicator
    assert list(model.fit_transform(frame)) == ["a", "empty", "c", *indicators]


def test_more_neighbours_can_be_asked_for_after_a_fit_on_copies(rng):
    rows = with_gaps(rng, TABLES["piles"](rng, (400, 2)), 0.2)
    model = KNNImputer(n_neighbors=1).fit(rows).set_params(n_neighbors=30)
    assert_allclose(model.transform(rows), filled_by_brute_force(rows, rows, 30))


def test_values_whose_squares_overflow_are_refused():
    for train, rows in ([[1e200, 1]], [[1, np.nan]]), ([[1, 1]], [[1e200, np.nan]]):
        with pytest.raises(ValueError, match="rescale"):
            KNNImputer().fit(train).transform(rows)
