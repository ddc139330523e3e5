"""Statistics of neighbourhoods, normals and samples."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearwood import KDTree
from nearwood._jobs import neighbourhoods
from nearwood._jobs.piles import without_copies
from tests.contract.test_whole_jobs import KERNELS, PILED_METRICS, with_piles
from tests.helpers import generators, job_oracles
from tests.helpers.generators import GENERATORS, queries_for
from tests.helpers.oracle import Oracle

pytestmark = pytest.mark.needs("whole_jobs")
STATS = "mean", "sum", "std", "min", "max"


@pytest.fixture
def small_parts(monkeypatch):
    """So that a few hundred queries take the routes of millions."""
    for name, size in ("_BEST_AT_ONCE", 400), ("_BALLS_AT_ONCE", 60), ("_HITS_AT_ONCE", 90):
        monkeypatch.setattr(neighbourhoods, name, size)


def with_gaps(rng, n, columns=2):
    return np.where(rng.random((n, columns)) < 0.3, np.nan, rng.normal(3, 1, (n, columns)))


def radius_for(oracle, neighbours):
    return oracle.ranking(oracle.points[1], neighbours)[0][-1] * (1 if oracle.exact else 1 + 1e-7)


def check_aggregate(tree, oracle, queries, values, **options):
    expected = job_oracles.aggregate(oracle, queries, values, **options)
    assert_allclose(tree.aggregate(queries, values, **options), expected, 1e-8, 1e-11, err_msg=str(options))


def check_normals(tree, oracle, queries, **options):
    found = tree.normals(queries, **options)
    job_oracles.check_normals(found, job_oracles.covariances(oracle, queries, **options))


@pytest.mark.parametrize("name", GENERATORS)
def test_hostile_data(build, rng, name):
    points = GENERATORS[name](rng, 200, rng.integers(2, 4))
    tree, oracle, queries = build(points), Oracle(points), queries_for(rng, points, 12)
    values, r = with_gaps(rng, len(points)), radius_for(oracle, 20)
    for reach in {"k": 7}, {"r": r}, {"k": 40, "r": r}:
        check_aggregate(tree, oracle, queries, values, stat=rng.choice(STATS), weights="distance", **reach)
        check_normals(tree, oracle, queries, **reach)
    for options in {}, {"n": 20, "first": 7}, {"spacing": r}:
        assert_array_equal(tree.sample(**options), job_oracles.sample(oracle, **options))


@pytest.mark.parametrize("stat", STATS)
def test_each_weighting(build, rng, stat):
    points, values = generators.uniform(rng, 200, 2), with_gaps(rng, 200)
    tree, oracle, queries = build(points), Oracle(points), np.vstack([points[:4], rng.random((6, 2)), [3, 3]])
    weightings = [{"weights": "distance", "power": power} for power in (None, 2, 0.7)]
    weightings += [{}, *({"weights": kernel, "bandwidth": 0.05} for kernel in KERNELS)]
    for weighting, reach in product(weightings, [{"k": 1}, {"k": 20}, {"r": rng.random(11) / 4}]):
        check_aggregate(tree, oracle, queries, values, stat=stat, **weighting, **reach)


@pytest.mark.parametrize("name", PILED_METRICS)
def test_each_metric_with_piles(build, rng, name):
    points, values = with_piles(rng, name), with_gaps(rng, 300)
    tree, oracle = build(points, **PILED_METRICS[name]), Oracle(points, **PILED_METRICS[name])
    assert without_copies(tree._store.contents) is not None
    r, queries = radius_for(oracle, 140), points[:30]
    check_aggregate(tree, oracle, queries, values, r=r, weights="gaussian", bandwidth=r / 2)
    if name == "haversine":  # the oracle's rounding splits the ties among one place's spellings
        points = rng.uniform(-90, 90, (300, 2))
        tree, oracle = build(points, name), Oracle(points, name)
    check_aggregate(tree, oracle, points[:30], values, k=9, stat="max")
    assert_array_equal(tree.sample(60), job_oracles.sample(oracle, 60))


@pytest.mark.parametrize("stat", STATS)
def test_a_stored_point_leaves_out_its_own_value_but_not_its_copies(build, rng, stat):
    points, values = with_piles(rng, "euclidean"), with_gaps(rng, 300)
    values[np.flatnonzero(~points.any(axis=1))[1:], 1] = np.nan  # a pile with one value
    values[rng.integers(300, size=9), 0] *= 1e30  # which no subtraction from a total could undo
    tree, oracle = build(points), Oracle(points)
    for options in {"r": 0.2, "weights": "distance"}, {"r": 0.3, "allowed": rng.random(300) < 0.7}, {"k": 3}:
        expected = job_oracles.aggregate(oracle, None, values, stat=stat, **options)
        assert_allclose(tree.aggregate(None, values, stat=stat, **options), expected, 1e-9, 1e-12)


def test_a_pile_counts_as_its_points_in_a_normal(build, rng):
    points = with_piles(rng, "euclidean")
    for queries in None, points[:20] + 0.01:
        check_normals(build(points), Oracle(points), queries, r=0.3)


def test_bits_products_and_many_axes(build, rng):
    bits, vectors, values = generators.near_copies(rng, 200, 70), rng.normal(size=(200, 40)), rng.random(200)
    for points, metric in (bits, "hamming"), (vectors, "cosine"), (vectors, "inner_product"):
        tree, oracle = build(points, metric), Oracle(points, metric)
        check_aggregate(tree, oracle, points[:9], values, k=5)
        if metric != "inner_product":
            assert_array_equal(tree.sample(30), job_oracles.sample(oracle, 30))


@pytest.mark.needs("updates", "own_ids")
@pytest.mark.parametrize("own_ids", [False, True])
def test_values_follow_the_ids_after_updates(build, rng, small_parts, own_ids):
    points, ids = generators.uniform(rng, 5000, 3), rng.permutation(5000) * 3 if own_ids else None
    tree, oracle = build(points, ids=ids), Oracle(points, ids=ids)
    tree.normals(points[:3], k=5)
    for index in tree, oracle:
        index.remove(oracle.ids[::9])
    values, queries = with_gaps(rng, len(oracle)), points[:70]
    for allowed in None, oracle.ids[::100], rng.random(len(oracle)) < 0.5:
        for reach in {"k": 3}, {"r": 0.12}:
            check_aggregate(tree, oracle, queries, values, allowed=allowed, **reach)
    check_normals(tree, oracle, queries, k=6)
    assert_array_equal(tree.sample(20), job_oracles.sample(oracle, 20))


def test_one_answer_in_any_batch_at_any_thread_count_and_on_any_engine(build, rng, request):
    points, values = generators.near_tied_integers(rng, 600, 3), with_gaps(rng, 600)
    r, repeated = radius_for(Oracle(points), 12), rng.integers(50, size=2100)

    def results(tree):
        for queries, reach in product([None, points[repeated]], [{"k": 20}, {"r": r}]):
            yield tree.aggregate(queries, values, stat="std", weights="distance", **reach)
            yield from tree.normals(queries, **reach)

    expected = list(results(KDTree(points, workers=1, algorithm="tree")))
    assert_array_equal(
        expected[6],
        KDTree(points).aggregate(points[:50], values, stat="std", weights="distance", k=20)[repeated],
    )
    request.getfixturevalue("small_parts")
    for ours, theirs in zip(results(build(points, workers=3)), expected, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("piled", [False, True])
def test_each_group_is_a_tree_of_its_own_without_its_missing_rows(build, rng, small_parts, piled):
    points = with_piles(rng, "euclidean") if piled else generators.uniform(rng, 300, 3)
    groups, values = np.append(["b", "a", "lone"], rng.choice(["a", "b", "c"], 297)), with_gaps(rng, 300)
    points[5::7, 1] = np.nan
    present = ~np.isnan(points[:, 1])
    tree = KDTree(points, groups=groups, missing="skip", algorithm=build(np.eye(3)).algorithm)
    alone = [np.flatnonzero((groups == group) & present) for group in ("b", "a", "lone", "c")]
    for reach, own in product([{"k": 5}, {"r": 0.4}], [True, False]):
        queries, options = (None, reach) if own else (points, reach | {"groups": groups})
        means, normals = tree.aggregate(queries, values, **options), tree.normals(queries, **options)
        assert np.isnan(np.hstack([means, *normals])[~present]).all()
        for rows in alone:
            oracle, asked = Oracle(points[rows]), None if own else points[rows]
            assert_allclose(means[rows], job_oracles.aggregate(oracle, asked, values[rows], **reach), 1e-12)
            job_oracles.check_normals(
                [part[rows] for part in normals], job_oracles.covariances(oracle, asked, **reach)
            )
        assert np.isnan(tree.aggregate(points[:3], values, groups="unknown", **reach)).all()
    for options in {"n": 9}, {"spacing": 0.3}, {}:
        expected = [job_oracles.sample(Oracle(points[rows], ids=rows), **options) for rows in alone]
        assert_array_equal(tree.sample(**options), np.concatenate(expected))
    assert tree.sample(1, first=[alone[3][4], alone[0][2]]).tolist() == sorted(
        [alone[0][2], 1, 2, alone[3][4]]
    )
    for first in 5, alone[0][:2]:
        with pytest.raises(ValueError, match="first must be"):
            tree.sample(first=first)


def test_map_coordinates_cost_no_accuracy(build, rng):
    across = rng.integers(1000, size=(300, 2)) / 256
    slope = np.column_stack([across, across @ [0.5, -0.25]]) + np.array([500_000, 9_000_000, 4000])
    vectors, variances = build(slope).normals(k=12)
    assert_allclose(vectors, np.tile(np.array([-0.5, 0.25, 1]) / np.sqrt(1.3125), (300, 1)), 0, 1e-13)
    assert (variances[:, 0] < 1e-15).all() and (variances[:, 1] > 1e-4).all()
    noise = rng.integers(100, size=300) / 1024
    spreads = (build(slope).aggregate(None, noise + offset, k=9, stat="std") for offset in (0, 2.0**40))
    assert_array_equal(*spreads)


def test_the_signs_of_normals(build):
    turns = np.arange(40) * np.pi / 20 + 0.01
    circle = np.column_stack([np.cos(turns), np.sin(turns)])
    tree = build(circle)
    assert_allclose(tree.normals(k=3).vectors, circle * np.sign(circle[:, 1:]), 0, 1e-12)
    assert_allclose(tree.normals(k=3, toward=[0, 0]).vectors, -circle, 0, 1e-12)
    assert_allclose(tree.normals(k=3, toward=2 * circle).vectors, circle, 0, 1e-12)
    assert build([[5, 0, 0], [5, 1, 0], [5, 0, 1]]).normals([0, 0, 0], k=3).vectors.tolist() == [1, 0, 0]


def test_viewpoints_follow_their_index_and_a_skipped_row_needs_none(build, rng):
    points, viewpoints = (pd.DataFrame(x, index=100 + np.arange(20)) for x in rng.normal(size=(2, 20, 3)))
    points.iloc[3] = viewpoints.iloc[3] = np.nan
    tree = build(points, missing="skip")
    for queries in None, points:
        vectors = tree.normals(queries, k=5, toward=viewpoints[::-1]).vectors
        facing = (vectors * (viewpoints - points).to_numpy()).sum(axis=1) > 0
        assert_array_equal(facing, np.arange(20) != 3)


def test_too_few_points_fix_no_direction(build):
    vectors, variances = build(np.arange(5.0)[:, None] * [0.1, 0.2, 0.3]).normals(
        [[0, 0, 0], [9, 9, 9]], r=2.0
    )
    assert np.isnan(vectors).all()
    assert_allclose(variances, [[0, 0, 0.28], [np.nan] * 3], 0, 1e-15)


def test_shapes_and_empty_trees(build):
    tree, empty = build([[0.0, 0.0], [1.0, 0.0], [3.0, 0.0]]), build(np.empty((0, 2)))
    assert tree.aggregate([0, 0], [True, False, True], k=10**30) == 2 / 3
    assert tree.aggregate(np.zeros((4, 5, 2)), np.ones((3, 6)), r=1).shape == (4, 5, 6)
    assert tree.normals(np.zeros((4, 5, 2)), k=2).vectors.shape == (4, 5, 2)
    assert tree.aggregate(None, [np.inf, 1, 2], k=1).tolist() == [1, np.inf, 1]
    assert (tree.sample(9).tolist(), tree.sample(spacing=1).tolist(), empty.sample(3).tolist()) == (
        [0, 2, 1],
        [0, 2],
        [],
    )
    for reach in {"k": 2}, {"r": 1.0}:
        assert np.isnan(empty.aggregate([0, 0], [], stat="sum", **reach))
        assert np.isnan(empty.normals([0, 0], **reach).vectors).all()
        assert empty.normals(**reach).vectors.shape == (0, 2)
        assert tree.aggregate(np.empty((0, 2)), [1, 2, 3], **reach).shape == (0,)


def test_a_series_of_values_is_matched_by_its_index(build):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"x": [0.0, 1.0, 5.0], "rain": [10, 20, 30]}, index=["a", "b", "c"])
    assert build(table[["x"]]).aggregate([[5.0]], table["rain"][::-1], k=1).tolist() == [30]


def test_a_bad_query_is_named_among_all(build, rng, small_parts):
    with pytest.raises(ValueError, match="row 300, column 1 of queries"):
        build(np.eye(2)).aggregate(np.vstack([rng.random((300, 2)), [0, np.nan]]), [1, 2], k=1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda tree: tree.aggregate(None, [1, 2]), TypeError, "pass k"),
        (lambda tree: tree.aggregate(None, [1, 2], k=0), ValueError, "k must be at least 1"),
        (lambda tree: tree.aggregate(None, [1, 2, 3], k=1), ValueError, r"values must have shape \(2,\)"),
        (lambda tree: tree.aggregate(None, ["a", "b"], k=1), TypeError, "values"),
        (lambda tree: tree.aggregate(None, [1, 2], k=1, stat="median"), ValueError, "stat must be one of"),
        (
            lambda tree: tree.aggregate(None, [1, 2], k=1, weights="linear"),
            TypeError,
            "bandwidth must be one",
        ),
        (lambda tree: tree.aggregate(None, [1, 2], k=1, bandwidth=1), ValueError, "bandwidth with a kernel"),
        (lambda tree: tree.aggregate(None, [1, 2], k=1, power=2), ValueError, "power goes with"),
        (lambda tree: tree.aggregate(None, [1, 2], k=1, weights="distance", power=-1), ValueError, "power"),
        (lambda tree: tree.normals(r=-1), ValueError, "r must be 0 or more"),
        (lambda tree: tree.normals(k=2, toward=np.eye(3, 2)), ValueError, "one for each query"),
        (lambda tree: tree.normals(k=2, toward=[0, np.nan]), ValueError, "toward"),
        (lambda tree: tree.sample(0), ValueError, "n must be at least 1"),
        (lambda tree: tree.sample(spacing=np.nan), ValueError, "spacing must be 0 or more"),
        (lambda tree: tree.sample(first=2), ValueError, "first has id 2"),
    ],
)
def test_bad_arguments(build, call, error, message):
    with pytest.raises(error, match=message):
        call(build(np.eye(2)))


def test_metrics_that_do_not_suit(build):
    products = build(np.eye(2), "inner_product")
    for call, message in (
        (products.sample, "sample needs distances"),
        (lambda: products.aggregate(None, [1, 2], k=1, weights="distance"), "needs distances"),
        (lambda: products.aggregate(None, [1, 2], r=1.0), "has none"),
        (lambda: build(np.eye(2), "haversine").normals(k=2), "plain coordinates"),
        (lambda: build(np.eye(2), period=3).normals(k=2), "no period"),
        (lambda: build(np.eye(4)).normals(k=2), "2 or 3 columns"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
