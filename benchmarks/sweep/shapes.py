"""Awkward data. `sample` gives the points and queries for a shape, a metric and a dtype."""

from functools import lru_cache

import numpy as np

from benchmarks import data
from benchmarks.peers import unit_vectors


def surface(rng, n, d):
    return unit_vectors(rng.standard_normal((n, d)))


def line(rng, n, d):
    return rng.random((n, 1)) * np.linspace(1, 2, d) + 1e-6 * rng.random((n, d))


def lattice(rng, n, d):
    return rng.integers(max(2, round((n / 2) ** (1 / d))), size=(n, d)).astype(float)


def heavy_tails(rng, n, d):
    return rng.standard_cauchy((n, d))


def mixed_scales(rng, n, d):
    return rng.random((n, d)) * np.logspace(-3, 3, d)


def alike(shape):
    return lambda rng, n, d, m: np.split(shape(rng, n + m, d), [n])


def far_queries(rng, n, d, m):
    return rng.random((n, d)), rng.random((m, d)) + 10


def sphere_patch(rng, n, d, m):
    """Queried from all over the sphere."""
    return unit_vectors(0.01 * rng.standard_normal((n, d)) + np.eye(1, d)), surface(rng, m, d)


SHAPES = {
    "gaussian": alike(data.gaussian),
    "surface": alike(surface),
    "line": alike(line),
    "lattice": alike(lattice),
    "heavy-tails": alike(heavy_tails),
    "mostly-zeros": alike(data.sparse),
    "mixed-scales": alike(mixed_scales),
    "far-queries": far_queries,
    "sphere-patch": sphere_patch,
}
#: The shapes on which some peer's tree may look at a good part of all points for each query.
UNPRUNED = {"mostly-zeros", "far-queries", "sphere-patch"}


def _spanning(rows, size):
    """Moved and scaled alike on all axes, to lie from 0 to `size`."""
    return (rows - rows.min()) * (size / max(np.ptp(rows), 1e-300))


@lru_cache(maxsize=1)
def sample(shape, n, d, m, metric, dtype):
    rows = np.concatenate(SHAPES[shape](np.random.default_rng([n, d, m]), n, d, m), dtype=float)
    if metric.metric == "haversine":
        rows = _spanning(rows, 160) - 80
    elif np.dtype(dtype).kind != "f":
        rows = np.rint(_spanning(rows, min(np.iinfo(dtype).max, 10**6)))
    elif metric.period:
        rows = _spanning(rows, 0.999 * metric.period)
    if metric.metric == "cosine":
        rows[~rows.any(axis=1), 0] = 1
    return np.split(rows.astype(dtype), [n])
