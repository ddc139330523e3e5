"""`novelty` is even on rows like those of training, and high on others."""

import numpy as np
import pandas as pd
import pytest

from nearwood.sklearn import KNeighborsClassifierCV as Classifier
from nearwood.sklearn import KNeighborsRegressorCV as Regressor
from tests.helpers.texts import reviews

pytestmark = pytest.mark.filterwarnings("ignore:X. ")
LEVELS = [0.1, 0.5, 0.9]


def shoppers(rng, count):
    age = rng.normal(45, 10, count)
    columns = {"age": age, "income": 1000 * age + rng.normal(0, 1000, count), "idle": rng.normal(size=count)}
    return pd.DataFrame(columns | {"town": rng.choice(["Ayr", "Hull"], count)})


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 3, "metric": "cosine", "scaling": "none"}])
def test_usual_rows_are_spread_evenly_and_strange_ones_stand_out(rng, options):
    X, new = shoppers(rng, 600), shoppers(rng, 600)
    model = Classifier(**options).fit(X, X.age > 45)
    for rows in new, None:
        assert np.quantile(model.novelty(rows), LEVELS) == pytest.approx(LEVELS, abs=0.07)
    usual = pd.DataFrame({"age": [45.0], "income": [45_000.0], "idle": [0.0], "town": ["Ayr"]})
    assert model.novelty(usual) < 0.7
    for change in {"age": 130}, {"age": 1e90}, {"idle": 9}, {"age": 25, "income": 65_000}, {"town": "Wick"}:
        assert model.novelty(usual.assign(**change)) > 0.95, change
    model.partial_fit(pd.concat([usual.assign(idle=9)] * 5), [True] * 5)
    assert model.novelty(usual.assign(idle=9)) == 0


@pytest.mark.parametrize("towns", [5, 50])
def test_a_value_that_was_never_seen_is_strange(rng, towns):
    X = pd.DataFrame(rng.normal(size=(1000, 12))).add_prefix("x").assign(town=rng.integers(towns, size=1000))
    model = Regressor(5).fit(X.astype({"town": "category"}), X.x0 + X.town % 3)
    assert (model.novelty(X[:50].assign(town=99)) > 0.99).all()


def test_a_new_value_is_no_stranger_than_such_values_are_rare(rng):
    X = pd.DataFrame({"size": rng.random(4000), "shop": [f"s{n}" for n in rng.zipf(1.3, 4000)]})
    model = Regressor(5).fit(X[:2000], X["size"][:2000])
    assert np.mean(model.novelty(X[2000:]) > 0.95) < 0.1


def test_new_texts_are_as_usual_as_those_of_training():
    texts, is_good = reviews(800, 0)
    model = Classifier(5).fit({"review": texts[:300]}, is_good[:300])
    assert 0.35 < np.median(model.novelty({"review": texts[300:]})) < 0.65


def test_a_wild_value_is_noticed_in_a_column_of_weight_0(rng):
    X = rng.random((50, 2))
    assert Regressor(3, column_weights=[1, 0]).fit(X, X[:, 0]).novelty([[0.5, 10]]) == 1


def test_a_new_group_is_measured_against_held_out_groups(rng):
    X = rng.normal(size=(600, 3)).repeat(6, axis=0) + rng.normal(0, 0.01, (3600, 3))
    model = Regressor(3).fit(X[:1800], X[:1800, 0], groups=np.arange(1800) // 6)
    assert 0.3 < np.median(model.novelty(X[1800:])) < 0.7


@pytest.mark.parametrize("count", [1, 2, 8])
def test_tables_of_one_distinct_row(count):
    model = Regressor(1, scaling="none", metric="euclidean", weights="uniform", column_weights=None)
    assert model.fit(np.ones((count, 1)), np.ones(count)).novelty([[1.0]]) == 0
