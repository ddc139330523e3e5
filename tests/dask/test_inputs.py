"""Frames and arrays that are shuffled, wrongly declared, reordered, masked or have units."""

import itertools
import pickle
import pickletools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwood
from nearwood.dask import KDTree, _graph
from tests.dask.eager import computed
from tests.helpers.dressed import DRESSES

RNG = np.random.default_rng(0)
PLACES = pd.DataFrame({"key": RNG.permutation(600), "x": RNG.random(600), "y": RNG.random(600)})
FACTS = PLACES.assign(label=np.where(PLACES.x > 0.5, "east", "west"), r=PLACES.y / 9, group=PLACES.key % 7)
FACTS = FACTS.drop(columns=["x", "y"]).sample(frac=1, random_state=0)
WHOLE = PLACES.merge(FACTS, on="key")
XY = ["x", "y"]


def merged(**options):
    return dd.from_pandas(PLACES, 5).merge(dd.from_pandas(FACTS, 4, sort=False), on="key", **options)


def through_an_array(frame):
    numbers = [*XY, "r", "key"]
    frame = dd.from_dask_array(frame[numbers].to_dask_array(lengths=True), numbers)
    return frame.assign(label=(frame.x > 0.5).map({True: "east", False: "west"}, meta=("label", object)))


def unsteady():
    """Like a query without ORDER BY, whose order changes once `seed` does."""
    seed = [0]
    return seed, dd.from_map(
        lambda at: WHOLE[at : at + 200].sample(frac=1, random_state=seed[0]), [0, 200, 400]
    )


SHUFFLED = {
    "merge": merged,
    "broadcast": lambda: merged(broadcast=True),
    "tasks": lambda: merged(shuffle_method="tasks"),
    "filtered": lambda: merged().pipe(lambda f: f[f.key >= 0]).assign(x=lambda f: f.x + 0),
    "shuffle": lambda: dd.from_pandas(WHOLE, 5).shuffle("group"),
    "sorted with ties": lambda: dd.from_pandas(WHOLE, 5).sort_values("group"),
    "indexed": lambda: dd.from_pandas(WHOLE, 5).set_index("group"),
    "deduplicated": lambda: dd.from_pandas(WHOLE, 5).drop_duplicates("key", split_out=3),
    "through an array": lambda: through_an_array(merged()),
    "through delayed": lambda: dd.from_delayed(merged().to_delayed(), WHOLE.iloc[:0], verify_meta=False),
}


@pytest.mark.parametrize("name", SHUFFLED)
def test_labels_and_targets_of_a_shuffled_frame_stay_with_their_points(name):
    frame = SHUFFLED[name]()
    tree = KDTree(frame[XY], partitions=2)
    assert_array_equal(tree.classify(WHOLE[XY], frame.label, 1), WHOLE.label)
    assert_array_equal(tree.regress(WHOLE[XY], frame[["r", "key"]], 1), WHOLE[["r", "key"]])


@pytest.mark.parametrize("name", SHUFFLED)
def test_labels_from_another_pass_over_a_shuffled_frame_are_refused(name):
    with pytest.raises(ValueError, match=r"frame\.persist"):
        KDTree(SHUFFLED[name]()[XY]).classify(None, WHOLE.label)


@pytest.mark.parametrize("as_array", [False, True])
def test_targets_stay_with_their_points_in_a_source_whose_order_changes(as_array):
    seed, frame = unsteady()
    array = frame[[*XY, "r"]].to_dask_array(lengths=True)
    points, targets = (array[:, :2], array[:, 2]) if as_array else (frame[XY], frame.r)
    tree = KDTree(points)
    for seed[0] in 0, 1:
        assert_array_equal(tree.regress(WHOLE[XY], targets, 1), WHOLE.r)


def test_columns_of_one_array_from_a_shuffled_frame_stay_together():
    array = merged()[[*XY, "r"]].to_dask_array(lengths=True)
    assert_array_equal(KDTree(array[:, :2]).regress(WHOLE[XY], array[:, 2], 1), WHOLE.r)


