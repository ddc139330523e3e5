"""Checks the inside of a KDTree: everything that searches and updates rely on."""

import numpy as np

from nearwood._search.protocol import FAN, NO_POINT
from nearwood._tree.index import TreeIndex
from nearwood._tree.layout import CHILD, COUNT, DEPTH, EMPTY, FIRST, MAX_DEPTH, NO_SLOT, OWN, PARENT


def check(tree):
    """Assert the invariants. Gives the depth in nodes, or 0 for an index that is no tree."""
    contents = tree._store.contents
    numbers, ids = contents.index.numbers(), tree.ids
    assert len(numbers) == len(ids) == len(tree)
    assert contents.own_ids or (np.diff(ids) > 0).all()
    assert contents.next_id is None or (ids < contents.next_id).all()
    if contents.own_ids:  # in a twin, so that checking does not bring the hash table up to date
        np.testing.assert_array_equal(contents.with_index(contents.index).find_numbers(ids), numbers)
    assert np.abs(np.nan_to_num(tree.points().astype(float))).max(initial=0) <= contents.magnitude
    return check_tree(contents.index, numbers) if isinstance(contents.index, TreeIndex) else 0


def check_tree(index, live_numbers):
    tree, books = index.tree, index.books
    nodes, leaves, depths = [], [], []

    def under_leaf(leaf, slot):
        leaves.append(leaf)
        used = tree.numbers[leaf] != NO_POINT
        assert (tree.points[leaf][:, ~used] == np.inf).all()
        assert books.slots is None or (books.slots[tree.numbers[leaf, used]] == slot).all()
        return tree.points[leaf].T[used], tree.numbers[leaf, used]

    def under_node(node, slot, depth):
        nodes.append(node)
        depths.append(depth + 1)
        links = tree.links[node]
        assert (links[OWN, PARENT], links[OWN, DEPTH]) == (slot, depth) and depth + 1 < MAX_DEPTH
        found = []
        for lane, child in enumerate(links[CHILD]):
            if child == EMPTY:
                points, numbers = np.empty((0, tree.points.shape[1])), np.empty(0, int)
            elif child < 0:
                points, numbers = under_leaf(~child, node * FAN + lane)
            else:
                points, numbers = under_node(child, node * FAN + lane, depth + 1)
            assert links[COUNT, lane] == len(numbers) and (child == EMPTY) == (len(numbers) == 0)
            assert links[FIRST, lane] <= numbers.min(initial=NO_POINT)
            tight = points.min(0, initial=np.inf), points.max(0, initial=-np.inf)
            np.testing.assert_array_equal(tree.boxes[node, :, :, lane].T, tight)
            found.append((points, numbers))
        for lane in np.flatnonzero(links[CHILD] > 0):  # a search that fits in a node's box ends there
            others = np.concatenate([points for other, (points, _) in enumerate(found) if other != lane])
            low, high = tree.boxes[node, :, :, lane].T
            assert not ((low < others) & (others < high)).all(axis=1).any()
        return [np.concatenate(part) for part in zip(*found, strict=True)]

    members = [under_node(root, NO_SLOT, 0)[1] for root in index.roots]
    np.testing.assert_array_equal(np.sort(np.concatenate(members)), live_numbers)
    if index.groups is not None:
        assert not len(members[-1])
        assert all((index.groups[some].clip(0) == group).all() for group, some in enumerate(members))
    for used, free, array in (
        (leaves, books.free_leaves, tree.points),
        (nodes, books.free_nodes, tree.links),
    ):
        assert sorted([*used, *free[1 : 1 + free[0]]]) == list(range(len(array))), (
            "each is used or free, once"
        )
    return max(depths)
