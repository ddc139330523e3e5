"""HDBSCAN's clusters, from a spanning tree (Campello, Moulavi and Sander, 2013).

Joining the edges from the shortest up gives the *dendrogram*. Seen from the top, as the *density* (one over
the distance) rises, a cluster sheds small groups of points, and ends when it splits into two large ones or
runs out. Those clusters form the *condensed tree*, from which some that do not overlap are selected.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel
from .._runtime.views import as_kernel_array
from .._search.components import root_of
from .._search.unique_rows import find_unique_rows

NOISE = -1
_ROOT = 0


class Dendrogram(NamedTuple):
    """Of n points, which are nodes 0 to n - 1. Merge i makes node n + i."""

    children: np.ndarray  # (n - 1, 2)
    distances: np.ndarray  # (n - 1,) ascending
    sizes: np.ndarray  # (2n - 1,) the points under each node


class Condensed(NamedTuple):
    """An entry for each cluster. A parent comes before its children, and the root is its own parent."""

    parents: np.ndarray
    sizes: np.ndarray
    births: np.ndarray  #: the density at which it appears
    deaths: np.ndarray  #: and at which it ends
    stabilities: np.ndarray  #: the sum over its points of the range of density in which it has them


class Selection(NamedTuple):
    """Which clusters are wanted. These are scikit-learn's options."""

    min_size: int = 5
    max_size: int | None = None
    leaves: bool = False  #: take the smallest clusters, in place of the most stable
    epsilon: float = 0.0  #: undo the splits at less than this distance
    allow_single: bool = False


@Kernel
def merge_edges(pairs: np.ndarray, tree: Dendrogram, leaders: np.ndarray, tops: np.ndarray) -> None:
    """`tops` has the node of each leader's component. It and `leaders` start as 0, 1, 2, ..."""
    for merge in range(len(pairs)):
        small, large = root_of(leaders, pairs[merge, 0]), root_of(leaders, pairs[merge, 1])
        left, right, node = tops[small], tops[large], len(leaders) + merge
        tree.children[merge, 0], tree.children[merge, 1] = left, right
        tree.sizes[node] = tree.sizes[left] + tree.sizes[right]
        if tree.sizes[left] > tree.sizes[right]:
            small, large = large, small
        leaders[small], tops[large] = large, node


def dendrogram_of(distances: np.ndarray, pairs: np.ndarray) -> Dendrogram:
    """Single linkage, from the ascending edges of a tree that spans the points 0 to n - 1."""
    points = len(pairs) + 1
    children, sizes = np.empty((points - 1, 2), np.int64), np.ones(2 * points - 1, np.int64)
    tree = Dendrogram(children, as_kernel_array(distances, np.float64), sizes)
    merge_edges(as_kernel_array(pairs, np.int64), tree, np.arange(points), np.arange(points))
    return tree


@Kernel
def condense(
    tree: Dendrogram, min_size: int, clusters: Condensed, homes: np.ndarray, exits: np.ndarray
) -> int:
    """Fill `clusters` and count them. Write each node's last cluster, and the density at which it leaves."""
    merges, count = len(tree.distances), 1
    for merge in range(merges - 1, -1, -1):
        node, distance = merges + 1 + merge, tree.distances[merge]
        left, right, cluster = tree.children[merge, 0], tree.children[merge, 1], homes[node]
        homes[left] = homes[right] = cluster
        if tree.sizes[node] < min_size and merge < merges - 1:  # part of a group that was shed
            exits[left] = exits[right] = exits[node]
            continue
        density = 1 / distance if distance > 0 else np.inf
        exits[left] = exits[right] = clusters.deaths[cluster] = density
        splits = density < np.inf and min(tree.sizes[left], tree.sizes[right]) >= min_size
        for side in range(2):
            child = tree.children[merge, side]
            size = tree.sizes[child]
            if splits or size < min_size:
                clusters.stabilities[cluster] += size * (density - clusters.births[cluster])
            if splits:
                clusters.parents[count], clusters.sizes[count] = cluster, size
                clusters.births[count], homes[child] = density, count
                count += 1
    return count


