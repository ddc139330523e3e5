"""What the contract suite cannot see: chunks, partitions, laziness and predictions. No cluster is needed."""

import pickle
import sys
from contextlib import nullcontext

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.sizeof import sizeof
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import nearwood
from nearwood.dask import KDTree, _partition, _searches
from tests.dask.eager import Eager, always_routed, assert_same
from tests.helpers import generators
from tests.helpers.checked import Checked
from tests.helpers.refusals import assert_refuses_the_rest


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(params=["routed", "as it comes"])
def each_route(request):
    with always_routed() if request.param == "routed" else nullcontext():
        yield


@pytest.mark.parametrize("partitions", [1, 5, 18])  # the last takes Dask's shuffle for every exchange
def test_many_chunks_and_partitions_give_the_answers_of_one_tree(rng, partitions, each_route):
    points = generators.lattice(rng, 1500, 2)
    queries, radii = generators.queries_for(rng, points, 100), rng.integers(4, size=100)
    tree = KDTree(da.from_array(points, (90, 1)), partitions=partitions)
    one, lazy = nearwood.KDTree(points), da.from_array(queries, ((40, 0, *[3] * 20), 2))
    limits = da.from_array(radii, 33)
    assert_same(tree.nearest(lazy, 7, max_distance=limits), one.nearest(queries, 7, max_distance=radii))
    assert_same(tree.within(lazy, radii), one.within(queries, radii))
    if partitions < 18:
        assert_same(tree.farthest(lazy, 7), one.farthest(queries, 7))
        assert_same(tree.nearest(k=3), one.nearest(k=3))
        assert_array_equal(tree.count_within(r=2), one.count_within(r=2))


def test_partitions_are_merged_on_the_sum_and_not_on_its_root(each_route):
    found = KDTree([[1.0, 2.0**-26], [-1.0, 0.0]], partitions=2).nearest([0.0, 0.0], 2).compute()
    assert (found.distances.tolist(), found.ids.tolist()) == ([1, 1], [1, 0])


def test_the_box_around_all_partitions_decides_whether_integers_are_exact(each_route):
    close = [[2**31, 1], [2**31, 0]]
    for others, first in ([[2**31 + 9, 0]] * 2, 1), ([[2**32, 0]] * 2, 0):
        tree = KDTree(close + others, partitions=2)
        assert tree.partition_sizes == (2, 2)
        assert tree.nearest([0, 0]).compute().ids.tolist() == [first]


@pytest.mark.parametrize("name", ["identical", "duplicates", "heavy_tailed", "ascending", "mostly_zeros"])
def test_partitions_are_even(rng, name):
    points = generators.GENERATORS[name](rng, 100_000, 2)
    sizes = KDTree(da.from_array(points, (30_000, 2)), partitions=7).partition_sizes
    assert sum(sizes) == 100_000
    assert max(sizes) < 1.15 * min(sizes)


def test_few_partitions_are_asked(rng):
    points = rng.random((80_000, 3))
    assert 1 < KDTree(points, partitions=8).partitions_asked(points[:2000], 10) < 1.4
    assert KDTree(np.ones((8000, 3)), partitions=8).partitions_asked(points[:100], 10) == 1


def test_more_partitions_than_points(rng):
    index = Checked(Eager, rng.random((4, 2)), partitions=11)
    index.nearest(rng.random((5, 2)), 6)
    index.within(r=np.inf)


def test_data_frames_and_unknown_sizes(rng):
    table = pd.DataFrame({"x": rng.integers(50, size=300), "y": rng.random(300, np.float32)})
    frame, array = dd.from_pandas(table, 4), da.from_array(table.to_numpy(), (70, 2))
    kept = table[table.x > 10]
    expected = nearwood.KDTree(kept).nearest(kept, 3)
    for lazy in frame[frame.x > 10], array[array[:, 0] > 10]:
        assert_same(KDTree(lazy, partitions=3).nearest(lazy, 3), expected)
    with pytest.raises(TypeError, match="'name' of points"):
        KDTree(frame.assign(name="a"))


def test_errors_give_the_row_among_all_chunks(each_route):
    rows = np.ones((50, 2))
    tree = KDTree(rows, "cosine")
    for bad in np.nan, 0:
        rows[37] = bad
        with pytest.raises(ValueError, match="row 37"):
            KDTree(da.from_array(rows, (10, 2)), "cosine")
        with pytest.raises(ValueError, match="row 37"):
            tree.nearest(da.from_array(rows, (10, 2))).compute()
    for partitions in 0, 10**6:
        with pytest.raises(ValueError, match="partitions"):
            KDTree(np.ones((3, 2)), partitions=partitions)


