"""Keeps each row with its id, label, target or radius.

Dask promises no order of rows after a merge or a sort, and nor may a source such as a database: two passes
over one frame may differ, and so may two selections of its columns. So values from the source of their rows
are always read in one pass with those rows. If that pass finds a tree's points in another order, the
coordinates tell which point each value is for. Other values go by index or position,
which a shuffle rules out.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from .._core.row_labels import in_order_of_rows, labels_of
from ._build import checksum_of
from ._graph import Graph, blocks_in_memory, starts_of
from ._inputs import Table, as_points, changed_rows, is_frame
from ._messages import Message, by_chunk, dealt, joined, taken
from ._shuffles import shuffles_in, tasks_of


def _both(rows: Any, values: Any) -> tuple:
    return rows, values


def _in_one_pass(rows: Any, values: Any) -> tuple[Table, Table] | None:
    """Both, made by the same tasks, if they are parts of one array or of one frame."""
    if isinstance(rows, da.Array) and isinstance(values, da.Array):
        related = tasks_of(rows) & tasks_of(values) and shuffles_in(rows) == shuffles_in(values)
        return (rows, values) if related else None
    if not (is_frame(rows) and is_frame(values) and rows.ndim == 2 and all(values.shape[1:])):
        return None
    # Dask assigns a column of the same frame as it does a constant, and takes another step for any other.
    column = values if values.ndim == 1 else values[values.columns[0]]
    if type(rows.assign(value=column).expr) is not type(rows.assign(value=0).expr):
        return None
    # Left apart, each would get a plan of its own that reads only its columns.
    graph = Graph()
    unchecked = {"meta": np.empty(0), "enforce_metadata": False, "align_dataframes": False}
    pairs = rows.map_partitions(_both, values, **unchecked)
    blocks = graph.blocks(pairs)
    first, second = graph.items(blocks, 0), graph.items(blocks, 1)
    return graph.frame(first, rows), graph.frame(second, values)


def _unmatched(name: str, rows_name: str) -> ValueError:
    return ValueError(
        f"{name} cannot be matched to the rows of {rows_name}, since one of them comes from a merged, "
        "sorted or shuffled frame, whose order of rows may change from pass to pass; take both from that "
        "one frame, or call `frame = frame.persist()` before you take either from it"
    )


def _count_anew(labels: Any) -> bool:
    """As when each of several files numbers its rows from 0. Such labels say nothing of an order."""
    if labels.dtype.kind not in "iu" or labels.is_unique:
        return False
    return bool(labels[0] == 0 and ((np.diff(labels) == 1) | (labels[1:] == 0)).all())


def _by_index(rows: Any, values: Any, name: str, rows_name: str, by_ids: Callable | None = None) -> Any:
    """A series is matched as it is where both sides are in memory."""
    labels = values.index.compute() if is_frame(values) else labels_of(values) if is_frame(rows) else None
    if labels is None or _count_anew(labels):
        return values
    places = sys.modules["pandas"].Series(np.arange(len(labels)), labels)
    known = rows.index.compute() if is_frame(rows) else labels_of(rows)
    in_order = by_ids if by_ids and known is None else partial(in_order_of_rows, known, rows_name=rows_name)
    order = in_order(places, name)
    return values if order.is_monotonic_increasing else np.asarray(dask.compute(values)[0])[order]


def with_values(rows: Any, values: Any, name: str, rows_name: str) -> tuple[Table, Any]:
    """Rows that stay in one order, and their values: one for each, one for all, or None."""
    shuffled = shuffles_in(rows)
    if not np.ndim(values):
        return rows.persist() if shuffled else rows, values
    if pair := _in_one_pass(rows, values):
        return dask.persist(*pair) if shuffled else pair
    if shuffled or shuffles_in(values):
        raise _unmatched(name, rows_name)
    return rows, _by_index(rows, values, name, rows_name)


def _is_in_memory(data: Any) -> bool:
    if not dask.is_dask_collection(data) or (isinstance(data, da.Array) and blocks_in_memory(data)):
        return True
    return any(isinstance(task, TaskRef) for task in data.__dask_graph__().values())


class RowOrder(NamedTuple):
    """What a tree knows about the order in which its points came."""

    shuffled: bool
    source: Table | None = None
    sizes: tuple[int, ...] = ()  #: of its chunks
    checksums: tuple[int, ...] = ()  #: of each, with its columns as they are stored
    columns: slice = slice(None)  #: from the source's order to the stored one

    @classmethod
    def of(
        cls, points: Table, sizes: tuple[int, ...], checksums: tuple[int, ...], columns: slice
    ) -> "RowOrder":
        """A source that is in memory has one order, and the tree must not keep it there."""
        shuffled = bool(shuffles_in(points))
        source = points if shuffled or not _is_in_memory(points) else None
        return cls(shuffled, source, sizes, checksums, columns)

    def align(
        self, values: Any, name: str, stored: Callable[[], da.Array], by_ids: Callable[[Any, str], Any]
    ) -> tuple[Table, Callable[[da.Array], da.Array]]:
        """The values in a fixed order, and a function that takes an array from that order to id order."""
        values = by_ids(values, name)
        if np.ndim(values) and (pair := _in_one_pass(self.source, values)):
            rows, values = dask.persist(*pair)
            points, graph = as_points(rows), Graph()
            if len(points) != sum(self.sizes):
                raise changed_rows("points")
            sums = graph.map(checksum_of, graph.blocks(points[:, self.columns].rechunk({0: self.sizes})))
            if graph.compute(tuple, sums) != self.checksums:
                return values, lambda array: _by_coordinates(stored(), points, array)
        elif np.ndim(values) and (self.shuffled or shuffles_in(values)):
            raise _unmatched(name, "points")
        else:
            values = _by_index(self.source, values, name, "points", by_ids)
        return values, lambda array: array


def _deal(points: np.ndarray, values: np.ndarray, *, receivers: int) -> list[Message]:
    """Equal points go to the same receiver."""
    import pandas as pd

    hashes = pd.util.hash_pandas_object(pd.DataFrame(points), index=False).to_numpy()
    return dealt({"points": points, "values": values}, (hashes % receivers).astype(np.intp), receivers)


def _pair(with_ids: list[Message], with_values: list[Message], *, starts: np.ndarray) -> list[Message]:
    ids, values = (taken(side, np.lexsort(side["points"].T)) for side in map(joined, (with_ids, with_values)))
    if not np.array_equal(ids["points"], values["points"]):
        raise changed_rows("points")
    paired = {"rows": ids["values"], "values": values["values"]}
    return by_chunk(taken(paired, paired["rows"].argsort()), starts)


def _by_coordinates(stored: da.Array, points: da.Array, values: da.Array) -> da.Array:
    """The `values` of `points`, in the order that the same points have in `stored`."""
    graph, starts, sizes = Graph(), starts_of(stored), stored.chunks[0]
    ids, values = da.arange(len(stored), chunks=(sizes,)), values.rechunk({0: points.chunks[0]})
    sides = (stored, ids), (points.astype(stored.dtype), values)
    outboxes = (graph.map(_deal, *map(graph.blocks, side), receivers=len(sizes)) for side in sides)
    inboxes = [graph.exchange(of_side, len(sizes)) for of_side in outboxes]
    blocks = graph.placed(graph.map(_pair, *inboxes, starts=starts), "values", starts)
    return graph.array(blocks, sizes, values.shape[1:], values.dtype)
