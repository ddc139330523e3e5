"""The fuzz's checks of the whole jobs."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from nearwood import KDTree
from nearwood._jobs.density import log_mean_heights
from tests.helpers import job_oracles

MOST_FOR_BRUTE_FORCE, MOST_FOR_A_SCAN = 1000, 4000


def _radius(rng, oracle):
    """Under an exact metric, some pair lies right on it."""
    distances = oracle.ranking(oracle.points[rng.integers(len(oracle))], rng.choice([2, 6, 40, 500]))[0]
    return distances[np.isfinite(distances)][-1] * (1 if oracle.exact else 1 + 1e-7)


def _check_density(rng, tree, oracle, queries):
    bandwidth = np.clip(_radius(rng, oracle) * 1.01, 1e-150, 1e150)
    kernel = rng.choice(list(job_oracles.LOG_HEIGHTS))
    expected = job_oracles.log_mean_heights(oracle, queries, bandwidth, kernel)
    assert_allclose(log_mean_heights(tree._store, queries, bandwidth, kernel), expected, 1e-7, 1e-7)


def _check_neighbourhoods(rng, tree, oracle, queries):
    k, r = rng.choice([1, 3, 20, 50]), _radius(rng, oracle)
    reach = rng.choice([{"k": k}, {"r": r}, {"k": k, "r": r}])
    queries = None if len(oracle) < 200 and rng.random() < 0.5 else queries
    values = np.where(rng.random(len(oracle)) < 0.2, np.nan, rng.random(len(oracle)))
    kernel = {"weights": "gaussian", "bandwidth": np.clip(r, 1e-150, 1e150)}
    options = reach | rng.choice([{}, {"weights": "distance"}] + [kernel] * ("r" in reach))
    options["stat"] = rng.choice(["mean", "sum", "std", "min", "max"])
    expected = job_oracles.aggregate(oracle, queries, values, **options)
    assert_allclose(tree.aggregate(queries, values, **options), expected, 1e-9, 1e-12)
    plain = tree.period is None and tree.metric in ("euclidean", "manhattan", "chebyshev")
    if plain and tree.dimensions in (2, 3):
        job_oracles.check_normals(
            tree.normals(queries, **reach), job_oracles.covariances(oracle, queries, **reach)
        )
    options = {"n": k, "spacing": rng.choice([None, r]), "first": rng.choice(oracle.ids)}
    assert_array_equal(tree.sample(**options), job_oracles.sample(oracle, **options))


def check_whole_jobs(rng, tree, oracle, queries):
    """Against brute force, or on more points against the other engine, whose route shares little."""
    if not 1 < len(oracle) <= MOST_FOR_A_SCAN:
        return
    r, min_points = _radius(rng, oracle), min(rng.choice([1, 2, 5, 12, 50]), len(oracle))
    labels, (distances, pairs) = tree.clusters(r, min_points), tree.spanning_tree(min_points)
    if len(oracle) > MOST_FOR_BRUTE_FORCE:
        engine = "tree" if tree.algorithm == "scan" else "scan"
        other = KDTree(
            tree.points(), tree.metric, ids=tree.ids, p=tree.p, period=tree.period, algorithm=engine
        )
        assert_array_equal(labels, other.clusters(r, min_points))
        for ours, theirs in zip((distances, pairs), other.spanning_tree(min_points), strict=True):
            assert_array_equal(ours, theirs)
    elif oracle.exact:
        sums, table = job_oracles.all_pairs(oracle)
        assert_array_equal(labels, job_oracles.clusters(table, r, min_points)[0])
        lengths, rows = job_oracles.spanning_tree(sums, table, min_points)
        assert_array_equal(distances, lengths)
        assert_array_equal(pairs, oracle.ids[rows])
    if oracle.exact:
        _check_density(rng, tree, oracle, queries)
        _check_neighbourhoods(rng, tree, oracle, queries)
