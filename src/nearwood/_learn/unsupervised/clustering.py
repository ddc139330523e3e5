"""Clusters by density or by k-means, with settings that suit a table, and what sets each cluster apart."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._core.results import SpanningTree
from ..._jobs.hierarchy import NOISE, Selection, dendrogram_of, flat_clusters
from ..._jobs.piles import first_copies
from ..._kdtree import KDTree
from .features import Features

_MIN_POINTS = 5
_SAMPLE_ROWS = 2000
_PURE = 0.99
#: Chance clumps in one cloud of 2 to 8 dimensions leave more noise than this, and have less contrast.
_LITTLE_NOISE, _CLEAR_CONTRAST = 0.15, 2
_CLEAR_DIP = 1.5  # standard errors; few, since it is worse to merge true clusters than to keep false ones
_MOST_COMPARED, _CENTRE_ROWS = 10, 300
_FAR_OUT = 5  # interquartile ranges; the tail of a normal cloud often passes Tukey's fence of 3
_MOST_STARTS, _CELLS_OF_ALL_STARTS = 10, 3_000_000


class Density(NamedTuple):
    """DBSCAN's settings if there is a radius, and otherwise HDBSCAN's."""

    radius: float | None
    min_points: int  #: around a row, itself included, that make it part of a cluster's core
    min_size: int
    is_default: bool = False  #: then clumps that may be chance are not reported

    @classmethod
    def for_rows(
        cls, rows: int, radius: float | None, min_points: int | None, min_size: int | None
    ) -> "Density":
        """A fixed least size would cut a large table into thousands of chance clumps."""
        if radius is not None:
            return cls(radius, min_points or _MIN_POINTS, min_size or 1)
        size = min_size or max(_MIN_POINTS, int(rows**0.5))
        return cls(None, min_points or min(_MIN_POINTS, size), size, not (min_points or min_size))


def _largest_first(labels: np.ndarray, min_size: int) -> np.ndarray:
    sizes = np.bincount(labels[labels != NOISE])
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= min_size)]
    numbers = np.full(len(sizes) + 1, NOISE)  # the last entry is for noise
    numbers[order] = np.arange(len(order))
    return numbers[labels]


def _in_flat_space(points: np.ndarray, metric: str) -> np.ndarray:
    """Places and directions become unit vectors, whose means and straight lines make sense."""
    if metric == "haversine":
        north, east = np.radians(points).T
        return np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    flat = points.astype(np.float64, copy=False)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True) if metric == "cosine" else flat


def _thin_out_between(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> bool:
    """Whether the points, projected on this line, are fewer half-way than at both of its ends."""
    line = end - start
    thirds = (line @ line) * np.array([-1, 1, 2, 4, 5, 7]) / 6  # windows around the ends and the middle
    first, _, middle, _, last = np.histogram(points @ line - start @ line, thirds)[0]
    return bool(min(first, last) - middle > _CLEAR_DIP * np.sqrt(min(first, last) + middle))


def _may_be_chance(points: np.ndarray, tree: KDTree, edges: SpanningTree, labels: np.ndarray) -> bool:
    """HDBSCAN never answers "one cluster", so it cuts a single cloud into clumps. `labels` go by size.

    Clusters count if they hold nearly all rows, if two are much denser than the way to their neighbours,
    or if the rows thin out between any two. The last also shows in many dimensions, where densities do not.
    """
    if np.mean(labels == NOISE) < _LITTLE_NOISE:
        return False
    flat, ends, centres, dense = _in_flat_space(points, tree.metric), labels[edges.pairs], [], 0
    for cluster in range(min(labels.max() + 1, _MOST_COMPARED)):
        rows = np.flatnonzero(labels == cluster)
        way_out = edges.distances[(ends == cluster).sum(axis=1) == 1].min()
        in_reach = tree.count_within(points[rows[:: 1 + len(rows) // _CENTRE_ROWS]], way_out)
        dense += np.median(in_reach) >= _CLEAR_CONTRAST * _MIN_POINTS
        centres.append(flat[rows].mean(axis=0))
    return dense < 2 and not any(_thin_out_between(flat, *pair) for pair in combinations(centres, 2))


def _one_cluster(points: np.ndarray, tree: KDTree) -> np.ndarray:
    """All points but those that lie far out from the most central one."""
    sample = points[:: 1 + len(points) // _CENTRE_ROWS]
    reaches = KDTree(sample, tree.metric).nearest(sample, 1 + len(sample) // 2).distances[:, -1]
    distances, rows = tree.within(sample[reaches.argmin()], np.inf, ordered=False)[0]
    distances = np.sqrt(distances) if tree.metric == "cosine" else distances  # it is a squared length
    low, high = np.quantile(distances, [0.25, 0.75])
    labels = np.full(len(points), NOISE)
    labels[rows[distances <= high + _FAR_OUT * (high - low)]] = 0
    return labels


def k_means(points: np.ndarray, metric: str, count: int) -> np.ndarray:
    """Each point's cluster, numbered from 0 in order of falling size."""
    from sklearn.cluster import KMeans  # slow to import

    flat = _in_flat_space(points, metric)
    if len(np.unique(flat[: 10 * count], axis=0)) < count > (distinct := len(np.unique(flat, axis=0))):
        raise ValueError(f"{count:,} clusters need as many different rows, not {distinct:,}. Ask for fewer.")
    starts = min(1 + _CELLS_OF_ALL_STARTS // flat.size, _MOST_STARTS)
    return _largest_first(KMeans(count, n_init=starts, random_state=0).fit_predict(flat), 1)


def find_clusters(points: np.ndarray, metric: str, density: Density) -> np.ndarray:
    """Each point's cluster, numbered from 0 in order of falling size, or NOISE."""
    if len(points) < max(density.min_points, density.min_size):
        return np.full(len(points), NOISE)
    tree = KDTree(points, metric)
    if density.radius is not None:
        return _largest_first(tree.clusters(density.radius, density.min_points), density.min_size)
    edges = tree.spanning_tree(density.min_points)
    labels, _ = flat_clusters(dendrogram_of(*edges), Selection(density.min_size), first_copies(tree._store))
    labels = _largest_first(labels, density.min_size)
    if labels.max() == NOISE or (density.is_default and _may_be_chance(points, tree, edges, labels)):
        return _largest_first(_one_cluster(points, tree), density.min_size)
    return labels


def usual_reach(points: np.ndarray, metric: str, min_points: int) -> float:
    """The radius at which about half the points are core points."""
    sample = points[:: 1 + len(points) * max(1, min_points // 100) // _SAMPLE_ROWS]
    return float(np.median(KDTree(points, metric).nearest(sample, min_points).distances[:, -1]))


def repeat_categories(labels: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the clusters say hardly more than this column of categories does."""
    pairs = (labels * (width := int(codes.max()) + 1) + codes)[labels != NOISE]
    pairs, counts = np.unique(pairs, return_counts=True)
    clusters = int(labels.max()) + 1
    commonest = pairs[np.argsort(-counts, kind="stable")[:clusters]]
    is_one_to_one = len(set(commonest // width)) == len(set(commonest % width)) == clusters
    return clusters > 1 and is_one_to_one and np.sort(counts)[-clusters:].sum() >= _PURE * counts.sum()


def _off_the_seam(places: np.ndarray) -> np.ndarray:
    """With each longitude within half a turn of their mean direction, so that they have a median."""
    middle = np.angle(np.exp(1j * np.radians(places[:, 1])).sum(), deg=True)
    return np.column_stack([places[:, 0], places[:, 1] - 360 * np.rint((places[:, 1] - middle) / 360)])


def traits(
    features: Features, metric: str, labels: np.ndarray, clusters: int, count: int
) -> list[list[tuple[int, int]]]:
    """For each of the first clusters, the columns that set it apart most, each with a row that is typical.

    One column tells it from the most similar of those clusters, and the others from the table as a whole.
    """
    members = [np.flatnonzero(labels == cluster) for cluster in range(clusters)]
    members = [rows[:: 1 + len(rows) // _SAMPLE_ROWS] for rows in members]
    is_number = np.bincount(features.sources)[features.sources] == 1
    samples = [features.points[rows] for rows in members]
    samples = list(map(_off_the_seam, samples)) if metric == "haversine" else samples
    centres = np.array([np.where(is_number, np.median(some, axis=0), some.mean(axis=0)) for some in samples])
    overall, found = features.points.mean(axis=0), []
    for cluster, (rows, points, centre) in enumerate(zip(members, samples, centres, strict=True)):
        contrast = features.by_column(np.square(centre - overall))
        if clusters > 1:
            others = features.by_column(np.square(centre - np.delete(centres, cluster, axis=0)))
            contrast[others[others.sum(axis=1).argmin()].argmax()] = np.inf
        columns = np.argsort(-contrast, kind="stable")[:count]
        misses = np.where(features.gaps[rows], np.inf, features.by_column(np.square(points - centre)))
        found.append([(column, rows[misses[:, column].argmin()]) for column in sorted(columns.tolist())])
    return found
