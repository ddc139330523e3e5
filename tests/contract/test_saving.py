"""Files, pickles and copies."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood import KDTree

needs = pytest.mark.needs
pytestmark = needs("saving")


@pytest.fixture(params=["file", "mapped", "pickle", "deepcopy", "copy"])
def duplicate(request, tmp_path):
    def through_a_file(tree, mmap=False):
        tree.save(tmp_path / "tree")
        return KDTree.load(str(tmp_path / "tree"), mmap=mmap)

    return {
        "file": through_a_file,
        "mapped": lambda tree: through_a_file(tree, mmap=True),
        "pickle": lambda tree: pickle.loads(pickle.dumps(tree)),
        "deepcopy": copy.deepcopy,
        "copy": copy.copy,
    }[request.param]


@pytest.mark.parametrize(
    ("n", "dtype", "options"),
    [
        (0, np.float64, {}),
        (300, np.float32, {"workers": 1}),
        (300, np.int64, {}),
        pytest.param(300, np.float32, {"metric": "cosine"}, marks=needs("cosine")),
        pytest.param(300, np.float64, {"metric": "haversine"}, marks=needs("haversine")),
        pytest.param(300, np.float64, {"metric": "minkowski", "p": np.inf}, marks=needs("minkowski")),
        pytest.param(300, np.float64, {"period": [7.0, np.inf]}, marks=needs("period")),
    ],
    ids=str,
)
def test_content_and_settings_are_kept(checked, rng, duplicate, n, dtype, options):
    index = checked(rng.uniform(-90, 90, (n, 2)).astype(dtype), **options)
    original, index.tree = index.tree, duplicate(index.tree)
    for name in "metric", "p", "period", "split", "algorithm", "workers", "dimensions", "dtype":
        assert_array_equal(getattr(index.tree, name), getattr(original, name), name)
    index.content()
    index.nearest(rng.uniform(-90, 90, (10, 2)), 5)


@needs("updates")
@pytest.mark.parametrize("kept", [0, 40])
def test_a_copy_keeps_the_ids_and_lives_its_own_life(checked, rng, duplicate, kept):
    index = checked(rng.random((100, 2)))
    index.remove(index.insert(rng.random((10, 2))))
    index.remove(rng.permutation(100)[kept:])
    original, index.tree = index.tree, duplicate(index.tree)
    original.remove(original.ids[:5])
    assert original.insert([9.0, 9.0]) == index.insert([0.5, 0.5]) == 110
    assert original.points([110]).tolist() == [[9, 9]]
    index.content()
    index.nearest(k=3)
