"""Offsets past 2**32, in sparse files of which only a few pages are ever touched."""

import sys
import tempfile

import numpy as np
import pytest

from nearwood import KDTree
from nearwood._core.store import Store
from nearwood._search.answers import ROW_NUMBERS, Answers
from nearwood._search.batch import Batch
from nearwood._search.best import Many
from nearwood._search.measure import Metric, Near
from nearwood._search.metrics import Euclidean
from nearwood._search.spaces import Flat
from nearwood._tree.layout import CHILD
from tests.helpers.checked import Checked
from tests.helpers.oracle import Oracle
from tests.helpers.private import index_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")


def vast(shape, dtype):
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
def test_the_last_rows_of_vast_queries_and_answers(algorithm, rng):
    rows, axes, k = 2**27 + 3, 40, 40
    points, queries = rng.random((500, axes)), vast((rows, axes), np.float64)
    queries[-3:] = rng.random((3, axes))
    index = index_of(KDTree(points, algorithm=algorithm))
    order = index.as_queries(index.numbers())[1][:3].copy()
    order.reshape(3, -1)[:, 0] = range(rows - 3, rows)
    answers = Answers(vast(rows * k, np.float64), vast(rows * k, np.int64), ROW_NUMBERS)
    batch = Batch(queries.reshape(-1), axes, 1.0)
    index.search(Metric(Euclidean(), Flat(), Near()), lambda: Many(answers, k), batch, order, 1)
    distances, ids = Oracle(points).nearest(queries[-3:], k)
    assert np.array_equal(answers.distances[-3 * k :], distances.ravel())
    assert np.array_equal(answers.ids[-3 * k :], ids.ravel())


def test_leaves_at_the_end_of_vast_arrays(rng):
    both, skipped = Checked(KDTree, rng.random((500, 3))), 2**27
    index = index_of(both.tree)
    moved = {name: getattr(index.tree, name) for name in ("points", "numbers")}
    for name, array in moved.items():
        moved[name] = vast((skipped + len(array), *array.shape[1:]), array.dtype)
        moved[name][skipped:] = array
    children = index.tree.links[:, CHILD]
    children[children < 0] -= skipped
    index.tree = index.tree._replace(**moved)
    both.tree._store = Store(both.tree._store.contents)
    both.nearest(rng.random((300, 3)), 5)
    both.nearest(None, 5)
    both.content()
