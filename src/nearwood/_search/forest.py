"""Borůvka's algorithm (1926): in each round, every component takes its lightest edge to another.

An edge's *weight* is the greatest of its key and the core keys of its two ends. Edges are ordered by weight,
then key, then the numbers of their ends, so the tree is unique. Keys are held as their bits, which order as
floats and integers both do.

Each point keeps a short list of its nearest neighbours, which settles most edges with no search. Every edge
that is not on its list weighs at least its *floor*, and loses a tie to those that are.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline
from .components import flatten, join
from .protocol import NO_POINT

NO_EDGE = np.uint64(2**64 - 1)  #: in place of a weight or a key


class Lists(NamedTuple):
    """Rows of neighbours, nearest first. A short row ends in the point itself and NO_EDGE."""

    numbers: np.ndarray
    keys: np.ndarray


class Forest(NamedTuple):
    """All by point number."""

    roots: np.ndarray
    cores: np.ndarray
    floors: np.ndarray
    #: The lightest known edge from each point to another component. Its target is NO_POINT if there is none.
    weights: np.ndarray
    keys: np.ndarray
    targets: np.ndarray
    bounds: np.ndarray  #: at a root, the weight of some edge out of its component


class Edges(NamedTuple):
    weights: np.ndarray
    ends: np.ndarray  #: the lower number in the high half, and the other in the low one


def new_forest(cores: np.ndarray) -> Forest:
    roots = np.arange(len(cores), dtype=np.int32)
    floors, weights, keys = np.empty((3, len(cores)), np.uint64)
    return Forest(roots, cores, floors, weights, keys, np.empty_like(roots), np.full(len(cores), NO_EDGE))


@inline
def tighten_bound(forest: Forest, number: int) -> None:
    """Threads may overwrite each other here, which only leaves the bound looser than it could be."""
    if forest.weights[number] < forest.bounds[forest.roots[number]]:
        forest.bounds[forest.roots[number]] = forest.weights[number]


@inline
def _take_from_list(forest: Forest, number: int, lists: Lists, row: int) -> None:
    root, core = forest.roots[number], forest.cores[number]
    lightest, its_key, target = NO_EDGE, NO_EDGE, as_int(NO_POINT)
    for column in range(lists.keys.shape[1]):
        other, key = lists.numbers[row, column], lists.keys[row, column]
        if max(core, key) >= lightest:
            break
        if forest.roots[other] != root and forest.cores[other] < lightest:
            lightest, its_key, target = max(core, key, forest.cores[other]), key, other
    forest.weights[number], forest.keys[number], forest.targets[number] = lightest, its_key, target


@Kernel
def take_lists(forest: Forest, numbers: np.ndarray, lists: Lists, start: int, stop: int) -> None:
    """Set these points' edges and floors from their new lists."""
    for row in range(start, stop):
        number = numbers[row]
        forest.floors[number] = max(forest.cores[number], lists.keys[row, lists.keys.shape[1] - 1])
        _take_from_list(forest, number, lists, row)
        tighten_bound(forest, number)


@Kernel
def renew_edges(forest: Forest, lists: Lists, start: int, stop: int) -> None:
    """After a round, replace the edges that have come to lie inside a component."""
    for number in range(start, stop):
        if forest.targets[number] != NO_POINT:
            if forest.roots[forest.targets[number]] == forest.roots[number]:
                _take_from_list(forest, number, lists, number)
            tighten_bound(forest, number)


@inline
def in_doubt(forest: Forest, number: Any) -> Any:
    """Whether an edge that is not on a point's list could be its component's lightest. For a slice too."""
    floor = forest.floors[number]
    return (floor <= forest.bounds[forest.roots[number]]) & (floor < forest.weights[number])


@inline
def _ends_of(forest: Forest, number: int) -> int:
    target = as_int(forest.targets[number])
    return min(number, target) << 32 | max(number, target)


@inline
def _rank_of(forest: Forest, number: int) -> tuple[int, int, int]:
    return forest.weights[number], forest.keys[number], _ends_of(forest, number)


@Kernel
def merge_components(
    forest: Forest, resting: int, searched: bool, choices: np.ndarray, edges: Edges, count: int
) -> int:
    """Add each component's lightest edge to the `count` that there are. Gives the new count.

    The component `resting` takes none. Nor, unless they have been `searched`, do those with a point in doubt.
    """
    roots, waits = forest.roots, -1
    for number in range(len(roots)):  # a root comes before the rest of its component
        root = roots[number]
        if root == number:
            choices[root] = waits if root == resting else number
        if choices[root] != waits:
            if not searched and in_doubt(forest, number):
                choices[root] = waits
            elif forest.weights[number] <= forest.bounds[root]:
                lighter = _rank_of(forest, number) < _rank_of(forest, as_int(choices[root]))
                choices[root] = number if lighter else choices[root]
    chosen = 0
    for number in range(len(roots)):
        if roots[number] == number:
            # A component that is a whole group has no edge.
            forest.bounds[number], choices[chosen] = NO_EDGE, choices[number]
            chosen += choices[number] != waits and forest.targets[choices[number]] != NO_POINT
    for at in range(chosen):
        number = as_int(choices[at])
        if join(roots, number, forest.targets[number]):  # else the other end has chosen it too
            edges.weights[count] = forest.weights[number]
            edges.ends[count] = _ends_of(forest, number)
            count += 1
    flatten(roots)
    return count
