"""Depth stays logarithmic, whatever the data and its order."""

import math

import numpy as np
import pytest

from nearwood import KDTree
from tests.helpers.generators import GENERATORS
from tests.helpers.invariants import check
from tests.helpers.private import index_of

NAMES = ["ascending", "up_then_down", "circle", "halving", "duplicates", "identical", "mostly_zeros"]

pytestmark = pytest.mark.parametrize("split", ["variance", "cycle"])


def depth_bound(n, share):
    """If no side of a split takes more than `share`, with 3 splits to a node and 32 points to a leaf."""
    return math.ceil(math.log(32 / n, share) / 3) + 1


@pytest.mark.parametrize("name", NAMES)
def test_after_a_build(rng, split, name):
    points = GENERATORS[name](rng, 20_000, 2)
    for rows in points, points[::-1]:
        assert check(KDTree(rows, split=split, algorithm="tree")) <= depth_bound(20_000, 0.5)


@pytest.mark.parametrize("name", NAMES)
def test_after_inserts_in_order(rng, split, name):
    tree = KDTree(np.empty((0, 2)), split=split, algorithm="tree")
    for batch in np.array_split(GENERATORS[name](rng, 20_000, 2), 400):
        tree.insert(batch)
    assert check(tree) <= depth_bound(20_000, 0.8)


def test_cuts_keep_runs_of_equal_values_together(rng, split):
    """Otherwise the boxes of a lattice all overlap, and a search visits many of them."""
    points = rng.integers(2, size=(20_000, 8)).astype(float)
    tree = KDTree(points, split=split, algorithm="tree")
    check(tree)
    leaves = index_of(tree).tree.points
    mixed = ((leaves == 0).any(axis=2) & (leaves == 1).any(axis=2)).any(axis=1)
    assert mixed.any() == (split == "cycle")


def test_a_tree_that_ties_leave_half_empty_is_not_rebuilt_for_that_room(split):
    points = np.indices((40, 40)).reshape(2, -1).T.repeat(53, axis=0).astype(float)
    tree = KDTree(points[:1], split=split, algorithm="tree")
    tree.insert(points)
    index = index_of(tree)
    tree.remove(np.arange(0, len(points), 7))
    assert index_of(tree) is index
