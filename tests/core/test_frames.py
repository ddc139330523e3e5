"""Column names, masks and units are never dropped in silence."""

import pickle
from collections import deque

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from nearwood import KDTree

CITIES = pd.DataFrame({"lat": [51.51, 48.86, 52.52], "lon": [-0.13, 2.35, 13.40]})
SWAPPED = CITIES[["lon", "lat"]]


def reloaded(tree, tmp_path):
    tree.save(tmp_path / "tree")
    return pickle.loads(pickle.dumps(KDTree.load(tmp_path / "tree")))


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
@pytest.mark.parametrize(
    "built_from", [CITIES, SWAPPED, pa.table(SWAPPED)], ids=["plain", "swapped", "arrow"]
)
def test_columns_are_matched_by_name_also_after_saving(metric, built_from, tmp_path):
    tree = reloaded(KDTree(built_from, metric), tmp_path)
    assert tree.columns == tuple(pa.table(built_from).column_names)
    for frame in CITIES, SWAPPED, pa.table(SWAPPED), SWAPPED.rename(columns=str.upper):
        assert tree.nearest(frame).distances.tolist() == [[0]] * 3
        assert tree.count_within(frame, 0.0).tolist() == [1] * 3
    assert tree.farthest(SWAPPED.iloc[0]).ids.tolist() == [2]
    assert tree.in_box(SWAPPED.iloc[1] - 1, CITIES.iloc[1] + 1).tolist() == [1]
    tree.insert(SWAPPED), tree.insert(CITIES.iloc[0])
    assert_array_equal(tree.points(), CITIES[list(tree.columns)].iloc[[0, 1, 2, 0, 1, 2, 0]])


def test_other_names_go_by_position_unless_a_shared_one_is_in_another_place():
    tree = KDTree(CITIES)
    for names in ["a", "b"], ["lat", "b"], [0, 1]:
        assert tree.nearest(CITIES.set_axis(names, axis=1)).ids.tolist() == [[0], [1], [2]]
    for names in ["lon", "b"], ["lat", "lat"]:
        with pytest.raises(ValueError, match="another place"):
            tree.insert(CITIES.set_axis(names, axis=1))
    assert len(tree) == 3


class Labelled:
    """As xarray's DataArray is."""

    ndim, dims, coords = 2, ("city", "axis"), {"axis": pd.Series(["lon", "lat"])}
    data = SWAPPED.to_numpy()

    def __array__(self, dtype=None, copy=None):
        return self.data


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_rows_that_carry_their_names_are_matched_too(metric):
    tree, named_tuples = KDTree(CITIES, metric), list(SWAPPED.itertuples(index=False))
    for rows in named_tuples, [row for _, row in SWAPPED.iterrows()], Labelled():
        assert tree.nearest(rows).distances.tolist() == [[0]] * 3
    assert tree.nearest(named_tuples[1]).distances.tolist() == [0]
    with pytest.raises(ValueError, match="same column names"):
        tree.nearest([CITIES.iloc[0], SWAPPED.iloc[0]])


def test_the_numbers_of_unnamed_columns_count_only_when_they_are_reordered():
    frame = pd.DataFrame(CITIES.to_numpy())
    for stored, asked in (
        (frame, frame[[1, 0]]),
        (frame[[1, 0]], frame),
        (frame, frame.set_axis([1, 2], axis=1)),
    ):
        assert KDTree(stored).nearest(asked).distances.tolist() == [[0]] * 3


def test_a_period_for_each_column_is_matched_by_name():
    assert KDTree(CITIES, period=pd.Series({"lon": 360.0, "lat": np.inf})).period.tolist() == [np.inf, 360]


@pytest.mark.parametrize(
    "names",
    [
        ("longitude", "latitude"),
        ("pickupLng", "pickupLat"),
        ("LONG", "phi"),
        ("XLONG", "XLAT"),
        ("pickuplon", "pickuplat"),
    ],
)
def test_haversine_reads_the_longitude_by_name(names):
    frame = SWAPPED.set_axis(names, axis=1)
    assert round(KDTree(frame, "haversine").nearest().distances[0, 0]) == 343
    assert KDTree(CITIES.to_numpy(), "haversine").nearest(frame).distances.tolist() == [[0]] * 3


def test_haversine_does_not_guess_which_column_is_the_latitude():
    with pytest.raises(ValueError, match="unclear which column"):
        KDTree(SWAPPED, "haversine").nearest(SWAPPED.to_numpy())
    with pytest.raises(ValueError, match="name the columns"):
        KDTree(SWAPPED.set_axis(["x", "y"], axis=1), "haversine")


