"""Vector operations that LLVM does not find by itself. Each has a portable form."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from .lanes import I32, I64, call_llvm, shuffle
from .views import address


@cache
def cpu_has(feature: str) -> bool:
    """Whether the CPU that code is compiled for has this feature, by its LLVM name."""
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def _packing_orders(module: Any, lanes: int) -> Any:
    """For each mask of `lanes` bits, the order of eight 32-bit words that puts the set lanes first."""
    name, words = f"packing_orders_{lanes}", 8 // lanes
    if name not in module.globals:
        table = bytearray()
        for mask in range(1 << lanes):
            table += bytes(word for word in range(8) if mask >> (word // words) & 1).ljust(8, b"\0")
        cgutils.global_constant(module, name, cgutils.make_bytearray(table))
    return module.globals[name]


@intrinsic
def append(_: Any, array: Any, size: Any, vector: Any, chosen: Any) -> Any:
    """Write the lanes whose bit is set in `chosen` after the first `size` elements; give the new size.

    There must be room for a whole vector, since what follows the chosen lanes is overwritten.
    """
    if array.dtype != vector.dtype:
        return None
    step = 256 // vector.dtype.bitwidth if cpu_has("avx2") else 1

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        end = args[1]
        for start in range(0, vector.count, step):
            piece = shuffle(builder, args[2], args[2], range(start, start + step))
            mask = builder.and_(builder.lshr(args[3], I64(start)), I64((1 << step) - 1))
            if step > 1:
                words = ir.VectorType(I32, 8)
                table = _packing_orders(builder.module, step)
                table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
                order = builder.zext(builder.load(builder.gep(table, [mask]), align=1), words)
                piece = call_llvm(builder, "llvm.x86.avx2.permd", words, builder.bitcast(piece, words), order)
            at = address(context, builder, array, args[0], types.intp, end, step)
            builder.store(piece, builder.bitcast(at, piece.type.as_pointer()), align=1)
            end = builder.add(end, builder.ctpop(mask))
        return end

    return types.intp(array, types.intp, vector, types.int64), emit
