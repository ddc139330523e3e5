"""Turns arguments into Dask arrays that have known sizes and are divided by rows only."""

import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._validate import as_numbers, as_radii, check_table_shape, rows_in

CHUNK_BYTES = 1 << 27


def from_memory(array: np.ndarray) -> da.Array:
    """A copy, as a Dask array."""
    rows = max(1, CHUNK_BYTES // max(1, array[:1].nbytes))
    return da.from_array(
        array, (rows, *array.shape[1:]), name=False, meta=np.empty((0,) * array.ndim, array.dtype)
    )


def with_known_sizes(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if math.isnan(sum(array.shape)) else array


def in_rows(array: da.Array, most: int | None = None) -> da.Array:
    """Chunks of whole rows, with at most so many and, unless there are none at all, at least one."""
    sizes = tuple(size for size in array.chunks[0] if size)
    if not sizes:
        return from_memory(np.empty(array.shape, array.dtype))
    return array.rechunk((most if most is not None and max(sizes) > most else sizes, *array.shape[1:]))


def from_frame(frame: Any, dtype: Any, convert: Callable[..., np.ndarray], *args: Any) -> da.Array:
    """A data frame or series as the arrays that `convert` makes of its partitions. Counts its rows."""
    rest = (len(frame.columns),) if frame.ndim == 2 else ()
    blocks = frame.map_partitions(convert, *args, meta=np.empty((0, *rest), dtype))
    chunks = tuple(map(int, frame.map_partitions(len).compute())), *((size,) for size in rest)
    return da.Array(blocks.dask, blocks.name, chunks, meta=np.empty((0,) * frame.ndim, dtype))


def _block_as_numbers(block: Any, argument: str, kind: np.dtype) -> np.ndarray:
    return as_numbers(block, argument).astype(kind, copy=False)


def as_lazy_numbers(data: Any, name: str) -> da.Array | np.ndarray:
    """`as_numbers`, which leaves what is on the cluster there."""
    if not dask.is_dask_collection(data):
        return as_numbers(data, name)
    if isinstance(data, da.Array):
        if data.dtype.kind == "O":
            raise TypeError(f"{name} must hold real numbers, not objects; convert it with astype")
        data, dtype = with_known_sizes(data), as_numbers(np.empty(0, data.dtype), name).dtype
        if data.dtype == dtype and type(data._meta) is np.ndarray:
            return data
        return data.map_blocks(_block_as_numbers, name, dtype, meta=np.empty((0,) * data.ndim, dtype))
    if not hasattr(data, "to_dask_array"):
        raise TypeError(f"{name} must be an array or a data frame, not {type(data).__name__}")
    types = dict(data.dtypes.items()) if data.ndim == 2 else {data.name: data.dtype}
    for column, kind in types.items():
        if kind.kind not in "fiub":
            raise TypeError(f"column {column!r} of {name} must hold real numbers, not {kind}")
    common = np.result_type(np.bool_, *(getattr(kind, "numpy_dtype", kind) for kind in types.values()))
    dtype = as_numbers(np.empty(0, common), name).dtype
    return from_frame(data, dtype, _block_as_numbers, name, dtype)


def as_points(data: Any) -> da.Array:
    points = as_lazy_numbers(data, "points")
    # The limit on rows is for one tree, so it applies to each partition.
    check_table_shape((0, points.shape[1]) if points.ndim == 2 else points.shape)
    if isinstance(points, np.ndarray):
        return from_memory(points)
    return in_rows(points, max(1, 2 * CHUNK_BYTES // (points.shape[1] * points.itemsize)))


def as_queries(data: Any, axes: int) -> tuple[da.Array, bool]:
    """One point or many as (m, axes), and whether it was one."""
    queries = as_lazy_numbers(data, "queries")
    single = queries.ndim != 2 or queries.shape[1] != axes
    if single:
        rows, single = rows_in(queries.shape, axes, "queries")
        queries = queries.reshape(rows, axes)
    return from_memory(queries) if isinstance(queries, np.ndarray) else queries, single


def as_lazy_radii(value: Any, queries: da.Array, name: str) -> float | da.Array:
    """One radius, or one for each query in the queries' chunks."""
    if not dask.is_dask_collection(value):
        radii = as_radii(value, len(queries), name)
        return radii if isinstance(radii, float) else from_memory(radii).rechunk(queries.chunks[:1])
    lazy: Any = as_lazy_numbers(value, name)
    if lazy.shape not in ((), (len(queries),)):
        raise ValueError(
            f"{name} must be one number or one for each of the {len(queries)} queries, not shape {lazy.shape}"
        )
    return da.broadcast_to(lazy, (len(queries),)).rechunk(queries.chunks[:1])
