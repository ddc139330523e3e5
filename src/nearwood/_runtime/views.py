"""Arrays as kernels see them: contiguous, and indexed with no test for negative indices.

An array that a variant lists as optional may be None, which a kernel tests for as Python would.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .kernel import primitive
from .lanes import Scalar

CACHE_LINE = 64
_WORTH_ALIGNING = 16384
_BYTES_IN_A_PIECE = 1 << 20  # so that it stays in the cache

#: Where a kernel takes scratch arrays from: its stack while that lasts, and then the heap.
Memory: TypeAlias = Any


@primitive
def part(array: np.ndarray, start: int, length: int) -> np.ndarray:
    """`length` elements, from a flat offset."""


@primitive
def row_of(array: np.ndarray, row: int) -> np.ndarray:
    """One row of a 2-D array."""


@primitive
def reshaped(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same elements in another shape."""


@primitive
def viewed_as(array: np.ndarray, number_class: type) -> np.ndarray:
    """The bytes of a 1-D array as numbers of another type."""


@primitive
def absent(example: Scalar, ndim: int) -> np.ndarray | None:
    """None, in place of an array of values like `example`."""


@primitive
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy all of an array to the start of another that it does not overlap."""


@primitive
def zeroed(array: np.ndarray) -> np.ndarray:
    """The array, after filling it with zeros."""


@primitive
def add_atomically(array: np.ndarray, place: int, amount: int) -> None:
    """So that other threads see it in order with this one's other reads and writes."""


@primitive
def compare_and_swap(array: np.ndarray, place: int, expected: int, new: int) -> bool:
    """In one step for all threads, write `new` if the element is still `expected`. Gives whether it was."""


@primitive
def on_stack(example: Scalar, length: int) -> np.ndarray:
    """Uninitialised room for a constant number of values like `example`, until the caller returns."""


@primitive
def new_memory() -> Memory:
    """The caller must `release` it before it returns."""


@primitive
def allocate(memory: Memory, example: Scalar, shape: int | tuple[int, ...]) -> np.ndarray:
    """An uninitialised array of values like `example`. Releases all and raises MemoryError if it must."""


@primitive
def release(memory: Memory) -> None:
    """Free every array that was allocated."""


def as_kernel_array(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """The array, or a copy if it is of another type, strided or misaligned."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    if size < _WORTH_ALIGNING:
        return np.empty(shape, dtype)
    room = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % CACHE_LINE)


def enlarged(array: np.ndarray, rows: int) -> np.ndarray:
    """An aligned copy with this many rows. The added ones are uninitialised."""
    larger = aligned_empty((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Pieces(NamedTuple):
    """An array that is read a few rows at a time, and so need never be whole in memory."""

    rows: int
    read: Callable[[slice], np.ndarray]
    least_rows: int = 1  #: in a piece

    def slices(self) -> Iterator[slice]:
        empty = self.read(slice(0, 0))
        step = max(_BYTES_IN_A_PIECE // max(empty.itemsize * math.prod(empty.shape[1:]), 1), self.least_rows)
        return (slice(start, min(start + step, self.rows)) for start in range(0, self.rows, step))

    def then(self, convert: Callable[[np.ndarray], np.ndarray]) -> "Pieces":
        return self._replace(read=lambda rows: convert(self.read(rows)))


def in_pieces(array: np.ndarray | Pieces) -> Pieces:
    return array if isinstance(array, Pieces) else Pieces(len(array), array.__getitem__)
