"""A collector that lists hits in the order in which it meets them, for callers who need no ranking."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.lanes import Vector, bits, infinity, load, reinterpret, select, smallest
from .measure import Boxes
from .pile import Pile, add_to_pile
from .protocol import FAN, NO_LABEL, Query, to_distance


class LeafOrder(NamedTuple):
    """Where rows are labels, lets each pair be found only from its earlier leaf, which halves the search."""

    of_labels: np.ndarray
    last_of_boxes: np.ndarray  #: at block * FAN + lane


NO_ORDER = LeafOrder(np.empty(0, np.int32), np.empty(0, np.int32))


class Pairs(NamedTuple):
    """For one thread. A hit's line is its row, its label and, given a third column, its distance's bits.

    With an order, a line has the lower of the two first.
    """

    table: np.ndarray
    total: np.ndarray  #: one count, which goes on after the table is full
    pile: Pile
    order: LeafOrder

    def tightens(self) -> bool:
        return False

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        hits, leaf_of = bits(keys <= query.reach), self.order.of_labels
        if len(leaf_of) and hits:
            leaf, own = leaf_of[smallest(labels)], leaf_of[query.row]
            hits &= bits(labels > (-1 if leaf > own else query.row if leaf == own else NO_LABEL))
        return (
            query.reach,
            NO_LABEL,
            add_to_pile(self.pile, state[2], keys, labels, hits) if hits else state[2],
        )

    def take_whole(self, state: Any, metric: Any, query: Query, boxes: Boxes, keys: Vector) -> Any:
        order = self.order
        if not len(order.of_labels):
            return state, keys
        earlier = load(order.last_of_boxes, boxes.block * FAN, FAN) < order.of_labels[query.row]
        return state, select(earlier, infinity(keys), keys)

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        table, pile, start, size = self.table, self.pile, self.total[0], state[2]
        self.total[0], ordered = start + size, len(self.order.of_labels) > 0
        if start + size <= len(table):
            for i in range(size):
                label = pile.labels[i]
                first = min(query.row, label) if ordered else query.row
                table[start + i, 0], table[start + i, 1] = first, query.row + label - first
            for i in range(size if table.shape[1] > 2 else 0):
                table[start + i, 2] = reinterpret(to_distance(metric.norm, pile.keys[i]), np.int64)
