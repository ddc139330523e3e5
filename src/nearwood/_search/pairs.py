"""A collector that lists hits in the order in which it meets them, for callers who need no ranking."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.lanes import reinterpret
from .pile import Pile
from .protocol import Query, to_distance
from .ranges import Within


class Pairs(NamedTuple):
    """For one thread. A hit's line is its row, its label and, given a third column, its distance's bits."""

    table: np.ndarray
    total: np.ndarray  #: one count, which goes on after the table is full
    pile: Pile

    def tightens(self) -> bool:
        return False

    offer = Within.offer  # type: ignore[misc]

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        table, pile, start, size = self.table, self.pile, self.total[0], state[2]
        self.total[0] = start + size
        if start + size <= len(table):
            for i in range(size):
                table[start + i, 0], table[start + i, 1] = query.row, pile.labels[i]
            for i in range(size if table.shape[1] > 2 else 0):
                table[start + i, 2] = reinterpret(to_distance(metric.norm, pile.keys[i]), np.int64)
