"""Vector operations that LLVM does not find by itself. Each has a portable form."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from .intrinsics import intrinsic
from .lanes import I32, I64, Lanes, broadcast, call_llvm, joined, shuffle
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
        ranks = joined(builder, registers)
        return shuffle(builder, ranks, ranks, (rank % 4 * width + rank // 4 for rank in range(vector.count)))

    return vector(vector), emit


def _suffix(kind: Any) -> str:
    """How LLVM's overloaded intrinsics spell a float or a vector of floats."""
    return f"v{kind.count}f{kind.dtype.bitwidth}" if isinstance(kind, Lanes) else f"f{kind.bitwidth}"


@intrinsic
def square_root(_: Any, x: Any) -> Any:
    return x(x), lambda ctx, b, sig, args: call_llvm(b, f"llvm.sqrt.{_suffix(x)}", args[0].type, *args)


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once or twice as suits the CPU. Never for keys."""
    return x(x, x, x), lambda ctx, b, sig, args: call_llvm(
        b, f"llvm.fmuladd.{_suffix(x)}", args[0].type, *args
    )


@intrinsic(prefer_literal=True)
def load_up_to(_: Any, array: Any, start: Any, count: Any) -> Any:
    """`count` floats from `start`, with zeros past the end of the array."""
    vector = Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        kind = context.get_value_type(vector)
        at = address(context, builder, array, args[0], types.intp, args[1], 1)
        left = builder.sub(context.make_array(array)(context, builder, args[0]).nitems, args[1])
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed(">=", left, I64(vector.count)), likely=True) as (
            whole,
            partial,
        ):
            with whole:
                builder.store(builder.load(builder.bitcast(at, kind.as_pointer()), align=1), result)
            with partial:
                lanes = ir.VectorType(I32, vector.count)(list(range(vector.count)))
                mask = builder.icmp_signed(
                    "<", lanes, broadcast(builder, builder.trunc(left, I32), vector.count)
                )
                name = f"llvm.masked.load.{_suffix(vector)}.p0"
                builder.store(call_llvm(builder, name, kind, at, I32(1), mask, kind(None)), result)
        return builder.load(result)

    return vector(array, types.intp, count), emit


@intrinsic
def store_transposed(_: Any, array: Any, start: Any, stride: Any, vectors: Any) -> Any:
    """From a square of vectors, store all their lanes j together at `start + j * stride`."""
    size = len(vectors)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        rows = cgutils.unpack_tuple(builder, args[3])
        for step in (1 << bit for bit in range(size.bit_length() - 1)):
            for upper in (row for row in range(size) if not row & step):
                pair = rows[upper], rows[upper + step]
                order = [size + lane - step if lane & step else lane for lane in range(size)]
                rows[upper] = shuffle(builder, *pair, order)
                rows[upper + step] = shuffle(builder, *pair, (lane + step for lane in order))
        for lane, row in enumerate(rows):
            offset = builder.add(args[1], builder.mul(args[2], I64(lane)))
            at = address(context, builder, array, args[0], types.intp, offset, size)
            builder.store(row, builder.bitcast(at, row.type.as_pointer()), align=1)

    return types.void(array, types.intp, types.intp, vectors), emit
