"""The same call on `scipy.spatial.cKDTree` and on `nearwood.scipy.cKDTree`."""

from functools import cache, partial

import numpy as np
import scipy.spatial

import nearwood.scipy
from benchmarks import data
from benchmarks.measure import Contender, race
from benchmarks.races import describe, head
from benchmarks.registry import THREADS, Group, faster, scaled

UNIFORM = partial(data.synthetic, data.uniform, 300_000, 3, 100_000)
KINDS = {"nearwood": nearwood.scipy.cKDTree, "SciPy": scipy.spatial.cKDTree}


@cache
def built(kind, count):
    """A tree of the points in a corner of the cube, which are as dense as the whole."""
    points = UNIFORM()[0]
    return kind(points[np.sort(points.max(axis=1).argsort()[:count])])


def radius(hits):
    return (hits / len(UNIFORM()[0]) / (4 / 3 * np.pi)) ** (1 / 3)


def contest(size, prepare, answer):
    ours, theirs = (Contender(name, "", partial(prepare, kind), answer) for name, kind in KINDS.items())
    return race(size, ours, [theirs])


def with_queries(call, count, answer):
    points, queries = UNIFORM()
    queries = queries[: scaled(count)]

    def prepare(kind, share):
        return partial(call, built(kind, len(points)), head(queries, share))

    return contest(describe(points, queries), prepare, answer)


def with_itself(call, count, answer):
    def prepare(kind, share):
        return partial(call, built(kind, round(scaled(count) * share)))

    return contest(describe(UNIFORM()[0][: scaled(count)]), prepare, answer)


def lengths(rows):
    return np.array([len(row) for row in rows])


def query(k, tree, queries):
    return tree.query(queries, k, workers=THREADS)[0]


def query_each(tree, queries):
    return [tree.query(x)[0] for x in queries]


def ball(hits, tree, queries, **options):
    return tree.query_ball_point(queries, radius(hits), workers=THREADS, **options)


def ball_each(tree, queries):
    r = radius(10)
    return [tree.query_ball_point(x, r) for x in queries]


def ball_tree(hits, tree):
    return tree.query_ball_tree(tree, radius(hits))


def pairs(hits, output, tree):
    return tree.query_pairs(radius(hits), output_type=output)


def count(hits, bins, weighted, tree):
    radii, weights = radius(hits) * np.arange(1, bins + 1) / bins, tree.data[:, 0] if weighted else None
    return tree.count_neighbors(tree, radii, weights=weights, cumulative=False)


def matrix(hits, output, tree):
    return tree.sparse_distance_matrix(tree, radius(hits), output_type=output)


def total(matrix):
    return np.array(sum(matrix.values()) if hasattr(matrix, "values") else matrix.sum())


group = Group(
    "scipy",
    "SciPy drop-in",
    "Both sides run the same call with default tree settings, on uniform points. Methods that take "
    "`workers` get every core, and the others run on one thread on both sides.",
    faster(2),
    order=70,
)
for k, rows in (1, 100_000), (10, 50_000), (1000, 1000):
    group.add(
        f"query-k{k}", f"`query`, k={k}", with_queries, partial(query, k), rows, np.asarray, target=faster(3)
    )
group.add(
    "query-each", "`query`, one point a call", with_queries, query_each, 2000, np.array, target=faster(3)
)
group.add("ball-each", "`query_ball_point`, one point a call", with_queries, ball_each, 2000, lengths)
for hits, rows, size in (10, 50_000, 50_000), (1000, 1000, 3000):
    about = f"up to {hits:,} hits"
    for name, label, run, call, answer in (
        ("ball", "`query_ball_point`", with_queries, partial(ball, hits), lengths),
        ("length", "`return_length=True`", with_queries, partial(ball, hits, return_length=True), np.asarray),
        ("ball_tree", "`query_ball_tree`", with_itself, partial(ball_tree, hits), lengths),
        ("pairs-array", "`query_pairs`, array", with_itself, partial(pairs, hits, "ndarray"), np.sum),
        ("pairs-set", "`query_pairs`, set", with_itself, partial(pairs, hits, "set"), len),
        ("count", "`count_neighbors`, 1 radius", with_itself, partial(count, hits, 1, False), np.asarray),
        (
            "bins",
            "`count_neighbors`, 30 bins, weights",
            with_itself,
            partial(count, hits, 30, True),
            np.asarray,
        ),
        (
            "matrix-coo",
            "`sparse_distance_matrix`, COO",
            with_itself,
            partial(matrix, hits, "coo_matrix"),
            total,
        ),
        (
            "matrix-dok",
            "`sparse_distance_matrix`, DOK",
            with_itself,
            partial(matrix, hits, "dok_matrix"),
            total,
        ),
    ):
        group.add(
            f"{name}-{hits}", f"{label}, {about}", run, call, rows if run is with_queries else size, answer
        )
