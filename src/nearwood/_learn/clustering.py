"""Clusters by density with settings that suit a table, and what sets each cluster apart."""

from typing import NamedTuple

import numpy as np

from .._jobs.hierarchy import NOISE, Selection, dendrogram_of, flat_clusters
from .._kdtree import KDTree
from .unlabelled import Features

_MIN_POINTS = 5
_SAMPLE_ROWS = 2000
_PURE = 0.99


class Density(NamedTuple):
    """DBSCAN's settings if there is a radius, and otherwise HDBSCAN's."""

    radius: float | None
    min_points: int  #: around a row, itself included, that make it part of a cluster's core
    min_size: int

    @classmethod
    def for_rows(
        cls, rows: int, radius: float | None, min_points: int | None, min_size: int | None
    ) -> "Density":
        """A fixed least size would cut a large table into thousands of chance clumps."""
        if radius is not None:
            return cls(radius, min_points or _MIN_POINTS, min_size or 1)
        min_size = min_size or max(_MIN_POINTS, int(rows**0.5))
        return cls(None, min_points or min(_MIN_POINTS, min_size), min_size)


def _largest_first(labels: np.ndarray, min_size: int) -> np.ndarray:
    sizes = np.bincount(labels[labels != NOISE])
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= min_size)]
    numbers = np.full(len(sizes) + 1, NOISE)  # the last entry is for noise
    numbers[order] = np.arange(len(order))
    return numbers[labels]


def find_clusters(points: np.ndarray, metric: str, density: Density) -> np.ndarray:
    """Each point's cluster, numbered from 0 in order of falling size, or NOISE."""
    if len(points) < max(density.min_points, density.min_size):
        return np.full(len(points), NOISE)
    tree = KDTree(points, metric)
    if density.radius is not None:
        labels = tree.clusters(density.radius, density.min_points)
    else:
        distances, pairs = tree.spanning_tree(density.min_points)
        labels, _ = flat_clusters(dendrogram_of(distances, pairs), Selection(density.min_size))
    return _largest_first(labels, density.min_size)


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


def traits(features: Features, labels: np.ndarray, clusters: int, count: int) -> list[list[tuple[int, int]]]:
    """For each of the first clusters, the columns that set it apart most, each with a row that is typical.

    One column tells it from the most similar of those clusters, and the others from the table as a whole.
    """
    members = [np.flatnonzero(labels == cluster) for cluster in range(clusters)]
    members = [rows[:: 1 + len(rows) // _SAMPLE_ROWS] for rows in members]
    is_number = np.bincount(features.sources)[features.sources] == 1
    samples = [features.points[rows] for rows in members]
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
