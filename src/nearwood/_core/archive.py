"""The container of every saved file: JSON and raw arrays under a checksum. It holds no pickle.

8 bytes   "NEARWOOD"
8 bytes   the length of the header, little-endian
header    JSON: {"kind", "version", "fields", "arrays": [[name, dtype, shape], ...]}
arrays    in that order, row by row, little-endian. Those with no name are padding.
32 bytes  the SHA-256 of all that came before
"""

import hashlib
import io
import json
import math
import mmap
import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .._runtime.files import replacing
from .._runtime.views import CACHE_LINE, Pieces, aligned_empty, in_pieces
from .limits import require_memory

_MAGIC = b"NEARWOOD"
_PREAMBLE, _CHECKSUM = 16, 32
_PADDING = ""  # the name of the zeros that make the next array start on a cache line
_READ_AT_ONCE = 1 << 20

FilePath = str | os.PathLike[str]
#: Arrays, numbers, text and containers of these, by name.
PlainState = dict[str, Any]


class Archive(NamedTuple):
    kind: str
    version: int
    fields: dict[str, Any]
    arrays: dict[str, Any]  #: to be written, they may be in `Pieces`


class _Entry(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)


def write(path: FilePath, archive: Archive) -> None:
    listed: list[tuple[_Entry, Pieces]] = []
    for name, array in archive.arrays.items():
        pieces = in_pieces(array if isinstance(array, Pieces) else np.atleast_1d(array))
        empty = pieces.read(slice(0, 0))
        entry = _Entry(name, empty.dtype.newbyteorder("<").str, (pieces.rows, *empty.shape[1:]))
        zeros = np.zeros(-entry.nbytes % CACHE_LINE, np.uint8)
        listed += (entry, pieces), (_Entry(_PADDING, "|u1", zeros.shape), in_pieces(zeros))
    header = json.dumps({**archive._asdict(), "arrays": [entry for entry, _ in listed]}).encode()
    header += b" " * (-(_PREAMBLE + len(header)) % CACHE_LINE)
    checksum = hashlib.sha256(start := _MAGIC + len(header).to_bytes(8, "little") + header)
    with replacing(path) as file:
        file.write(start)
        for entry, pieces in listed:
            for rows in pieces.slices():
                piece = np.ascontiguousarray(pieces.read(rows), entry.dtype).reshape(-1).data
                checksum.update(piece)
                file.write(piece)
        file.write(checksum.digest())


def _damaged(name: str) -> ValueError:
    return ValueError(f"{name} is damaged: it was truncated or altered after it was saved")


def _opened(file: BinaryIO, name: str) -> tuple[Archive, list[_Entry], bytes]:
    """The archive with no arrays yet, a list of them that fits the file's size, and the bytes before them."""
    size, _, start = file.seek(0, os.SEEK_END), file.seek(0), file.read(_PREAMBLE)
    if not _MAGIC.startswith(start[: len(_MAGIC)]):
        raise ValueError(f"{name} is not a nearwood file")
    try:
        length = int.from_bytes(start[len(_MAGIC) :], "little")
        start += file.read(length if length < size else 0)
        header = json.loads(start[_PREAMBLE:])
        entries = [_Entry(str(key), str(code), tuple(shape)) for key, code, shape in header["arrays"]]
        for entry in entries:  # an array with no bytes of its own shows whether NumPy takes the shape
            if np.broadcast_to(np.zeros((), entry.dtype), entry.shape).dtype.kind not in "fiub":
                raise ValueError("not an array of numbers")
        end = len(start) + sum(entry.nbytes for entry in entries) + _CHECKSUM
        if end != size or not isinstance(header["version"], int):
            raise ValueError("the header does not describe the file")
        return Archive(header["kind"], header["version"], dict(header["fields"]), {}), entries, start
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, SyntaxError) as error:
        raise _damaged(name) from error


def _chunks(content: Any) -> Iterator[Any]:
    return (content[at : at + _READ_AT_ONCE] for at in range(0, len(content), _READ_AT_ONCE))


def read(
    path: FilePath,
    kind: str,
    newest_version: int,
    is_wanted: Callable[[Archive, str], bool] = lambda *_: True,
) -> Archive:
    """The archive, if it is whole and of this kind. An array that is not wanted is only checked."""
    name = os.fspath(path)
    with open(path, "rb") as opened:
        file: Any = opened if opened.seekable() else io.BytesIO(opened.read())
        archive, entries, start = _opened(file, name)
        checksum = hashlib.sha256(start)
        kept = {entry for entry in entries if entry.name != _PADDING and is_wanted(archive, entry.name)}
        require_memory(sum(entry.nbytes for entry in kept), name, "a tree can be opened with mmap=True")
        for entry in entries:
            if entry not in kept:
                for some in _chunks(range(entry.nbytes)):
                    checksum.update(file.read(len(some)))
                continue
            array = archive.arrays[entry.name] = aligned_empty(entry.shape, entry.dtype)
            for chunk in _chunks(array.reshape(-1).view(np.uint8)):
                file.readinto(chunk)
                checksum.update(chunk)
        if checksum.digest() != file.read():
            raise _damaged(name)
    check_version(archive, kind, newest_version, name)
    return archive


def mapped(path: FilePath, kind: str, newest_version: int) -> tuple[Archive, Callable[[], None]]:
    """The archive with read-only arrays that share the file's pages, and what checks its every byte."""
    name = os.fspath(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{name} is not a regular file, so it cannot be mapped")
    with open(path, "rb") as file:
        archive, entries, start = _opened(file, name)
        content, at = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), len(start)
    check_version(archive, kind, newest_version, name)
    for entry in entries:
        archive.arrays[entry.name] = np.ndarray(entry.shape, entry.dtype, content[at : at + entry.nbytes])
        at += entry.nbytes

    def check_bytes() -> None:
        checksum = hashlib.sha256()
        for chunk in _chunks(content[:-_CHECKSUM]):
            checksum.update(chunk)
        if checksum.digest() != content[-_CHECKSUM:]:
            raise _damaged(name)

    return archive, check_bytes


def check_parts(agree: object) -> None:
    """A checksum does not show that a file's parts agree, and the kernels check no bounds."""
    if not agree:
        raise ValueError("its parts do not agree")


def check_version(archive: Archive, kind: str, newest_version: int, name: str) -> None:
    if archive.kind != kind:
        raise ValueError(f"{name} holds a {archive.kind!s:.40}, not a {kind}")
    if archive.version > newest_version:
        raise ValueError(
            f"{name} was saved by a newer nearwood, in format version {archive.version}; "
            f"this one reads up to version {newest_version}, so upgrade it"
        )