@pytest.mark.parametrize("longitude", [-999, 9.97e36, 360.5])
def test_a_longitude_that_marks_a_missing_value_is_refused(longitude):
    tree = KDTree([[0, 360], [0, -360]], "haversine")
    for call in tree.nearest, tree.insert, lambda points: KDTree(points, "haversine"):
        with pytest.raises(ValueError, match=r"row 1 .* longitude outside"):
            call(np.array([[0, 0], [10, longitude]]))


def test_a_tree_that_was_saved_with_such_a_longitude_still_opens():
    state = KDTree([[0.0, 0.0], [0.0, 1.0]], "haversine").__getstate__()
    state["arrays"]["points"][1, 1] = -999
    tree = KDTree.__new__(KDTree)
    tree.__setstate__(state)
    tree.insert(np.zeros((5, 2)))
    assert tree.points(1).tolist() == [0, -999] and tree.nearest([0, 81]).ids.tolist() == [1]


class Quantity(np.ndarray):
    """As astropy's is."""

    class Metre:
        def __str__(self):
            return "m"

    unit = Metre()


def with_unit(values):
    return np.asarray(values).view(Quantity)


def masked(values):
    return np.ma.masked_array(values, np.arange(np.size(values)).reshape(np.shape(values)) == 0)


POINTS = np.arange(8.0).reshape(4, 2)
CALLS = {
    "points": lambda tree, spoil: KDTree(spoil(POINTS)),
    "rows in a list": lambda tree, spoil: KDTree([spoil(row) for row in POINTS]),
    "period": lambda tree, spoil: KDTree(POINTS, period=spoil([9.0, 9.0])),
    "queries": lambda tree, spoil: tree.nearest(spoil(POINTS[0])),
    "queries in a list": lambda tree, spoil: tree.within([spoil(POINTS[0])], 1.0),
    "queries in a deque": lambda tree, spoil: tree.nearest(deque([spoil(POINTS[0])])),
    "k": lambda tree, spoil: tree.nearest(POINTS, spoil(2)),
    "max_distance": lambda tree, spoil: tree.farthest(POINTS, max_distance=spoil(1.0)),
    "r": lambda tree, spoil: tree.count_within(POINTS, spoil([1.0] * 4)),
    "r of pairs": lambda tree, spoil: tree.pairs_within(spoil(1.0)),
    "box": lambda tree, spoil: tree.in_box(POINTS[0], spoil(POINTS[1])),
    "allowed mask": lambda tree, spoil: tree.nearest(POINTS, allowed=spoil([True] * 4)),
    "allowed ids": lambda tree, spoil: tree.nearest(POINTS, allowed=spoil([1, 2])),
    "insert": lambda tree, spoil: tree.insert(spoil(POINTS[0])),
    "remove": lambda tree, spoil: tree.remove(spoil([1, 2])),
    "ids": lambda tree, spoil: tree.points(spoil([1, 2])),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("spoil", "message"), [(with_unit, "has the unit m"), (masked, "is masked")])
def test_masks_and_units_are_refused(call, spoil, message):
    tree = KDTree(POINTS)
    with pytest.raises((TypeError, ValueError), match=message):
        CALLS[call](tree, spoil)
    assert_array_equal(tree.points(), POINTS)


def test_a_mask_that_hides_nothing_and_a_column_named_unit_are_plain_data():
    tree = KDTree(np.ma.masked_array(POINTS))
    assert tree.nearest(pd.DataFrame(POINTS, columns=["unit", "units"])).ids.ravel().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "flags",
    [
        np.uint8([0, 0, 1, 1]),
        [0, 0, 1, 1],
        np.uint8([0, 0, 255, 255]),
        [1, 1, 1, 1],
        [0, 2, 2, 0],
        np.uint8([0, 1, 1, 0, 1]),
    ],
)
def test_flags_that_are_no_booleans_are_not_taken_for_ids(flags):
    with pytest.raises(TypeError, match="booleans"):
        KDTree(POINTS).nearest(POINTS[0], allowed=flags)


def test_ids_0_and_1_are_ids():
    assert KDTree(POINTS[:2]).nearest(POINTS[3], 2, allowed=[0, 1]).ids.tolist() == [1, 0]
    assert KDTree(POINTS).nearest(POINTS[3], allowed=[0, 1]).ids.tolist() == [1]


@pytest.mark.filterwarnings("error")
def test_half_precision_from_another_library_gives_no_warning():
    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return POINTS.astype(np.float16)

    assert_array_equal(KDTree(Tensor()).points(), POINTS)


