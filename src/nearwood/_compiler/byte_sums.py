"""The primitives of `_runtime/byte_sums.py`, for each CPU level."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from .._runtime import byte_sums
from .._runtime.byte_sums import ADDS_PAIRS, REGISTER_BITS, SIGNED_DOT, VNNI
from .lanes import Lanes, joined, lanes_at
from .primitives import I8, I32, Builder, Code, Value, call_llvm, lowers

_I16 = ir.IntType(16)


def _as(builder: Any, vector: Any, element: Any) -> Any:
    count = vector.type.count * vector.type.element.width // element.width
    return builder.bitcast(vector, ir.VectorType(element, count))


def _sum_of_halves(builder: Any, halves: Any) -> Any:
    name = "avx512.pmaddw.d.512" if REGISTER_BITS == 512 else "avx2.pmadd.wd"
    shorts = _as(builder, halves, _I16)
    ones = shorts.type([1] * shorts.type.count)
    return call_llvm(builder, f"llvm.x86.{name}", ir.VectorType(I32, REGISTER_BITS // 32), shorts, ones)


def _add_in_one_register(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    x, y = _as(builder, unsigned, I8), _as(builder, signed, I8)
    shorts = ir.VectorType(_I16, 2 * total.type.count)
    if VNNI:  # the older, 32-bit spelling of the arguments, which every LLVM version reads
        return call_llvm(
            builder, f"llvm.x86.avx512.vpdpbusd.{REGISTER_BITS}", total.type, total, unsigned, signed
        )
    if SIGNED_DOT:
        shifted = builder.xor(x, x.type([-128] * x.type.count))
        return call_llvm(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, shifted, y)
    if ADDS_PAIRS:
        name = "avx512.pmaddubs.w.512" if REGISTER_BITS == 512 else "avx2.pmadd.ub.sw"
        pairs = call_llvm(builder, f"llvm.x86.{name}", shorts, x, y)
        return _as(builder, builder.add(_as(builder, total, _I16), pairs), I32)
    x, y, eight = _as(builder, unsigned, _I16), _as(builder, signed, _I16), shorts([8] * shorts.count)
    sixteen = total.type([16] * total.type.count)
    for x_half, y_half in ((builder.shl(x, eight), builder.shl(y, eight)), (x, y)):
        products = _as(builder, builder.mul(builder.lshr(x_half, eight), builder.ashr(y_half, eight)), I32)
        for product in (builder.shl(products, sixteen), products):
            total = builder.add(total, builder.ashr(product, sixteen))
    return total


def _by_register(builder: Builder, operation: Callable[..., Any], first: Value, *others: ir.Value) -> Value:
    """An operation on vectors of 32-bit lanes, for one register of them at a time."""
    width, results = REGISTER_BITS // 32, []
    for at in range(0, first.kind.count, width):
        registers = (lanes_at(builder, x, range(at, at + width)) for x in (first.code, *others))
        results.append(operation(builder, *registers))
    return Value(first.kind, joined(builder, results))


@lowers(byte_sums.add_partial_products)
def _add_partial_products(builder: Builder, partial: Value, unsigned: Code, signed: Code) -> Value:
    return _by_register(builder, _add_in_one_register, partial, unsigned, signed)


@lowers(byte_sums.whole_sums)
def _whole_sums(builder: Builder, partial: Value) -> Value:
    return _by_register(builder, _sum_of_halves, partial) if ADDS_PAIRS else partial


@lowers(byte_sums.bits_in_bytes)
def _bits_in_bytes(builder: Builder, words: Value) -> Value:
    each = _as(builder, words.code, I8)
    counts = call_llvm(builder, f"llvm.ctpop.v{each.type.count}i8", each.type, each)
    return Value(words.kind, _as(builder, counts, I32))


@lowers(byte_sums.byte_gaps)
def _byte_gaps(builder: Builder, x: Value, y: Code) -> Value:
    first, second = _as(builder, x.code, I8), _as(builder, y, I8)
    less = builder.icmp_unsigned("<", first, second)
    gaps = builder.sub(builder.select(less, second, first), builder.select(less, first, second))
    return Value(x.kind, _as(builder, gaps, I32))


@lowers(byte_sums.packed_bytes)
def _packed_bytes(builder: Builder, integers: Code) -> Value:
    low_bytes = builder.trunc(integers, ir.VectorType(I8, integers.type.count))
    return Value(Lanes(types.int32, integers.type.count // 4), _as(builder, low_bytes, I32))
