"""Hits in no particular order, from one pass on one thread, where labels are ids."""

from collections.abc import Callable

import numpy as np

from ._contents import Contents
from ._limits import result_arrays
from ._queries import Search
from ._search.batch import NO_LABELS, Batch
from ._search.measure import Near
from ._search.pairs import NO_ORDER, Pairs
from ._search.pile import new_pile
from ._tree.index import TreeIndex
from ._tree.sums import leaf_order
from ._tree.traverse import NO_VISITS, search_rows

_SAMPLE = 128  # rows that are counted to size the table
_MOST_GUESSED = 1 << 25  # lines; beyond this all rows are counted, so that a refusal is exact and early
_ROOM_FOR_ONE = 2048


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


def ball_route(contents: Contents) -> Callable[[np.ndarray, float], np.ndarray | None]:
    """A shortcut from one float64 point and a key to the labels within it, for contents that never change.

    It gives None for what the general route must answer, or refuse.
    """
    index, geometry = contents.index, contents.settings.geometry
    if not isinstance(index, TreeIndex) or geometry.embedder is not None:
        return lambda point, key: None
    tree, metric, pile = index.tree, Near(geometry.norm, geometry.space), new_pile(len(index), np.float64)
    batch = Batch(np.empty(0), geometry.axes, geometry.limit)
    example = Pairs(np.empty((0, 2), np.int64), np.zeros(1, np.int64), pile, NO_ORDER)
    # The kernel keeps the GIL, so threads can share the pile.
    kernel = search_rows.specialise(tree, metric, example, batch, NO_VISITS, 0, 0, 0, False)

    def route(point: np.ndarray, key: float) -> np.ndarray | None:
        table, total = np.empty((_ROOM_FOR_ONE, 2), np.int64), np.zeros(1, np.int64)
        one = point, batch.width, batch.limit, -key, *batch[4:]
        done = kernel(tree, metric, (table, total, pile, NO_ORDER), one, NO_VISITS, 0, 1, 1, False)
        count = total.item()
        return table[:count, 1] if done == 1 and count <= _ROOM_FOR_ONE else None

    return route
