"""A model keeps the cells of its training rows as they were given."""

import pickle

import numpy as np
import pandas as pd
import pytest

from nearwood._learn.given_cells import GivenCells
from nearwood._tables.frames import table_of
from nearwood.sklearn import KNeighborsRegressorCV

PLAIN = {"n_neighbors": 3, "learn_space": False}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"secret-{row}" for row in range(40)],
            "age": [None, *rng.integers(20, 70, 39).tolist()],
            "price": [f"${value:,.2f}" for value in rng.integers(900, 1100, 40)],
            "town": ["Ayr", "ayr", "Hull", None] * 10,
            "member": [True, False] * 20,
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 9, 40), "D"),
        }
    )


@pytest.fixture(scope="module")
def model(table):
    return KNeighborsRegressorCV(**PLAIN).fit(table, np.random.default_rng(1).random(40))


def test_files_and_pickles_keep_the_cells_of_the_columns_used(table, model, tmp_path):
    model.save(path := tmp_path / "model")
    assert b"secret" not in path.read_bytes()
    for each in model, KNeighborsRegressorCV.load(path), pickle.loads(pickle.dumps(model)):
        cells, second = each._model.cells, table.iloc[1]
        given = {"age": second.age, "price": second.price, "town": "ayr", "member": False}
        assert cells.row(1) == given | {"since": str(second.since.date())}
        assert cells.row(0)["age"] is None and cells.row(3)["town"] is None


def test_rows_are_added_and_blanked(table, model):
    more = GivenCells.read(model._model.schema, table_of(table[:2].assign(town=["Wick", "Bath"])))
    cells = model._model.cells.extended(more).blanked(np.array([0, 40]))
    assert cells.row(41)["town"] == "Bath" and set(cells.row(40).values()) == {None}
    assert "Wick" not in str(cells.state()) and model._model.cells.row(0)["town"] == "Ayr"


def test_the_cells_of_an_array_are_a_copy():
    X = np.arange(20.0).reshape(10, 2)
    model = KNeighborsRegressorCV(**PLAIN).fit(X, X[:, 0])
    X[:] = 0
    assert model._model.cells.row(1) == {"0": 2, "1": 3}
