"""Hits in no particular order, from one pass on one thread, where labels are ids."""

import numpy as np

from ._limits import result_arrays
from ._queries import Search
from ._search.batch import NO_LABELS
from ._search.pairs import NO_ORDER, Pairs
from ._search.pile import new_pile
from ._tree.index import TreeIndex
from ._tree.sums import leaf_order

_SAMPLE = 128  # rows that are counted to size the table
_MOST_GUESSED = 1 << 25  # lines; beyond this all rows are counted, so that a refusal is exact and early


def unordered_pairs(search: Search, columns: int, way_out: str, once: bool = False) -> np.ndarray:
    """A line of `Pairs` for each hit. If `once`, there are no queries, and each pair is listed as i < j."""
    sample = search.part(slice(None, None, 1 + search.rows // _SAMPLE)).count()
    room = int(1.25 * sample.sum() / max(len(sample), 1) * search.rows) // (1 + once) + search.rows
    if room > _MOST_GUESSED:
        room = int(search.count().sum()) // (1 + once)
    search.choose_engine(0)
    search.batch, search.threads, order = search.batch._replace(only_later=once), 1, NO_ORDER
    if once and isinstance(search.index, TreeIndex):
        search.batch, order = search.batch._replace(own=NO_LABELS), leaf_order(search.index.tree, search.rows)
    pile = new_pile(search.candidates, np.float64)  # the pages that no row needs are never touched
    while True:
        (cells,) = result_arrays(room * columns, (np.int64,), f"{room:,} pairs", way_out)
        pairs = Pairs(cells.reshape(room, columns), np.zeros(1, np.int64), pile, order)
        search.run(lambda _, collector=pairs: collector)  # type: ignore[misc]
        if pairs.total[0] <= room:
            return pairs.table[: pairs.total[0]]
        room = int(pairs.total[0])