def test_searches_are_lazy_and_neither_read_the_source_nor_build_again(rng, monkeypatch):
    reads = []

    def noted(block):
        reads.append(len(block))
        return block

    source = da.from_array(rng.random((100, 2)), (50, 2)).map_blocks(noted, meta=np.empty((0, 0)))
    tree = KDTree(source, partitions=2)
    monkeypatch.delattr(_partition.Partition, "__init__")
    reads.clear()
    results = tree.nearest(source), tree.within(source, 0.1), tree.count_within(source, 0.1)
    assert tree.nearest(k=2).found.all().compute()
    assert not reads
    assert len(dask.compute(*results)) == 3
    assert reads == [50, 50]


def test_a_partition_reports_its_size_and_is_pickled_as_built(rng, monkeypatch):
    tree = KDTree(rng.random((20_000, 3)), partitions=2)
    partitions = list(dict(tree._held.dask).values())
    assert sum(map(sizeof, partitions)) == pytest.approx(tree.nbytes, rel=0.01)
    assert tree.nbytes > 20_000 * 32
    monkeypatch.delattr(type(partitions[0].store.contents.index), "__init__")
    assert pickle.loads(pickle.dumps(partitions[0])).outline().size == tree.partition_sizes[0]


def test_large_chunks_of_queries_are_divided(rng, monkeypatch):
    monkeypatch.setattr(_searches, "_CELLS_PER_CHUNK", 1000)
    points = rng.random((300, 2))
    found = KDTree(points, partitions=2).nearest(points, 8)
    assert found.ids.chunks == ((100, 100, 100), (8,))
    assert_same(found, nearwood.KDTree(points).nearest(points, 8))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_predictions_are_those_of_scikit_learn(rng, weights):
    points, queries = rng.random((400, 2)), rng.random((90, 2))
    queries[0] = points[7]
    labels, targets = rng.choice(["b", "a", "c"], 400), rng.random((400, 2))
    tree, lazy = KDTree(points, partitions=3), da.from_array(queries, (20, 2))
    classifier = KNeighborsClassifier(4, weights=weights).fit(points, labels)
    for given in labels, da.from_array(labels, 150), dd.from_pandas(pd.Series(labels), 3):
        assert_array_equal(tree.classify(lazy, given, 4, weights=weights), classifier.predict(queries))
    assert_array_equal(tree.classify(None, labels, 4, weights=weights), classifier.predict(None))
    assert tree.classify(queries[3], labels, 4, weights=weights).compute() == classifier.predict(queries)[3]
    classes, shares = tree.class_shares(lazy, labels, 4, weights=weights)
    assert_array_equal(classes, classifier.classes_)
    assert_allclose(shares, classifier.predict_proba(queries))
    for y in targets, targets[:, 0]:
        expected = KNeighborsRegressor(weights=weights).fit(points, y).predict(queries)
        assert_allclose(tree.regress(lazy, da.from_array(y, 70), weights=weights), expected)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("labels", lambda tree, x: tree.classify(x, [1, 2], 1)),
        ("entry 1 of labels", lambda tree, x: tree.classify(x, ["a", None, "b"], 1)),
        ("row 2 of targets", lambda tree, x: tree.regress(x, [1, 2, np.nan], 1).compute()),
        ("only 3", lambda tree, x: tree.regress(x, [1, 2, 3], 4)),
        ("weights", lambda tree, x: tree.regress(x, [1, 2, 3], 1, weights="near")),
    ],
)
def test_bad_predictions_are_refused(words, call):
    with pytest.raises(ValueError, match=words):
        call(KDTree(np.eye(3)), np.ones((2, 3)))


def test_a_small_batch_takes_one_task_for_each_partition(rng):
    tree = KDTree(rng.random((3000, 2)), partitions=4)
    tasks = {m: len(tree.nearest(rng.random((m, 2)), 5).ids.dask) for m in (10, 100_000)}
    assert tasks[10] <= 2 * 4 + 3 < tasks[100_000]  # beside the partitions, the queries and the result


def test_every_way_to_compute_a_small_batch_gives_the_same(rng):
    points, queries = rng.random((300, 2)), rng.random((10, 2))
    tree, one = KDTree(points, partitions=3), nearwood.KDTree(points)
    for given in queries, da.from_array(queries, (4, 2)), da.from_array(queries, (4, 1)) + 0:
        lazy, expected = tree.nearest(given, 3), one.nearest(queries, 3)
        for found in lazy, lazy.persist(), dask.compute(lazy)[0], pickle.loads(pickle.dumps(lazy)):
            assert_same(found, expected)
        assert_same(tree.within(given, 0.2).persist(), one.within(queries, 0.2))
    lazy.ids[0] = -1
    assert lazy.compute().ids.tolist() == [[-1] * 3, *expected.ids[1:].tolist()]


