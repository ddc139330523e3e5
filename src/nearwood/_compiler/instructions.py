"""Vector operations that LLVM does not find by itself. Each has a portable form."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .._runtime import lanes
from .lanes import Lanes, broadcast, joined, shuffle
from .primitives import I32, I64, call_llvm, lowers, target_has
from .views import address, fields_of


def _packing_orders(module: Any, count: int) -> Any:
    """For each mask of `count` bits, the order of eight 32-bit words that puts the set lanes first."""
    name, words = f"packing_orders_{count}", 8 // count
    if name not in module.globals:
        table = bytearray()
        for mask in range(1 << count):
            table += bytes(word for word in range(8) if mask >> (word // words) & 1).ljust(8, b"\0")
        cgutils.global_constant(module, name, cgutils.make_bytearray(table))
    return module.globals[name]


@lowers(lanes.append)
def _append(_: Any, array: Any, size: Any, vector: Any, chosen: Any) -> Any:
    if array.dtype != vector.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        end, step = args[1], 256 // vector.dtype.bitwidth if target_has(context, "avx2") else 1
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


@lowers(lanes.assume)
def _assume(_: Any, fact: Any) -> Any:

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        if context.enable_boundscheck:
            with cgutils.if_unlikely(builder, builder.not_(args[0])):
                context.call_conv.return_user_exc(builder, AssertionError, ("a kernel assumed wrongly",))
        call_llvm(builder, "llvm.assume", ir.VoidType(), args[0])

    return types.void(types.boolean), emit


@lowers(lanes.either)
def _either(_: Any, condition: Any, x: Any, y: Any) -> Any:
    kind = types.unliteral(x)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(types.boolean, kind, kind), emit


@lowers(lanes.sorted_lanes)
def _sorted_lanes(_: Any, vector: Any) -> Any:
    """A bitonic network. Rank r lives in register r % 4, so the commonest exchanges are between registers."""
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


@lowers(lanes.square_root)
def _square_root(_: Any, x: Any) -> Any:
    return x(x), lambda ctx, b, sig, args: call_llvm(b, f"llvm.sqrt.{_suffix(x)}", args[0].type, *args)


@lowers(lanes.multiply_add)
def _multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    return x(x, x, x), lambda ctx, b, sig, args: call_llvm(
        b, f"llvm.fmuladd.{_suffix(x)}", args[0].type, *args
    )


@lowers(lanes.load_up_to, prefer_literal=True)
def _load_up_to(_: Any, array: Any, start: Any, count: Any) -> Any:
    vector = Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        kind = context.get_value_type(vector)
        at = address(context, builder, array, args[0], types.intp, args[1], 1)
        left = builder.sub(fields_of(builder, array, args[0]).size(builder), args[1])
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed(">=", left, I64(vector.count)), likely=True) as (
            whole,
            partial,
        ):
            with whole:
                builder.store(builder.load(builder.bitcast(at, kind.as_pointer()), align=1), result)
            with partial:
                places = ir.VectorType(I32, vector.count)(list(range(vector.count)))
                mask = builder.icmp_signed(
                    "<", places, broadcast(builder, builder.trunc(left, I32), vector.count)
                )
                name = f"llvm.masked.load.{_suffix(vector)}.p0"
                builder.store(call_llvm(builder, name, kind, at, I32(1), mask, kind(None)), result)
        return builder.load(result)

    return vector(array, types.intp, count), emit


@lowers(lanes.store_transposed)
def _store_transposed(_: Any, array: Any, start: Any, stride: Any, vectors: Any) -> Any:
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
