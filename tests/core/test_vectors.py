"""Vectors in the columns and tensors of other libraries."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from nearwood import KDTree
from tests.helpers.dressed import DRESSES


def arrow(kind, rows):
    return pa.array(rows, kind(pa.float32()))


def of_three(kind):
    return pa.list_(kind, 3)


def arrow_tensors(rows):
    kind = pa.fixed_shape_tensor(pa.float32(), [3])
    return pa.ExtensionArray.from_storage(kind, arrow(of_three, rows))


def of_arrays(rows):
    return pd.Series([None if row is None else np.array(row) for row in rows])


#: Each takes a list of rows of three numbers.
OF_FIXED_LENGTH = {
    "arrow_fixed": lambda rows: arrow(of_three, rows),
    "arrow_fixed_slice": lambda rows: arrow(of_three, [None, *rows, None])[1:-1],
    "arrow_tensors": arrow_tensors,
    "arrow_tensor_table": lambda rows: pa.table({"v": arrow_tensors(rows)}),
    "polars_array": lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, 3)),
}
OF_ANY_LENGTH = {
    "arrow_list": lambda rows: arrow(pa.list_, rows),
    "arrow_large_list": lambda rows: arrow(pa.large_list, rows),
    "arrow_list_view": lambda rows: arrow(pa.list_view, rows),
    "arrow_slice": lambda rows: arrow(pa.list_, [[1], None, *rows, [None]])[2:-1],
    "arrow_chunks": lambda rows: pa.chunked_array(
        [arrow(pa.list_, part) for part in (rows[:1], [], rows[1:])]
    ),
    "arrow_table": lambda rows: pa.table({"v": arrow(pa.list_, rows)}),
    "polars_list": lambda rows: pl.Series(rows, dtype=pl.List(pl.Float32)),
    "polars_slice": lambda rows: pl.Series([[1.0], None, *rows], dtype=pl.List(pl.Float32))[2:],
    "polars_frame": lambda rows: pl.DataFrame({"v": pl.Series(rows, dtype=pl.List(pl.Float32))}),
    "pandas_lists": pd.Series,
    "pandas_arrays": of_arrays,
    "pandas_values": lambda rows: of_arrays(rows).values,
    "pandas_frame": lambda rows: pd.DataFrame({"v": of_arrays(rows)}),
    "pandas_arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.float32()))),
}
COLUMNS = OF_FIXED_LENGTH | OF_ANY_LENGTH


@pytest.mark.parametrize("form", COLUMNS)
def test_a_column_of_vectors_is_its_array(rng, form):
    points, more, queries = rng.integers(9, size=(3, 40, 3)) / 4
    tree = KDTree(COLUMNS[form](points.tolist()))
    tree.insert(COLUMNS[form](more.tolist()))
    tree = pickle.loads(pickle.dumps(tree))
    assert_array_equal(tree.points(), np.vstack([points, more]))
    assert tree.columns is None
    for m in 1, 3, 40:
        assert_array_equal(tree.nearest(COLUMNS[form](queries[:m].tolist()), 2), tree.nearest(queries[:m], 2))


@pytest.mark.parametrize("form", COLUMNS)
@pytest.mark.parametrize("bad", [None, [1.0, None, 2.0]], ids=["row", "value"])
@pytest.mark.parametrize("row", [0, 2])
def test_a_null_is_refused_by_row(form, bad, row):
    rows = [bad if at == row else [1.0, 2.0, 3.0] for at in range(4)]
    with pytest.raises(ValueError, match=f"row {row}.* of points"):
        KDTree(COLUMNS[form](rows))


@pytest.mark.parametrize("form", OF_ANY_LENGTH)
def test_ragged_rows_are_refused_even_if_their_total_fits(form):
    rows = [[1.0] * length for length in (3, 3, 2, 4)]
    with pytest.raises(ValueError, match=r"rows of queries .* row 0 has 3 and row 2 has 2"):
        KDTree(np.eye(3)).nearest(COLUMNS[form](rows))


@pytest.mark.parametrize("form", ["arrow_fixed", "arrow_list", "polars_array", "polars_list", "pandas_arrow"])
def test_an_empty_column(form):
    assert KDTree(np.eye(3)).nearest(COLUMNS[form]([]), 2).ids.shape == (0, 2)
    if form in OF_FIXED_LENGTH:
        assert KDTree(COLUMNS[form]([])).dimensions == 3


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "u1", "i8"])
def test_a_column_keeps_its_type(dtype):
    points = np.arange(6).reshape(3, 2).astype(dtype)
    column = pa.FixedSizeListArray.from_arrays(pa.array(points.ravel()), 2)
    for data in column, pd.Series(list(points)), *[pl.from_arrow(column)] * (dtype != "f2"):
        assert KDTree(data).dtype == KDTree(points).dtype


@pytest.mark.parametrize("column", [pa.array, pl.Series, pd.Series])
def test_text_and_rounded_integers_in_a_column_are_refused(column):
    with pytest.raises(TypeError, match="row 0, column 0 of points"):
        KDTree(column([["1", "2"], ["3", "4"]]))
    with pytest.raises(ValueError, match="row 1, column 0 of points"):
        KDTree(column([[1, 2], [2**53 + 1, 4]]))


@pytest.mark.parametrize("words", DRESSES)
def test_masks_and_units_inside_a_series_are_refused(words):
    cells = np.empty(2, object)
    cells[0], cells[1] = np.ones(2), DRESSES[words](np.ones(2))
    with pytest.raises((ValueError, TypeError), match=words):
        KDTree(pd.Series(cells))


def test_the_index_of_a_series_of_vectors_names_no_columns():
    tree = KDTree(pd.DataFrame([[0.0, 5.0], [5.0, 0.0]], columns=["a", "b"]))
    assert tree.nearest(pd.Series([[0.0, 5.0], [5.0, 0.0]], ["b", "a"])).ids.tolist() == [[0], [1]]


def test_rows_and_nested_columns_as_queries(rng):
    tree, grid = KDTree(rng.random((50, 3))), rng.random((4, 2, 3))
    expected = tree.nearest(grid, 2)
    swapped = pa.FixedShapeTensorArray.from_numpy_ndarray(grid.transpose(0, 2, 1).copy().transpose(0, 2, 1))
    for column in pa.array(grid.tolist()), pl.Series(grid.tolist()), pd.Series(list(grid)), swapped:
        assert_array_equal(tree.nearest(column, 2), expected)
    for column in pa.array(grid[0].tolist()), pl.Series(grid[0].tolist()):
        assert_array_equal(tree.nearest(column[1], 2).ids, expected.ids[0, 1], strict=True)
        assert_array_equal(tree.nearest(list(column), 2).ids, expected.ids[0], strict=True)


class Tensor:
    """Like PyTorch's, it gives NumPy neither bfloat16 nor anything with a gradient."""

    def __init__(self, values, size=2, gradient=True):
        self.values, self.size, self.gradient = np.array(values, np.float32), size, gradient

    def is_floating_point(self):
        return True

    def element_size(self):
        return self.size

    def detach(self):
        return Tensor(self.values, self.size, False)

    def float(self):
        return Tensor(self.values, 4, self.gradient)

    def __array__(self, dtype=None, copy=None):
        if self.gradient or self.size < 4:
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self.values


@pytest.mark.parametrize("real", [False, True], ids=["mock", "real"])
def test_pytorch_bfloat16_with_a_gradient(monkeypatch, real):
    if real:
        torch = pytest.importorskip("torch")
    else:
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor))

    def tensor(values):
        return torch.tensor(values, dtype=torch.bfloat16, requires_grad=True) if real else Tensor(values)

    rows = [[0.5, 2.0**100], [1.0, 3.0]]
    tree = KDTree(tensor(rows))
    assert (tree.dtype, tree.points().tolist()) == (np.float32, rows)
    assert tree.nearest([tensor(rows[1]), tensor(rows[0])]).ids.tolist() == [[1], [0]]
    assert tree.nearest(tensor([rows])).ids.tolist() == [[[0], [1]]]


def test_the_bfloat16_of_jax():
    rows = np.array([[0.5, 2.0**100], [1.0, 3.0]], pytest.importorskip("ml_dtypes").bfloat16)
    assert KDTree(rows).points().tolist() == [[0.5, 2.0**100], [1.0, 3.0]]
