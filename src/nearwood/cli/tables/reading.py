"""Reads a table from a file or standard input. The content tells the format, not the extension."""

import io
import math
import os
import sys
from tokenize import TokenError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..terminal import InputError, counted, note, progress, quoted
from .table import MAX_BYTES, Reading, Table, check_size, default_names

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars"}
_OTHER_FORMATS: dict[bytes | tuple[bytes, ...], str] = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password. Save it as xlsx or CSV, without one.",
    b"\x1f\x8b": "compressed. Unpack it, or pipe it in: gunzip -c FILE | nearwood COMMAND -",
    (
        b'{"',
        b"[{",
        b"{\n",
        b"[\n",
        b"<?xml",
        b"<html",
        b"<!DOCTYPE",
        b"%PDF",
    ): "not a table. Export it as CSV.",
    b"NEARWOOD": "a saved model, not a table. The order is: nearwood predict MODEL FILE",
}


def split_sheet(source: str) -> tuple[str, str | None]:
    """`book.xlsx:Sheet2` names a sheet."""
    path, colon, sheet = source.rpartition(":")
    named = colon and path.lower().endswith((".xlsx", ".xlsm")) and not os.path.exists(source)
    return (path, sheet) if named else (source, None)


def _content(name: str, path: str) -> bytes:
    if path == "-" and sys.stdin.isatty():
        note("Reading a table from the keyboard; end it with Ctrl-D.")
    content, too_large = io.BytesIO(), path != "-" and os.path.getsize(path) > MAX_BYTES
    with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
        while not too_large and (piece := file.read(1 << 22)):
            content.write(piece)
            too_large = content.tell() > MAX_BYTES
    if too_large:
        raise InputError(f"{name} is over {MAX_BYTES / 1e9:.0f} GB. Split it, or use nearwood from Python.")
    if not content.tell():
        raise InputError(f"{name} is empty.")
    return content.getvalue()


def _read_parquet(name: str, data: bytes) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    check_size(name, file.metadata.num_rows, file.metadata.num_columns)
    stored, columns = file.read(), []
    names: list[str] = []
    stored.validate(full=True)
    for title, chunks in zip(stored.column_names, stored.columns, strict=True):
        column = chunks.combine_chunks()
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if hasattr(column, "value_lengths") and len(lengths := pc.unique(column.value_lengths())) == 1:
            width, flat = lengths[0].as_py() or 0, column.flatten()  # vectors, such as embeddings
            check_size(name, len(column), len(names) + width)
            parts = {f"{title} {axis + 1}": flat[axis::width] for axis in range(width)}
        else:
            parts = {} if title.startswith("__index_level_") else {title: column}
        for part_title, part in parts.items():
            if pa.types.is_nested(part.type) or "binary" in str(part.type):
                note(f"{name}: left out {quoted(part_title)}, which holds neither numbers nor text")
            else:
                names.append(part_title)
                columns.append(part)
    return Table(name, names, columns, np.arange(1, len(stored) + 1))


def _read_npy(name: str, data: bytes) -> Table:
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


def _read(name: str, data: bytes, sheet: str | None, reading: Reading) -> Table:
    for magic, what in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{name} is {what}")
    if data.startswith(b"PK\x03\x04"):
        from .workbook import read_workbook

        return read_workbook(name, data, sheet, reading)
    is_parquet = data.startswith(b"PAR1") and b"\0" in data[:1000]
    if not (is_parquet or data.startswith(b"\x93NUMPY")):
        from .delimited import read_delimited

        return read_delimited(name, data, reading)
    try:
        return _read_parquet(name, data) if is_parquet else _read_npy(name, data)
    except InputError:
        raise
    except (
        ValueError,
        OSError,
        TypeError,
        OverflowError,
        SyntaxError,
        TokenError,
        pa.ArrowException,
    ) as error:
        raise InputError(f"{name} is damaged ({error!s:.80}). Save it again.") from None


def read_table(source: str, reading: Reading) -> Table:
    path, sheet = split_sheet(source)
    name = "standard input" if path == "-" else os.path.basename(path)
    data = _content(name, path)
    with progress(f"Reading {name}"):
        table = _read(name, data, sheet, reading)
    if not len(table) or not table.names:
        raise InputError(f"{name} is empty.")
    table.decimal = reading.decimal
    facts = [
        counted(len(table), "row"),
        counted(len(table.names), "column"),
        table.encoding,
        table.separator and _SEPARATOR_NAMES[table.separator],
        table.decimal_mark == "," and "decimal commas",
        not table.has_header and "no header",
    ]
    note(f"{name}: {', '.join(fact for fact in facts if fact)}")
    return table
