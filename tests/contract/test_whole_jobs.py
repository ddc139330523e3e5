"""Clusters, spanning trees and densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearwood import KDTree
from nearwood._jobs.clusters import clusters
from nearwood._jobs.density import log_mean_heights
from nearwood._jobs.piles import without_copies
from tests.helpers import generators, job_oracles
from tests.helpers.generators import GENERATORS, queries_for
from tests.helpers.oracle import EARTH_RADIUS_KM, Oracle

pytestmark = pytest.mark.needs("whole_jobs")
KERNELS = list(job_oracles.LOG_HEIGHTS)
METRICS = {
    "manhattan": {"metric": "manhattan"},
    "chebyshev": {"metric": "chebyshev"},
    "cosine": {"metric": "cosine"},
    "p=3": {"metric": "minkowski", "p": 3},
    "p=1.5": {"metric": "minkowski", "p": 1.5},
    "periodic": {"period": [1, np.inf, 0.5]},
    "haversine": {"metric": "haversine"},
}


def typical_radius(distances, neighbours):
    return float(np.sort(np.sort(distances, axis=1)[:, neighbours])[len(distances) // 2])


def check_jobs(tree, oracle, all_min_points=(1, 5)):
    sums, distances = job_oracles.all_pairs(oracle)
    for min_points in all_min_points:
        for neighbours in min_points, 40:
            r = typical_radius(distances, neighbours)
            r = r if oracle.exact else r * (1 + 1e-7) + 1e-9
            assert_array_equal(
                tree.clusters(r, min_points), job_oracles.clusters(distances, r, min_points)[0]
            )
        found, (lengths, pairs) = (
            tree.spanning_tree(min_points),
            job_oracles.spanning_tree(sums, distances, min_points),
        )
        if oracle.exact:
            assert_array_equal(found.distances, lengths)
            assert_array_equal(found.pairs, oracle.ids[pairs])
        else:
            assert_allclose(found.distances, lengths, rtol=1e-11, atol=1e-8)


@pytest.mark.parametrize("name", GENERATORS)
def test_hostile_data(build, rng, name):
    points = GENERATORS[name](rng, 300, rng.integers(1, 6))
    tree, oracle, queries = build(points), Oracle(points), queries_for(rng, points, 8)
    check_jobs(tree, oracle)
    bandwidth = min(max(oracle.ranking(points[0], 20)[0][-1], 1e-150), 1e150)
    for kernel in KERNELS:
        expected = job_oracles.log_mean_heights(oracle, queries, bandwidth, kernel)
        assert_allclose(log_mean_heights(tree._store, queries, bandwidth, kernel), expected, 1e-11, 1e-11)


@pytest.mark.parametrize("bits", [12, 100])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_bits(build, rng, metric, bits):
    points = generators.near_copies(rng, 300, bits)
    check_jobs(build(points, metric), Oracle(points, metric))


def test_products_are_no_distances(build):
    tree = build(np.eye(3), "inner_product")
    for job in lambda: tree.clusters(1.0), tree.spanning_tree, lambda: tree.density(None, 1.0):
        with pytest.raises(ValueError, match="inner_product metric has n"):
            job()


@pytest.mark.parametrize("name", METRICS)
def test_each_metric(build, rng, name):
    points = generators.places(rng, 300) if name == "haversine" else generators.uniform(rng, 300, 3)
    tree, oracle = build(points, **METRICS[name]), Oracle(points, **METRICS[name])
    check_jobs(tree, oracle)
    bandwidth = oracle.ranking(points[1], 30)[0][-1] * 1.01
    for kernel in "gaussian", "linear":
        expected = job_oracles.log_mean_heights(oracle, points[:20], bandwidth, kernel)
        assert_allclose(log_mean_heights(tree._store, points[:20], bandwidth, kernel), expected, 1e-9, 1e-9)


@pytest.mark.parametrize(("d", "dtype"), [(3, np.float32), (24, np.float32), (70, np.float64)])
def test_separate_clumps_and_a_large_min_points(build, rng, d, dtype):
    points = generators.clustered(rng, 500, d).astype(dtype)
    check_jobs(build(points), Oracle(points), (1, 3, 70))


@pytest.mark.parametrize("period", [None, 3])  # in the box, 0 and 3 differ and yet coincide
def test_many_copies(build, rng, period):
    points = np.round(rng.uniform(-0.5, 3.5, (300, 2)))
    check_jobs(build(points, period=period), Oracle(points, period=period), (1, 2, 25, 200))


PILED_METRICS = {"euclidean": {}, **METRICS}


def with_piles(rng, name):
    """Three piles among 300 points. The copies of the first are written in several ways."""
    points = generators.places(rng, 300) if name == "haversine" else generators.uniform(rng, 300, 3)
    spellings = {
        "cosine": [[1, 0, 3], [2, -0.0, 6]],
        "haversine": [[10, 180], [10, -180]],
        "periodic": [[0, 0, 0.25], [1, -0.0, -0.25]],
    }.get(name, [[0, 0, 0], [0, -0.0, 0]])
    rows = rng.permutation(300)
    points[rows[:100]], points[rows[100:130]] = rng.choice(spellings, 100), points[rows[130]]
    points[rows[140:143]] = points[rows[143]]
    return points


@pytest.mark.parametrize("name", PILED_METRICS)
def test_piles_count_as_their_points(build, rng, name):
    points = with_piles(rng, name)
    tree, oracle = build(points, **PILED_METRICS[name]), Oracle(points, **PILED_METRICS[name])
    assert without_copies(tree._store.contents).piles.sizes.max() >= 100
    check_jobs(tree, oracle, (1, 4, 120))
    distances, weights = job_oracles.all_pairs(oracle)[1], rng.choice([0.0, 0.5, 2.0, -0.25], 300)
    r = typical_radius(distances, 140) / 3
    expected = job_oracles.clusters(distances, r, 4, weights)
    assert_array_equal(clusters(tree._store, r, 4, weights), expected)
    for kernel in "gaussian", "linear":
        for queries, shares in (None, None), (points[:40], None), (points[:40], weights.clip(0)):
            expected = job_oracles.log_mean_heights(oracle, queries, r, kernel, shares)
            assert_allclose(log_mean_heights(tree._store, queries, r, kernel, shares), expected, 1e-9, 1e-9)
        # A small batch meets each copy.
        assert_array_equal(tree.density(points[:40], r, kernel)[:9], tree.density(points[:9], r, kernel))


@pytest.mark.needs("updates")
def test_a_density_sees_each_update_of_a_pile(build, rng):
    points = with_piles(rng, "euclidean")
    tree = build(points)
    for update in lambda: None, lambda: tree.remove([3]), lambda: tree.upsert(np.zeros((9, 3)), range(9)):
        update()
        assert_array_equal(tree.density(None, 0.3), KDTree(tree.points()).density(None, 0.3))


def test_piles_of_queries_get_the_answers_of_one(build, rng):
    tree, few = build(with_piles(rng, "p=1.5"), "minkowski", p=1.5), with_piles(rng, "p=1.5")[:20]
    rows = rng.integers(20, size=3000)
    for ask in (
        lambda queries: tree.nearest(queries, 3).ids,
        lambda queries: tree.farthest(queries, 3).distances,
        lambda queries: tree.count_within(queries, 0.3),
        lambda queries: tree.density(queries, 0.1),
    ):
        assert_array_equal(ask(few[rows]), ask(few)[rows])
        with pytest.raises(ValueError, match="row 3000"):
            ask(np.vstack([few[rows], [0, np.nan, 0]]))


def test_integers_beyond_float64_are_ranked_exactly(build, rng):
    points = generators.near_tied_integers(rng, 200, 3)
    tree, oracle = build(points), Oracle(points)
    check_jobs(tree, oracle, (1, 30))


@pytest.mark.needs("updates")
def test_results_follow_the_ids_after_updates(build, rng):
    points = generators.lattice(rng, 400, 2)
    tree, oracle = build(points[:300]), Oracle(points[:300])
    for index in tree, oracle:
        index.remove(np.arange(0, 300, 7))
        index.insert(points[300:])
    check_jobs(tree, oracle)
    expected = job_oracles.log_mean_heights(oracle, None, 1.5, "gaussian")
    assert_allclose(tree.density(None, 1.5), np.exp(expected) / (2 * np.pi * 1.5**2), 1e-11)


def test_one_answer_at_any_thread_count_and_on_any_engine(build, rng):
    points = np.concatenate([generators.clustered(rng, 4000, 2), generators.lattice(rng, 4000, 2) / 60])
    trees = KDTree(points, workers=1, algorithm="tree"), build(points, workers=5)
    one, other = (
        [tree.clusters(0.02, 6), *tree.spanning_tree(3), tree.density(points[::20], 0.01)] for tree in trees
    )
    for ours, theirs in zip(one, other, strict=True):
        assert_array_equal(ours, theirs)


def test_a_link_between_the_two_largest_clumps_is_found_past_nearer_ones(build, rng):
    clumps = [(0.0, 60), (1.0, 40), (1.1, 20)]
    points = np.concatenate([at + rng.random((size, 1)) / 1000 for at, size in clumps])
    assert not build(points).clusters(1.05).any()


def test_a_border_point_joins_the_first_cluster_that_reaches_it(build):
    line = [[6.0], [6.1], [6.2], [6.3], [5.1], [4.2], [4.1], [4.0], [3.9], [9.0]]
    assert build(line).clusters(0.95, 4).tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1, -1]
    assert build(line[::-1]).clusters(0.95, 4).tolist() == [-1, 0, 0, 0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("choices", [[0.25, 0.5, 3.0, 0.0], [-2.0, 1.0, 2.0], [1e30, 0.5, 0.5, 0.5]])
def test_weighted_clusters(build, rng, choices):
    points, weights = generators.uniform(rng, 400, 2), rng.choice(choices, 400)
    expected = job_oracles.clusters(job_oracles.all_pairs(Oracle(points))[1], 0.06, 4, weights)
    for found, wanted in zip(clusters(build(points)._store, 0.06, 4, weights), expected, strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_weights_of_any_size_count_in_a_density(build, rng, kernel):
    points = generators.uniform(rng, 300, 2)
    weights = 10.0 ** rng.uniform(-30, 0, 300) * (rng.random(300) < 0.8)
    expected = job_oracles.log_mean_heights(Oracle(points), points[:30], 0.05, kernel, weights)
    assert_allclose(
        log_mean_heights(build(points)._store, points[:30], 0.05, kernel, weights), expected, 0, 1e-8
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_density_integrates_to_one(build, kernel):
    steps = np.linspace(-3, 3, 151)[:-1] + 0.0137
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    bandwidth = 0.3 if kernel in ("gaussian", "exponential") else 1.9
    for options in {}, {"metric": "manhattan"}, {"metric": "minkowski", "p": 3}:
        total = build([[0.0, 0.0]], **options).density(grid, bandwidth, kernel).sum() * 0.04**2
        assert total == pytest.approx(1, abs=0.02)

    angles = (np.arange(2000) + 0.5) * np.pi / 2000  # from a pole
    rings = 2 * np.pi * np.sin(angles) * np.pi / 2000
    places = np.column_stack([90 - np.degrees(angles), np.zeros(2000)])
    on_earth = build([[90.0, 0.0]], "haversine").density(places, 8000, kernel)
    assert on_earth @ rings * EARTH_RADIUS_KM**2 == pytest.approx(1, abs=2e-3)
    directions = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(2000)])
    assert build([[2.0, 0, 0]], "cosine").density(directions, 0.4, kernel) @ rings == pytest.approx(
        1, abs=2e-3
    )


@pytest.mark.parametrize("d", [1, 3, 300])
def test_the_normal_density(build, d):
    query = np.full(d, 0.125)
    expected = np.exp(-query @ query / (2 * 0.5**2) - d / 2 * np.log(2 * np.pi * 0.5**2))
    assert build(np.zeros((3, d))).density(query, 0.5) == pytest.approx(expected, rel=1e-11)


def test_trees_of_no_point_and_of_one(build):
    empty, single = build(np.empty((0, 2))), build([[1.0, 2.0]])
    assert empty.clusters(1.0).shape == (0,)
    assert (single.clusters(1.0).tolist(), single.clusters(1.0, 10**30).tolist()) == ([0], [-1])
    for tree in empty, single:
        assert [part.shape for part in tree.spanning_tree()] == [(0,), (0, 2)]
    assert single.density(np.empty((0, 2)), 1.0).shape == (0,)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda tree: tree.clusters(-1.0), ValueError, "r must be 0 or more"),
        (lambda tree: tree.clusters([1.0, 2.0]), ValueError, "one number"),
        (lambda tree: tree.clusters(1.0, 0), ValueError, "min_points must be at least 1"),
        (lambda tree: tree.spanning_tree(3), ValueError, "only 2 points"),
        (lambda tree: tree.spanning_tree(1.5), TypeError, "min_points must be an integer"),
        (lambda tree: tree.density([0.0], 0), ValueError, "bandwidth must be from"),
        (lambda tree: tree.density([0.0], np.nan), ValueError, "bandwidth"),
        (lambda tree: tree.density([0.0], [1.0, 2.0]), TypeError, "one number"),
        (lambda tree: tree.density([0.0], 1.0, "normal"), ValueError, "kernel must be one of 'gaussian'"),
        (lambda tree: tree.density([np.nan], 1.0), ValueError, "queries"),
        (lambda tree: tree.density([np.nan], 1.0, "tophat"), ValueError, "queries"),
    ],
)
def test_bad_arguments(build, call, error, message):
    with pytest.raises(error, match=message):
        call(build([[0.0], [1.0]]))


@pytest.mark.parametrize("bandwidth", [0.02, 3.0])
def test_densities_beyond_a_float_come_only_as_logarithms(build, bandwidth):
    tree, query = build(np.zeros((3, 384))), np.full(384, bandwidth / 10)
    with pytest.raises(ValueError, match="log=True"):
        tree.density(query, bandwidth)
    expected = -384 * (0.005 + np.log(2 * np.pi * bandwidth**2) / 2)
    assert tree.density(query, bandwidth, log=True) == pytest.approx(expected, rel=1e-12)
    assert build([[0.0, 0.0]]).density([1000.0, 0.0], bandwidth) == 0
