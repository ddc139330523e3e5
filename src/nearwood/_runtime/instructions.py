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


@intrinsic
def assume(_: Any, fact: Any) -> Any:
    """Let the compiler rely on a fact, such as a length. With bounds checks on, check it."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        if context.enable_boundscheck:
            with cgutils.if_unlikely(builder, builder.not_(args[0])):
                context.call_conv.return_user_exc(builder, AssertionError, ("a kernel assumed wrongly",))
        call_llvm(builder, "llvm.assume", ir.VoidType(), args[0])

    return types.void(types.boolean), emit


@intrinsic
def either(_: Any, condition: Any, x: Any, y: Any) -> Any:
    """`x if condition else y` with no branch, for a condition that the CPU cannot predict."""
    kind = types.unliteral(x)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(types.boolean, kind, kind), emit


@intrinsic
def sorted_lanes(_: Any, vector: Any) -> Any:
    """Unsigned lanes in ascending order, by a bitonic network.

    Rank r lives in register r % 4, so the commonest exchanges are between whole registers.
    """
    width = vector.count // 4

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        registers = [
            shuffle(builder, args[0], args[0], range(at * width, (at + 1) * width)) for at in range(4)
        ]
        for level in range(vector.count.bit_length() - 1):
            for flip in [(2 << level) - 1, *(1 << bit for bit in reversed(range(level)))]:
                decider, exchanged = 1 << flip.bit_length() - 1, []  # a rank with this bit takes the greater
                for at, own in enumerate(registers):
                    other = registers[at ^ flip & 3]
                    other = shuffle(builder, other, other, (lane ^ flip >> 2 for lane in range(width)))
                    less = builder.icmp_unsigned("<", own, other)
                    low, high = builder.select(less, own, other), builder.select(less, other, own)
                    order = (lane + width * bool((4 * lane + at) & decider) for lane in range(width))
                    exchanged.append(shuffle(builder, low, high, order))
                registers = exchanged
        halves = [shuffle(builder, *registers[at : at + 2], range(2 * width)) for at in (0, 2)]
        return shuffle(builder, *halves, (rank % 4 * width + rank // 4 for rank in range(vector.count)))

    return vector(vector), emit
