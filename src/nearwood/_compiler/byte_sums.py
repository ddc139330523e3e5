"""The primitives of `_runtime/byte_sums.py`, for each CPU level."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from .._runtime import byte_sums
from .._runtime.byte_sums import ADDS_PAIRS, REGISTER_BITS, SIGNED_DOT, VNNI
from .lanes import joined, shuffle
from .primitives import I32, call_llvm, lowers

_I8, _I16 = ir.IntType(8), ir.IntType(16)


def _as(builder: Any, vector: Any, element: Any) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(element, vector.type.count * vector.type.element.width // element.width)
    )


def _pair_sums(builder: Any, unsigned: Any, signed: Any) -> Any:
    name = "avx512.pmaddubs.w.512" if REGISTER_BITS == 512 else "avx2.pmadd.ub.sw"
    shorts = ir.VectorType(_I16, 2 * signed.type.count)
    return call_llvm(builder, f"llvm.x86.{name}", shorts, *(_as(builder, x, _I8) for x in (unsigned, signed)))


def _add_to_halves(builder: Any, partial: Any, unsigned: Any, signed: Any) -> Any:
    return _as(builder, builder.add(_as(builder, partial, _I16), _pair_sums(builder, unsigned, signed)), I32)


def _sum_of_halves(builder: Any, halves: Any) -> Any:
    name, shorts = (
        "avx512.pmaddw.d.512" if REGISTER_BITS == 512 else "avx2.pmadd.wd",
        _as(builder, halves, _I16),
    )
    ones = shorts.type([1] * shorts.type.count)
    return call_llvm(builder, f"llvm.x86.{name}", ir.VectorType(I32, REGISTER_BITS // 32), shorts, ones)


def _add_in_one_register(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    x, y = _as(builder, unsigned, _I8), _as(builder, signed, _I8)
    shorts = ir.VectorType(_I16, 2 * total.type.count)
    if VNNI:  # the older, 32-bit spelling of the arguments, which every LLVM version reads
        return call_llvm(
            builder, f"llvm.x86.avx512.vpdpbusd.{REGISTER_BITS}", total.type, total, unsigned, signed
        )
    if SIGNED_DOT:
        shifted = builder.xor(x, x.type([-128] * x.type.count))
        return call_llvm(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, shifted, y)
    if ADDS_PAIRS:
        return builder.add(total, _sum_of_halves(builder, _pair_sums(builder, unsigned, signed)))
    x, y, eight = _as(builder, unsigned, _I16), _as(builder, signed, _I16), shorts([8] * shorts.count)
    sixteen = total.type([16] * total.type.count)
    for x_half, y_half in ((builder.shl(x, eight), builder.shl(y, eight)), (x, y)):
        products = _as(builder, builder.mul(builder.lshr(x_half, eight), builder.ashr(y_half, eight)), I32)
        for product in (builder.shl(products, sixteen), products):
            total = builder.add(total, builder.ashr(product, sixteen))
    return total


def _by_register(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Emits an operation on vectors of 32-bit lanes, for one register of them at a time."""
    width = REGISTER_BITS // 32

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        spans = [range(at, at + width) for at in range(0, args[0].type.count, width)]
        return joined(
            builder, [operation(builder, *(shuffle(builder, x, x, span) for x in args)) for span in spans]
        )

    return emit


@lowers(byte_sums.add_products)
def _add_products(_: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    return total(total, total, total), _by_register(_add_in_one_register)


@lowers(byte_sums.add_partial_products)
def _add_partial_products(_: Any, partial: Any, unsigned: Any, signed: Any) -> Any:
    operation = _add_to_halves if ADDS_PAIRS else _add_in_one_register
    return partial(partial, partial, partial), _by_register(operation)


@lowers(byte_sums.whole_sums)
def _whole_sums(_: Any, partial: Any) -> Any:
    return partial(partial), _by_register(_sum_of_halves if ADDS_PAIRS else lambda builder, sums: sums)


@lowers(byte_sums.bits_in_bytes)
def _bits_in_bytes(_: Any, words: Any) -> Any:

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        each = _as(builder, args[0], _I8)
        return _as(builder, call_llvm(builder, f"llvm.ctpop.v{each.type.count}i8", each.type, each), I32)

    return words(words), emit


@lowers(byte_sums.byte_gaps)
def _byte_gaps(_: Any, x: Any, y: Any) -> Any:

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        first, second = (_as(builder, arg, _I8) for arg in args)
        less = builder.icmp_unsigned("<", first, second)
        return _as(
            builder,
            builder.sub(builder.select(less, second, first), builder.select(less, first, second)),
            I32,
        )

    return x(x, x), emit


@lowers(byte_sums.packed_bytes)
def _packed_bytes(_: Any, integers: Any) -> Any:
    words = type(integers)(types.int32, integers.count // 4)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        return _as(builder, builder.trunc(args[0], ir.VectorType(_I8, integers.count)), I32)

    return words(integers), emit
