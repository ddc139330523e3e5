"""Fixed-width vectors for kernels. LLVM lowers them to AVX-512, AVX2, NEON or scalars.

Arithmetic, comparisons, `abs`, `min` and `max` work lane by lane, and a plain number beside a vector stands
for that number in every lane. Nothing is fused or reordered, so results are the same on every CPU.
A `count` of lanes must be a constant.
"""

from typing import Any, TypeAlias

import numpy as np

from .kernel import primitive

#: A vector, or in metric definitions a vector or a number. Its type exists only in the compiler.
Vector: TypeAlias = Any
#: One element of a vector or an array.
Scalar: TypeAlias = Any
#: A flat offset, or an index for each axis.
Place: TypeAlias = int | tuple[int, ...]

# ---- Making vectors


@primitive
def splat(number: Scalar, count: int) -> Vector:
    """`number` in each of `count` lanes."""


@primitive
def like(example: Vector, number: Scalar) -> Vector:
    """`number` in every lane of a vector shaped like `example`."""


@primitive
def positions(example: Vector) -> Vector:
    """0, 1, 2, ... as int32, in as many lanes as `example` has."""


@primitive
def infinity(example: Any) -> Scalar:
    """The greatest value of the type of `example`, or of its elements."""


# ---- Memory


@primitive
def load(array: np.ndarray, place: Place, count: int) -> Vector:
    """`count` consecutive elements."""


@primitive
def load_up_to(array: np.ndarray, start: int, count: int) -> Vector:
    """`count` floats from `start`, with zeros past the end of the array."""


@primitive
def gather(array: np.ndarray, rows: Vector, column: int) -> Vector:
    """`array[row, column]` for the row in each lane."""


@primitive
def store(array: np.ndarray, place: Place, vector: Vector) -> None:
    """Write consecutive elements."""


@primitive
def store_transposed(array: np.ndarray, start: int, stride: int, vectors: tuple[Vector, ...]) -> None:
    """From a square of vectors, store all their lanes j together at `start + j * stride`."""


@primitive
def append(array: np.ndarray, size: int, vector: Vector, chosen: int) -> int:
    """Write the lanes whose bit is set in `chosen` after the first `size` elements; give the new size.

    There must be room for a whole vector, since what follows the chosen lanes is overwritten.
    """


@primitive
def prefetch(array: np.ndarray | None, place: Place) -> None:
    """Start fetching a cache line. A place outside the array is harmless."""


# ---- Lane by lane


@primitive
def select(mask: Vector, x: Vector, y: Vector) -> Vector:
    """`x` in the lanes where `mask` holds, `y` in the others."""


@primitive
def convert(vector: Vector, number_class: type) -> Vector:
    """The same numbers in another type. A float that the integer type cannot hold is undefined."""


@primitive
def reinterpret(value: Vector, number_class: Any) -> Vector:
    """The same bits, of a vector or a number, as another type of equal size or as the type of an example."""


@primitive
def square_root(x: Vector) -> Vector:
    """Correctly rounded."""


@primitive
def multiply_add(x: Vector, y: Vector, z: Vector) -> Vector:
    """x * y + z, rounded once or twice as suits the CPU. Never for keys."""


# ---- Across lanes


@primitive
def lane(vector: Vector, position: int) -> Scalar:
    """The number in one lane."""


@primitive
def last(vector: Vector) -> Scalar:
    """The number in the last lane."""


@primitive
def first(vector: Vector, count: int) -> Vector:
    """A narrower vector of the first `count` lanes."""


@primitive
def swap_pairs(vector: Vector) -> Vector:
    """Each even lane exchanged with the next."""


@primitive
def shift_in(vector: Vector, number: Scalar) -> Vector:
    """Move every lane up by one and put `number` in lane 0."""


@primitive
def running_sum(vector: Vector) -> Vector:
    """In each integer lane, the sum of the lanes up to it."""


@primitive
def sorted_lanes(vector: Vector) -> Vector:
    """Unsigned lanes in ascending order."""


@primitive
def smallest(vector: Vector) -> Scalar:
    """The least of the lanes."""


@primitive
def largest(vector: Vector) -> Scalar:
    """The greatest of the lanes."""


@primitive
def lane_sum(vector: Vector) -> Scalar:
    """The sum of the lanes, added in pairs."""


@primitive
def bits(mask: Vector) -> int:
    """A mask as an integer, lane 0 in the lowest bit."""


# ---- Single instructions on numbers


@primitive
def count_bits(integer: Vector) -> Vector:
    """How many bits are set, in a number or in each lane."""


@primitive
def lowest_bit(integer: int) -> int:
    """The position of the lowest set bit, of which there must be one."""


@primitive
def either(condition: bool, x: Scalar, y: Scalar) -> Scalar:
    """`x if condition else y` with no branch, for a condition that the CPU cannot predict."""


@primitive
def assume(fact: bool) -> None:
    """Let the compiler rely on a fact, such as a length. With bounds checks on, check it."""
