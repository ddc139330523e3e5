"""The scan's points, one row each in the narrowest type that holds them, and how kernels read them.

Kernels take the rows as bytes and choose the type at run time, so one variant of a search serves all types.
"""

from collections import namedtuple
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from .._runtime.kernel import by_type, inline, split_by
from .._runtime.lanes import (
    Vector,
    convert,
    load,
    prefetch,
    reinterpret,
    select,
    splat,
    store,
    store_transposed,
)
from .._runtime.views import row_of, viewed_as
from .._search.protocol import Space, point_gap

AXES_AT_ONCE = 8

#: One of NUMBER_TYPES.
NumberType: TypeAlias = tuple


@by_type
def elements_of(number_type: NumberType, row: np.ndarray) -> np.ndarray:
    raise NotImplementedError


@by_type
def values_of(number_type: NumberType, elements: Vector) -> Vector:
    return convert(elements, np.float64)


def _number_type(name: str, number_class: type) -> NumberType:
    """For numbers that every CPU can convert."""

    def elements_of(self: NumberType, row: np.ndarray) -> np.ndarray:
        return viewed_as(row, number_class)

    return type(name, (namedtuple(name, ()),), {"elements_of": elements_of, "__module__": __name__})()


class Float16(NamedTuple):
    """Not every CPU can convert these, so their sign, exponent and fraction are moved into a float32's."""

    def elements_of(self, row: np.ndarray) -> np.ndarray:
        return viewed_as(row, np.int16)

    def values_of(self, elements: Vector) -> Vector:
        signed = convert(elements, np.int32)
        size = signed & 0x7FFF
        normal = (size << 13) + ((127 - 15) << 23)
        subnormal = reinterpret(convert(size, np.float32) * 2.0**-24, np.int32)
        single = select(size < 0x400, subnormal, normal) | signed & -(2**31)
        return convert(reinterpret(single, np.float32), np.float64)


#: Narrowest first.
NUMBER_TYPES: dict[np.dtype, NumberType] = {
    np.dtype(name): Float16() if name == "float16" else _number_type(name, np.dtype(name).type)
    for name in ("uint8", "int8", "uint16", "int16", "float16", "float32", "int32", "float64")
}


def copy_exactly(points: np.ndarray, rows: np.ndarray, checked: bool = True) -> bool:
    """Fill the rows, with zeros for padding. True if they hold the points, down to the sign of a zero."""
    target = rows[:, : points.shape[1]]
    with np.errstate(all="ignore"):
        target[:], rows[:, points.shape[1] :] = points, 0
    if not checked or np.can_cast(points.dtype, rows.dtype):
        return True
    back = target.astype(np.promote_types(points.dtype, rows.dtype))
    same = back == points
    return bool(same.all() and (points.dtype.kind != "f" or (np.signbit(back) == np.signbit(points)).all()))


def types_to_try(sample: np.ndarray, widest: np.dtype) -> Iterator[np.dtype]:
    """Those that hold the sample, and then `widest`, which holds all the points."""
    for dtype in NUMBER_TYPES:
        narrower = dtype.itemsize < widest.itemsize
        if sample.size and narrower and copy_exactly(sample, np.empty(sample.shape, dtype)):
            yield dtype
    yield widest


class StoredRows(NamedTuple):
    number_type: NumberType
    memory: np.ndarray  #: [row, byte]. Zeros fill a row up to a multiple of AXES_AT_ONCE coordinates.
    axes: int
    #: Under cosine, the two numbers that make each row a unit vector. Keeping the unit vectors in
    #: float64 instead would triple the memory. Otherwise None.
    divisors: np.ndarray | None


@inline
def stored(number_type: NumberType, rows: StoredRows, number: int, next_number: int, axis: int) -> Vector:
    """A row's coordinates from `axis` on. Starts fetching those of the row that is wanted next."""
    row = elements_of(number_type, row_of(rows.memory, number))
    prefetch(rows.memory, (next_number, axis * row.itemsize))
    return values_of(number_type, load(row, axis, AXES_AT_ONCE))


@split_by(elements_of, inlined=False)
def read_rows(
    number_type: NumberType, rows: StoredRows, numbers: np.ndarray, count: int, room: np.ndarray, stride: int
) -> None:
    """Write `count` rows as the metric sees them, to `room[axis // 8, row, axis % 8]` with `stride` rows.

    `numbers` goes on for as many again, with the rows that will be wanted next.
    """
    for place in range(count):
        number, next_number = numbers[place], numbers[place + count]
        for axis in range(0, rows.axes, AXES_AT_ONCE):
            x = stored(number_type, rows, number, next_number, axis)
            if rows.divisors is not None:
                x = x / rows.divisors[number, 0] / rows.divisors[number, 1]
            store(room, axis * stride + place * AXES_AT_ONCE, x)


class EightPoints(NamedTuple):
    """The points `array[axis * 8 + lane]`."""

    array: np.ndarray
    axes: int

    def axes_of(self) -> int:
        return self.axes

    def gaps(self, space: Space, point: np.ndarray, axis: int) -> Vector:
        return point_gap(space, load(self.array, axis * 8, 8), point, axis)

    def present(self) -> Vector:
        return splat(True, 8)


@inline
def as_block(rows: StoredRows, numbers: np.ndarray, count: int, room: np.ndarray) -> EightPoints:
    """Up to eight rows axis by axis. Any other lanes have leftovers."""
    read_rows(rows.number_type, rows, numbers, count, room, 8)
    for at in range(0, 8 * rows.axes, 64):
        square = (
            load(room, at, 8), load(room, at + 8, 8), load(room, at + 16, 8), load(room, at + 24, 8),
            load(room, at + 32, 8), load(room, at + 40, 8), load(room, at + 48, 8), load(room, at + 56, 8),
        )  # fmt: skip
        store_transposed(room, at, 8, square)
    return EightPoints(room, rows.axes)
