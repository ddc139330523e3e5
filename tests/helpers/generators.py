"""Seeded point sets that break careless trees. Each generator takes (rng, n, d) and returns float64."""

import numpy as np


def uniform(rng, n, d):
    return rng.random((n, d))


def clustered(rng, n, d):
    cluster = rng.integers(8, size=n)
    spread = 10.0 ** rng.uniform(-6, -1, size=(8, 1))
    return rng.random((8, d))[cluster] + spread[cluster] * rng.standard_normal((n, d))


def lattice(rng, n, d):
    """Many exact ties."""
    return rng.integers(max(2, round(n ** (1 / d))), size=(n, d)).astype(float)


def decimal_lattice(rng, n, d):
    """Ties that only the rounding of float64 breaks."""
    return lattice(rng, n, d) * 0.1


def duplicates(rng, n, d):
    return rng.random((5, d))[rng.integers(5, size=n)]


def identical(rng, n, d):
    return np.tile(rng.random(d), (n, 1))


def offset(rng, n, d):
    """Far from the origin, where float32 sees one point."""
    return 1.7e9 + rng.random((n, d))


def adjacent_floats(rng, n, d):
    return 1.0 + rng.integers(12, size=(n, d)) * np.finfo(float).eps


def heavy_tailed(rng, n, d):
    return rng.standard_cauchy((n, d)) ** 3


def mostly_zeros(rng, n, d):
    return rng.random((n, d)) * (rng.random((n, d)) < 0.05)


def circle(rng, n, d):
    """In angle order. Every point is about as far from the centre."""
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles), np.zeros((n, d))])[:, :d]


def sphere(rng, n, d):
    points = rng.standard_normal((n, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def ascending(rng, n, d):
    return np.sort(rng.random((n, d)), axis=0)


def up_then_down(rng, n, d):
    points = ascending(rng, n, d)
    return np.concatenate([points[::2], points[1::2][::-1]])


def halving(rng, n, d):
    return 2.0 ** -rng.integers(300, size=(n, d))


def mixed_scales(rng, n, d):
    return rng.standard_normal((n, d)) * np.logspace(-9, 9, d)


def outliers(rng, n, d):
    return rng.standard_normal((n, d)) * np.where(rng.random((n, 1)) < 0.01, 1e30, 1.0)


def huge(rng, n, d):
    """Beyond float32."""
    return rng.standard_normal((n, d)) * 1e140


def tiny(rng, n, d):
    """Below float32."""
    return rng.standard_normal((n, d)) * 1e-120


GENERATORS = {
    generator.__name__: generator
    for generator in (
        uniform,
        clustered,
        lattice,
        decimal_lattice,
        duplicates,
        identical,
        offset,
        adjacent_floats,
        heavy_tailed,
        mostly_zeros,
        circle,
        sphere,
        ascending,
        up_then_down,
        halving,
        mixed_scales,
        outliers,
        huge,
        tiny,
    )
}
FLOAT32_GENERATORS = {name: GENERATORS[name] for name in GENERATORS if name not in ("huge", "tiny")}


def near_tied_integers(rng, n, d, scale=10**9):
    """int64 points near the corners of a cube, whose squared distances float64 cannot tell apart."""
    return rng.choice([-1, 1], size=(n, d)) * (scale - rng.integers(6, size=(n, d)))


def places(rng, n):
    """Latitudes and longitudes in degrees, a third of them on a grid with the poles and the date line."""
    points = np.column_stack([np.degrees(np.arcsin(rng.uniform(-1, 1, n))), rng.uniform(-180, 180, n)])
    points[::3] = np.round(points[::3] / 30) * 30
    return points


def queries_for(rng, points, m):
    """float64 queries on the points, midway between them, at their centre, around them and far outside."""
    points = np.asarray(points, float)
    first, second = points[rng.integers(len(points), size=(2, m))]
    low, high = points.min(axis=0), points.max(axis=0)
    centre = np.broadcast_to((low + high) / 2, first.shape)
    spread = rng.uniform(-0.5, 0.5, first.shape) * (high - low)
    kinds = np.stack([first, (first + second) / 2, centre, centre + spread, centre + 30 * spread])
    return kinds[rng.choice(len(kinds), size=m, p=[0.3, 0.3, 0.03, 0.27, 0.1]), np.arange(m)]


def radii_for(rng, oracle, queries, most=40):
    """For each query, the distance to one of its `most` nearest points, or the float that just misses it."""
    if not len(oracle):
        return np.ones(len(queries))
    radii = np.array([rng.choice(oracle.ranking(query, most)[0]) for query in queries])
    inward = np.inf if oracle.metric == "inner_product" else 0
    return np.where(rng.random(len(queries)) < 0.3, np.nextafter(radii, inward), radii)


def own_ids(rng, n, taken=()):
    """Distinct ids in no order and none of `taken`: small, negative, huge, and alike in their low bits."""
    small = rng.permutation(2 * (n + len(taken))) - 3
    pool = np.concatenate([small, small[:n] << 40, rng.integers(-(2**63), 2**63, n), [-(2**63), 2**63 - 1]])
    return rng.permutation(np.setdiff1d(pool, np.asarray(taken, np.int64)))[:n]


def near_copies(rng, n, bits, density=0.5):
    """Booleans in a few families, so that distances run from 0 to that of unrelated rows."""
    originals = rng.random((6, bits)) < density
    return originals[rng.integers(6, size=n)] ^ (
        rng.random((n, bits)) < 2 * density * rng.random((n, 1)) ** 3
    )
