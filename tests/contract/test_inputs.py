"""The kinds of input that are taken, and the errors for those that are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

needs = pytest.mark.needs


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda array: tuple(map(tuple, array)),
    "data_frame": pd.DataFrame,
    "mixed_data_frame": lambda array: pd.DataFrame(array).astype({0: np.int8, 1: np.float32}),
    "nullable_data_frame": lambda array: pd.DataFrame(array).astype("Float64"),
    "column_major": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read_only": read_only,
    "big_endian": lambda array: array.astype(">f8"),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_an_array_does_not_matter(build, rng, form):
    points, queries = rng.integers(20, size=(2, 100, 3)).astype(float)
    expected = build(points).nearest(queries, 3)
    assert_array_equal(build(FORMS[form](points)).nearest(FORMS[form](queries), 3), expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_every_real_dtype(checked, rng, dtype):
    points, queries = rng.integers(100, size=(2, 100, 3)).astype(dtype)
    index = checked(points)
    index.content()
    index.nearest(queries[:10], 3)
    index.nearest(queries[:10] + 0.1, 3)


@pytest.mark.parametrize(("given", "kept"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8")])
def test_floats_keep_their_precision(build, given, kept):
    tree = build(np.ones((3, 2), given))
    assert tree.dtype == tree.points().dtype == kept


def test_a_query_is_not_rounded_to_the_storage(checked):
    index = checked(np.array([[0], [1]], np.float32))
    assert index.nearest([[0.5 + 1e-12], [1e60], [1e-60]]).ids.tolist() == [[1], [0], [0]]


@pytest.mark.parametrize("n", [1, 500])
@pytest.mark.parametrize("d", [1, 3])
def test_the_tree_shares_no_array_with_its_caller(checked, rng, n, d):
    points, queries = rng.random((2, n, d))
    original = np.array([points, queries])
    index = checked(points)
    first = index.nearest(queries[:10], 2)
    assert_array_equal([points, queries], original)
    for array in points, index.tree.points(), index.tree.ids, *first:
        if array.flags.writeable:
            array[...] = 7
    index.content()
    index.nearest(queries[:10], 2)


def test_points_come_back_in_the_order_asked(build, rng):
    points = rng.random((100, 2))
    tree = build(points)
    assert (len(tree), tree.dimensions) == (100, 2)
    assert_array_equal(tree.points([70, 3, 70]), points[[70, 3, 70]])
    assert tree.points([]).shape == (0, 2)
    for unknown in 100, -1, 2**52 + 2**31 - 1:
        with pytest.raises(ValueError, match=str(unknown)):
            tree.points([3, unknown])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_refused_by_row(build, value, dtype):
    rows = np.ones((50, 3), dtype)
    rows[37, 1] = value
    with pytest.raises(ValueError, match="row 37"):
        build(rows)
    tree = build(rows[:30])
    with pytest.raises(ValueError, match="row 37"):
        tree.nearest(rows)
    with pytest.raises(ValueError):
        tree.nearest(rows[37])


@pytest.mark.parametrize("value", [2**53 + 1, -(2**53) - 1, -(2**63), 2**64 - 1, 2**70, 1e151])
def test_a_value_out_of_range_is_refused(build, value):
    rows = [[value]]
    with pytest.raises((ValueError, TypeError), match="points"):
        build(rows)
    with pytest.raises((ValueError, TypeError), match="quer"):
        build([[1]]).nearest(rows)


def test_a_flat_array_of_points_suggests_reshaping(build):
    with pytest.raises(ValueError, match="reshape"):
        build(np.arange(5.0))


@pytest.mark.parametrize(
    "rows",
    [
        None,
        3.0,
        np.ones((2, 0)),
        np.ones((2, 2, 0)),
        [[1, 2], [3]],
        [["1", "2"]],
        [[1, None]],
        [[1j, 2]],
        np.ones((2, 2), "datetime64[s]"),
        np.ma.masked_equal([[1.0, 2.0]], 2.0),
        pd.DataFrame({"x": [1.0], "name": ["a"]}),
    ],
    ids=[
        "none",
        "number",
        "no_axes",
        "no_3d",
        "ragged",
        "text",
        "hole",
        "complex",
        "dates",
        "masked",
        "table",
    ],
)
def test_what_is_not_a_table_of_numbers_is_refused(build, rows):
    with pytest.raises((ValueError, TypeError), match="points"):
        build(rows)
    if rows is not None:
        with pytest.raises((ValueError, TypeError), match="quer"):
            build(np.ones((3, 2))).nearest(rows)


@needs("any_shape")
@pytest.mark.parametrize("shape", [(4, 5), (1, 1), (2, 1, 3), (0, 3), (3, 0)], ids=str)
def test_results_have_the_shape_of_the_queries(build, rng, shape):
    tree, radii = build(rng.random((200, 2))), rng.random(shape) / 4
    queries = np.moveaxis(rng.random((2, *shape)), 0, -1)
    rows, flat = queries.reshape(-1, 2), radii.ravel()
    for find in tree.nearest, tree.farthest:
        for ours, plain in zip(
            find(queries, 3, max_distance=radii), find(rows, 3, max_distance=flat), strict=True
        ):
            assert_array_equal(ours, plain.reshape(*shape, 3), strict=True)
    assert_array_equal(
        tree.count_within(queries, radii), tree.count_within(rows, flat).reshape(shape), strict=True
    )
    assert_array_equal(tree.within(queries, radii).offsets, tree.within(rows, flat).offsets)
    assert_array_equal(tree.within(queries, 0.1).ids, tree.within(rows, 0.1).ids)
    if queries.size:
        assert tree.nearest(queries.tolist(), 2).ids.shape == (*shape, 2)
    with pytest.raises(ValueError, match=" x ".join(map(str, shape))):
        tree.count_within(queries, np.ones(7))


@pytest.mark.parametrize("shape", [(2,), (4,), (5, 2), (0, 4)])
def test_queries_of_another_dimension_are_refused(build, shape):
    with pytest.raises(ValueError, match="3"):
        build(np.ones((5, 3))).nearest(np.ones(shape))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("metric", {"metric": "dice"}),
        ("p", {"metric": "minkowski", "p": 0.5}),
        ("p", {"metric": "minkowski", "p": np.nan}),
        ("p", {"metric": "manhattan", "p": 3}),
        ("period", {"period": 0}),
        ("period", {"period": -1}),
        ("period", {"period": np.nan}),
        ("period", {"period": [1, 1, 1]}),
        ("period", {"metric": "cosine", "period": 1}),
        ("split", {"split": "middle"}),
        ("algorithm", {"algorithm": "guess"}),
        ("workers", {"workers": 0}),
        ("workers", {"workers": 1.5}),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(build, name, options):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        build(np.ones((3, 2)), **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("k", 0),
        ("k", -1),
        ("k", 1.5),
        ("k", "3"),
        ("k", 10**13),
        ("max_distance", -1),
        ("max_distance", np.nan),
        ("max_distance", "near"),
        pytest.param("allowed", [3], marks=needs("allowed")),
        pytest.param("allowed", [-1], marks=needs("allowed")),
        pytest.param("allowed", [0.5], marks=needs("allowed")),
        pytest.param("allowed", [True, False], marks=needs("allowed")),
    ],
    ids=str,
)
def test_a_bad_search_argument_is_named(build, name, value):
    tree = build(np.ones((3, 2)))
    for queries in np.ones(2), np.ones((4, 2)):
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
            tree.nearest(queries, **{name: value})
