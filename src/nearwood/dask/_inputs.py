"""Turns arguments into Dask arrays that have known sizes and are divided by rows only."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.typing import DaskCollection
from numpy.typing import ArrayLike

from .._core.columns import Names, column_order, names_of
from .._core.validate import as_numbers, as_radii, check_table_shape, holds, refuse_masks_and_units, rows_in
from ._graph import Graph, blocks_in_memory

Table: TypeAlias = ArrayLike | DaskCollection  #: in memory, or a Dask array, frame or series
Weights = str | Callable[[np.ndarray], np.ndarray]
Convert = Callable[[Any, str], np.ndarray]  #: a chunk and its name in errors, to a plain array

CHUNK_BYTES = 1 << 27


def is_frame(data: object) -> bool:
    """Whether it is a Dask frame or series, without the slow import of their module."""
    return hasattr(type(data), "to_dask_array")


def from_memory(array: np.ndarray) -> da.Array:
    """A copy, as a Dask array."""
    rows = max(1, CHUNK_BYTES // max(1, array[:1].nbytes))
    meta = np.empty((0,) * array.ndim, array.dtype)
    return da.from_array(array, (rows, *array.shape[1:]), name=False, meta=meta)


def in_rows(array: da.Array, most: int | None = None) -> da.Array:
    """Chunks of whole rows, with at most so many and, unless there are none at all, at least one."""
    sizes = tuple(size for size in array.chunks[0] if size)
    if not sizes:
        return from_memory(np.empty(array.shape, array.dtype))
    return array.rechunk((most if most is not None and max(sizes) > most else sizes, *array.shape[1:]))


def changed_rows(name: str) -> ValueError:
    return ValueError(
        f"the rows of {name} are not the same each time they are computed; call persist() on their array or "
        "frame first, or write it to a file and read that"
    )


def _checked_block(
    block: object, convert: Convert, name: str, dtype: np.dtype, block_info: dict
) -> np.ndarray:
    place = block_info[None]
    values = convert(block, f"{name}[{', '.join(f'{a}:{b}' for a, b in place['array-location'])}]")
    if values.shape != place["chunk-shape"]:
        raise changed_rows(name)
    if not holds(dtype, values):
        raise ValueError(
            f"{name} is declared as {dtype}, but a chunk has {values.dtype} values that this would change; "
            "give Dask the right dtype or meta where the array is made"
        )
    return values.astype(dtype, copy=False)


def from_array(array: da.Array, convert: Convert, name: str, dtype: np.dtype) -> da.Array:
    """Plain chunks of known sizes. Dask never checks that chunks have the class or type that was declared."""
    if math.isnan(sum(array.shape)):
        array = array.copy().compute_chunk_sizes()
    return array.map_blocks(_checked_block, convert, name, dtype, meta=np.empty((0,) * array.ndim, dtype))


def _frame_block(part: Any, convert: Convert, name: str, names: Names | None) -> np.ndarray:
    values, order = convert(part, f"a partition of {name}"), names and column_order(names, part, name)
    return values[:, order] if order else values


def _size_and_type(values: np.ndarray, *, declared: np.dtype) -> tuple[int, np.dtype]:
    return len(values), declared if holds(declared, values) else values.dtype


def from_frame(frame: Any, convert: Convert, name: str, declared: np.dtype) -> da.Array:
    """Reads a frame or series once, for its sizes and for a type that holds every partition's values."""
    rest, graph = (len(frame.columns),) if frame.ndim == 2 else (), Graph()
    blocks = frame.map_partitions(_frame_block, convert, name, names_of(frame), meta=np.empty((0, *rest)))
    found = graph.compute(list, graph.map(_size_and_type, graph.blocks(blocks), declared=declared))
    sizes, types = zip(*found, strict=True)
    dtype = np.result_type(declared, *set(types))
    array = da.Array(blocks.dask, blocks.name, (sizes, *((size,) for size in rest)), dtype)
    return from_array(array, convert, name, dtype)


def as_lazy_numbers(data: Any, name: str) -> da.Array | np.ndarray:
    """`as_numbers`, which leaves what is on the cluster there."""
    if not dask.is_dask_collection(data):
        return as_numbers(data, name)
    refuse_masks_and_units(data, name)
    if isinstance(data, da.Array):
        if data.dtype.kind == "O":
            raise TypeError(f"{name} must hold real numbers, not objects; convert it with astype")
        dtype = as_numbers(np.empty(0, data.dtype), name).dtype
        is_plain = dtype == data.dtype and blocks_in_memory(data) is not None
        return data if is_plain else from_array(data, as_numbers, name, dtype)
    if not is_frame(data):
        raise TypeError(f"{name} must be an array or a data frame, not {type(data).__name__}")
    types = dict(data.dtypes.items()) if data.ndim == 2 else {data.name: data.dtype}
    for column, kind in types.items():
        if kind.kind not in "fiub":
            raise TypeError(f"column {column!r} of {name} must hold real numbers, not {kind}")
    common = np.result_type(np.bool_, *(getattr(kind, "numpy_dtype", kind) for kind in types.values()))
    return from_frame(data, as_numbers, name, as_numbers(np.empty(0, common), name).dtype)


def as_points(data: Table) -> da.Array:
    points = as_lazy_numbers(data, "points")
    # The limit on rows is for one tree, so it applies to each partition.
    check_table_shape((0, points.shape[1]) if points.ndim == 2 else points.shape)
    if isinstance(points, np.ndarray):
        return from_memory(points)
    return in_rows(points, max(1, 2 * CHUNK_BYTES // (points.shape[1] * points.itemsize)))


def as_queries(data: Any, axes: int, names: Names | None, geographic: bool) -> tuple[da.Array, bool]:
    """One point or many as (m, axes) with the columns of the stored points, and whether it was one."""
    if is_frame(data) and data.ndim == 1:  # one point, whose index may name the columns
        data = data.compute()
    queries = as_lazy_numbers(data, "queries")
    single = queries.ndim != 2 or queries.shape[1] != axes
    if single:
        rows, single = rows_in(queries.shape, axes, "queries")
        queries = queries.reshape(rows, axes)
    if order := column_order(names, data, "queries", geographic):
        queries = queries[:, order]
    return from_memory(queries) if isinstance(queries, np.ndarray) else queries, single


def as_lazy_radii(value: Table | None, queries: da.Array, name: str) -> float | da.Array:
    """One radius, or one for each query in the queries' chunks."""
    if not dask.is_dask_collection(value):
        radii = as_radii(value, len(queries), name)
        return radii if isinstance(radii, float) else from_memory(radii).rechunk(queries.chunks[:1])
    lazy: Any = as_lazy_numbers(value, name)
    if lazy.shape not in ((), (len(queries),)):
        wanted = f"one number or one for each of the {len(queries)} queries"
        raise ValueError(f"{name} must be {wanted}, not shape {lazy.shape}")
    return da.broadcast_to(lazy, (len(queries),)).rechunk(queries.chunks[:1])
