"""Connected components of point numbers, as a union-find that threads may share.

Each point has a parent with a lower number, or is its component's *root* and its own parent. So the root is
the lowest number, in whichever order the points were joined. Any ancestor will do as a parent, which is why
only the link between two roots has to be atomic (Anderson and Woll, 1991).
"""

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline
from .._runtime.views import compare_and_swap
from .protocol import NO_POINT


@inline
def root_of(parents: np.ndarray, number: int) -> int:
    at, parent = as_int(number), as_int(parents[number])
    while parent != at:
        grandparent = as_int(parents[parent])
        if grandparent != parent:  # halve the path for the next time
            parents[at] = grandparent
        at, parent = grandparent, as_int(parents[grandparent])
    return at


@inline
def join(parents: np.ndarray, one: int, other: int) -> bool:
    """Make two points' components one. False if they were already."""
    while True:
        one, other = root_of(parents, one), root_of(parents, other)
        if one == other:
            return False
        if compare_and_swap(parents, max(one, other), max(one, other), min(one, other)):
            return True


@Kernel
def flatten(parents: np.ndarray) -> None:
    """Make each point's parent its root. Points with NO_POINT for a parent are in no component."""
    for number in range(len(parents)):
        if parents[number] != NO_POINT:
            parents[number] = parents[parents[number]]


@Kernel
def join_neighbours(parents: np.ndarray, numbers: np.ndarray, neighbours: np.ndarray) -> None:
    """Join each of `numbers` to all in its row of `neighbours`."""
    for row in range(len(numbers)):
        for column in range(neighbours.shape[1]):
            join(parents, numbers[row], neighbours[row, column])
