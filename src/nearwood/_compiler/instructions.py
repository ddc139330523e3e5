"""Vector operations that LLVM does not find by itself. Each has a portable form."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .._runtime import cpu, lanes
from .lanes import Lanes, broadcast, joined, lanes_at, shuffle, suffix_of
from .primitives import I8, I32, I64, Builder, Constant, Integer, Value, call_llvm, lowers
from .views import Array


def _target_has(context: Any, feature: str) -> bool:
    """In a user's own compiled code, Numba's settings may also rule a feature out."""
    return cpu.LEVEL.has(feature) and (
        bool(cpu.COMPILING) or f"+{feature}" in context.codegen().magic_tuple()[2].split(",")
    )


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
def _append(builder: Builder, array: Array, end: Integer, vector: Value, chosen: Integer) -> Value:
    assert array.dtype == vector.kind.dtype
    step = 256 // array.dtype.bitwidth if _target_has(builder.context, "avx2") else 1
    for start in range(0, vector.kind.count, step):
        piece = lanes_at(builder, vector.code, range(start, start + step))
        mask = builder.and_(builder.lshr(chosen, I64(start)), I64((1 << step) - 1))
        if step > 1:
            words = ir.VectorType(I32, 8)
            table = builder.bitcast(_packing_orders(builder.module, step), ir.VectorType(I8, 8).as_pointer())
            order = builder.zext(builder.load(builder.gep(table, [mask]), align=1), words)
            piece = call_llvm(builder, "llvm.x86.avx2.permd", words, builder.bitcast(piece, words), order)
        builder.store_unaligned(piece, array.address(end, count=step))
        end = builder.add(end, builder.ctpop(mask))
    return Value(types.intp, end)


@lowers(lanes.assume)
def _assume(builder: Builder, fact: Value) -> None:
    holds = builder.cast(fact, types.boolean)
    if builder.context.enable_boundscheck:
        with cgutils.if_unlikely(builder, builder.not_(holds)):
            builder.context.call_conv.return_user_exc(builder, AssertionError, ("a kernel assumed wrongly",))
    call_llvm(builder, "llvm.assume", ir.VoidType(), holds)


@lowers(lanes.either)
def _either(builder: Builder, condition: Value, x: Value, y: Value) -> Value:
    choice = builder.select(builder.cast(condition, types.boolean), x.code, builder.cast(y, x.kind))
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return Value(x.kind, choice)


@lowers(lanes.sorted_lanes)
def _sorted_lanes(builder: Builder, vector: Value) -> Value:
    """A bitonic network. Rank r lives in register r % 4, so the commonest exchanges are between registers."""
    count, width = vector.kind.count, vector.kind.count // 4
    registers = [lanes_at(builder, vector.code, range(at * width, (at + 1) * width)) for at in range(4)]
    for level in range(count.bit_length() - 1):
        for flip in [(2 << level) - 1, *(1 << bit for bit in reversed(range(level)))]:
            decider, exchanged = 1 << flip.bit_length() - 1, []  # a rank with this bit takes the greater
            for at, own in enumerate(registers):
                partners = (lane ^ flip >> 2 for lane in range(width))
                other = lanes_at(builder, registers[at ^ flip & 3], partners)
                less = builder.icmp_unsigned("<", own, other)
                low, high = builder.select(less, own, other), builder.select(less, other, own)
                order = (lane + width * bool((4 * lane + at) & decider) for lane in range(width))
                exchanged.append(shuffle(builder, low, high, order))
            registers = exchanged
    places = (rank % 4 * width + rank // 4 for rank in range(count))
    return Value(vector.kind, lanes_at(builder, joined(builder, registers), places))


@lowers(lanes.load_up_to)
def _load_up_to(builder: Builder, array: Array, start: Integer, count: Constant) -> Value:
    kind, at, left = Lanes(array.dtype, count), array.address(start), builder.sub(array.size(), start)
    zeros = builder.context.get_constant_null(kind)
    result = cgutils.alloca_once(builder, zeros.type)
    with builder.if_else(builder.icmp_signed(">=", left, I64(count)), likely=True) as (whole, partial):
        with whole:
            builder.store(builder.load_unaligned(at, kind).code, result)
        with partial:
            places = ir.VectorType(I32, count)(list(range(count)))
            mask = builder.icmp_signed("<", places, broadcast(builder, builder.trunc(left, I32), count))
            name = f"llvm.masked.load.{suffix_of(kind)}.p0"
            builder.store(call_llvm(builder, name, zeros.type, at, I32(1), mask, zeros), result)
    return Value(kind, builder.load(result))


@lowers(lanes.store_transposed)
def _store_transposed(builder: Builder, array: Array, start: Integer, stride: Integer, square: Value) -> None:
    rows, size = cgutils.unpack_tuple(builder, square.code), len(square.kind)
    for step in (1 << bit for bit in range(size.bit_length() - 1)):
        for upper in (row for row in range(size) if not row & step):
            pair = rows[upper], rows[upper + step]
            order = [size + lane - step if lane & step else lane for lane in range(size)]
            rows[upper] = shuffle(builder, *pair, order)
            rows[upper + step] = shuffle(builder, *pair, (lane + step for lane in order))
    for lane, row in enumerate(rows):
        offset = builder.add(start, builder.mul(stride, I64(lane)))
        builder.store_unaligned(row, array.address(offset, count=size))
