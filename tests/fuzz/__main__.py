"""A long seeded comparison with brute force: `python -m tests.fuzz [--seed N] [--queries N]`.

Each round takes an engine, a metric, a storage type and hostile data, then alternates searches and updates.
A round depends only on its seed, so `--seed N --queries 1` repeats round N.
"""

import argparse
from contextlib import nullcontext
from itertools import count

import numpy as np

from tests.contract.engines import ENGINES
from tests.fuzz.groups import check_groups
from tests.fuzz.jobs import check_whole_jobs
from tests.helpers import generators
from tests.helpers.checked import Checked
from tests.helpers.generators import FLOAT32_GENERATORS, GENERATORS, queries_for, radii_for
from tests.helpers.invariants import check
from tests.helpers.oracle import OF_BITS
from tests.helpers.private import as_if_large

METRICS = ["euclidean"] * 5 + ["manhattan", "chebyshev", "cosine", "haversine", "minkowski"]
METRICS += ["inner_product"] * 2 + ["bits"] * 2
PLAIN = {"euclidean", "manhattan", "chebyshev", "minkowski"}  # which measure the coordinates' differences
MOST_HITS = 5_000_000


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


class Round:
    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        self.engine = list(ENGINES)[seed % len(ENGINES)]  # in turn, so that a short run meets them all
        self.has = ENGINES[self.engine].has
        self.metric = pick(rng, [name for name in METRICS if name == "euclidean" or name in self.has])
        self.options = {}
        if self.metric == "minkowski":
            self.options["p"] = pick(rng, [1.5, 2.5, 3, 4])
        self.d = 2 if self.metric == "haversine" else pick(rng, [1, 2, 2, 3, 3, 3, 4, 5, 8, 13, 40])
        if self.metric == "bits":
            self.metric, self.d = pick(rng, OF_BITS), pick(rng, [1, 7, 33, 70, 130])
            self.density = pick(rng, [0.5, 0.1, 0.01])
        if self.metric in PLAIN and "period" in self.has and rng.random() < 0.15:
            self.options["period"] = rng.choice([0.3, 1.0, 7.0, np.inf], self.d)
        if "workers" in self.has:
            self.options["workers"] = pick(rng, [1, 2, 5])
        self.dtype = pick(rng, [np.float64, np.float64, np.float32] + [np.int64] * ("integers" in self.has))
        any_size = self.dtype == np.float64 and self.metric not in ("minkowski", "inner_product")
        names = GENERATORS if any_size else FLOAT32_GENERATORS
        self.name = pick(rng, [name for name in names if name != "halving" or self.metric != "minkowski"])
        self.scale = pick(rng, [3, 100, 1000, 10**9, 2**31, 2**52])
        self.n = int(10 ** rng.uniform(0, 6) / self.d) + 1
        self.own_ids = "own_ids" in self.has and rng.random() < 0.3

    def __str__(self):
        kind = f"up to {self.scale}" if self.dtype == np.int64 else self.name
        data = f"{np.dtype(self.dtype)} {'places' if self.metric == 'haversine' else kind}"
        data += ", own ids" * self.own_ids
        return f"{self.engine}, {self.metric} {self.options}, {self.n} x {self.d} {data}"

    def points(self, n):
        if self.metric == "haversine":
            return generators.places(self.rng, n).astype(self.dtype)
        if self.metric in OF_BITS:
            packed = self.metric.startswith("packed_")
            bits = generators.near_copies(self.rng, n, self.d * (8 if packed else 1), self.density)
            return (np.packbits(bits, axis=1) if packed else bits).astype(self.dtype)
        if self.dtype != np.int64:
            return self.nonzero(GENERATORS[self.name](self.rng, n, self.d).astype(self.dtype))
        spread = self.rng.integers(-self.scale, self.scale, (n, self.d))
        tied = generators.near_tied_integers(self.rng, n, self.d, self.scale)
        return self.nonzero(np.where(self.rng.random((n, 1)) < 0.5, spread, tied))

    def nonzero(self, vectors):
        if self.metric == "cosine":
            vectors[~vectors.any(axis=1), 0] = 1
        return vectors

    def queries(self, oracle, m):
        if self.metric in OF_BITS and len(oracle):
            queries = self.rng.permutation(np.vstack([self.points(m), self.rng.choice(oracle.points, m)]))[:m]
        elif self.metric == "haversine" or not len(oracle) or self.rng.random() < 0.4:
            queries = self.points(m)
        else:
            queries = self.nonzero(queries_for(self.rng, oracle.points, m))
        return queries[np.argsort(queries[:, 0])] if self.rng.random() < 0.2 else queries

    def search(self, index):
        rng, oracle, n = self.rng, index.oracle, len(index.oracle)
        # Batches are large enough for threads and sorting even where brute force can afford only a sample.
        index.sample = int(np.clip(1e7 / (n * self.d + 1), 20, 1000))
        m = pick(rng, [1, 40, 1000, int(np.clip(1e9 / (n * self.d + 1), 1000, 20_000))])
        own = "own_points" in self.has and n < 5000 and rng.random() < 0.15
        queries = None if own else self.queries(oracle, m)
        radii = radii_for(rng, oracle, oracle.batch(queries)[0][:20], pick(rng, [3, 40, 1000]))
        radius = pick(rng, radii) if len(radii) else 1.0
        share = pick(rng, [None] * 4 + [6 / (n + 1), 0.01, 0.6]) if "allowed" in self.has else None
        allowed = None if share is None else rng.random(n) < share
        if share and rng.random() < 0.5:
            allowed = rng.permutation(oracle.ids[allowed])
        kind = pick(rng, ["nearest"] * 3 + sorted({"farthest", "ranges"} & self.has))
        # Repeated small calls take shortcuts.
        repeats = 6 if m <= 40 and not own and "updates" in self.has else 0
        again = [self.queries(oracle, m) for _ in range(repeats)]
        if kind != "ranges":
            k = pick(rng, [1, 1, 2, 5, 10, 16, 17, 33, 200])
            limit = radius if rng.random() < 0.2 else None
            for batch in queries, *again:
                getattr(index, kind)(batch, k, max_distance=limit, allowed=allowed)
            return
        r = np.resize(radii, n if own else m) if rng.random() < 0.5 else radius
        for batch in queries, *again:
            if index.count_within(batch, r, allowed=allowed).sum() < MOST_HITS:
                order = {"ordered": False} if "listings" in self.has and rng.random() < 0.3 else {}
                index.within(batch, r, allowed=allowed, **order)
        if "listings" not in self.has:
            return
        if oracle.exact and n < 3000:
            index.pairs_within(radius)
        if self.metric not in ("cosine", "haversine") and "period" not in self.options:
            for _ in range(1 + repeats):
                index.in_box(*np.sort(self.queries(oracle, 2), axis=0))

    def update(self, index):
        rng, oracle = self.rng, index.oracle
        size = int(self.n * pick(rng, [0.001, 0.05, 0.5, 1])) + 1
        points = self.points(size)
        singles, together = pick(rng, [0, 200, 2000]), pick(rng, [1, 1, 5, 40])
        new_ids = generators.own_ids(rng, size, oracle.ids) if self.own_ids else None
        for start in range(0, min(singles, size), together):
            rows = start if together == 1 else slice(start, start + together)
            index.tree.insert(points[rows], None if new_ids is None else new_ids[rows])
        oracle.insert(points[:singles], None if new_ids is None else new_ids[:singles])
        index.insert(points[singles:], None if new_ids is None else new_ids[singles:])
        for many in pick(rng, [[], [1] * 10, [size // 20 + 1, 7]]):
            moved = rng.permutation(oracle.ids)[:many]
            index.upsert(self.points(len(moved)), moved)
        order = pick(rng, [oracle.ids, oracle.points[:, 0], rng.random(len(oracle))])
        gone = oracle.ids[np.argsort(order)][: pick(rng, [size, size, len(oracle) * 9 // 10, len(oracle)])]
        for id_ in gone[:singles]:
            index.tree.remove(id_)
        index.tree.remove(gone[singles:])
        oracle.remove(gone)
        index.content()
        check(index.tree)

    def run(self):
        """Return the number of queries compared."""
        options = self.options | ({"ids": generators.own_ids(self.rng, self.n)} if self.own_ids else {})
        with pick(self.rng, [nullcontext, as_if_large])():
            index = Checked(ENGINES[self.engine].build, self.points(self.n), self.metric, **options)
            for turn in range(4):
                self.search(index)
                self.search(index)
                if turn % 2 and "whole_jobs" in self.has and self.metric != "inner_product":
                    check_whole_jobs(self.rng, index.tree, index.oracle, self.queries(index.oracle, 40))
                if "updates" in self.has:
                    self.update(index)
            if "groups" in self.has and self.rng.random() < 0.5:
                return index.compared + check_groups(self, ENGINES[self.engine].build)
        return index.compared


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first round's seed")
    parser.add_argument("--queries", type=int, default=1_000_000, help="stop after comparing this many")
    arguments = parser.parse_args()
    compared = 0
    for seed in count(arguments.seed):
        if compared >= arguments.queries:
            break
        round_ = Round(seed)
        print(f"{compared:>9,} compared; seed {seed}: {round_}", flush=True)
        compared += round_.run()
    print(f"{compared:,} queries agree with brute force")


if __name__ == "__main__":
    main()
