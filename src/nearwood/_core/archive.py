"""The container of every saved file: JSON and raw arrays under a checksum. It holds no pickle.

8 bytes   "NEARWOOD"
8 bytes   the length of the header, little-endian
header    JSON: {"kind", "version", "fields", "arrays": [[name, dtype, shape], ...]}
arrays    in that order, row by row, little-endian
32 bytes  the SHA-256 of all that came before
"""

import hashlib
import json
import math
import os
from typing import Any, NamedTuple

import numpy as np

from .._runtime.files import replacing

_MAGIC = b"NEARWOOD"
_PREAMBLE, _CHECKSUM = 16, 32

FilePath = str | os.PathLike[str]
#: Arrays, numbers, text and containers of these, by name.
PlainState = dict[str, Any]


class Archive(NamedTuple):
    kind: str
    version: int
    fields: dict[str, Any]
    arrays: dict[str, np.ndarray]


def write(path: FilePath, archive: Archive) -> None:
    arrays = {name: np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for name, a in archive.arrays.items()}
    listing = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = json.dumps({**archive._asdict(), "arrays": listing}).encode()
    header += b" " * (-len(header) % 8)  # so that loading need not copy the points to align them
    checksum = hashlib.sha256()
    pieces: list[Any] = [_MAGIC, len(header).to_bytes(8, "little"), header]
    with replacing(path) as file:
        for piece in pieces + [array.reshape(-1).data for array in arrays.values()]:
            checksum.update(piece)
            file.write(piece)
        file.write(checksum.digest())


def _parse(content: memoryview) -> Archive:
    end = _PREAMBLE + int.from_bytes(content[len(_MAGIC) : _PREAMBLE], "little")
    header, arrays = json.loads(bytes(content[_PREAMBLE:end])), {}
    for name, type_code, shape in header["arrays"]:
        dtype = np.dtype(str(type_code))
        if dtype.kind not in "fiub" or min(shape, default=0) < 0:
            raise ValueError("not an array of numbers")
        arrays[name] = np.frombuffer(content, dtype, math.prod(shape), end).reshape(shape)
        end += arrays[name].nbytes
    if end != len(content) or not isinstance(header["version"], int):
        raise ValueError("the header does not describe the file")
    return Archive(header["kind"], header["version"], dict(header["fields"]), arrays)


def read(path: FilePath, kind: str, newest_version: int) -> Archive:
    """The archive, with read-only arrays, if it is whole and of this kind."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        if not _MAGIC.startswith(file.peek()[: len(_MAGIC)]):  # a pipe cannot go back
            raise ValueError(f"{name} is not a nearwood file")
        content = memoryview(file.read())
    if hashlib.sha256(content[:-_CHECKSUM]).digest() != content[-_CHECKSUM:]:
        raise ValueError(f"{name} is damaged: it was truncated or altered after it was saved")
    try:
        archive = _parse(content[:-_CHECKSUM])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, SyntaxError) as error:
        raise ValueError(f"{name} is damaged: its header cannot be read") from error
    check_version(archive, kind, newest_version, name)
    return archive


def check_version(archive: Archive, kind: str, newest_version: int, name: str) -> None:
    if archive.kind != kind:
        raise ValueError(f"{name} holds a {archive.kind!s:.40}, not a {kind}")
    if archive.version > newest_version:
        raise ValueError(
            f"{name} was saved by a newer nearwood, in format version {archive.version}; "
            f"this one reads up to version {newest_version}, so upgrade it"
        )
