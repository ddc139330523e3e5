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