@Kernel
def keep_stable(clusters: Condensed, chosen: np.ndarray, best_below: np.ndarray) -> None:
    """Unmark each cluster that is less stable than the best choice among its descendants."""
    for cluster in range(len(chosen) - 1, -1, -1):
        own, below = clusters.stabilities[cluster], best_below[cluster]
        chosen[cluster] = chosen[cluster] and own >= below
        best_below[clusters.parents[cluster]] += own if chosen[cluster] else below


@Kernel
def hand_down(parents: np.ndarray, owners: np.ndarray) -> None:
    for cluster in range(1, len(owners)):
        if owners[parents[cluster]] != NOISE:
            owners[cluster] = owners[parents[cluster]]


def _owners(clusters: Condensed, marked: np.ndarray) -> np.ndarray:
    """For each cluster, the largest marked one that it is part of, or NOISE."""
    owners = np.where(marked, np.arange(len(marked)), NOISE)
    hand_down(clusters.parents, owners)
    return owners


def _lowest(clusters: Condensed, marked: np.ndarray) -> np.ndarray:
    """The marked clusters that have no marked child."""
    lowest = marked.copy()
    lowest[clusters.parents[1:][marked[1:]]] = False
    return lowest


def _selected(clusters: Condensed, wanted: Selection) -> np.ndarray:
    """For each cluster, the selected one that it is part of, or NOISE."""
    count = len(clusters.parents)
    if wanted.leaves:
        chosen = _lowest(clusters, np.ones(count, np.bool_))
        chosen[_ROOT] = False
    else:
        # As in scikit-learn, the root's size is that of its children.
        clusters.sizes[_ROOT] = clusters.sizes[1:3].sum()
        chosen = clusters.sizes <= (wanted.max_size or np.inf)
        chosen[_ROOT] &= wanted.allow_single
        keep_stable(clusters, chosen, np.zeros(count))
    owners = _owners(clusters, chosen)
    if not wanted.epsilon:
        return owners
    # A cluster that is born too close to its sibling gives way to the nearest ancestor that is not.
    apart = (clusters.births < 1 / wanted.epsilon) | (clusters.parents == _ROOT) & (not wanted.allow_single)
    too_close = (owners == np.arange(count)) & (clusters.births > 1 / wanted.epsilon)
    chosen[_owners(clusters, _lowest(clusters, apart))[too_close]] = True
    return _owners(clusters, chosen)


def _numbered(owners: np.ndarray) -> np.ndarray:
    """Labels from 0 up for the points' clusters, in the order of their first points."""
    labels, clustered = np.full(len(owners), NOISE), owners != NOISE
    labels[clustered] = find_unique_rows(owners[clustered, None]).of_row
    return labels


def flat_clusters(
    tree: Dendrogram, wanted: Selection, first_copies: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's label, and how firmly it belongs, from 0 to 1. There must be two points or more.

    A copy's edge ties with others, which could part it from its first copy. So it goes wherever that goes.
    """
    points = len(tree.distances) + 1
    min_size = int(min(wanted.min_size, points))
    room = 2 * (points // min_size)
    clusters = Condensed(*np.zeros((2, room), np.int64), *np.zeros((3, room)))
    homes, exits = np.zeros(len(tree.sizes), np.int64), np.empty(len(tree.sizes))
    count = condense(tree, min_size, clusters, homes, exits)
    rows = slice(points) if first_copies is None else first_copies
    clusters, exits = Condensed(*(part[:count] for part in clusters)), exits[rows]
    selected = _selected(clusters, wanted)
    owners = selected[homes[rows]]
    if selected[_ROOT] == _ROOT:  # a single cluster has only its densest points
        owners[exits < (1 / wanted.epsilon if wanted.epsilon else clusters.deaths[_ROOT])] = NOISE
    deaths = clusters.deaths[owners]
    strengths = np.divide(exits, deaths, out=np.ones(points), where=exits < deaths)
    return _numbered(owners), strengths * (owners != NOISE)
