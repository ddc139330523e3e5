"""The primitives of `_runtime/byte_sums.py`, for each CPU level."""

from typing import Any

from llvmlite import ir
from numba import types

from .._runtime import byte_sums
from .._runtime.byte_sums import REGISTER_BITS, SIGNED_DOT, VNNI
from .lanes import joined, shuffle
from .primitives import I32, call_llvm, lowers

_I8, _I16 = ir.IntType(8), ir.IntType(16)


def _as(builder: Any, vector: Any, element: Any) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(element, vector.type.count * vector.type.element.width // element.width)
    )


def _in_one_register(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    x, y = _as(builder, unsigned, _I8), _as(builder, signed, _I8)
    shorts = ir.VectorType(_I16, 2 * total.type.count)
    if VNNI:  # the older, 32-bit spelling of the arguments, which every LLVM version reads
        return call_llvm(
            builder, f"llvm.x86.avx512.vpdpbusd.{REGISTER_BITS}", total.type, total, unsigned, signed
        )
    if SIGNED_DOT:
        shifted = builder.xor(x, x.type([-128] * x.type.count))
        return call_llvm(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, shifted, y)
    if REGISTER_BITS > 128:
        wide = REGISTER_BITS == 512
        pairs = call_llvm(
            builder, "llvm.x86." + ("avx512.pmaddubs.w.512" if wide else "avx2.pmadd.ub.sw"), shorts, x, y
        )
        name = "llvm.x86." + ("avx512.pmaddw.d.512" if wide else "avx2.pmadd.wd")
        return builder.add(total, call_llvm(builder, name, total.type, pairs, shorts([1] * shorts.count)))
    x, y, eight = _as(builder, unsigned, _I16), _as(builder, signed, _I16), shorts([8] * shorts.count)
    sixteen = total.type([16] * total.type.count)
    for x_half, y_half in ((builder.shl(x, eight), builder.shl(y, eight)), (x, y)):
        products = _as(builder, builder.mul(builder.lshr(x_half, eight), builder.ashr(y_half, eight)), I32)
        for product in (builder.shl(products, sixteen), products):
            total = builder.add(total, builder.ashr(product, sixteen))
    return total


@lowers(byte_sums.add_products)
def _add_products(_: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    width = REGISTER_BITS // 32

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        spans = [range(at, at + width) for at in range(0, total.count, width)]
        return joined(
            builder,
            [_in_one_register(builder, *(shuffle(builder, x, x, span) for x in args)) for span in spans],
        )

    return total(total, total, total), emit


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
