"""Reads a table from a file or standard input. The content tells the format, not the extension."""

import io
import os
import re
import sys
from tokenize import TokenError
from typing import BinaryIO

import pyarrow as pa

from ..._tables.wording import InputError, counted
from ..terminal import note, progress
from .file_table import MAX_BYTES, FileFormat, FileTable
from .typed_files import read_json, read_npy, read_parquet

WORKBOOK_STARTS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars"}
_CODECS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY&SY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:(?:\[\s*)?\{\s*"|\[\r?\n)')
_SIGNS_OF_DAMAGE = ValueError, OSError, TypeError, LookupError, OverflowError, SyntaxError, TokenError
_OTHER_FORMATS: dict[bytes | tuple[bytes, ...], str] = {
    (b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!\x1a"): "compressed in a way that is not read. Unpack it first.",
    (b"<?xml", b"<html", b"<!DOCTYPE", b"%PDF"): "not a table. Export it as CSV.",
    b"NEARWOOD": "a saved model, not a table. The order is: nearwood predict MODEL FILE",
}


def split_sheet(source: str) -> tuple[str, str | None]:
    """`book.xlsx:Sheet2` names a sheet."""
    path, colon, sheet = source.rpartition(":")
    named = colon and path.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods")) and not os.path.exists(source)
    return (path, sheet) if named else (source, None)


def _too_large(name: str) -> InputError:
    return InputError(f"{name} is over {MAX_BYTES / 1e9:.0f} GB. Split it, or use nearwood from Python.")


def _read_all(name: str, file: BinaryIO) -> bytes:
    content = io.BytesIO()
    with file:
        while piece := file.read(1 << 22):
            content.write(piece)
            if content.tell() > MAX_BYTES:
                raise _too_large(name)
    if not content.tell():
        raise InputError(f"{name} is empty.")
    return content.getvalue()


def _content(name: str, path: str) -> bytes:
    if path == "-" and sys.stdin.isatty():
        note("Reading a table from the keyboard; end it with Ctrl-D.")
    if path != "-" and os.path.getsize(path) > MAX_BYTES:
        raise _too_large(name)
    return _read_all(name, sys.stdin.buffer if path == "-" else open(path, "rb"))


def _unpacked(name: str, data: bytes) -> bytes:
    codec = next((codec for magic, codec in _CODECS.items() if re.match(magic, data, re.DOTALL)), None)
    try:
        return _read_all(name, pa.input_stream(pa.py_buffer(data), codec)) if codec else data
    except OSError as error:
        raise InputError(f"{name} is damaged ({error!s:.80}). Compress it again.") from None


def _read(name: str, data: bytes, sheet: str | None, reading: FileFormat) -> FileTable:
    for magic, what in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{name} is {what}")
    if data.startswith(WORKBOOK_STARTS):
        from .workbook import read_workbook

        return read_workbook(name, data, sheet, reading)
    if data.startswith(b"PAR1") and b"\0" in data[:1000]:
        read_typed = read_parquet
    elif data.startswith(b"\x93NUMPY"):
        read_typed = read_npy
    elif _JSON.match(data):
        read_typed = read_json
    else:
        from .delimited import read_delimited

        return read_delimited(name, data, reading)
    try:
        return read_typed(name, data)
    except InputError:
        raise
    except (*_SIGNS_OF_DAMAGE, pa.ArrowException) as error:
        raise InputError(f"{name} is damaged ({error!s:.80}). Save it again.") from None


def read_table(source: str, reading: FileFormat) -> FileTable:
    path, sheet = split_sheet(source)
    name = "standard input" if path == "-" else os.path.basename(path)
    data = _content(name, path)
    with progress(f"Reading {name}"):
        table = _read(name, _unpacked(name, data), sheet, reading)
    if not len(table) or not table.names:
        raise InputError(f"{name} is empty.")
    table.decimal = reading.decimal
    table.unpack_vectors()
    table.declare_missing(reading.missing)
    facts = [
        counted(len(table), "row"),
        counted(table.given_width, "column"),
        table.encoding,
        table.separator and _SEPARATOR_NAMES[table.separator],
        table.decimal_mark == "," and "decimal commas",
        not table.has_header and "no header",
    ]
    note(f"{name}: {', '.join(fact for fact in facts if fact)}")
    return table
