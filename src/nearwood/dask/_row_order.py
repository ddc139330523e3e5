"""Keeps each row with its id, label, target or radius, when they come from a shuffled frame.

After a merge, a sort or another shuffle, Dask promises no order of rows: two passes over one frame may
differ, and so may two selections of its columns. Such rows are therefore computed once and held. Values that
come later are read in one pass with their coordinates, and the coordinates then tell which point each is for.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.utils import key_split

from ._graph import Graph, starts_of
from ._inputs import Table, as_points, changed_rows, is_frame
from ._messages import Message, by_chunk, dealt, joined, placed, taken

_SHUFFLING_STEP = re.compile("Shuffle|Merge|Join")
_UNORDERED_TASKS = "zpartd", "shuffle-transfer", "hash-join-transfer"


def _is_shuffled(data: Any) -> bool:
    if is_frame(data):
        return any(
            _SHUFFLING_STEP.search(type(step).__name__) for step in data.expr.lower_completely().walk()
        )
    if not isinstance(data, da.Array):
        return False
    # An array that was made from a frame has only that frame's tasks. Our own exchanges keep their order.
    layers = (layer for name, layer in data.dask.layers.items() if not name.startswith("nearwood-"))
    keys = (key for layer in layers if layer.is_materialized() for key in layer)
    return any(key_split(key).startswith(_UNORDERED_TASKS) for key in keys)


def held_still(data: Any) -> Table:
    """`data` with rows that are the same in every pass."""
    return data.persist() if _is_shuffled(data) else data


def _in_one_pass(frame: Any, values: Any, name: str, rows_name: str) -> tuple[Table, Table]:
    """Both, computed together and held. Raises unless they are columns of one frame."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    if not (
        is_frame(frame) and is_frame(values) and frame.ndim == 2 and are_co_aligned(frame.expr, values.expr)
    ):
        raise ValueError(
            f"{name} cannot be matched to the rows of {rows_name}, since one of them comes from a merged, "
            "sorted or shuffled frame, whose order of rows may change from pass to pass; take both from that "
            "one frame, or call `frame = frame.persist()` before you take either from it"
        )
    columns = [values] if values.ndim == 1 else [values[column] for column in values.columns]
    added = {f"nearwood-{place}": column for place, column in enumerate(columns)}
    both = frame.assign(**added).persist()
    return both[list(frame.columns)], both[list(added) if values.ndim == 2 else "nearwood-0"]


def with_values(rows: Table, values: Any, name: str, rows_name: str) -> tuple[Table, Any]:
    """Rows that stay in one order, and their values: one for each, one for all, or None."""
    if (_is_shuffled(rows) or _is_shuffled(values)) and np.ndim(values):
        return _in_one_pass(rows, values, name, rows_name)
    return held_still(rows), values


class RowOrder(NamedTuple):
    """What a tree knows about the order in which its points came."""

    shuffled: bool
    frame: Table | None = None  #: their source, if it was shuffled

    @classmethod
    def of(cls, points: Table) -> "RowOrder":
        return cls(True, points) if _is_shuffled(points) else cls(False)

    def align(
        self, values: Any, name: str, stored: Callable[[], da.Array]
    ) -> tuple[Table, Callable[[da.Array], da.Array]]:
        """The values in a fixed order, and a function that takes an array from that order to id order."""
        if not (np.ndim(values) and (self.shuffled or _is_shuffled(values))):
            return values, lambda array: array
        points, values = _in_one_pass(self.frame, values, name, "points")
        return values, lambda array: _by_coordinates(stored(), as_points(points), array)


def _deal(points: np.ndarray, values: np.ndarray, *, receivers: int) -> list[Message]:
    """Equal points go to the same receiver."""
    import pandas as pd

    hashes = pd.util.hash_pandas_object(pd.DataFrame(points), index=False).to_numpy()
    return dealt({"points": points, "values": values}, (hashes % receivers).astype(np.intp), receivers)


def _pair(with_ids: list[Message], with_values: list[Message], *, starts: np.ndarray) -> list[Message]:
    ids, values = (taken(side, np.lexsort(side["points"].T)) for side in map(joined, (with_ids, with_values)))
    if not np.array_equal(ids["points"], values["points"]):
        raise changed_rows("points")
    return by_chunk(
        taken({"rows": ids["values"], "values": values["values"]}, ids["values"].argsort()), starts
    )


def _by_coordinates(stored: da.Array, points: da.Array, values: da.Array) -> da.Array:
    """The `values` of `points`, in the order that the same points have in `stored`."""
    graph, starts, sizes = Graph(), starts_of(stored), stored.chunks[0]
    ids, values = da.arange(len(stored), chunks=(sizes,)), values.rechunk({0: points.chunks[0]})
    inboxes = [
        graph.exchange(graph.map(_deal, *map(graph.blocks, side), receivers=len(sizes)), len(sizes))
        for side in ((stored, ids), (points.astype(stored.dtype), values))
    ]
    paired = graph.exchange(graph.map(_pair, *inboxes, starts=starts), len(sizes))
    blocks = graph.map(placed, paired, ["values"] * len(sizes), starts[:-1].tolist())
    return graph.array(blocks, sizes, values.shape[1:], values.dtype)
