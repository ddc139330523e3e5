"""Awkward data at sizes drawn by lot, so that no cell is one that the code was tuned to."""

from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.peers import SCANS, TREES
from benchmarks.races import search
from benchmarks.registry import Group, faster

CELLS_PER_SHAPE = 3


def surface(rng, n, d):
    points = rng.standard_normal((n, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def line(rng, n, d):
    return rng.random((n, 1)) * np.linspace(1, 2, d) + 1e-6 * rng.random((n, d))


def lattice(rng, n, d):
    return rng.integers(max(2, round((n / 2) ** (1 / d))), size=(n, d)).astype(float)


def heavy_tails(rng, n, d):
    return rng.standard_cauchy((n, d))


def mixed_scales(rng, n, d):
    return rng.random((n, d)) * np.logspace(-3, 3, d)


def far_queries(n, d, m):
    points, queries = data.synthetic(data.uniform, n, d, m)
    return points, queries + 10


def patch_of_a_sphere(n, d, m):
    rng = np.random.default_rng(0)
    points = 0.01 * rng.standard_normal((n, d)) + np.eye(d)[0]
    return points / np.linalg.norm(points, axis=1, keepdims=True), surface(rng, m, d)


SHAPES = {
    "surface": partial(data.synthetic, surface),
    "line": partial(data.synthetic, line),
    "lattice": partial(data.synthetic, lattice),
    "heavy-tails": partial(data.synthetic, heavy_tails),
    "mostly-zeros": partial(data.synthetic, data.sparse),
    "mixed-scales": partial(data.synthetic, mixed_scales),
    "far-queries": far_queries,
    "sphere-patch": patch_of_a_sphere,
}

group = Group(
    "corners",
    "Awkward data",
    "`nearest` on each shape, with the sizes, the dimension and k drawn by a seeded lot. "
    "A sphere patch is queried from all over the sphere.",
    faster(1.5),
    order=45,
)
lot = np.random.default_rng(0)
for name, source in SHAPES.items():
    for _ in range(CELLS_PER_SHAPE):
        choices = (10_000, 50_000, 200_000), (2, 3, 4, 6, 10, 16), (100, 3000, 30_000), (1, 5, 20, 200)
        n, d, m, k = (int(lot.choice(options)) for options in choices)
        if d > 4 or k > 20 or name in ("far-queries", "sphere-patch", "mostly-zeros"):  # slow for the peers
            m = min(m, 1000)
        label = f"{name.replace('-', ' ').capitalize()}, k={k}"
        peers = TREES + SCANS[1:] if d >= 10 else TREES
        group.add(
            f"{name}-{n}-{d}-{m}-k{k}", label, search, partial(source, n, d, m), "nearest", k, peers=peers
        )
