"""The sweep for slow corners, through the whole jobs."""

from functools import partial

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.neighbors import KernelDensity

from benchmarks.measure import Contender, race
from benchmarks.races import head
from benchmarks.registry import DELAY, THREADS, Group, at_most, faster
from benchmarks.sweep.lot import LARGE, METRICS, draw
from benchmarks.sweep.race import result_for
from benchmarks.sweep.shapes import sample
from benchmarks.workloads.whole_jobs import clusters_and_noise, quitefastmst_settings, tolerance_for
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


def _clusters(cell, tree, _):
    import dbscan

    r, least = _radius(tree, cell), 2 + cell.k // 2
    if cell.metric == "euclidean" and 2 <= cell.d <= 20:
        peers = [("dbscan", "", lambda rows: dbscan.DBSCAN(rows, eps=r, min_samples=least)[0])]
    else:
        peers = [
            ("scikit-learn", "", DBSCAN(r, min_samples=least, metric=cell.metric, n_jobs=THREADS).fit_predict)
        ]
    return (lambda rows: KDTree(rows, cell.metric).clusters(r, least)), peers, clusters_and_noise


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


def race_job(cell):
    points, queries = sample(cell.shape, cell.n, cell.d, cell.m, METRICS[cell.metric], cell.dtype)
    job = {"clusters": _clusters, "spanning_tree": _spanning_tree, "density": _density}[cell.operation]
    ours, peers, answer = job(cell, KDTree(points, cell.metric), queries)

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
    "Random calls to clusters and densities",
    "From an array to the result. The peers are the `dbscan` package or scikit-learn, quitefastmst, and "
    "scikit-learn's `KernelDensity`. k is the neighbours in reach, or `min_points` for a spanning tree.",
    order=45,
    summarised=True,
    packages=("dbscan", "quitefastmst"),
)
EUCLIDEAN = {"metric": ["euclidean"]}
for cell in draw(
    {
        "clusters": {"m": [0], "metric": ["euclidean", "euclidean", "manhattan", "chebyshev"]},
        "spanning_tree": EUCLIDEAN | {"m": [0], "k": [1, 1, 5, 20], "d": [2, 2, 3, 3, 4, 6, 10, 32, 128]},
        "density": EUCLIDEAN | {"m": [10, 100, 1000], "d": [1, 2, 3, 4, 6, 10, 16]},
    },
    24,
    lambda cell: cell.operation != "density" or cell.n * cell.m <= 3e7,
    n=[1000, 10_000, 10_000, 30_000, 100_000],
    k=[5, 5, 20, 100],
    threads=["all"],
):
    target = faster(1.5) if cell.n >= LARGE else at_most(20, DELAY)
    group.add(cell.name, cell.operation, race_job, cell, target=target)
