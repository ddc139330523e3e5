"""`dtype=`, and points that come in a narrow type or from a mapped array."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood import KDTree
from tests.helpers.checked import Checked


def nearest_values(points, dtype):
    return (points if np.dtype(dtype).kind == "f" else np.rint(points)).astype(dtype)


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
@pytest.mark.parametrize("axes", [3, 27])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "int64"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_points_are_rounded_now_and_later_but_queries_are_not(algorithm, axes, dtype, metric, rng, tmp_path):
    points = rng.uniform(-100, 100, (400, axes))
    index = Checked(KDTree, nearest_values(points, dtype), metric)
    index.tree = KDTree(points[:200], metric, dtype=dtype, algorithm=algorithm)
    index.tree.insert(points[200].tolist())
    index.tree.save(tmp_path / "tree")
    index.tree = pickle.loads(pickle.dumps(KDTree.load(tmp_path / "tree")))
    index.tree.insert(points[201:])
    index.tree.upsert(points[:5], np.arange(5))
    assert index.tree.dtype == index.tree.points().dtype == dtype
    index.content()
    index.nearest(points[:10], 3)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float16", 7e4), ("float32", 1e39), ("uint8", -0.6), ("int8", 128), ("int64", 1e19), ("int8", np.nan)],
)
def test_a_value_out_of_range_is_refused(dtype, value):
    with pytest.raises(ValueError, match=f"row 1, column 0 of points is .* which {dtype} cannot hold"):
        KDTree([[1], [value]], dtype=dtype)
    tree = KDTree([[1]], dtype=dtype)
    with pytest.raises(ValueError, match="cannot hold"):
        tree.insert([[2], [value]])
    assert len(tree) == 1


def test_a_vector_that_rounds_to_zero_has_no_cosine():
    with pytest.raises(ValueError, match="row 1"):
        KDTree([[1, 1], [0.1, 0.2]], "cosine", dtype=np.int8)


@pytest.mark.parametrize("options", [{"dtype": bool}, {"dtype": "U3"}, {"dtype": int, "missing": "skip"}])
def test_types_that_cannot_serve_are_refused(options):
    with pytest.raises(ValueError, match="dtype"):
        KDTree([[1.0]], **options)


def test_skipped_rows_stay_skipped():
    tree = KDTree([[0.1], [np.nan]], dtype="float16", missing="skip")
    tree.insert([np.nan])
    assert_array_equal(tree.points(), np.float16([[0.1], [np.nan], [np.nan]]), strict=True)


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "f4", "u1"])
def test_a_tree_outlives_the_memmap_that_it_was_built_from(algorithm, dtype, rng, tmp_path):
    points = np.memmap(tmp_path / "points", dtype, "w+", shape=(500, 32))
    points[:] = rng.uniform(0, 100, points.shape)
    index = Checked(KDTree, np.array(points))
    index.tree = KDTree(points, algorithm=algorithm)
    points[:] = 0
    index.content()
    index.nearest(k=2)
