"""DBSCAN and spanning trees, from an array to the result."""

from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.measure import Contender, race
from benchmarks.races import describe, head
from benchmarks.registry import THREADS, Group, Result, at_most, faster
from benchmarks.workloads.footprint import traced
from nearwood import KDTree

MIN_POINTS = 10


def _real(name):
    return data.real(name)[0].astype(np.float64)  # the one type that all the peers take


def _clumps(n, d):
    return data.synthetic(data.clustered, n, d)[0]


def _sift():
    return data.sift()[0][:, :100].astype(np.float64)


SCANS = {
    "lidar": ("LiDAR frame", partial(_real, "lidar_frame0")),
    "autzen": ("Autzen scan", partial(_real, "autzen_trim")),
    "bunny": ("Bunny", partial(_real, "bunny")),
    "cities": ("Cities", partial(_real, "cities1000_latlon")),
    "skin": ("Skin colours", partial(_real, "skin")),
}
WIDE = {
    "d10": ("Clumps, 10 dimensions", partial(_clumps, 50_000, 10)),
    "d20": ("Clumps, 20 dimensions", partial(_clumps, 30_000, 20)),
    "d50": ("Clumps, 50 dimensions", partial(_clumps, 15_000, 50)),
    "d100": ("SIFT, 100 dimensions", _sift),
}


def radius_for(points, neighbours):
    """In which the median point has so many neighbours, and on which no pair lies exactly."""
    distances = KDTree(points).nearest(points[:: len(points) // 200], neighbours).distances[:, -1]
    return float(np.median(distances[distances > 0])) * (1 + np.pi * 1e-6)


def _contender(name, job, points, answer, setting=""):
    return Contender(name, setting, lambda share: partial(job, head(points, share)), answer)


def clusters_and_noise(labels):
    """These agree whichever cluster a border point joins."""
    return np.array([len(np.unique(labels[labels >= 0])), np.count_nonzero(labels < 0)])


def tolerance_for(peer):
    """The `dbscan` package misses a few neighbours on some sets, where scikit-learn and nearwood agree."""
    return 0.1 if peer == "dbscan" else 1e-5


def dbscan_jobs(r, min_points, metric="euclidean"):
    """Each library's way from an array to its labels. The `dbscan` package is Euclidean only."""

    def package(rows):
        from dbscan import DBSCAN

        return DBSCAN(rows, eps=r, min_samples=min_points)[0]

    def scikit_learn(rows):
        from sklearn.cluster import DBSCAN

        return DBSCAN(r, min_samples=min_points, metric=metric, n_jobs=THREADS).fit_predict(rows)

    return {
        "nearwood": lambda rows: KDTree(rows, metric).clusters(r, min_points),
        "dbscan": package,
        "scikit-learn": scikit_learn,
    }


def dbscan(source, neighbours, peer):
    points = source()
    jobs = dbscan_jobs(radius_for(points, neighbours), MIN_POINTS)
    ours, theirs = (_contender(name, jobs[name], points, clusters_and_noise) for name in ("nearwood", peer))
    return race(describe(points), ours, [theirs], tolerance=tolerance_for(peer))


def dbscan_memory():
    points = data.synthetic(data.uniform, 200_000, 3)[0]
    r = radius_for(points, len(points) // 20)
    KDTree(points[:1000]).clusters(r, MIN_POINTS)  # loading code does not count
    return Result(traced(lambda: KDTree(points).clusters(r, MIN_POINTS))[1] / len(points), describe(points))


def quitefastmst_settings(d, min_points):
    """Each with the job that gives the edges' lengths."""
    import quitefastmst

    def lengths(algorithm, rows):
        others = min_points - 1  # it does not count the point itself
        return quitefastmst.mst_euclid(rows, M=others, algorithm=algorithm)[0]

    algorithms = ["auto", "single_kd_tree", "sesqui_kd_tree", "dual_kd_tree"] if d <= 20 else ["brute"]
    return [(f"algorithm={each}", partial(lengths, each)) for each in algorithms]


def spanning_tree(source, min_points):
    points = source()
    ours = _contender("nearwood", lambda rows: KDTree(rows).spanning_tree(min_points)[0], points, np.sum)
    settings = quitefastmst_settings(points.shape[1], min_points)
    peers = [_contender("quitefastmst", job, points, np.sum, setting) for setting, job in settings]
    return race(describe(points), ours, peers, trial=1 / 4)


_TIMED = "From an array to the result, so building the tree counts."
group = Group(
    "dbscan",
    "DBSCAN",
    f"{_TIMED} A core point has {MIN_POINTS} points in reach. "
    "The `dbscan` package takes at most 20 dimensions.",
    faster(2),
    order=35,
    packages=("dbscan",),
)
for name, (label, source) in (SCANS | WIDE).items():
    peer = "scikit-learn" if name in ("d50", "d100") else "dbscan"
    for neighbours in 15, 200:
        group.add(
            f"{name}-{neighbours}",
            f"{label}, about {neighbours} neighbours",
            dbscan,
            source,
            neighbours,
            peer,
        )
group.add(
    "memory",
    "Peak memory with 10,000 neighbours each, tree included",
    dbscan_memory,
    target=at_most(100, "B/point"),
)

group = Group("dbscan-sklearn", "DBSCAN, against scikit-learn", _TIMED, faster(25), order=35)
for name, (label, source) in SCANS.items():
    group.add(name, f"{label}, about 15 neighbours", dbscan, source, 15, "scikit-learn")

group = Group("spanning-tree", "Spanning tree", _TIMED, faster(2), order=35, packages=("quitefastmst",))
for name, (label, source) in (SCANS | WIDE).items():
    for min_points in 1, 5:
        group.add(
            f"{name}-{min_points}", f"{label}, min_points={min_points}", spanning_tree, source, min_points
        )
