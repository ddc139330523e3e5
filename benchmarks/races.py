"""The two common races: searching a built index, and building one. `data` returns (points, queries)."""

from functools import partial

import numpy as np

from benchmarks.measure import Contender, race
from benchmarks.peers import EUCLIDEAN, TREES, Nearwood, settings_of
from benchmarks.registry import scaled

NEIGHBOR_SEARCHES = {"nearest", "farthest", "one_by_one"}


def short(count):
    for unit, suffix in ((10**6, "M"), (10**3, "k")):
        if count >= unit:
            return f"{count / unit:.3g}{suffix}"
    return str(count)


def describe(points, queries=()):
    text = f"{short(len(points))} x {points.shape[1]} {points.dtype}"
    return f"{text}, {short(len(queries))} queries" if len(queries) else text


def head(rows, share):
    return rows[: max(round(len(rows) * share), 32)]


def neighbor_distances(points, queries, metric, ids):
    """Sorted distances to `ids` for a spread of queries: these agree however ties are broken."""
    ids = np.reshape(ids, (len(queries), -1))
    step = ids.size * points.shape[1] // 500_000 + 1
    return np.sort(metric.distances(points[ids[::step]], queries[::step, None]))


def hit_counts(rows):
    return np.diff(rows.offsets) if hasattr(rows, "offsets") else np.array([len(row) for row in rows])


def each_setting(peers, contender):
    """[contender(peer, setting)] over the peers' settings."""
    return [contender(peer, setting) for peer in peers for setting in settings_of(peer)]


def spelled(setting):
    return ", ".join(f"{name}={value}" for name, value in setting.items())


class Indexes:
    """The indexes over the latest points, so that consecutive workloads on them build nothing."""

    def __init__(self):
        self.points, self.built = None, {}

    def get(self, peer, points, metric, setting):
        if points is not self.points:
            self.points, self.built = points, {}
        key = peer, metric, spelled(setting)
        if key not in self.built:
            self.built[key] = peer(points, metric, **setting)
        return self.built[key]


indexes = Indexes()


def searcher(points, queries, operation, argument, metric, peer, setting):
    def prepare(share):
        index = indexes.get(peer, points, metric, setting)
        return partial(getattr(index, operation), head(queries, share), argument)

    if operation in NEIGHBOR_SEARCHES:
        answer = partial(neighbor_distances, points, queries, metric)
    else:
        answer = hit_counts if operation == "within" else np.asarray
    return Contender(peer.name, spelled(setting), prepare, answer)


def search(data, operation, argument, *, ours=Nearwood, peers=TREES, metric=EUCLIDEAN, most=None, **rules):
    """Race `index.<operation>(queries, argument)` on at most `most` queries; `rules` go to `race`."""
    points, queries = data()
    queries = queries[: most and scaled(most)]
    contender = partial(searcher, points, queries, operation, argument, metric)
    able = [peer for peer in peers if hasattr(peer, operation)]
    return race(describe(points, queries), contender(ours, {}), each_setting(able, contender), **rules)


def builder(points, queries, k, peer, setting):
    """Builds, then answers `queries` inside the timing. With none, a search after it checks the index."""
    probes = queries if len(queries) else points[:: len(points) // 100 + 1].copy()

    def run(rows, asked):
        index = peer(rows, EUCLIDEAN, **setting)
        return index.nearest(asked, k) if len(asked) else index

    def answer(output):
        ids = output if len(queries) else output.nearest(probes, k)
        return neighbor_distances(points, probes, EUCLIDEAN, ids)

    def prepare(share):
        return partial(run, np.ascontiguousarray(points[:: int(1 / share)]), head(queries, share))

    return Contender(peer.name, spelled(setting), prepare, answer)


def build(data, *, then_query=0, k=5, peers=TREES, **rules):
    """Race the build, followed by `then_query` queries."""
    points, queries = data()
    queries = queries[:then_query]
    contender = partial(builder, points, queries, k)
    ours, theirs = contender(Nearwood, {}), each_setting(peers, contender)
    return race(describe(points, queries), ours, theirs, **rules)
