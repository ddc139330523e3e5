"""Many sets of points in one index, and what that ability costs those who have one set."""

import json
import os
from functools import partial

import numpy as np

from benchmarks.measure import Contender, best_time, race, run_python
from benchmarks.races import describe, short
from benchmarks.registry import ROOT, Group, Result, Skip, Timing, at_most, faster, scaled
from nearwood import KDTree

K, CALLS = 10, 2000


def small_clouds():
    from pykdtree.kdtree import KDTree as Peer

    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 81, scaled(10_000))

    def clouds(share):
        some = sizes[: max(round(len(sizes) * share), 1)]
        return np.random.default_rng(1).random((some.sum(), 3)), some

    def ours(points, sizes):
        groups = np.repeat(np.arange(len(sizes)), sizes)
        return KDTree(points, groups=groups).nearest(points, 4, groups=groups).distances

    def in_a_loop(points, sizes):
        return np.concatenate(
            [Peer(each).query(each, k=4)[0] for each in np.split(points, sizes.cumsum()[:-1])]
        )

    contenders = [
        Contender(name, "", lambda share, job=job: partial(job, *clouds(share)))
        for name, job in [("nearwood", ours), ("pykdtree", in_a_loop)]
    ]
    return race(f"{short(len(sizes))} clouds of 20 to 80 points", contenders[0], contenders[1:])


def one_query(axes, metric, groups_asked):
    """The rows come in no order. Each side has been asked about each group before."""
    rng, count = np.random.default_rng(0), scaled(1000, 10)
    points = rng.standard_normal((1000 * count, axes), np.float32)
    groups, queries = rng.integers(count, size=len(points)), rng.standard_normal((CALLS, axes), np.float32)
    asked = rng.integers(min(groups_asked, count), size=CALLS).tolist()
    members = {group: np.flatnonzero(groups == group) for group in set(asked)}
    alone = {group: KDTree(points[rows], metric, ids=rows) for group, rows in members.items()}
    tree, calls = KDTree(points, metric, groups=groups), list(zip(queries, asked, strict=True))

    def ours():
        return [tree.nearest(query, K, groups=group).ids for query, group in calls]

    def theirs():
        return [alone[group].nearest(query, K).ids for query, group in calls]

    np.testing.assert_array_equal(ours(), theirs())
    seconds, peer = best_time(ours) / CALLS, best_time(theirs) / CALLS
    return Result(seconds / peer, describe(points), seconds, {"the group alone": Timing(peer)})


def plain_times():
    """Of searches that any release can run."""
    rng = np.random.default_rng(0)
    points, queries, vectors = (
        rng.random((200_000, 3)),
        rng.random((50_000, 3)),
        rng.normal(size=(20_000, 64)),
    )
    tree, scan, singles = KDTree(points, workers=1), KDTree(vectors, workers=1), list(queries[:5000])
    jobs = {
        "batch": lambda: tree.nearest(queries, K),
        "single": lambda: [tree.nearest(query) for query in singles],
        "counts": lambda: [tree.count_within(query, 0.02) for query in singles],
        "scan": lambda: scan.nearest(vectors[:1000] + 0.1, K),
    }
    return {name: best_time(job) for name, job in jobs.items()}


def without_groups():
    if not (baseline := os.environ.get("NEARWOOD_BASELINE")):
        raise Skip("set NEARWOOD_BASELINE to a folder from which another release of nearwood can be imported")
    code = "import json, benchmarks.workloads.groups as each; print(json.dumps(each.plain_times()))"
    paths = [os.pathsep.join([path, str(ROOT)]) for path in (os.environ.get("PYTHONPATH", ""), baseline)]
    runs = [
        [json.loads(run_python("-c", code, env={"PYTHONPATH": path})[1]) for path in paths] for _ in range(3)
    ]
    ours, theirs = ({job: min(run[side][job] for run in runs) for job in runs[0][0]} for side in (0, 1))
    worst = max(ours, key=lambda job: ours[job] / theirs[job])
    return Result(ours[worst] / theirs[worst], f"the worst of four: {worst}", ours[worst])


group = Group(
    "groups",
    "Groups",
    "The small clouds are timed from arrays to the result. A result in times as long is nearwood's time over "
    "that of a tree of the group alone, or of another release. Runs differ by about a twentieth.",
    order=48,
)
AS_LONG = "times as long"
group.add("small-clouds", "4 nearest in each of many small clouds", small_clouds, target=faster(4))
for axes, metric in (128, "euclidean"), (384, "cosine"):
    for name, asked in ("one", 1), ("any", 1000):
        label = f"One query in {name} of 1,000 groups, {metric}"
        group.add(f"{name}-{axes}", label, one_query, axes, metric, asked, target=at_most(2, AS_LONG))
group.add("without", "Searches without groups or gaps", without_groups, target=at_most(1.05, AS_LONG))