def test_queries_and_their_radii_are_read_in_one_pass():
    parts = itertools.count()
    frame = dd.from_map(lambda _: WHOLE.sample(frac=1, random_state=next(parts)), [0, 1], meta=WHOLE[:0])
    counts = KDTree(WHOLE[XY]).count_within(frame[XY], frame.r).compute()
    assert sorted(counts) == sorted([*nearwood.KDTree(WHOLE[XY]).count_within(WHOLE[XY], WHOLE.r)] * 2)


def test_steps_that_keep_the_order_of_rows_are_not_taken_for_shuffles():
    frame = dd.from_pandas(WHOLE, 5)[XY]
    array = frame.to_dask_array(lengths=True)
    for points in (frame - frame.mean()).repartition(npartitions=2), array[::-1][::-1] - array.mean(axis=0):
        assert_array_equal(KDTree(points).classify(points, WHOLE.label, 1), WHOLE.label)
    frame = dd.from_pandas(WHOLE, 5)
    labels = frame.label.reset_index(drop=True)
    assert_array_equal(KDTree(frame[XY]).classify(WHOLE[XY], labels, 1), WHOLE.label)


def test_a_shuffled_frame_of_files_that_dask_reads_together(tmp_path):
    dd.from_pandas(WHOLE, 12).to_parquet(tmp_path)
    frame = dd.from_pandas(FACTS[["key"]], 1).merge(dd.read_parquet(tmp_path), on="key")
    assert_array_equal(KDTree(frame[XY]).classify(WHOLE[XY], frame.label, 1), WHOLE.label)


@pytest.mark.parametrize("direct", [256, 0])
def test_radii_of_a_shuffled_frame_stay_with_their_rows(monkeypatch, direct):
    monkeypatch.setattr(_graph, "MOST_DIRECT_MESSAGES", direct)
    frame = merged()
    tree = KDTree(frame[XY], partitions=2)
    points = tree.points().compute()
    one = nearwood.KDTree(points)
    assert_array_equal(tree.count_within(r=frame.r), one.count_within(r=points[:, 1] / 9))
    found = tree.nearest(frame[XY], 9, max_distance=frame.r)
    queries = points[found.ids[:, 0].compute()]  # a pass of its own, which must have the same order
    assert_array_equal(found.compute(), one.nearest(queries, 9, max_distance=queries[:, 1] / 9))


