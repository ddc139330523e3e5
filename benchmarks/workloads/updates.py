"""A tree under inserts and removals."""

from collections import Counter
from functools import cache, partial

import numpy as np

from benchmarks import data
from benchmarks.measure import best_time, check, compare, remembered, run_python, time_finalists, timed
from benchmarks.peers import EUCLIDEAN, TREES, Nearwood
from benchmarks.races import builder, describe, each_setting, neighbor_distances, short
from benchmarks.registry import ROOT, Group, Result, Skip, Timing, at_most, faster, scaled
from benchmarks.sweep.libraries import LiveFlannrust, LiveNearwood
from benchmarks.workloads.footprint import traced

ROUNDS, K = 100, 5
SHAPES = {"uniform": data.uniform, "drifting": data.drifting}


class Stream:
    """A window of `n` rows that moves on by a hundredth of itself each round."""

    def __init__(self, shape, n):
        self.batch = scaled(n, least=10_000) // ROUNDS
        self.n = self.batch * ROUNDS
        rng = np.random.default_rng(0)
        self.rows = shape(rng, 2 * self.n, 3)
        starts = self.batch * np.arange(1, ROUNDS + 1)
        near = self.rows[starts[:, None] + rng.integers(self.n, size=(ROUNDS, self.batch))]
        self.queries = near + rng.normal(0, 0.01, near.shape)
        self.last_window = self.rows[self.n :]
        self.size = f"{describe(self.last_window)}, batches of {short(self.batch)}"

    def play(self, make, **setting):
        """(seconds by phase, the last round's answer, the index)"""
        index, seconds = make(self.rows[: self.n], **setting), Counter()
        for start, queries in zip(range(0, self.n, self.batch), self.queries, strict=True):
            fresh = self.rows[self.n + start :][: self.batch]
            seconds["insert"] += timed(partial(index.insert, fresh))[0]
            seconds["remove"] += timed(partial(index.remove, start, start + self.batch))[0]
            elapsed, ids = timed(partial(index.nearest, queries, K))
            seconds["query"] += elapsed
        return seconds, neighbor_distances(self.rows, queries, EUCLIDEAN, ids), index


stream = cache(Stream)


@cache
def our_churn(shape):
    stream(shape, 20_000).play(LiveNearwood)  # loads the kernels
    return stream(shape, 1_000_000).play(LiveNearwood)


@cache
def flannrust_churn(shape):
    def measure():
        trial = partial(stream(shape, 50_000).play, LiveFlannrust)
        leaf_size = min((16, 32, 64), key=lambda size: trial(leaf_size=size)[0].total())
        seconds, answer, _ = stream(shape, 1_000_000).play(LiveFlannrust, leaf_size=leaf_size)
        return seconds, answer, f"leaf_size={leaf_size}"

    return remembered(("flannrust churn", shape.__name__), measure)


def rebuilding(shape):
    """Every round of rebuilding costs the same, so the last is timed and multiplied."""
    window = stream(shape, 1_000_000)
    contenders = each_setting(TREES, partial(builder, window.last_window, window.queries[-1], K))
    return {
        f"{name}, rebuilt": (Timing(ROUNDS * timing.seconds, timing.setting), answer)
        for name, (timing, answer) in time_finalists(contenders).items()
    }


def churn(shape, phase=None):
    def spent(seconds):
        return seconds[phase] if phase else seconds.total()

    seconds, answer, setting = flannrust_churn(shape)
    peers = {"flannrust, dynamic": (Timing(spent(seconds), setting), answer)}
    if not phase:
        peers |= remembered(("rebuilding", shape.__name__), partial(rebuilding, shape))
    seconds, answer, _ = our_churn(shape)
    return compare(stream(shape, 1_000_000).size, spent(seconds), answer, peers)


def queries_after_churn(shape):
    window = stream(shape, 1_000_000)
    queries = window.queries[-1]
    aged, fresh = our_churn(shape)[2], Nearwood(window.last_window)
    check("a fresh tree", fresh.nearest(queries, K), aged.nearest(queries, K) - window.n, tolerance=0)
    slow, fast = (best_time(partial(index.nearest, queries, K)) for index in (aged, fresh))
    return Result(slow / fast, describe(window.last_window, queries), slow, {"a fresh tree": Timing(fast)})


def memory_after_turnover(shape):
    n = scaled(50_000, least=1000) // 10 * 10
    rows = shape(np.random.default_rng(0), 101 * n, 3)

    def aged(turnovers):
        index = LiveNearwood(rows[:n])
        for start in range(0, turnovers * n, n // 10):
            index.insert(rows[n + start :][: n // 10])
            index.remove(start, start + n // 10)
        return index

    aged(3)  # loads the kernels
    return Result(traced(partial(aged, 100))[0] / traced(partial(aged, 0))[0], describe(rows[:n]))


def insert_and_nearest(ordered):
    script = ROOT / "examples" / "insert_and_nearest.py"
    if not script.exists():
        raise Skip(f"{script.name} is missing")
    n, rng = scaled(500_000, least=2000), np.random.default_rng(0)
    points = rng.integers(10**6, size=(2 * n, 2))
    if ordered:
        points = points[np.lexsort(points.T[::-1])]
    kinds = np.concatenate([np.ones(n, int), rng.integers(1, 3, size=n)])
    operations = np.column_stack([kinds, points])[n:]
    lines = [[n, n], *points[:n].tolist(), *operations.tolist()]
    text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    seconds, output = min(run_python(script, stdin=text) for _ in range(2))  # the first warms the cache
    asked = np.flatnonzero(kinds == 2)
    step = len(asked) // 20
    expected = [np.abs(points[:i][kinds[:i] == 1] - points[i]).sum(axis=1).min() for i in asked[::step]]
    check("brute force", expected, np.array(output.split()[::step], int), tolerance=0)
    return Result(seconds, f"{short(n)} points, {short(n)} operations")


whole = Group(
    "churn",
    "Sliding window",
    f"{ROUNDS} rounds of: insert a batch, remove the oldest batch, query a batch at k={K}. "
    "The peers are flannrust's dynamic tree and each static tree rebuilt every round. "
    f"For those, the last round is timed and multiplied by {ROUNDS}.",
    faster(4),
    order=20,
)
phases = Group(
    "churn-phase",
    "Batch insert and remove",
    "The inserts and the removals of those rounds alone. flannrust only marks a removed point.",
    faster(2),
    order=20,
)
after = Group("churn-after", "A tree after many updates", "Each is over a fresh tree's figure.", order=20)
for name, shape in SHAPES.items():
    label = name.capitalize()
    whole.add(name, label, churn, shape)
    for phase in ("insert", "remove"):
        phases.add(f"{phase}-{name}", f"{label}, {phase}", churn, shape, phase)
    label = f"Query time after those rounds, {name}"
    after.add(f"query-{name}", label, queries_after_churn, shape, target=at_most(1.3, "x"))
    label = f"Memory after 100x turnover, {name}"
    after.add(f"memory-{name}", label, memory_after_turnover, shape, target=at_most(2, "x"))

group = Group(
    "bzoj2648",
    "BZOJ 2648",
    "The whole process of `examples/insert_and_nearest.py`. "
    "Half of the operations insert, and half ask for the nearest point by Manhattan distance.",
    at_most(4, "s"),
    order=20,
)
group.add("random", "Random input", insert_and_nearest, ordered=False)
group.add("sorted", "Sorted input", insert_and_nearest, ordered=True)
