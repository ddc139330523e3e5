"""The fuzz's rounds with groups and skipped rows."""

import numpy as np

from tests.helpers.generators import radii_for
from tests.helpers.grouped import CheckedGroups

MOST_POINTS, MOST_FOR_WHOLE_JOBS = 20_000, 400


def check_groups(round_, build):
    """On the round's metric and kind of data. Gives the number of queries compared."""
    rng, count = round_.rng, min(round_.n, MOST_POINTS)
    kinds, gaps = rng.choice([0, 1, 3, 40, 3000]), rng.choice([0, 0.02, 0.7]) * (round_.dtype != np.int64)

    def labels(size):
        return (rng.random(size) ** 3 * kinds).astype(int) if kinds else None

    def spoilt(points):
        return np.where(rng.random((len(points), 1)) < gaps, np.nan, points) if gaps else points

    points = spoilt(round_.points(count))
    index = CheckedGroups(
        build, points, round_.metric, groups=labels(count), missing="skip", **round_.options
    )
    oracle, index.sample = index.oracle, 100
    for _ in range(3):
        size = rng.choice([1, 40, 3000])
        queries = spoilt(round_.queries(oracle, size))
        allowed = rng.random(len(oracle)) < rng.choice([0.01, 0.6]) if rng.random() < 0.3 else None
        one = int(labels(1)[0]) if kinds else None
        for batch, groups in (queries, labels(size)), (queries[:3], one), (None, None):
            for method in "nearest", "farthest":
                index.ask(method, batch, rng.choice([1, 2, 17, 40]), groups=groups, allowed=allowed)
            if len(oracle) and (batch is not None or len(oracle) < 2000):
                r = rng.choice([*radii_for(rng, oracle, round_.queries(oracle, 5), 40), 0.0])
                if index.ask("count_within", batch, r, groups=groups, allowed=allowed).sum() < 2_000_000:
                    index.ask("within", batch, r, groups=groups, allowed=allowed)
                has_jobs = oracle.exact and round_.metric != "inner_product"
                if batch is None and has_jobs and gaps and len(oracle) <= MOST_FOR_WHOLE_JOBS:
                    index.whole_jobs(r, rng.choice([1, 2, 5]))
        for size in 1, 1, int(count * rng.choice([0.02, 0.5])) + 1:
            index.insert(spoilt(round_.points(size)), groups=labels(size))
            moved = rng.permutation(oracle.ids)[:size]
            index.upsert(spoilt(round_.points(size)), moved, labels(size))
            index.remove(rng.permutation(oracle.ids)[:size])
        index.content()
    return index.compared