@pytest.mark.parametrize(
    "names",
    ["RAdeg DEdeg", "objra objdec", "ramean decmean", "SGL SGB", "lambda phi",
     "ra dec", "RAJ2000 DEJ2000", "RA_ICRS DE_ICRS", "raMean decMean", "right_ascension declination", "l b",
     "ALPHA_J2000 DELTA_J2000", "azimuth elevation", "glon glat"],
)  # fmt: skip
def test_angles_on_the_sky_are_read_by_name(names):
    sky = SWAPPED.set_axis(names.split(), axis=1)
    expected = KDTree(CITIES, "haversine").nearest().distances
    for frame in sky, sky.iloc[:, ::-1]:
        tree = KDTree(frame, "haversine")
        assert_array_equal(tree.nearest().distances, expected)
        assert tree.nearest(sky).distances.tolist() == [[0]] * 3


def test_a_saved_tree_that_took_right_ascension_for_latitude_is_put_right():
    state = KDTree(SWAPPED.to_numpy(), "haversine").__getstate__()
    state["version"], state["fields"]["columns"] = 3, ("ra", "dec")
    state["arrays"]["ids"] = np.arange(3)
    (tree := KDTree.__new__(KDTree)).__setstate__(state)
    assert tree.nearest(CITIES).distances.tolist() == [[0]] * 3


def test_types_that_numpy_lacks_are_read():
    pl = pytest.importorskip("polars")
    rows, decimal = [[0, 0], [3, 4]], pd.ArrowDtype(pa.decimal128(20, 0))
    for points in pl.DataFrame(rows, orient="row").cast(pl.Int128), pl.Series(rows, dtype=pl.List(pl.Int128)):
        for ids in pl.Series([7, 9], dtype=pl.Int128), pd.Series([7, 9], dtype=decimal), {7: 0, 9: 0}.keys():
            tree = KDTree(points, ids=[7, 9] if not hasattr(ids, "dtype") else ids)
            assert tree.nearest(points, allowed=ids).ids.tolist() == [[7], [9]]
    with pytest.raises(ValueError, match="fit int64"):
        KDTree(rows, ids=pl.Series([1, 2**70], dtype=pl.Int128))
    with pytest.raises(TypeError, match="entry 1 of allowed is missing"):
        tree.nearest(rows, allowed=pl.Series([True, None]))
    with pytest.raises(TypeError, match="only numbers"):
        KDTree(pa.table({"at": pa.array([1], pa.time64("ns"))}))


def test_the_drop_ins_match_radii_and_weights_to_their_rows(rng):
    from nearwood import scipy, sklearn

    X = pd.DataFrame(rng.random((30, 2)), np.arange(30) + 5, ["a", "b"])
    values = pd.Series(rng.random(30), X.index)
    ours, theirs, search = scipy.KDTree(X), sklearn.KDTree(X), sklearn.NearestNeighbors().fit(X)
    for call in (
        lambda r: ours.query_ball_point(X, r, return_length=True),
        lambda w: ours.count_neighbors(ours, 0.3, weights=w),
        lambda r: theirs.query_radius(X, r, count_only=True),
        lambda r: search.radius_neighbors_graph(X, r).toarray(),
        lambda r: search.radius_neighbors_graph(None, r).toarray(),
        lambda w: sklearn.KDTree(X, sample_weight=w).kernel_density(X, 0.2),
        lambda w: sklearn.KernelDensity().fit(X, sample_weight=w).score_samples(X),
        lambda w: sklearn.DBSCAN(0.2, min_samples=2).fit_predict(X, sample_weight=w),
    ):
        assert_array_equal(call(values.sort_values()), call(values.to_numpy()))
    alike = (search.radius_neighbors_graph(X, radius).toarray() for radius in (0.2, np.array([0.2])))
    assert_array_equal(*alike)
    with pytest.raises(ValueError, match="V names the columns"):
        sklearn.NearestNeighbors(metric="seuclidean", metric_params={"V": X.var()[::-1]}).fit(X)
    with pytest.raises(ValueError, match="longitude first"):
        sklearn.BallTree(X.set_axis(["ra", "dec"], axis=1), metric="haversine")


def test_a_latitude_is_known_by_any_of_its_names():
    renamed = SWAPPED.set_axis(["Longitude", "Latitude"], axis=1)
    assert KDTree(CITIES).nearest(renamed).distances.tolist() == [[0]] * 3
    tree = KDTree(CITIES.assign(alt=[1, 2, 3]))
    renamed.insert(0, "height", [1, 2, 3])
    assert tree.nearest(renamed).distances.tolist() == [[0]] * 3
