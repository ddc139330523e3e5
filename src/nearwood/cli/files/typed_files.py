"""Formats whose columns have types: Parquet, JSON and npy."""

import io
import json
import math
import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._tables.column_names import default_names
from ..._tables.duration_text import duration_text
from ..._tables.table import Declared
from ..._tables.wording import InputError, quoted
from ..terminal import note
from .file_table import FileTable, check_size
from .pandas_files import with_index_first, with_periods_as_text

#: Arrow computes on few of the types on the left.
_USUAL_TYPES = {pa.string_view(): pa.string(), pa.large_string(): pa.string(), pa.float16(): pa.float32()}
_LONG_INTEGER = re.compile(rb"(?<![.\d])\d{16}")
_PAST_64_BITS = re.compile(rb"[:,\[]\s*(?:\d{20}|-\d{19})")
_TEXT_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([-\dNI][\w.+-]*)')  # NaN and Infinity too


def _flattened(name: str, title: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Columns of single values. Each field of a record becomes one, and so does each item of a vector."""
    kind = column.type
    if isinstance(kind, pa.UuidType):
        yield title, pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _flattened(name, title, column.storage)
    elif pa.types.is_dictionary(kind):
        yield from ((t, part.take(column.indices)) for t, part in _flattened(name, title, column.dictionary))
    elif pa.types.is_struct(kind):
        for field, part in zip(kind, column.flatten(), strict=True):
            yield from _flattened(name, f"{title}.{field.name}", part)
    elif width := _vector_length(column):
        check_size(name, len(column), width)
        parts = list(_flattened(name, title, column.flatten()))
        missing = column.is_null().to_numpy(zero_copy_only=False)
        starts = width * ((~missing).cumsum() - 1)
        for axis in range(width):
            items = pa.array(starts + axis, mask=missing)
            yield from ((f"{title} {axis + 1}{t.removeprefix(title)}", part.take(items)) for t, part in parts)
    elif pa.types.is_nested(kind) or "binary" in str(kind):
        note(f"{name}: left out {quoted(title)}, which holds neither numbers nor text")
    else:
        yield title, column.cast(_USUAL_TYPES.get(kind, kind))


def _vector_length(column: pa.Array) -> int:
    if pa.types.is_map(column.type) or not hasattr(column, "value_lengths"):
        return 0
    lengths = pc.unique(column.value_lengths()).drop_null()
    return lengths[0].as_py() if len(lengths) == 1 else 0


def _from_arrow(name: str, stored: pa.Table) -> FileTable:
    stored.validate(full=True)
    table = FileTable(name, [], [], np.arange(1, len(stored) + 1))
    for field, chunks in zip(stored.schema, stored.columns, strict=True):
        first, whole = len(table.names), with_periods_as_text(field, chunks.combine_chunks())
        for title, column in _flattened(name, field.name, whole):
            table.stored[len(table.names)] = column
            if pa.types.is_duration(column.type):  # as text, Arrow would give a count without its unit
                spans = column.cast(pa.duration("us"), safe=False).to_pylist()
                column = pa.array(["" if s is None else duration_text(s) for s in spans], pa.string())
            table.add(title, column)
        items = list(range(first, len(table.names)))
        if _vector_length(whole) and items and all(table.cells[item].typed for item in items):
            table.vectors[field.name] = items
    return table


def read_parquet(name: str, data: bytes) -> FileTable:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us")
    check_size(name, file.metadata.num_rows, file.metadata.num_columns)
    stored = file.read()
    # Spark and Hive's times may have nanoseconds, but counts of those wrap round before 1677 and after 2262.
    if any(file.schema.column(at).physical_type == "INT96" for at in range(len(file.schema))):
        finer = pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read()
        for at, (fine, column) in enumerate(zip(finer.columns, stored.columns, strict=True)):
            if pa.types.is_timestamp(fine.type):
                floored = pc.floor_temporal(fine, unit="microsecond").cast(column.type, safe=False)
                stored = stored.set_column(at, finer.field(at), fine) if floored.equals(column) else stored
    stored, unnamed = with_index_first(stored)
    table = _from_arrow(name, stored)
    unused = frozenset(at for at, title in enumerate(table.names) if title in unnamed)
    table.declared = Declared(unused=unused)
    return table


def _may_be_rounded(column: pa.Array) -> bool:
    """Arrow reads a whole number as a float if it is past int64, or has fractions beside it."""
    if pa.types.is_nested(column.type):
        parts = column.flatten() if pa.types.is_struct(column.type) else [column.flatten()]
        return any(map(_may_be_rounded, parts))
    return pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53


def _rewritten(data: bytes, number: Callable[[bytes], bytes]) -> bytes:
    """JSON with each of its numbers replaced."""
    return _TEXT_OR_NUMBER.sub(lambda found: number(found[1]) if found[1] else found[0], data)


def read_json(name: str, data: bytes) -> FileTable:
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
        given = data
        if _PAST_64_BITS.search(data):  # Arrow refuses such a number, unless it is written as a float
            data = _rewritten(given, lambda n: n + b".0" if len(n) > 19 and n[1:].isdigit() else n)
        stored = parsed([])
        if times := [field.name for field in stored.schema if pa.types.is_timestamp(field.type)]:
            stored = parsed(times).select(stored.column_names)  # so that they are written back as they came
        rounded = [at for at, column in enumerate(stored.columns) if _may_be_rounded(column.combine_chunks())]
        if rounded and _LONG_INTEGER.search(data):  # as text, these keep every digit
            data = _rewritten(given, lambda number: b'"%s"' % number)
            texts = parsed([])
            for at in rounded:
                stored = stored.set_column(at, texts.field(at), texts[at])
    except (pa.ArrowInvalid, json.JSONDecodeError, RecursionError) as error:
        cure = "Give one record a line, or export a CSV."
        raise InputError(f"{name} is not a table in JSON ({error!s:.120}). {cure}") from None
    return _from_arrow(name, stored)


def read_npy(name: str, data: bytes) -> FileTable:
    file, npy = io.BytesIO(data), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    fields = [dtype[title] for title in dtype.names or ()]
    if any(kind.kind not in "biufU" for kind in fields or [dtype]) or not 1 <= len(shape) <= 2 - bool(fields):
        raise InputError(f"{name} holds {dtype} of shape {shape}. Save rows and columns of numbers.")
    check_size(name, shape[0], len(fields) or math.prod(shape[1:]))
    dtype = (array := np.load(io.BytesIO(data))).dtype  # only this knows that version 3.0 has names in UTF-8
    parts = [array[title] for title in dtype.names] if dtype.names else np.atleast_2d(array.T)
    native = (p.astype(np.float32 if p.dtype.char in "e?" else p.dtype.newbyteorder("=")) for p in parts)
    columns = [pa.array(part.tolist() if part.dtype.kind == "U" else part) for part in native]
    for column in columns:
        column.validate(full=True)
    names = list(dtype.names or default_names(len(columns)))
    return FileTable(name, names, columns, np.arange(1, len(array) + 1), has_header=bool(fields))
