"""Vectors as other libraries keep them: a column with one in each row, or a type that NumPy lacks.

No library is imported here. A value can only be of one that the caller has imported.
"""

import sys
from typing import Any

import numpy as np

_ARROW_LISTS = {"ListType", "LargeListType", "FixedSizeListType", "ListViewType", "LargeListViewType"}


def is_from(data: Any, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, name, ()) for name in classes))


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _is_arrow_vector(kind: Any) -> bool:
    return type(getattr(kind, "storage_type", kind)).__name__ in _ARROW_LISTS


def column_of_vectors(data: Any) -> Any:
    """The Arrow array, Polars series or array of objects in a column, or in a table of only that. Or None."""
    if is_from(data, "pandas", "DataFrame") and data.shape[1] == 1:
        data = data.iloc[:, 0]
    elif is_from(data, "polars", "DataFrame") and data.width == 1:
        data = data.to_series()
    elif is_from(data, "pyarrow", "Table", "RecordBatch") and data.num_columns == 1:
        data = data.column(0)
    if is_from(data, "pandas", "Series"):
        data = data.array.__arrow_array__() if hasattr(data.dtype, "pyarrow_dtype") else data.values
    if is_from(data, "pyarrow", "Array", "ChunkedArray"):
        return data if _is_arrow_vector(data.type) else None
    if is_from(data, "polars", "Series"):
        return data if is_from(data.dtype, "polars", "List", "Array") else None
    of_objects = type(data) is np.ndarray and data.dtype.kind == "O" and data.ndim == 1
    return data if of_objects and any(map(_is_vector, data)) else None


def _missing(row: int, name: str, whole: bool) -> ValueError:
    what = "is missing" if whole else "has a missing value"
    return ValueError(f"row {row} of {name} {what}; fill such rows, or leave them out")


def _common_length(lengths: np.ndarray, per_row: int, name: str) -> int:
    """Of some lists, of which each row has so many."""
    if (other := lengths != lengths[:1]).any():
        at = int(other.argmax())
        raise ValueError(
            f"the rows of {name} must all have the same length, but row 0 has {lengths[0]} and "
            f"row {at // per_row} has {lengths[at]}"
        )
    return int(lengths[0]) if len(lengths) else 0


def _shaped(values: np.ndarray, shape: list[int]) -> np.ndarray:
    """An empty column of lists does not tell their length, so it is like an empty list."""
    return values.reshape(shape if any(shape) else 0)


def _from_arrow(column: Any, name: str) -> np.ndarray:
    kind, shape, per_row = column.type, [len(column)], 1
    # Chunks are joined by NumPy, since Arrow's 32-bit offsets might overflow.
    chunks = getattr(column, "chunks", [column]) or [column.combine_chunks()]
    while True:
        chunks = [getattr(chunk, "storage", chunk) for chunk in chunks]
        if any(chunk.null_count for chunk in chunks):
            nulls = np.concatenate([chunk.is_null().to_numpy(zero_copy_only=False) for chunk in chunks])
            raise _missing(int(nulls.argmax()) // per_row, name, len(shape) == 1)
        if not _is_arrow_vector(chunks[0].type):
            break
        if (length := getattr(chunks[0].type, "list_size", None)) is None:
            lengths = np.concatenate([chunk.value_lengths().to_numpy() for chunk in chunks])
            length = _common_length(lengths, per_row, name)
        chunks, shape, per_row = [chunk.flatten() for chunk in chunks], [*shape, length], per_row * length
    parts = [chunk.to_numpy(zero_copy_only=False) for chunk in chunks]
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if not hasattr(kind, "permutation"):
        return _shaped(values, shape)
    axes = kind.permutation or range(len(kind.shape))  # of a tensor column
    return values.reshape(len(column), *kind.shape).transpose(0, *(1 + axis for axis in axes))


def _in_64_bits(data: Any, name: str) -> Any:
    """A Polars series or frame without the integers of 128 bits that NumPy lacks."""
    polars, is_series = sys.modules["polars"], hasattr(type(data), "to_frame")
    frame = data.to_frame() if is_series else data
    wide = {column: polars.Int64 for column, kind in frame.schema.items() if str(kind).endswith("Int128")}
    try:
        return data.cast(polars.Int64 if is_series else wide) if wide else data
    except polars.exceptions.InvalidOperationError:
        raise ValueError(f"{name} has an integer that does not fit int64; subtract an offset") from None


def _from_polars(column: Any, name: str) -> np.ndarray:
    shape, per_row = [len(column)], 1
    while True:
        if column.null_count():
            raise _missing(column.is_null().arg_max() // per_row, name, len(shape) == 1)
        if not is_from(column.dtype, "polars", "List", "Array"):
            return _shaped(_in_64_bits(column, name).to_numpy(), shape)
        if (length := getattr(column.dtype, "size", None)) is None:
            length = _common_length(column.list.len().to_numpy(), per_row, name)
        shape, per_row = [*shape, length], per_row * length
        # Some versions make a null of an empty list.
        column = column.explode() if length else type(column)(dtype=column.dtype.inner)


def _from_objects(cells: np.ndarray, name: str) -> list[Any]:
    rows = cells.tolist()
    for row, cell in enumerate(rows):
        if not _is_vector(cell):
            raise ValueError(f"row {row} of {name} is {cell!r:.60}, not a vector; fill it, or leave it out")
    _common_length(np.fromiter(map(len, rows), np.intp, len(rows)), 1, name)
    return rows


def plain_tensor(tensor: Any, name: str) -> Any:
    """A PyTorch tensor with no gradient, and with narrow floats as float32, which holds them exactly."""
    if hasattr(tensor, "get_mask"):
        raise ValueError(f"{name} is a masked tensor; fill the masked values, or leave them out")
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return tensor.detach().float() if narrow else tensor.detach()


def unwrapped(data: Any, name: str) -> Any:
    """The same values in a form that `np.asarray` reads whole."""
    if (column := column_of_vectors(data)) is not None:
        if not isinstance(column, np.ndarray):
            return (_from_polars if is_from(column, "polars", "Series") else _from_arrow)(column, name)
        data = _from_objects(column, name)
    if isinstance(data, list | tuple):
        foreign = data and (is_from(data[0], "torch", "Tensor") or is_from(data[0], "pyarrow", "Scalar"))
        return [unwrapped(item, f"{name}[{at}]") for at, item in enumerate(data)] if foreign else data
    if is_from(data, "polars", "Series", "DataFrame"):
        return _in_64_bits(data, name)
    if is_from(data, "torch", "Tensor"):
        return plain_tensor(data, name)
    if is_from(data, "pyarrow", "Scalar") and _is_arrow_vector(data.type):  # one row of a column
        return _from_arrow(sys.modules["pyarrow"].repeat(data, 1), name)[0]
    return data