def test_identical_points_of_a_shuffled_frame_keep_their_share_of_labels():
    frame = merged().assign(x=lambda f: f.key // 4, y=0, group=lambda f: f.key % 4 // 3)
    _, shares = KDTree(frame[XY]).class_shares([[7, 0], [90, 0]], frame.group, 4)
    assert shares.compute().tolist() == [[0.75, 0.25]] * 2


def test_what_cannot_be_matched_to_a_shuffled_frame_is_refused():
    frame = merged()
    tree, plain = KDTree(frame[XY]), KDTree(WHOLE[XY])
    arrays = [part.to_dask_array(lengths=True) for part in (frame[XY], frame.r)]
    for call in (
        lambda: tree.classify(None, frame.label.compute()),
        lambda: tree.classify(None, merged(how="left").label),
        lambda: pickle.loads(pickle.dumps(tree)).classify(None, WHOLE.label),
        lambda: plain.classify(None, frame.label),
        lambda: plain.regress(None, arrays[1]),
        lambda: KDTree(arrays[0]).regress(None, WHOLE.r),
        lambda: plain.within(frame[XY], WHOLE.r),
        lambda: plain.within(*arrays),
    ):
        with pytest.raises(ValueError, match=r"frame\.persist"):
            call()
    held = frame.persist()
    assert_array_equal(KDTree(held[XY]).classify(WHOLE[XY], held.label.compute(), 1), WHOLE.label)


def test_a_source_that_changes_between_passes_is_refused():
    turns = itertools.count()
    for change in lambda rows: np.roll(rows, next(turns), axis=0), lambda rows: rows[next(turns) :]:
        with pytest.raises(ValueError, match="not the same each time"):
            KDTree(da.from_array(np.eye(50)).map_blocks(change, meta=np.empty((0, 0))))


def frame_of(*parts):
    return dd.from_map(lambda at: pd.DataFrame(parts[at]), range(len(parts)), enforce_metadata=False)


@pytest.mark.parametrize(
    ("first", "second"),
    [([1], [2.9]), (np.float32([1]), [0.1]), (np.int8([1]), [300]), (np.uint8([1]), [-1]), ([True], [2.5])],
)
def test_a_later_chunk_is_never_cut_to_the_type_of_the_first(first, second):
    frame, right = frame_of({"x": first}, {"x": second}), [1, *second]
    line = KDTree([[0.0], [9.0]])
    assert KDTree(frame).points().compute().ravel().tolist() == right
    assert line.nearest(frame).distances.compute().ravel().tolist() == [
        min(abs(x), abs(x - 9)) for x in right
    ]
    assert line.regress([[0], [9]], frame.x, 1).compute().tolist() == right
    assert line.classify([[0], [9]], frame.x, 1).compute().tolist() == right

    parts = [
        da.from_delayed(dask.delayed(np.array)(part), (1,), np.array(first).dtype) for part in (first, second)
    ]
    array = da.concatenate(parts)
    for call in (
        lambda: KDTree(array[:, None]),
        lambda: line.nearest(array[:, None]),
        lambda: line.count_within(r=array),
        lambda: line.regress([0], array, 1),
        lambda: line.classify([0], array, 1),
    ):
        with pytest.raises(ValueError, match="declared as"):
            computed(call())


def test_partitions_whose_columns_are_in_another_order():
    frame = frame_of({"x": [1], "y": [2]}, {"y": [4], "x": [3]})
    assert KDTree(frame).points().compute().tolist() == [[1, 2], [3, 4]]


def test_queries_are_matched_by_name_also_after_pickling():
    built = KDTree(dd.from_pandas(PLACES[XY], 3), period=pd.Series({"y": np.inf, "x": 1}), partitions=2)
    right = nearwood.KDTree(PLACES[XY].to_numpy(), period=[1, np.inf]).nearest(PLACES[XY].to_numpy(), 3)
    swapped = PLACES[["y", "x"]]
    for tree in built, pickle.loads(pickle.dumps(built)):
        for queries in swapped, dd.from_pandas(swapped, 2), PLACES[XY].set_axis(["a", "b"], axis=1):
            assert_array_equal(tree.nearest(queries, 3).compute(), right)
        for row in swapped.iloc[7], dd.from_pandas(swapped[7:8], 1).max():
            assert tree.nearest(row).ids.compute() == [7]
        with pytest.raises(ValueError, match="another place"):
            tree.nearest(dd.from_pandas(PLACES[["y", "key"]], 2))


def test_haversine_reads_longitude_and_latitude_by_name():
    cities = pd.DataFrame({"longitude": [-0.1276, 2.3522], "latitude": [51.5072, 48.8566]})
    built = KDTree(dd.from_pandas(cities, 2), "haversine")
    for tree in built, pickle.loads(pickle.dumps(built)):
        assert_array_equal(tree.points(), cities)
        assert_allclose(tree.nearest().distances, 343.5, atol=0.1)
        for queries in cities, dd.from_pandas(cities[["latitude", "longitude"]], 2):
            assert_allclose(tree.farthest(queries).distances, 343.5, atol=0.1)
        with pytest.raises(ValueError, match="latitude"):
            tree.nearest([51.5, 0])


@pytest.mark.parametrize("longitude", [-999, 9.97e36, 360.5])
def test_haversine_refuses_a_longitude_that_stands_for_missing(longitude):
    places = da.from_array(np.array([[10, 360], [20, -360], [30, longitude]]), (2, 2))
    with pytest.raises(ValueError, match=r"row 2 of points.*longitude"):
        KDTree(places, "haversine")
    with pytest.raises(ValueError, match=r"row 2 of queries.*longitude"):
        KDTree(places[:2], "haversine").nearest(places).compute()


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("words", DRESSES)
def test_masks_and_units_are_refused_in_every_argument(words, lazy):
    def dressed(array):  # lazily, each chunk is dressed although Dask is told that none is
        return (
            da.from_array(array, 2).map_blocks(DRESSES[words], meta=array[:0])
            if lazy
            else DRESSES[words](array)
        )

    points, values = np.eye(4), np.ones(4)
    tree = KDTree(points)
    for call in (
        lambda: KDTree(dressed(points)),
        lambda: KDTree(points, period=DRESSES[words](values)),
        lambda: tree.nearest(dressed(points)),
        lambda: tree.farthest(points, max_distance=dressed(values)),
        lambda: tree.within(r=dressed(values)),
        lambda: tree.classify(points, dressed(values), 1),
        lambda: tree.regress(points, dressed(values), 1),
        lambda: tree.points(DRESSES[words](np.arange(2))),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            computed(call())


def test_a_pickle_is_plain_and_versioned():
    tree = KDTree(
        da.from_array(np.arange(40, dtype=np.int16).reshape(20, 2), 7), "minkowski", p=3, partitions=2
    )
    pickled = pickle.dumps(tree)
    words = {word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)}
    assert {word for word in words if word.startswith(("nearwood", "dask"))} == {"nearwood.dask"}
    twin = pickle.loads(pickled)
    assert (repr(twin), twin.nearest(k=2).compute().distances[0, 0]) == (
        repr(tree),
        pytest.approx(16 ** (1 / 3)),
    )
    with pytest.raises(ValueError, match="newer"):
        twin.__setstate__(tree.__getstate__() | {"version": 99})


@pytest.mark.parametrize("lazy_points", [True, False])
def test_a_lazy_series_from_another_frame_is_matched_by_its_index(lazy_points):
    whole = WHOLE.set_index(WHOLE.key + 1000).rename_axis(None)
    points = dd.from_pandas(whole[XY], 3, sort=False) if lazy_points else whole[XY]
    for other in (
        dd.from_pandas(whole.sample(frac=1, random_state=1), 4, sort=False),
        dd.from_pandas(whole, 2),
    ):
        assert_array_equal(KDTree(points).classify(whole[XY], other.label, k=1).compute(), whole.label)
        tree = KDTree(points, ids=other.key)
        assert_array_equal(tree.ids.compute(), whole.key)
        expected = nearwood.KDTree(whole[XY]).count_within(whole[XY], whole.r)
        assert_array_equal(tree.count_within(points, other.r).compute(), expected)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_series_goes_by_position_only_if_its_index_counts_rows(lazy):
    frame = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": 0.0, "t": [0.0, 1, 2, 3]}, [0, 1, 0, 1])

    def regress(frame, targets):
        tree = KDTree(dd.from_pandas(frame[["x", "y"]], 2, sort=False))
        targets = dd.from_pandas(targets, 1, sort=False) if lazy else targets
        return tree.regress(frame[["x", "y"]], targets, k=1).compute().tolist()

    assert regress(frame, frame.t) == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="has an index that does not tell"):
        regress(frame, frame.t.iloc[::-1])
    frame.index = list("abcd")
    assert regress(frame, frame.t.iloc[::-1]) == [0, 1, 2, 3]


def test_a_lazy_series_whose_index_has_two_readings_is_refused():
    labels = dd.from_pandas(WHOLE.label.sample(frac=1, random_state=1), 4, sort=False)
    for points in WHOLE[XY].to_numpy(), dd.from_pandas(WHOLE[XY], 3):
        with pytest.raises(ValueError, match="labels has an index that does not tell"):
            KDTree(points).classify(WHOLE[XY], labels, k=1)
