"""The drop-ins for HDBSCAN, outlier factors, densities, imputing and BallTree. Fitting counts."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn import cluster, impute, neighbors
from sklearn.metrics import adjusted_rand_score

import nearwood.sklearn as ours
from benchmarks.measure import Contender, race
from benchmarks.races import describe, head
from benchmarks.registry import THREADS, Group, Result, Target, faster, scaled
from benchmarks.workloads.whole_jobs import SCANS, WIDE, radius_for

SETS = SCANS | WIDE
MIN_CLUSTER_SIZE, MIN_SAMPLES = 25, 10
SEARCHES = "kd_tree", "ball_tree", "brute"


def _sample(rows, count, seed=0):
    """In their own order."""
    count = min(scaled(count, least=300), len(rows))
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), count, replace=False))]


def _contender(name, job, rows, answer=np.asarray, setting=""):
    return Contender(name, setting, lambda share: partial(job, head(rows, share)), answer)


def _on_all_cores(method, queries, workers):
    """For what has no `n_jobs`. joblib's `Parallel` would add up to 10 ms of waiting."""
    pool = ThreadPoolExecutor(THREADS) if workers == "threads" else get_reusable_executor(THREADS, timeout=60)
    return np.concatenate(list(pool.map(method, np.array_split(queries, THREADS))))


def _start_processes():
    """So that starting them, and their imports, do not count."""
    _on_all_cores(neighbors.KernelDensity().fit([[0]]).score_samples, np.zeros((THREADS, 1)), "processes")


def _searches_for(points):
    """Brute force on so many rows is too slow even for a trial."""
    return SEARCHES if points.shape[1] > 3 else SEARCHES[:2]


def _our_hdbscan(rows):
    return ours.HDBSCAN(MIN_CLUSTER_SIZE, MIN_SAMPLES, copy=True).fit_predict(rows)


def hdbscan(source, most=10**6):
    import fast_hdbscan

    points = _sample(source(), most)
    exact = points.shape[1] <= 30
    samples = MIN_SAMPLES - exact  # its exact search does not count the point itself

    def peer(rows):
        return fast_hdbscan.HDBSCAN(min_cluster_size=MIN_CLUSTER_SIZE, min_samples=samples).fit_predict(rows)

    def share_clustered(labels):  # it works in float32, and breaks ties in another way
        return 1 + np.mean(labels >= 0)

    peer(_sample(points, 500))  # compiling does not count
    contenders = (
        _contender(name, job, points, share_clustered)
        for name, job in (("nearwood", _our_hdbscan), ("fast_hdbscan", peer))
    )
    return race(describe(points), next(contenders), list(contenders), tolerance=0.02 if exact else 0.2)


def hdbscan_agreement(source):
    points = source()
    points = _sample(points, 8000 if points.shape[1] <= 10 else 3000)
    theirs = cluster.HDBSCAN(MIN_CLUSTER_SIZE, MIN_SAMPLES, copy=True, n_jobs=THREADS).fit_predict(points)
    return Result(adjusted_rand_score(_our_hdbscan(points), theirs), describe(points))


def outlier_factor(source):
    points = source()

    def job(module, algorithm, rows):
        model = module.LocalOutlierFactor(algorithm=algorithm, n_jobs=THREADS)
        return model.fit(rows).negative_outlier_factor_

    peers = [
        _contender("scikit-learn", partial(job, neighbors, each), points, np.median, f"algorithm={each}")
        for each in _searches_for(points)
    ]
    mine = _contender("nearwood", partial(job, ours, "auto"), points, np.median)
    return race(describe(points), mine, peers, trial=1 / 4, tolerance=1e-2)  # ties pick other neighbours


def density(source, kernel):
    points = source()
    queries, bandwidth = _sample(points, 5000 if points.shape[1] <= 20 else 1000), radius_for(points, 50)

    def model(module, algorithm="auto"):
        return module.KernelDensity(bandwidth=bandwidth, kernel=kernel, algorithm=algorithm, rtol=1e-8)

    def peer(algorithm, rows):  # it holds the GIL
        return _on_all_cores(model(neighbors, algorithm).fit(points).score_samples, rows, "processes")

    def typical(logs):  # scikit-learn's sums lose their digits where the density is low
        return np.exp(np.median(logs) / points.shape[1])

    _start_processes()
    peers = [
        _contender("scikit-learn", partial(peer, each), queries, typical, f"algorithm={each}, rtol=1e-8")
        for each in SEARCHES[:2]
    ]
    mine = _contender("nearwood", lambda rows: model(ours).fit(points).score_samples(rows), queries, typical)
    return race(describe(points, queries), mine, peers)


