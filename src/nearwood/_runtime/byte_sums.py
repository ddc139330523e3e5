"""Sums of byte products, four bytes to a 32-bit lane, by the best instruction that the CPU has."""

from .cpu import LEVEL
from .kernel import primitive
from .lanes import Vector

#: The bits of the widest integer register.
REGISTER_BITS = 512 if LEVEL.has("avx512bw") else 256 if LEVEL.has("avx2") else 128
VNNI, SIGNED_DOT = LEVEL.has("avx512vnni"), LEVEL.has("dotprod")

#: Without VNNI, x86 adds products in pairs, in 16 bits: two signed bytes must sum to at most 128 in size.
ADDS_PAIRS = REGISTER_BITS > 128 and not VNNI
#: What is subtracted from each unsigned byte, where the CPU only multiplies signed ones.
UNSIGNED_SHIFT = 128 if SIGNED_DOT else 0
#: Roughly, for choosing between engines.
PRODUCTS_PER_CYCLE = REGISTER_BITS // (5 if VNNI or SIGNED_DOT else 9 if REGISTER_BITS > 128 else 24)


@primitive
def add_partial_products(partial: Vector, unsigned: Vector, signed: Vector) -> Vector:
    """To each lane, add four (unsigned byte - UNSIGNED_SHIFT) * signed byte. Sums wrap around.

    Where ADDS_PAIRS, each half of a lane sums two of the four, which saves a third of the instructions.
    """


@primitive
def whole_sums(partial: Vector) -> Vector:
    """Where ADDS_PAIRS, the sum of each lane's signed halves. Elsewhere partial sums are whole already."""


@primitive
def bits_in_bytes(words: Vector) -> Vector:
    """In each byte, how many of its bits are set."""


@primitive
def byte_gaps(x: Vector, y: Vector) -> Vector:
    """The absolute difference of each pair of unsigned bytes."""


@primitive
def packed_bytes(integers: Vector) -> Vector:
    """The low byte of each lane, four to a lane."""
