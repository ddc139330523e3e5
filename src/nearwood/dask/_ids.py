"""A caller's own ids. Inside, points go by their row numbers, and these ids only travel beside them."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from .._core.validate import as_ids, as_own_ids, refuse_masks_and_units, refuse_repeats, unknown_id
from ._graph import Graph
from ._inputs import from_array, from_frame, from_memory, in_rows, is_frame
from ._messages import Message, dealt, joined
from ._partition import Partition

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # so that ids in any regular pattern spread evenly


def as_lazy_ids(ids: Any, points: da.Array) -> da.Array:
    """One id for each point, in the chunks of the points."""
    if not dask.is_dask_collection(ids):
        return from_memory(as_own_ids(ids, len(points))).rechunk(points.chunks[:1])
    refuse_masks_and_units(ids, "ids")
    if not is_frame(ids) and not isinstance(ids, da.Array):
        raise TypeError(f"ids must be an array or a series, not {type(ids).__name__}")
    lazy = (from_frame if is_frame(ids) else from_array)(ids, as_ids, "ids", np.dtype(np.int64))
    if lazy.shape != (len(points),):
        wanted = f"one id for each of the {len(points):,} points"
        raise ValueError(f"ids must have {wanted}, not shape {lazy.shape}")
    return in_rows(lazy).rechunk(points.chunks[:1])


def _deal(ids: np.ndarray, *, receivers: int) -> list[Message]:
    """Equal ids go to the same receiver."""
    ids = as_own_ids(ids, len(ids))
    return dealt({"ids": ids}, (ids.view(np.uint64) * _MIXER >> 32).view(np.int64) % receivers, receivers)


def _refuse_repeats(inbox: list[Message]) -> None:
    refuse_repeats(joined(inbox)["ids"])


def refuse_bad_ids(graph: Graph, ids: da.Array) -> list[TaskRef]:
    """Tasks that raise for MISSING, and for an id that is repeated in any two chunks."""
    outboxes = graph.map(_deal, graph.blocks(ids), receivers=ids.numblocks[0])
    return graph.map(_refuse_repeats, graph.exchange(outboxes, len(outboxes)))


def _find(partition: Partition, *, wanted: np.ndarray) -> Message:
    assert partition.own_ids is not None
    numbers = np.flatnonzero(np.isin(partition.own_ids, wanted))
    return {"own_ids": partition.own_ids[numbers], "rows": partition.rows_of(numbers)}


def rows_with_ids(held: da.Array, wanted: np.ndarray) -> np.ndarray:
    """The row of each of these own ids. Waits for the partitions."""
    graph = Graph()
    found = graph.compute(joined, graph.map(_find, graph.blocks(held), wanted=wanted))
    if (unknown := wanted[~np.isin(wanted, found["own_ids"])]).size:
        raise unknown_id("ids", unknown[0])
    order = found["own_ids"].argsort()
    return found["rows"][order[found["own_ids"].searchsorted(wanted, sorter=order)]]
