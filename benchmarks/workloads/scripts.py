"""Whole scripts as a user first runs them: a new process, an empty home folder, and the imports included."""

import tempfile
from pathlib import Path

import numpy as np

import nearwood
from benchmarks import data
from benchmarks.measure import check, run_python
from benchmarks.races import describe
from benchmarks.registry import THREADS, Group, Result, Skip, Timing, at_most, faster
from nearwood._runtime.cpu import built_levels

RUNS = 9
LOAD = "import sys, numpy as np; points, r, n = np.load(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])"
SUMMARY = (
    "print(first.size, np.linalg.norm(points[eight[::97]] - points[::97, None].astype(float), axis=2).sum())"
)
SEARCHES = {
    "nearwood": """
import nearwood
tree = nearwood.KDTree(points)
first, eight, hits = tree.nearest(points).ids, tree.nearest(points, 8).ids, tree.within(points, r)
""",
    "flannrust": """
import flannrust
tree = flannrust.KDTree(points, 32, "l2", threads=n)
first, eight = tree.query(points, 1, workers=n)[1], tree.query(points, 8, workers=n)[1]
hits = tree.query_radius(points, r * r, sorted=False, workers=n)
""",
    "napf": """
import napf
tree = napf.KDT(points, 2, 32, n).core_tree
first, eight = tree.knn_search(points, 1, n)[1], tree.knn_search(points, 8, n)[1]
hits = tree.query_ball_point(points, r * r, False, n)
""",
    "SciPy": """
from scipy.spatial import cKDTree
tree = cKDTree(points, balanced_tree=False)
first, eight = tree.query(points, 1, workers=n)[1], tree.query(points, 8, workers=n)[1]
hits = tree.query_ball_point(points, r, workers=n, return_sorted=False)
""",
}
ONE_BATCH = """
import numpy as np
from {module} import KDTree
points = np.random.default_rng(0).random((1000, 3))
print(KDTree(points).{search}(points + 0.01, 5)[1].sum())
"""
DIGITS = """
from sklearn.datasets import load_digits
from {module} import KNeighborsClassifier
X, y = load_digits(return_X_y=True)
print(KNeighborsClassifier(3).fit(X[::2], y[::2]).score(X[1::2], y[1::2]))
"""
# Each kind of call is timed twice. What the first takes beyond the second went into loading.
FIRST_CALLS = """
import time, numpy as np
from nearwood import KDTree
rng, pauses = np.random.default_rng(0), []
def twice(call):
    times = []
    for _ in range(2):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    pauses.append(times[0] - times[1])
    return result
for metric in "euclidean", "manhattan", "chebyshev", "cosine", "minkowski":
    for dtype, scale in (np.float64, 9), (np.float32, 9), (np.int64, 1e9):
        for engine in "tree", "scan":
            points = (1 + rng.random((1500, 3)) * scale).astype(dtype)
            p = 3 if metric == "minkowski" else None
            tree = twice(lambda: KDTree(points, metric, p=p, algorithm=engine))
            for queries in points[0], points[:1100]:
                for k in 1, 5, 40:
                    twice(lambda: tree.nearest(queries, k))
                twice(lambda: tree.farthest(queries))
                twice(lambda: tree.within(queries, 1e-4))
                twice(lambda: tree.count_within(queries, 1e-4))
            twice(lambda: tree.pairs_within(1e-4))
            twice(lambda: tree.in_box(points[0], points[0] + 1))
            twice(lambda: tree.remove(tree.insert(points[:50])))
print(max(pauses))
"""


def first_runs(scripts, *arguments):
    """{name: (the best time, what it printed)}. The scripts take turns, so drift affects them alike."""
    if not built_levels():
        raise Skip("a checkout compiles on demand; `make bench` installs the package")
    runs = {name: [] for name in scripts}
    for _ in range(RUNS):
        for name, script in scripts.items():
            with tempfile.TemporaryDirectory() as home:
                variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), home)
                runs[name].append(run_python("-c", script, *arguments, env=variables))
    return {name: (min(each)[0], np.array(each[0][1].split(), float)) for name, each in runs.items()}


def against_peers(size, runs, tolerance):
    seconds, answer = runs.pop("nearwood")
    for name, (_, theirs) in runs.items():
        check(name, theirs, answer, tolerance)
    peers = {name: Timing(theirs) for name, (theirs, _) in runs.items()}
    return Result(min(peers.values()).seconds / seconds, size, seconds, peers)


def searches(name):
    points, _ = data.real(name)
    points = np.ascontiguousarray(points, points.dtype if points.dtype.kind == "f" else np.float32)
    tree = nearwood.KDTree(points)
    r = np.median(tree.nearest(points[::50], 10).distances[:, -1])
    while tree.count_within(points[::50], r).mean() > 30:  # dense parts would hold most of the hits
        r *= 0.8
    scripts = {peer: f"{LOAD}{script}{SUMMARY}" for peer, script in SEARCHES.items()} | {"floor": LOAD}
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "points.npy"), points)
        runs = first_runs(scripts, path, r, THREADS)
    return against_peers(f"{describe(points)}; loading takes {runs.pop('floor')[0] * 1e3:.0f} ms", runs, 1e-4)


def one_batch():
    libraries = {"nearwood": ("nearwood", "nearest"), "pykdtree": ("pykdtree.kdtree", "query")}
    scripts = {
        name: ONE_BATCH.format(module=module, search=call) for name, (module, call) in libraries.items()
    }
    return against_peers("1k x 3 float64, 1k queries", first_runs(scripts), 0)


def digits():
    modules = {"nearwood": "nearwood.sklearn", "scikit-learn": "sklearn.neighbors"}
    scripts = {name: DIGITS.format(module=module) for name, module in modules.items()}
    return against_peers("899 x 64, 898 queries", first_runs(scripts), 0.005)


def longest_pause():
    return Result(1e3 * first_runs({"nearwood": FIRST_CALLS})["nearwood"][1].item(), "1,500 x 3, 960 calls")


group = Group(
    "scripts",
    "Whole scripts, first run",
    "A new process with an empty home folder, on the installed package. A search script loads its points, "
    "builds a tree, and asks each point for its nearest 1 and 8 and for a ball of about 10. Its size gives "
    "the time to start Python, import NumPy and load. pykdtree has no radius search.",
    faster(2),
    order=5,
)
for name, label in {
    "lidar_frame0": "LiDAR frame",
    "bunny": "Stanford bunny",
    "autzen_trim": "Autzen aerial scan",
    "cities1000_latlon": "Cities",
}.items():
    group.add(name.split("_")[0], label, searches, name)
group.add("one-batch", "1,000 points and one batch", one_batch, target=faster(0.8))
group.add("digits", "Fit and predict the digits", digits, target=faster(1))
group.add(
    "pause", "The longest pause to load, over calls of every kind", longest_pause, target=at_most(10, "ms")
)
