import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

import nearwood.sklearn
from nearwood.sklearn import KNeighborsClassifier

# Alpaydin and Kaynak's results for k = 1 to 11, as correct rows of 1,797.
OPTDIGITS_CORRECT = [1761, 1750, 1758, 1754, 1759, 1757, 1755, 1755, 1756, 1753, 1759]


def test_reproduces_the_published_optdigits_figures(real_data):
    train, test = (
        np.loadtxt(real_data / "uci" / f"optdigits.{part}", np.int64, delimiter=",")
        for part in ("tra", "tes")
    )
    models = (KNeighborsClassifier(k).fit(train[:, :-1], train[:, -1]) for k in range(1, 12))
    assert [(model.predict(test[:, :-1]) == test[:, -1]).sum() for model in models] == OPTDIGITS_CORRECT


@pytest.mark.parametrize(("labels", "winner"), [(["a", "b"], "a"), (["z", "b"], "b")])
def test_a_tied_vote_goes_to_the_smallest_label(labels, winner):
    assert KNeighborsClassifier(2).fit([[1.0], [2.0]], labels).predict([[1.9]]) == [winner]


def test_coincident_rows_share_the_whole_vote():
    model = KNeighborsClassifier(3, weights="distance").fit([[2.0], [2.0], [5.0]], [10, 20, 99])
    assert model.predict_proba([[2.0]]).tolist() == [[0.5, 0.5, 0.0]]


def test_a_zero_vector_is_at_cosine_distance_one_from_everything():
    model = KNeighborsClassifier(3, metric="cosine").fit([[0.0, 0.0], [2.0, 0.0], [-1.0, 0.0]], [0, 1, 1])
    assert_allclose(model.kneighbors([[0.0, 0.0], [1.0, 0.0]])[0], [[1, 1, 1], [0, 1, 2]])


@pytest.mark.parametrize(
    ("smallest", "k"), [(1, 1), (4, 1), (8, 1), (9, 3), (16, 3), (25, 5), (80, 7), (81, 9), (400, 9)]
)
def test_sqrt_follows_the_smallest_class(rng, smallest, k):
    labels = np.repeat([0, 1], [500, smallest])
    model = KNeighborsClassifier("sqrt").fit(rng.random((len(labels), 2)), labels)
    assert (model.n_neighbors, model.n_neighbors_) == ("sqrt", k)
    assert model.kneighbors([[0.5, 0.5]], return_distance=False).shape == (1, k)


@pytest.mark.parametrize(
    "labels",
    [
        *(np.array([127, -128, 3] * 100, dtype) for dtype in (np.int8, np.int64, np.float32)),
        np.array([2**64 - 1, 2**64 - 2] * 150, np.uint64),
        [5, 10**12, 5] * 100,
        [True, False] * 150,
        ["b", "", "é", "B"] * 75,
        *(pd.Series(["b", "a"] * 150, dtype=dtype) for dtype in (object, "string", "category")),
        *(pd.Series([4, 2] * 150, dtype=dtype) for dtype in ("int32", "Int64", "category")),
    ],
)
def test_labels_are_numbered_as_in_scikit_learn(rng, labels):
    points = rng.random((300, 2))
    ours, theirs = (
        KNeighborsClassifier().fit(points, labels),
        neighbors.KNeighborsClassifier().fit(points, labels),
    )
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)
    assert_array_equal(ours.predict(points), theirs.predict(points), strict=True)


def test_data_frame_columns_are_checked_by_name():
    frame = pd.DataFrame({"a": [0.0, 1.0], "b": [5.0, 9.0]})
    model = KNeighborsClassifier(1).fit(frame, ["low", "high"])
    assert model.predict(frame).tolist() == ["low", "high"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_neighbors", 0),
        ("n_neighbors", 1.5),
        ("n_neighbors", "log"),
        ("n_neighbors", 6),
        ("weights", "heavy"),
        ("weights", np.zeros_like),
        ("metric", "nearness"),
        ("p", 0),
        ("n_jobs", 0),
        ("device", "tpu"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        KNeighborsClassifier(**{name: value}).fit(np.arange(5.0)[:, None], [0, 0, 1, 1, 1]).predict([[0.0]])


@pytest.mark.parametrize("dtype", [np.float32, np.longdouble, int])
def test_a_weights_function_may_give_any_type_of_number(dtype, rng):
    X, y = rng.random((40, 2)), np.arange(40) % 2
    models = [
        nearwood.sklearn.KNeighborsClassifierCV(3, weights=lambda d, kind=kind: (1 + (d < 0.2)).astype(kind))
        for kind in (dtype, float)
    ]
    assert np.array_equal(*(model.fit(X, y).predict_proba(X) for model in models))
