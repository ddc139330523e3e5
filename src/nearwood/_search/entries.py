"""A collector that lists hits in the order in which it meets them, for callers who need no ranking."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.lanes import Vector, bits, reinterpret
from .pile import Pile, add_to_pile
from .protocol import NO_LABEL, Query, to_distance


class Entries(NamedTuple):
    """For one thread. A hit's line is its row, its label and its distance's bits."""

    table: np.ndarray
    total: np.ndarray  #: one count, which goes on after the table is full
    pile: Pile

    def tightens(self) -> bool:
        return False

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        return (
            query.reach,
            NO_LABEL,
            add_to_pile(self.pile, state[2], keys, labels, bits(keys <= query.reach)),
        )

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        table, pile, start, size = self.table, self.pile, self.total[0], state[2]
        self.total[0] = start + size
        for i in range(size if start + size <= len(table) else 0):
            table[start + i, 0], table[start + i, 1] = query.row, pile.labels[i]
            table[start + i, 2] = reinterpret(to_distance(metric.norm, pile.keys[i]), np.int64)
