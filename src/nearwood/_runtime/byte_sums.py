"""Sums of byte products, four bytes to a 32-bit lane, by the best instruction that the CPU has."""

from typing import Any

from llvmlite import ir
from numba import types

from .instructions import cpu_has
from .intrinsics import intrinsic
from .lanes import I32, call_llvm, joined, shuffle

_I8, _I16 = ir.IntType(8), ir.IntType(16)

#: The bits of the widest integer register.
REGISTER_BITS = 512 if cpu_has("avx512bw") else 256 if cpu_has("avx2") else 128
_VNNI = cpu_has("avx512vnni") or (REGISTER_BITS == 256 and cpu_has("avxvnni"))
_SIGNED_DOT = cpu_has("dotprod")

#: Without VNNI, x86 adds products in pairs, in 16 bits: two signed bytes must sum to at most 128 in size.
ADDS_PAIRS = REGISTER_BITS > 128 and not _VNNI
#: What `add_products` subtracts from each unsigned byte, where the CPU only multiplies signed ones.
UNSIGNED_SHIFT = 128 if _SIGNED_DOT else 0
#: Roughly, for choosing between engines.
PRODUCTS_PER_CYCLE = REGISTER_BITS // (5 if _VNNI or _SIGNED_DOT else 9 if REGISTER_BITS > 128 else 24)


def _as(builder: Any, vector: Any, element: Any) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(element, vector.type.count * vector.type.element.width // element.width)
    )


def _add_products(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    """For one register."""
    x, y = _as(builder, unsigned, _I8), _as(builder, signed, _I8)
    shorts = ir.VectorType(_I16, 2 * total.type.count)
    if _VNNI:  # the older, 32-bit spelling of the arguments, which every LLVM version reads
        return call_llvm(
            builder, f"llvm.x86.avx512.vpdpbusd.{REGISTER_BITS}", total.type, total, unsigned, signed
        )
    if _SIGNED_DOT:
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


@intrinsic
def add_products(_: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    """To each lane, add four (unsigned byte - UNSIGNED_SHIFT) * signed byte. Sums wrap around."""
    width = REGISTER_BITS // 32

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        spans = [range(at, at + width) for at in range(0, total.count, width)]
        return joined(
            builder, [_add_products(builder, *(shuffle(builder, x, x, span) for x in args)) for span in spans]
        )

    return total(total, total, total), emit


@intrinsic
def byte_gaps(_: Any, x: Any, y: Any) -> Any:
    """The absolute difference of each pair of unsigned bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        first, second = (_as(builder, arg, _I8) for arg in args)
        less = builder.icmp_unsigned("<", first, second)
        return _as(
            builder,
            builder.sub(builder.select(less, second, first), builder.select(less, first, second)),
            I32,
        )

    return x(x, x), emit


@intrinsic
def packed_bytes(_: Any, integers: Any) -> Any:
    """The low byte of each lane, four to a lane."""
    words = type(integers)(types.int32, integers.count // 4)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        return _as(builder, builder.trunc(args[0], ir.VectorType(_I8, integers.count)), I32)

    return words(integers), emit
