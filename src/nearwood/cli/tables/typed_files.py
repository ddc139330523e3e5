"""Formats whose columns have types: Parquet, JSON and npy."""

import io
import json
import math
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..terminal import InputError, note, quoted
from .notations import duration_text
from .table import Table, check_size, default_names


def _flattened(name: str, title: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Columns of single values. Each field of a record becomes one, and so does each item of a vector."""
    kind = column.type
    if isinstance(kind, pa.UuidType):
        yield title, pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _flattened(name, title, column.storage)
    elif pa.types.is_dictionary(kind):
        yield from _flattened(name, title, column.dictionary_decode())
    elif pa.types.is_struct(kind):
        for field, part in zip(kind, column.flatten(), strict=True):
            yield from _flattened(name, f"{title}.{field.name}", part)
    elif width := _vector_length(column):
        check_size(name, len(column), width)
        flat, missing = column.flatten(), column.is_null().to_numpy(zero_copy_only=False)
        starts = width * ((~missing).cumsum() - 1)
        for axis in range(width):
            yield from _flattened(
                name, f"{title} {axis + 1}", flat.take(pa.array(starts + axis, mask=missing))
            )
    elif pa.types.is_nested(kind) or "binary" in str(kind):
        note(f"{name}: left out {quoted(title)}, which holds neither numbers nor text")
    else:
        yield title, column


def _vector_length(column: pa.Array) -> int:
    if pa.types.is_map(column.type) or not hasattr(column, "value_lengths"):
        return 0
    lengths = pc.unique(column.value_lengths()).drop_null()
    return lengths[0].as_py() if len(lengths) == 1 else 0


def _from_arrow(name: str, stored: pa.Table) -> Table:
    stored.validate(full=True)
    table = Table(name, [], [], np.arange(1, len(stored) + 1))
    for whole_title, chunks in zip(stored.column_names, stored.columns, strict=True):
        if whole_title.startswith("__index_level_"):  # the row numbers of a pandas frame
            continue
        for title, column in _flattened(name, whole_title, chunks.combine_chunks()):
            check_size(name, len(stored), len(table.names) + 1)
            table.stored[len(table.names)] = column
            if pa.types.is_duration(column.type):  # as text, Arrow would give a count without its unit
                spans = column.cast(pa.duration("us"), safe=False).to_pylist()
                column = pa.array(["" if s is None else duration_text(s) for s in spans], pa.string())
            table.names.append(title)
            table.columns.append(column)
    return table


def read_parquet(name: str, data: bytes) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    check_size(name, file.metadata.num_rows, file.metadata.num_columns)
    return _from_arrow(name, file.read())


def read_json(name: str, data: bytes) -> Table:
    """A record on each line, or a list of records."""
    import pyarrow.json

    def parsed(texts: list[str]) -> pa.Table:
        schema = pa.schema(dict.fromkeys(texts, pa.string()))
        options = pyarrow.json.ReadOptions(block_size=len(data) + 1), pyarrow.json.ParseOptions(schema)
        return pyarrow.json.read_json(pa.BufferReader(data), *options)

    try:
        if data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"["):
            data = "\n".join(map(json.dumps, json.loads(data))).encode()
        # Each key becomes a column of all rows.
        check_size(name, data.count(b"\n"), len(set(re.findall(rb'"[^"\n]{0,99}" ?:', data[: 1 << 22]))))
        stored = parsed([])
        if times := [field.name for field in stored.schema if pa.types.is_timestamp(field.type)]:
            stored = parsed(times).select(stored.column_names)  # so that they are written back as they came
    except (pa.ArrowInvalid, json.JSONDecodeError, RecursionError) as error:
        raise InputError(
            f"{name} is not a table in JSON ({error!s:.120}). Give one record a line, or export a CSV."
        ) from None
    return _from_arrow(name, stored)


def read_npy(name: str, data: bytes) -> Table:
    file, npy = io.BytesIO(data), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    fields = [dtype[title] for title in dtype.names or ()]
    if any(kind.kind not in "biufU" for kind in fields or [dtype]) or not 1 <= len(shape) <= 2 - bool(fields):
        raise InputError(f"{name} holds {dtype} of shape {shape}. Save rows and columns of numbers.")
    check_size(name, shape[0], len(fields) or math.prod(shape[1:]))
    array = np.frombuffer(data, dtype, math.prod(shape), file.tell())
    array = array.reshape(shape, order="F" if by_column else "C")
    parts = [array[title] for title in dtype.names] if dtype.names else np.atleast_2d(array.T)
    native = [
        part.astype(np.float32 if part.dtype.char in "e?" else part.dtype.newbyteorder("=")) for part in parts
    ]
    columns = [pa.array(part.tolist() if part.dtype.kind == "U" else part) for part in native]
    for column in columns:
        column.validate(full=True)
    names = list(dtype.names or default_names(len(columns)))
    return Table(name, names, columns, np.arange(1, len(array) + 1), has_header=bool(fields))
