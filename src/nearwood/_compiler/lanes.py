"""The vector type, its operators and the primitives of `_runtime/lanes.py` that LLVM has ready."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .._runtime import lanes
from .primitives import I32, I64, Builder, Constant, Integer, Integers, NumberType, Value, call_llvm, lowers
from .views import Array


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


# ---- Building blocks for the definitions here and in the sibling modules


def shuffle(builder: Any, x: Any, y: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(I32, len(order)), order))


def lanes_at(builder: Any, vector: Any, order: Any) -> Any:
    return shuffle(builder, vector, vector, order)


def joined(builder: Any, vectors: list) -> Any:
    """A power of two of equal vectors, end to end."""
    while len(vectors) > 1:
        order = range(2 * vectors[0].type.count)
        vectors = [shuffle(builder, x, y, order) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, count), None), scalar, I32(0))
    return lanes_at(builder, first, [0] * count)


def suffix_of(kind: Any) -> str:
    """How LLVM's overloaded intrinsics spell a number or a vector."""
    if isinstance(kind, Lanes):
        return f"v{kind.count}{suffix_of(kind.dtype)}"
    return f"{'f' if isinstance(kind, types.Float) else 'i'}{kind.bitwidth}"


def overloaded(builder: Builder, intrinsic: str, first: Value, *others: Value) -> Value:
    """An intrinsic whose arguments and result all have the type of the first."""
    name, args = f"llvm.{intrinsic}.{suffix_of(first.kind)}", (builder.cast(x, first.kind) for x in others)
    return Value(first.kind, call_llvm(builder, name, first.code.type, first.code, *args))


def _as_vectors(builder: Builder, *values: Value) -> tuple[Lanes, list[ir.Value]]:
    """The one vector type among these, and each as such a vector. All the others must be numbers."""
    (kind,) = {value.kind for value in values if isinstance(value.kind, Lanes)}
    return kind, [
        value.code if value.kind == kind else broadcast(builder, builder.cast(value, kind.dtype), kind.count)
        for value in values
    ]


def _compare(builder: Any, dtype: Any, symbol: str, x: Any, y: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, x, y)
    return (builder.icmp_signed if getattr(dtype, "signed", False) else builder.icmp_unsigned)(symbol, x, y)


def _least(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
    return builder.select(_compare(builder, dtype, "<", y, x), y, x)


def _greatest(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
    return builder.select(_compare(builder, dtype, "<", x, y), y, x)


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, *args: Any) -> Any:
        return getattr(builder, for_floats if isinstance(dtype, types.Float) else for_integers)(*args)

    return emit


# ---- Operators

_SCALARS = types.Number, types.Boolean
_OPERANDS = (Lanes, Lanes), *product([Lanes], _SCALARS), *product(_SCALARS, [Lanes])


def _define(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    @lowers(function, *_OPERANDS)
    def operate(builder: Builder, x: Value, y: Value) -> Value:
        kind, operands = _as_vectors(builder, x, y)
        result = Lanes(types.boolean, kind.count) if gives_mask else kind
        return Value(result, emit(builder, kind.dtype, *operands))


for _name, _for_floats, _for_integers in (
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "ashr"),
):
    for _spelling in (f"__{_name}__", f"__i{_name}__"):
        _define(getattr(operator, _spelling), _instruction(_for_floats, _for_integers))
for _name, _symbol in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="), ("ne", "!=")):
    _define(getattr(operator, _name), lambda b, t, x, y, s=_symbol: _compare(b, t, s, x, y), gives_mask=True)
# As in Python, these give the first argument unless the second is strictly better.
_define(min, _least)
_define(max, _greatest)


@lowers(operator.neg, (Lanes,))
def _negated(builder: Builder, x: Value) -> Value:
    return Value(x.kind, builder.fneg(x.code))


@lowers(operator.invert, (Lanes,))
def _inverted(builder: Builder, x: Value) -> Value:
    return Value(x.kind, builder.xor(x.code, x.code.type([-1] * x.kind.count)))


@lowers(abs, (Lanes,))
def _magnitude(builder: Builder, x: Value) -> Value:
    if isinstance(x.kind.dtype, types.Float):
        return overloaded(builder, "fabs", x)
    negated = builder.sub(x.code.type(None), x.code)
    return Value(x.kind, _greatest(builder, x.kind.dtype, x.code, negated)) if x.kind.dtype.signed else x


@lowers(lanes.select)
def _select(builder: Builder, mask: Value, x: Value, y: Value) -> Value:
    kind, choices = _as_vectors(builder, x, y)
    return Value(kind, builder.select(mask.code, *choices))


@lowers(lanes.square_root)
def _square_root(builder: Builder, x: Value) -> Value:
    return overloaded(builder, "sqrt", x)


@lowers(lanes.multiply_add)
def _multiply_add(builder: Builder, x: Value, y: Value, z: Value) -> Value:
    return overloaded(builder, "fmuladd", x, y, z)


# ---- Making vectors, and memory


@lowers(lanes.splat)
def _splat(builder: Builder, number: Value, count: Constant) -> Value:
    return Value(Lanes(number.kind, count), broadcast(builder, number.code, count))


@lowers(lanes.like)
def _like(builder: Builder, example: Value, number: Value) -> Value:
    kind, (_, vector) = _as_vectors(builder, example, number)
    return Value(kind, vector)


@lowers(lanes.positions)
def _positions(builder: Builder, example: Value) -> Value:
    count = example.kind.count
    return Value(Lanes(types.int32, count), ir.VectorType(I32, count)(list(range(count))))


@lowers(lanes.load)
def _load(builder: Builder, array: Array, place: Integers, count: Constant) -> Value:
    return builder.load_unaligned(array.address(*place, count=count), Lanes(array.dtype, count))


@lowers(lanes.store)
def _store(builder: Builder, array: Array, place: Integers, vector: Value) -> None:
    assert array.dtype == vector.kind.dtype
    builder.store_unaligned(vector.code, array.address(*place, count=vector.kind.count))


@lowers(lanes.gather)
def _gather(builder: Builder, array: Array, rows: Value, column: Integer) -> Value:
    """By single loads. Gather instructions are no faster."""
    kind = Lanes(array.dtype, rows.kind.count)
    result = builder.context.get_constant_null(kind)
    for lane in map(I32, range(kind.count)):
        row = builder.cast(Value(rows.kind.dtype, builder.extract_element(rows.code, lane)), types.intp)
        result = builder.insert_element(result, builder.load(array.address(row, column)), lane)
    return Value(kind, result)


@lowers(lanes.prefetch)
def _prefetch(builder: Builder, array: Array, place: Integers) -> None:
    at = builder.bitcast(array.address(*place, count=0), cgutils.voidptr_t)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), at, I32(0), I32(3), I32(1))


