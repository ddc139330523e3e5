"""Free text and vectors as columns. All text here is made up."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from nearwood._learn.folds import RowGroups
from nearwood._learn.targets import Targets
from nearwood._learn.terms import count_terms
from nearwood._learn.training_table import TrainingTable
from nearwood._tables.cells import TextCells
from nearwood._tables.columns import Columns, Form
from nearwood._tables.spelling import Spelling, categories_of
from nearwood.sklearn import KNeighborsClassifierCV as Classifier
from nearwood.sklearn import KNeighborsRegressorCV as Regressor
from tests.helpers.texts import CHINESE, ENGLISH, made_up_names, reviews

QUICK = {"n_neighbors": [9], "scaling": "none", "metric": "euclidean", "learn_space": False}


def table(rows, seed, language=ENGLISH):
    texts, is_good = reviews(rows, seed, language)
    return pd.DataFrame({"review": texts, "age": np.random.default_rng(seed).random(rows)}), is_good


@cache
def fitted():
    return Classifier().fit(*table(300, 0))


def test_sentences_are_learnt_and_new_ones_are_no_surprise():
    X, y = table(200, 1)
    X.loc[:3, "review"] = [None, "", "qqqq zzzz", "\U0001f600"]
    with warnings.catch_warnings(action="error"):
        assert fitted().score(X, y) > 0.95
    assert fitted().feature_importances_[0] > 0.9


def test_a_text_is_one_part_of_an_explanation():
    (explanation,) = fitted().explain({"review": ["awful broken kettle"], "age": [0.5]})
    assert set(explanation.contributions) == {"review", "age"}
    assert explanation.contributions["review"] > 0.3


def test_text_without_spaces():
    X, y = table(300, 0, CHINESE)
    assert Classifier(**QUICK).fit(X, y).score(*table(200, 1, CHINESE)) > 0.95


def test_a_number_is_predicted_from_text_alone():
    (X, y), (X_new, y_new) = table(300, 0), table(200, 1)
    assert Regressor(**QUICK).fit(X[["review"]], 1e9 * y).score(X_new[["review"]], 1e9 * y_new) > 0.85


def test_more_classes_than_features(rng):
    names, y = np.array(made_up_names(120, 0)), np.tile(np.arange(120), 6)
    X = pd.DataFrame({"text": [f"{a} {b}" for a, b in zip(names[y], reviews(720, 0)[0], strict=True)]})
    assert Classifier(**QUICK | {"n_neighbors": 1}).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.9


def test_a_saved_model_and_any_batch_predict_the_same(tmp_path):
    X, _ = table(20, 1)
    expected = fitted().predict_proba(X)
    fitted().save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 2e6
    for model in Classifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted())):
        assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(fitted().predict_proba(X[7:8]), expected[7:8])


def test_hashes_stay_as_saved_models_know_them():
    assert count_terms(["Hé"]).indices.tolist() == [82742, 311948, 597183, 694635, 742772, 764163]


def test_threads_change_nothing():
    with threadpool_limits(1):
        alone = Classifier().fit(*table(300, 0))
    assert_array_equal(alone.predict_proba(X := table(20, 1)[0]), fitted().predict_proba(X))


def test_no_label_reaches_its_own_row_or_a_fold_that_tests_it(rng):
    values = categories_of(TextCells(reviews(300, 0)[0]), Spelling())
    columns, y = Columns(["text"], [Form("text", is_free_text=True)], [values]), rng.normal(size=(300, 1))
    first, second = (
        TrainingTable(columns, Targets(labels, 0), RowGroups(), 0) for labels in (y, np.r_[y[:200], -y[200:]])
    )
    assert abs(np.corrcoef(first.points[:, -1], y[:, 0])[0, 1]) < 0.2
    assert_array_equal(*(each.recoding(np.arange(200)).values for each in (first, second)))


def columns_used(cells, y, name="column", **options):
    X = pd.DataFrame({name: cells, "age": np.random.default_rng(0).random(len(y))})
    with warnings.catch_warnings(action="ignore"):
        return Classifier(**QUICK, **options).fit(X, y).prepared_names_[0]


Y = np.arange(300) >= 150
NAMES = made_up_names(300, 0)
TELLING = [f"{name} {'Bakery' if y else 'Garage'}" for name, y in zip(NAMES, Y, strict=True)]


@pytest.mark.parametrize(
    ("cells", "options", "feature"),
    [
        (TELLING, {}, "column: text 1"),
        (TELLING, {"name": "name"}, "name: text 1"),
        (TELLING, {"name": "customer_name"}, "customer_name: not used"),
        (NAMES, {}, "column: not used"),
        (NAMES, {"keep": ["column"]}, "column: text 1"),
        ([f"Order no {row}" for row in range(300)], {}, "column: not used"),
        (
            [f"photos/{NAMES[row // 20]}/{row}.jpg".replace(" ", "_") for row in range(300)],
            {},
            "column: not used",
        ),
        (reviews(30, 0)[0] * 10, {}, "column: mean label 1"),
        (reviews(300, 0)[0], {}, "column: not used"),
        (np.repeat(TELLING[::3], 3), {}, "column: text 1"),
    ],
)
def test_names_ids_and_categories_are_told_apart(cells, options, feature):
    assert columns_used(cells, Y, **options) == feature


@pytest.mark.parametrize("written", [list, np.array, str], ids=["lists", "arrays", "text"])
def test_an_embedding_is_one_column(rng, written):
    y = rng.integers(3, size=400)
    vectors = rng.normal(size=(3, 32))[y] + rng.normal(size=(400, 32))
    X = pd.DataFrame({"age": rng.random(400), "embedding": [written(row) for row in vectors.tolist()]})
    model = Classifier(**QUICK).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95
    assert_allclose(model.feature_importances_, [0, 1], atol=0.05)
    assert set(model.explain(X[:1])[0].contributions) == {"age", "embedding"}
    with pytest.warns(UserWarning, match=r"median: embedding \(1\)$"):
        model.predict({"age": [0.5], "embedding": [None]})