@pytest.mark.parametrize("chunk", [200, 30])  # the second takes Dask's shuffle
def test_own_ids_from_the_cluster(rng, chunk, each_route):
    points, ids = generators.lattice(rng, 600, 2), generators.own_ids(rng, 600)
    one, queries = nearwood.KDTree(points, ids=ids), generators.lattice(rng, 20, 2)
    given = da.from_array(ids, 250) if chunk == 30 else dd.from_pandas(pd.Series(ids, dtype="Int64"), 4)
    tree = KDTree(da.from_array(points, (chunk, 2)), ids=given, partitions=3)
    assert_same(tree.nearest(queries, 4), one.nearest(queries, 4))
    assert_same(tree.within(queries, 2), one.within(queries, 2))
    labels = rng.integers(3, size=600)
    assert_array_equal(tree.classify(queries, labels), KDTree(points).classify(queries, labels))
    twin = pickle.loads(pickle.dumps(tree))
    assert_array_equal(twin.ids, ids)
    assert_same(twin.nearest(queries, 601), one.nearest(queries, 601))


def test_own_ids_stay_with_the_rows_of_a_shuffled_frame(rng):
    table = pd.DataFrame({"x": rng.random(200), "key": generators.own_ids(rng, 200), "y": rng.random(200)})
    frame = dd.from_pandas(table, 4).shuffle("x")
    tree = KDTree(frame[["x"]], ids=frame.key, partitions=2)
    assert_array_equal(tree.nearest(table[["x"]]).ids[:, 0], table.key)
    assert_array_equal(tree.regress(table[["x"]], frame.y, 1), table.y)
    indexed = dd.from_pandas(table.set_index("key"), 3)
    assert_array_equal(KDTree(indexed, ids=indexed.index).points(table.key), table[["x", "y"]])
    with pytest.raises(ValueError, match="ids cannot be matched"):
        KDTree(frame[["x"]], ids=table.key)


@pytest.mark.parametrize(
    ("ids", "error", "words"),
    [
        ([7, 1, 2, 7], ValueError, "id 7 more than once"),
        ([7, 1, 2, nearwood.MISSING], ValueError, "MISSING"),
        ([7, 1, 2], ValueError, "one id for each of the 4"),
        ([7.0, 1, 2, 3], TypeError, "integer"),
        (np.array([7, 1, 2, 2**63], np.uint64), ValueError, "fit int64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_ids_on_the_cluster_are_refused(ids, error, words):
    for lazy in da.from_array(np.asarray(ids), 2), dd.from_pandas(pd.Series(ids), 2):
        with pytest.raises(error, match=words):
            KDTree(da.from_array(np.eye(4), (2, 4)), ids=lazy)


def test_what_needs_a_distance_is_refused_under_the_inner_product():
    tree, lazy = KDTree(np.eye(3), "inner_product"), da.ones((2, 3))
    for search in tree.within, tree.count_within, lambda x, r: tree.nearest(x, max_distance=r):
        with pytest.raises(ValueError, match="inner_product metric has none"):
            search(lazy, 1.0)
    least = da.from_array(np.array([-1.0, 2.0]), 1)
    assert tree.count_within(lazy, min_product=least).compute().tolist() == [3, 0]
    with pytest.raises(ValueError, match="weights='distance' needs distances"):
        tree.regress(lazy, [1, 2, 3], 2, weights="distance")
    assert tree.regress([3, 1, 0], [0, 4, 9], 2, weights=abs).compute() == 1


def test_without_dask_the_error_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("nearwood.dask")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ImportError, match=r"pip install .*\[dask\]"):
        __import__("nearwood.dask")


def test_cosine_partitions_that_scan_are_found_by_their_unit_vectors(rng):
    points = 1 + 80 * rng.random((900, 64))
    tree, one = KDTree(points, "cosine", partitions=3, algorithm="scan"), nearwood.KDTree(points, "cosine")
    assert_same(tree.nearest(points[:50], 5), one.nearest(points[:50], 5))
    assert (tree.count_within(points[:50], 0.1).compute() == one.count_within(points[:50], 0.1)).all()


def test_what_needs_one_machine_is_refused():
    assert_refuses_the_rest(KDTree)