def imputer(source):
    points = source()
    points = _sample(points, 10_000 if points.shape[1] <= 10 else 3000)
    gaps = np.random.default_rng(0).random(points.shape) < 0.1
    table = np.where(gaps, np.nan, points)

    def error(filled):  # ties pick other donors
        return np.abs(filled - points[: len(filled)]).mean() / points.std(axis=0).mean() + 1

    mine, theirs = (
        _contender(name, module.KNNImputer().fit_transform, table, error)
        for name, module in (("nearwood", ours), ("scikit-learn", impute))
    )
    return race(describe(points), mine, [theirs], tolerance=1e-2)


def ball_tree(source, metric="euclidean"):
    points = source()
    points = np.radians(points) if metric == "haversine" else points
    queries = _sample(points, 20_000 if points.shape[1] <= 3 else 2000)

    def peer(leaf_size, rows):
        tree = neighbors.BallTree(points, leaf_size, metric)
        return _on_all_cores(lambda part: tree.query(part, 10)[0], rows, "threads")

    peers = [
        _contender("scikit-learn", partial(peer, size), queries, setting=f"leaf_size={size}")
        for size in (40, 100)
    ]
    mine = _contender(
        "nearwood", lambda rows: ours.BallTree(points, metric=metric).query(rows, 10)[0], queries
    )
    return race(describe(points, queries), mine, peers, trial=1 / 4)


def mahalanobis(source, rows, count):
    points = _sample(source(), rows)
    queries, parameters = _sample(points, count), {"VI": np.linalg.inv(np.cov(points.T))}

    def search(module, algorithm="auto"):
        options = {"algorithm": algorithm, "metric": "mahalanobis", "metric_params": parameters}
        model = module.NearestNeighbors(n_neighbors=10, **options).fit(points)
        return lambda rows: model.kneighbors(rows)[0]

    def peer(algorithm, rows):  # with `n_jobs`, its ball tree gives wrong distances under this metric
        return _on_all_cores(search(neighbors, algorithm), rows, "processes")

    _start_processes()
    peers = [
        _contender("scikit-learn", partial(peer, each), queries, setting=f"algorithm={each}")
        for each in _searches_for(points)[1:]
    ]
    return race(
        describe(points, queries), _contender("nearwood", lambda rows: search(ours)(rows), queries), peers
    )


def _add(group, function, names, *arguments, suffix=""):
    for name in names:
        label, source = SETS[name]
        group.add(
            f"{name}{suffix and '-'}{suffix}",
            f"{label}{suffix and ', '}{suffix}",
            function,
            source,
            *arguments,
        )


_FITTED = "Fitting counts, and scikit-learn has all cores."
_OPTIONS = f"`min_cluster_size={MIN_CLUSTER_SIZE}` and `min_samples={MIN_SAMPLES}`"

group = Group(
    "hdbscan",
    "HDBSCAN",
    f"With {_OPTIONS}. Above 30 dimensions, fast_hdbscan is approximate.",
    faster(3),
    order=36,
    packages=("fast-hdbscan",),
)
_add(group, hdbscan, ["lidar", "autzen", "bunny", "cities", "d50", "d100"])
_add(group, hdbscan, ["skin"], 40_000)  # fast_hdbscan takes too long over the whole of these
_add(group, hdbscan, ["d10", "d20"], 10_000)

group = Group(
    "hdbscan-agreement",
    "HDBSCAN's agreement with scikit-learn",
    f"The adjusted Rand index of the labels, with {_OPTIONS}. scikit-learn takes quadratic time, so "
    "these are samples. Skin colours have so many ties that scikit-learn misses this mark against itself "
    "when the rows are shuffled.",
    Target(0.99, "ARI"),
    order=36,
)
_add(group, hdbscan_agreement, SETS)

group = Group("outlier-factor", "LocalOutlierFactor", f"20 neighbours. {_FITTED}", faster(10), order=36)
_add(group, outlier_factor, ["lidar", "bunny", "cities", "d10", "d50", "d100"])

group = Group(
    "kernel-density",
    "KernelDensity",
    f"The median point has 50 others within the bandwidth. {_FITTED}",
    faster(10),
    order=36,
)
_add(group, density, ["lidar", "cities", "d10", "d100"], "gaussian", suffix="gaussian")
_add(group, density, ["autzen", "d20"], "epanechnikov", suffix="epanechnikov")

group = Group("imputer", "KNNImputer", f"A tenth of the cells are missing. {_FITTED}", faster(10), order=36)
_add(group, imputer, ["lidar", "d10", "d100"])

group = Group("ball-tree", "BallTree", f"The 10 nearest. {_FITTED}", faster(10), order=36)
_add(group, ball_tree, ["lidar", "bunny", "d10", "d50", "d100"])
_add(group, ball_tree, ["cities"], "haversine", suffix="haversine")

group = Group(
    "mahalanobis", "Mahalanobis", f"The 10 nearest, by `NearestNeighbors`. {_FITTED}", faster(10), order=36
)
_add(group, mahalanobis, ["lidar"], 200_000, 20_000)
_add(group, mahalanobis, ["d10"], 20_000, 1000)
_add(group, mahalanobis, ["d50"], 5000, 200)
