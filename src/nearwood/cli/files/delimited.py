"""Text files: the encoding, the separator, and the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._tables.column_names import unique_names
from ..._tables.numerals import looks_numeric
from ..._tables.wording import InputError
from .declarations import Declaration, declaration_in
from .file_table import MAX_BYTES, FileFormat, FileTable, check_size
from .grid import Grid, wrong_width
from .header import HEAD_ROWS
from .layout import find_table

_SEPARATORS = "\t;|,\uff0c"  # on a tie the first wins, since commas are also decimal marks
_HEAD_CHARACTERS = 1 << 22
_PLAIN_ASCII = bytes([*b"\t\n\r", *range(0x20, 0x7F)])
_MOST_RAGGED = 1000  # more than fit above and below a table
#: What spreadsheets save today. Each rarer one that is allowed takes more files from these than it wins.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8-r", "mac-roman"),
    *("gb18030", "big5", "cp932", "cp949", "euc-jp"),
)

csv.field_size_limit(MAX_BYTES)


def _telling_cells(data: bytes) -> bytes:
    """The distinct cells that are not plain ASCII. Digits and repeats would drown what little they show."""
    first = None if data.isascii() else re.search(rb"[\x80-\xff]", data)
    if first is None:  # UTF-16 and binary files still have control characters
        return data if data[:_HEAD_CHARACTERS].translate(None, _PLAIN_ASCII) else b""
    start = max(0, first.start() // 4 * 4 - 100)
    cells = re.split(rb"(?<!\0)[,;\t\r\n](?!\0)", data[start : start + _HEAD_CHARACTERS // 4])
    return b"\n".join(dict.fromkeys(cell for cell in cells if re.search(rb"[^ -~]", cell))).lower()


def _decode(name: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    detect = partial(chardet.detect, include_encodings=_ENCODINGS, empty_input_encoding="ascii")
    encoding = encoding or detect(_telling_cells(data))["encoding"]
    if encoding is None:
        raise InputError(f"{name} does not look like a table. If it is text, name its --encoding.")
    try:
        return data.decode(encoding), encoding
    except LookupError:
        raise InputError(f"There is no encoding {encoding}. Try utf-8, cp1252, gb18030 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: this is not {encoding} text. Name its --encoding.") from None


def _outside_quotes(text: str, pattern: str, replacement: str) -> str:
    parts, compiled = text.split('"'), re.compile(pattern)
    parts[::2] = [compiled.sub(replacement, part) for part in parts[::2]]
    return '"'.join(parts)


def _single_spaced(text: str) -> str:
    if "\t" in text or "  " in text:
        text = _outside_quotes(text, r"[ \t]{2,}|\t", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _records(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def _head_rows(head: str, separator: str) -> list[list[str]]:
    records = _records(_single_spaced(head) if separator == " " else head, separator)
    return [row for row in records if "".join(row).strip()]


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows share the commonest width above one, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _separator(head: str) -> tuple[str, int]:
    """The separator that gives the most rows one width, and that width."""
    shapes = {mark: _usual_width(_head_rows(head, mark)) for mark in _SEPARATORS if mark in head}
    best = max(shapes, key=lambda mark: shapes[mark][0], default=",")
    count, width = shapes.get(best, (0, 1))
    spaced = _head_rows(head, " ")
    spaced_count, spaced_width = _usual_width(spaced)
    words = [word for row in spaced[len(spaced) // 2 :] for word in row]
    # Spaces are inside cells as often as between them, so they need more than a count.
    split_below = len(words) > len(spaced) - len(spaced) // 2
    first_width = len(spaced[0]) if spaced else 0  # a column of three-word names has a shorter header
    looks_like_columns = first_width >= spaced_width > 2 or any(map(looks_numeric, words))
    if split_below and 2 * spaced_count >= len(spaced) and looks_like_columns:
        padded = best == "\t" and spaced_count > count and spaced_width <= width + 1
        decimals = best == "," and all(looks_numeric(word) for word in words if "," in word)
        if padded or (decimals and spaced_count >= count) or 2 * count < spaced_count:
            return " ", spaced_width
    in_last_rows = any(best in line for line in head.strip().split("\n")[-30:][1:] or [head])
    return (best, width) if in_last_rows and 4 * count >= len(spaced) else (",", 1)


def _starting_lines(name: str, text: str, separator: str) -> Iterator[int]:
    """The line of each record. Arrow does not tell, and lets an open quote swallow the rows after it."""
    records, line = _records(text, separator, strict=True), 1
    try:
        for _ in records:
            yield line
            line = records.line_num + 1
    except csv.Error:
        raise InputError(f'{name}, line {line}: a quote (") is left open. Close it or remove it.') from None


def _parse(name: str, text: str, separator: str, width: int) -> Grid:
    check_size(name, line_count := text.count("\n"), width)
    ragged: dict[int, list[str]] = {}
    skipped: list[int] = []

    def set_aside(row: Any) -> str:
        skipped.append(row.number - 1)
        if row.text.replace(separator, "").strip(" \t\0\x1a"):
            rows = _head_rows(row.text, separator) or [[""]]
            cells = [cell.strip() for cell in rows[0]]
            ragged[row.number - 1] = cells if any(cells) else [row.text]
        return "skip" if len(ragged) < _MOST_RAGGED else "error"

    names, data = [str(position) for position in range(width)], text.encode()
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} holds over {MAX_BYTES / 1e9:.0f} GB of text. Split it, or use Parquet.")
    line_ends = {"newlines_in_values": True, "ignore_empty_lines": False}
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            # Only a single thread numbers the rows that it sets aside.
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=set_aside, **line_ends),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        if len(ragged) < _MOST_RAGGED:
            raise
        at = min(at for at in ragged if at >= HEAD_ROWS)
        line = next(islice(_starting_lines(name, text, separator), at, None), at + 1)
        raise wrong_width(f"{name}, line {line}", len(ragged[at]), width) from None
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in parsed]
    lines = np.arange(1, len(parsed) + len(skipped) + 1)
    last_is_open = any(pc.any(pc.ends_with(column[-1:], "\n")).as_py() for column in columns)
    if len(lines) != line_count or last_is_open:
        lines = np.fromiter(_starting_lines(name, text, separator), np.int64)
        if len(lines) != len(parsed) + len(skipped):
            raise InputError(f'{name} has quotes (") that do not pair up. Save it again as CSV.')
    ragged_lines = {int(lines[at]): cells for at, cells in ragged.items()}
    return Grid(name, columns, np.delete(lines, skipped), separator, ragged_lines)


def _read_declared(name: str, declaration: Declaration) -> FileTable:
    """Where a file declares its columns, nothing is left to guess."""
    names, declared, text, separator = declaration
    grid = _parse(name, text, separator, len(names))
    if grid.ragged:
        raise grid.wrong_width(min(grid.ragged))
    grid.trim()
    table = FileTable(name, unique_names(names), grid.columns, grid.lines, True, separator)
    table.declared = declared
    return table


def _read_plain(name: str, text: str, reading: FileFormat) -> FileTable:
    if text.startswith("# "):  # as NumPy writes a header
        text = re.sub(r"\A(?:# .*\n)+", lambda lines: re.sub("(?m)^# ", "", lines[0]), text)
    if re.match(r"(?:[(\[][^()\[\]\n]*[)\]],?\n){2}", text[:100_000]):  # points typed as (1, 2)
        text = re.sub(r"(?m)^[(\[]([^()\[\]\n]*)[)\]],?$", r"\1", text)
    head = "\n".join(text[:_HEAD_CHARACTERS].lstrip("\n").split("\n", HEAD_ROWS)[:-1])
    if not head and text.strip():
        raise InputError(f"{name} starts with a line of over {_HEAD_CHARACTERS:,} characters. Is it a table?")
    separator, width = _separator(head)
    if separator == " ":
        text = _single_spaced(text)
    elif separator == "\uff0c":
        text, separator = _outside_quotes(text, separator, ","), ","
    elif '"' in text and (f'{separator} "' in text or '  "' in head):  # Arrow wants quotes at a cell's start
        text = _outside_quotes(text, rf"(?<=[{separator}\n]) +", "")
    return find_table(_parse(name, text, separator, width), reading)[0]


def read_delimited(name: str, data: bytes, reading: FileFormat) -> FileTable:
    text, encoding = _decode(name, data, reading.encoding)
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text += "" if text.endswith("\n") else "\n"
    declaration = declaration_in(name, text)
    table = _read_declared(name, declaration) if declaration else _read_plain(name, text, reading)
    table.encoding = encoding
    return table
