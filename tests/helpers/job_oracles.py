"""Brute force for the whole jobs, from an oracle's table of all pairs. It shares no code with nearwood."""

import numpy as np


def all_pairs(oracle):
    """The ranking sums and the distances between all stored points."""
    rows = [oracle.measure(point) for point in oracle.points]
    if len({sums.dtype for sums, _ in rows}) > 1:  # some integers are too far apart to be ranked exactly
        rows = [oracle.measure(point.astype(np.float64)) for point in oracle.points]
    return np.array([sums for sums, _ in rows]), np.array([distances for _, distances in rows])


def clusters(distances, r, min_points, weights=None):
    """As first published: grow each cluster in full before the next begins."""
    near = distances <= r
    core = near @ (np.ones(len(near)) if weights is None else weights) >= min_points
    labels, label = np.full(len(near), -1), 0
    for seed in np.flatnonzero(core):
        if labels[seed] < 0:
            frontier = [seed]
            while len(frontier):
                reached = near[frontier].any(axis=0) & (labels < 0)
                labels[reached], frontier = label, np.flatnonzero(reached & core)
            label += 1
    return labels, core


def spanning_tree(sums, distances, min_points):
    """Prim's algorithm on the ranks of all edges. Gives the distances and the pairs of rows, in order."""
    count, rows = len(sums), np.arange(len(sums))
    core = rows, np.argsort(sums, axis=1)[:, min_points - 1]
    first, second = np.triu_indices(count, 1)

    def reachability(table):
        return np.maximum(table[first, second], np.maximum(table[core][first], table[core][second]))

    order = np.lexsort((second, first, sums[first, second], reachability(sums)))
    ranks = np.full((count, count), len(order))
    ranks[first[order], second[order]] = ranks[second[order], first[order]] = np.arange(len(order))
    inside, least, chosen = rows == 0, ranks[0].copy(), []
    for _ in range(count - 1):
        new = np.where(inside, len(order), least).argmin()
        chosen.append(order[least[new]])
        inside[new], least = True, np.minimum(least, ranks[new])
    lengths, pairs = reachability(distances)[chosen], np.column_stack([first[chosen], second[chosen]])
    order = np.lexsort((pairs[:, 1], pairs[:, 0], lengths))
    return lengths[order], pairs[order]


LOG_HEIGHTS = {
    "gaussian": lambda u: -(u**2) / 2,
    "exponential": lambda u: -u,
    "tophat": lambda u: np.log(1.0 * (u < 1)),
    "epanechnikov": lambda u: np.log(np.where(u < 1, 1 - u**2, 0)),
    "linear": lambda u: np.log(np.where(u < 1, 1 - u, 0)),
    "cosine": lambda u: np.log(np.where(u < 1, np.cos(np.pi / 2 * np.minimum(u, 1)), 0)),
}


def log_mean_heights(oracle, queries, bandwidth, kernel, weights=None):
    results = []
    for query, own_id in zip(*oracle.batch(queries), strict=True):
        others = oracle.eligible(None, own_id)
        shares = (np.ones(len(others)) if weights is None else weights)[others]
        with np.errstate(divide="ignore", over="ignore"):
            logs = LOG_HEIGHTS[kernel](oracle.measure(query)[1][others] / bandwidth) + np.log(shares)
        results.append(np.logaddexp.reduce(logs) - np.log(shares.sum()))
    return np.array(results)


def neighbourhoods(oracle, queries, k, r, allowed=None):
    """For each query, its neighbours' distances and their rows in the oracle."""
    queries, own_ids = oracle.batch(queries)
    for query, own_id, radius in zip(queries, own_ids, np.broadcast_to(r, len(queries)), strict=True):
        distances, ids = oracle.ranking(query, k, max_distance=radius, allowed=allowed, own_id=own_id)
        yield distances, oracle.rows_of(ids)


def _statistic(distances, values, stat, weights, power, bandwidth):
    distances, values = distances[~np.isnan(values)], values[~np.isnan(values)]
    if not len(values):
        return np.nan
    if stat in ("min", "max"):
        return getattr(values, stat)()
    if weights == "uniform":
        logs = np.zeros(len(values))
    elif weights == "distance":
        logs = -(power or 1) * np.log(distances) if distances.all() else np.log(1.0 * (distances == 0))
    else:
        logs = LOG_HEIGHTS[weights](distances / bandwidth)
    if stat == "sum":
        return np.exp(logs) @ values
    shares = np.exp(logs - logs.max())
    mean = shares @ values / shares.sum()
    return mean if stat == "mean" else np.sqrt(shares @ (values - mean) ** 2 / shares.sum())


def aggregate(
    oracle, queries, values, k=None, r=None, stat="mean", weights="uniform", power=None, bandwidth=None,
    allowed=None,
):  # fmt: skip
    columns = np.asarray(values, float).reshape(len(values), -1).T
    with np.errstate(all="ignore"):
        results = [
            [_statistic(distances, column[rows], stat, weights, power, bandwidth) for column in columns]
            for distances, rows in neighbourhoods(oracle, queries, k, r, allowed)
        ]
    return np.reshape(results, (-1, *np.shape(values)[1:]))


def covariances(oracle, queries, k=None, r=None):
    """A stored point is one of its own neighbours."""
    axes, matrices = oracle.points.shape[1], []
    for _, rows in neighbourhoods(oracle, oracle.points if queries is None else queries, k, r):
        offsets = (oracle.points[rows] - oracle.points[rows[:1]]).astype(float)
        matrices.append(np.cov(offsets.T, bias=True) if len(rows) else np.full((axes, axes), np.nan))
    return np.array(matrices)


def check_normals(found, matrices):
    """By what defines them, since where two variances are close, rounding decides between the vectors."""
    (vectors, variances), empty = found, np.isnan(matrices[:, 0, 0])
    assert np.isnan(vectors[empty]).all() and np.isnan(variances[empty]).all()
    vectors, variances, matrices = vectors[~empty], variances[~empty], matrices[~empty]
    totals = np.trace(matrices, axis1=1, axis2=2)[:, None] + 1e-290
    shares, fixed = np.linalg.eigvalsh(matrices / totals[:, None]), ~np.isnan(vectors).any(axis=1)
    np.testing.assert_allclose(variances / totals, shares, 0, 1e-12)
    assert fixed[shares[:, 1] > 1.1e-12].all() and not fixed[shares[:, 1] < 0.9e-12].any()
    images = np.einsum("nij,nj->ni", matrices / totals[:, None], vectors)
    np.testing.assert_allclose(images[fixed], (vectors * shares[:, :1])[fixed], 0, 1e-12)
    np.testing.assert_allclose(np.linalg.norm(vectors[fixed], axis=1), 1, 1e-14)


def sample(oracle, n=None, spacing=None, first=None):
    rows, gaps, distances = [], np.full(len(oracle), np.inf), np.full(len(oracle), np.inf)
    row = 0 if first is None else oracle.rows_of(first)
    while len(rows) < min(n or len(oracle), len(oracle)):
        rows.append(row)
        sums, lengths = oracle.measure(oracle.points[row].astype(float))
        gaps, distances = np.minimum(gaps, sums), np.minimum(distances, lengths)
        gaps[row] = -1
        row = gaps.argmax()
        if spacing is not None and distances[row] <= spacing:
            break
    return oracle.ids[rows]