# ---- Changing the element type


@lowers(lanes.convert)
def _convert(builder: Builder, vector: Value, target: NumberType) -> Value:
    source, kind = vector.kind.dtype, Lanes(target, vector.kind.count)
    wider = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        name = ("fpext" if wider else "fptrunc") if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp" if source.signed else "uitofp"
    else:
        name = ("sext" if source.signed else "zext") if wider else "trunc"
    instruction = getattr(builder, name)  # no change is a no-op
    return Value(kind, instruction(vector.code, builder.context.get_value_type(kind)))


@lowers(lanes.reinterpret)
def _reinterpret(builder: Builder, value: Value, dtype: NumberType) -> Value:
    kind = Lanes(dtype, value.kind.count) if isinstance(value.kind, Lanes) else dtype
    return Value(kind, builder.bitcast(value.code, builder.context.get_value_type(kind)))


@lowers(lanes.infinity)
def _infinity(builder: Builder, example: Value) -> Value:
    dtype = getattr(example.kind, "dtype", example.kind)
    greatest = float("inf") if isinstance(dtype, types.Float) else dtype.maxval
    return Value(dtype, builder.context.get_constant(dtype, greatest))


# ---- Across lanes


@lowers(lanes.lane)
def _lane(builder: Builder, vector: Value, position: Integer) -> Value:
    return Value(vector.kind.dtype, builder.extract_element(vector.code, position))


@lowers(lanes.last)
def _last(builder: Builder, vector: Value) -> Value:
    return Value(vector.kind.dtype, builder.extract_element(vector.code, I32(vector.kind.count - 1)))


@lowers(lanes.first)
def _first(builder: Builder, vector: Value, count: Constant) -> Value:
    return Value(Lanes(vector.kind.dtype, count), lanes_at(builder, vector.code, range(count)))


@lowers(lanes.swap_pairs)
def _swap_pairs(builder: Builder, vector: Value) -> Value:
    return Value(vector.kind, lanes_at(builder, vector.code, (lane ^ 1 for lane in range(vector.kind.count))))


@lowers(lanes.running_sum)
def _running_sum(builder: Builder, vector: Value) -> Value:
    x, count = vector.code, vector.kind.count
    for step in (1 << bit for bit in range(count.bit_length() - 1)):
        x = builder.add(x, shuffle(builder, x.type(None), x, range(count - step, 2 * count - step)))
    return Value(vector.kind, x)


@lowers(lanes.shift_in)
def _shift_in(builder: Builder, vector: Value, number: Value) -> Value:
    kind, both = _as_vectors(builder, vector, number)
    return Value(kind, shuffle(builder, both[0], both[1], [2 * kind.count - 1, *range(kind.count - 1)]))


def _reduction(primitive: Callable[..., Any], combine: Callable[..., Any]) -> None:
    @lowers(primitive)
    def across(builder: Builder, vector: Value) -> Value:
        x, half = vector.code, vector.kind.count // 2
        while half:
            halves = (lanes_at(builder, x, range(start, start + half)) for start in (0, half))
            x, half = combine(builder, vector.kind.dtype, *halves), half // 2
        return Value(vector.kind.dtype, builder.extract_element(x, I32(0)))


_reduction(lanes.smallest, _least)
_reduction(lanes.largest, _greatest)
_reduction(lanes.lane_sum, _instruction("fadd", "add"))


@lowers(lanes.bits)
def _bits(builder: Builder, mask: Value) -> Value:
    return Value(types.int64, builder.zext(builder.bitcast(mask.code, ir.IntType(mask.kind.count)), I64))


@lowers(lanes.count_bits)
def _count_bits(builder: Builder, integer: Value) -> Value:
    if isinstance(integer.kind, Lanes):
        return overloaded(builder, "ctpop", integer)
    return Value(types.int64, builder.ctpop(builder.cast(integer, types.int64)))


@lowers(lanes.lowest_bit)
def _lowest_bit(builder: Builder, integer: Integer) -> Value:
    return Value(types.int64, builder.cttz(integer, cgutils.true_bit))
