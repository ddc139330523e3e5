"""The sweep for slow corners, through the whole jobs."""

from functools import partial

import numpy as np
from scipy.spatial import cKDTree
from sklearn.neighbors import KernelDensity

from benchmarks.measure import Contender, race
from benchmarks.races import head
from benchmarks.registry import DELAY, THREADS, Group, at_most, faster
from benchmarks.sweep.lot import LARGE, METRICS, draw
from benchmarks.sweep.race import result_for
from benchmarks.sweep.shapes import sample
from benchmarks.workloads.whole_jobs import (
    clusters_and_noise,
    dbscan_jobs,
    quitefastmst_settings,
    tolerance_for,
)
from nearwood import KDTree
from nearwood._jobs.kernel_shapes import log_mass

_MOST_PAIRS = 1e8  # scikit-learn lists them, in about a gigabyte


def _radius(tree, cell):
    """In which the median point has about k others, and on which no pair lies exactly."""
    distances = tree.nearest(tree.points(tree.ids[:: cell.n // 50]), cell.k + 1).distances[:, -1]
    r = (np.median(distances) or distances.max() or 1e-3) * (1 + np.pi * 1e-6)
    while tree.count_within(tree.points(tree.ids[:50]), r).mean() * cell.n > _MOST_PAIRS and r > 1e-9:
        r /= 2
    return float(r)


def _package_is_right(jobs, tree):
    points = tree.points(tree.ids).astype(np.float64)
    found, expected = (clusters_and_noise(jobs[name](points)) for name in ("dbscan", "scikit-learn"))
    return np.allclose(found, expected, rtol=tolerance_for("dbscan"))


def _clusters(cell, tree, _):
    jobs = dbscan_jobs(_radius(tree, cell), 2 + cell.k // 2, cell.metric)
    package_takes_it = cell.metric == "euclidean" and 2 <= cell.d <= 20
    peer = "dbscan" if package_takes_it and _package_is_right(jobs, tree) else "scikit-learn"
    return jobs["nearwood"], [(peer, "", jobs[peer])], clusters_and_noise


def _spanning_tree(cell, _, __):
    peers = [("quitefastmst", *each) for each in quitefastmst_settings(cell.d, cell.k)]
    return (lambda rows: KDTree(rows).spanning_tree(cell.k).distances), peers, np.sum


def _density(cell, tree, queries):
    bandwidth, kernel = _radius(tree, cell), "gaussian" if cell.k % 2 else "epanechnikov"
    mass = np.exp(log_mass(kernel, bandwidth, cell.d))

    def peer(algorithm, rows):
        model = KernelDensity(bandwidth=bandwidth, kernel=kernel, algorithm=algorithm)
        return np.exp(model.fit(rows).score_samples(queries))

    peers = [("scikit-learn", each, partial(peer, each)) for each in ("kd_tree", "ball_tree")]
    # Its sums lose what is far below the peak, so only the whole is compared.
    return (
        (lambda rows: KDTree(rows).density(queries, bandwidth, kernel)),
        peers,
        lambda found: 1 + found.sum() * mass,
    )


def _aggregate(cell, _, queries):
    def peer(leaf_size, rows):
        return rows[:, 0][
            cKDTree(rows, leaf_size, balanced_tree=False).query(
                queries, [*range(1, cell.k + 1)], workers=THREADS
            )[1]
        ].mean(axis=1)

    def ours(rows):
        return KDTree(rows).aggregate(queries, rows[:, 0], k=cell.k)

    return ours, [("SciPy", f"leafsize={size}", partial(peer, size)) for size in (16, 32)], len


def _normals(cell, _, __):
    import small_gicp

    def peer(rows):
        cloud = small_gicp.PointCloud(rows)
        small_gicp.estimate_normals(cloud, small_gicp.KdTree(cloud, THREADS), cell.k, THREADS)
        return cloud.normals()

    return (lambda rows: KDTree(rows).normals(k=cell.k).vectors), [("small_gicp", "", peer)], len


def _sample(cell, _, __):
    from fpsample import bucket_fps_kdline_sampling

    def peer(height, rows):
        return bucket_fps_kdline_sampling(
            rows, len(rows) // cell.k, min(height, len(rows).bit_length() - 2), 0
        )

    peers = [("fpsample", f"h={height}", partial(peer, height)) for height in (3, 5, 7, 9)]
    return (lambda rows: KDTree(rows).sample(len(rows) // cell.k)), peers, len


JOBS = {job.__name__[1:]: job for job in (_clusters, _spanning_tree, _density, _aggregate, _normals, _sample)}


def race_job(cell):
    points, queries = sample(cell.shape, cell.n, cell.d, cell.m, METRICS[cell.metric], cell.dtype)
    ours, peers, answer = JOBS[cell.operation](cell, KDTree(points, cell.metric), queries)

    def contender(name, setting, run):
        rows = points if name == "nearwood" else points.astype(np.float64)
        return Contender(
            name, setting, lambda share: partial(run, head(rows, max(share, 200 / cell.n))), answer
        )

    ours, peers = contender("nearwood", "", ours), [contender(*peer) for peer in peers]
    result = race(cell.size, ours, peers, trial=1 / 8, tolerance=tolerance_for(peers[0].name))
    return result_for(cell, result.seconds, result.peers)


group = Group(
    "corners-jobs",
    "Random calls to whole jobs",
    "From an array to the result. The peers are the `dbscan` package or scikit-learn, quitefastmst, "
    "scikit-learn's `KernelDensity`, SciPy with NumPy, small_gicp and fpsample. k is the neighbours in "
    "reach, `min_points` for a spanning tree, or the points for each one sampled. Ties let means, normals "
    "and samples differ on such data, so only their sizes are compared here. Where the `dbscan` package's "
    "counts are over a tenth from scikit-learn's, the peer is scikit-learn.",
    order=45,
    summarised=True,
    packages=("dbscan", "quitefastmst", "small_gicp", "fpsample"),
)
EUCLIDEAN = {"metric": ["euclidean"]}
for cell in draw(
    {
        "clusters": {"m": [0], "metric": ["euclidean", "euclidean", "manhattan", "chebyshev"]},
        "spanning_tree": EUCLIDEAN | {"m": [0], "k": [1, 1, 5, 20], "d": [2, 2, 3, 3, 4, 6, 10, 32, 128]},
        "density": EUCLIDEAN | {"m": [10, 100, 1000], "d": [1, 2, 3, 4, 6, 10, 16]},
        "aggregate": EUCLIDEAN | {"m": [100, 1000, 100_000], "d": [1, 2, 3, 6, 10]},
        "normals": EUCLIDEAN | {"m": [0], "d": [3]},
        "sample": EUCLIDEAN | {"m": [0], "d": [2, 3, 6], "dtype": ["float32"]},
    },
    42,
    lambda cell: cell.operation != "density" or cell.n * cell.m <= 3e7,
    n=[1000, 10_000, 10_000, 30_000, 100_000],
    k=[5, 5, 20, 100],
    threads=["all"],
):
    target = faster(1.5) if cell.n >= LARGE else at_most(20, DELAY)
    group.add(cell.name, cell.operation, race_job, cell, target=target)
