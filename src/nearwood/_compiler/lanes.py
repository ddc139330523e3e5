"""The vector type, its operators and the primitives of `_runtime/lanes.py` that LLVM has ready."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from .._runtime import lanes
from .primitives import I32, I64, call_llvm, lowers
from .views import address


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


# ---- Building blocks for the intrinsics here and in the sibling modules


def shuffle(builder: Any, x: Any, y: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(I32, len(order)), order))


def joined(builder: Any, vectors: list) -> Any:
    """A power of two of equal vectors, end to end."""
    while len(vectors) > 1:
        order = range(2 * vectors[0].type.count)
        vectors = [shuffle(builder, x, y, order) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, count), None), scalar, I32(0))
    return shuffle(builder, first, first, [0] * count)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    return broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.count)


def _vector_among(*kinds: Any) -> Lanes | None:
    """The one vector type among these, if all the others are numbers."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, Lanes) else None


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


def _magnitude(builder: Any, dtype: Any, x: Any) -> Any:
    if isinstance(dtype, types.Float):
        return call_llvm(builder, f"llvm.fabs.v{x.type.count}f{dtype.bitwidth}", x.type, x)
    return _greatest(builder, dtype, x, builder.sub(x.type(None), x)) if dtype.signed else x


# ---- Operators


def _define(function: Any, emit: Callable[..., Any], arity: int = 2, gives_mask: bool = False) -> None:
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: tuple, keywords: dict) -> Any:
            vector = _vector_among(*args)
            if vector is None or len(args) != arity:
                return None
            return (Lanes(types.boolean, vector.count) if gives_mask else vector)(*map(types.unliteral, args))

    def lower(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        vector = _vector_among(*signature.args)
        assert vector is not None
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, vector.dtype, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    infer_global(function, types.Function(Template))
    lower_builtin(function, *[Lanes] * arity)(lower)
    if arity == 2:
        for scalar in (types.Number, types.Boolean):
            lower_builtin(function, Lanes, scalar)(lower)
            lower_builtin(function, scalar, Lanes)(lower)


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
_define(operator.neg, _instruction("fneg", ""), arity=1)
_define(operator.invert, lambda b, t, x: b.xor(x, x.type([-1] * x.type.count)), arity=1)
_define(abs, _magnitude, arity=1)
# As in Python, these give the first argument unless the second is strictly better.
_define(min, _least)
_define(max, _greatest)


@lowers(lanes.select)
def _select(_: Any, mask: Any, x: Any, y: Any) -> Any:
    vector = _vector_among(x, y)
    if vector is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        x_lanes, y_lanes = (_as_vector(context, builder, args[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(args[0], x_lanes, y_lanes)

    return vector(mask, x, y), emit


# ---- Making vectors, and memory


@lowers(lanes.splat, prefer_literal=True)
def _splat(_: Any, number: Any, count: Any) -> Any:
    vector = Lanes(types.unliteral(number), count.literal_value)
    return vector(vector.dtype, count), lambda context, b, signature, args: broadcast(
        b, args[0], vector.count
    )


@lowers(lanes.like)
def _like(_: Any, example: Any, number: Any) -> Any:
    return example(example, example.dtype), lambda context, b, sig, args: broadcast(b, args[1], example.count)


@lowers(lanes.positions)
def _positions(_: Any, example: Any) -> Any:
    vector = Lanes(types.int32, example.count)
    return vector(example), lambda context, *_: context.get_value_type(vector)(list(range(vector.count)))


@lowers(lanes.load, prefer_literal=True)
def _load(_: Any, array: Any, index: Any, count: Any) -> Any:
    vector = Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        at = address(context, builder, array, args[0], index, args[1], vector.count)
        return builder.load(builder.bitcast(at, context.get_value_type(vector).as_pointer()), align=1)

    return vector(array, index, count), emit


@lowers(lanes.store)
def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    if array.dtype != vector.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        at = address(context, builder, array, args[0], index, args[1], vector.count)
        builder.store(args[2], builder.bitcast(at, args[2].type.as_pointer()), align=1)

    return types.void(array, index, vector), emit


@lowers(lanes.gather)
def _gather(_: Any, array: Any, rows: Any, column: Any) -> Any:
    """By single loads. Gather instructions are no faster."""
    vector, pair = Lanes(array.dtype, rows.count), types.Tuple((rows.dtype, types.intp))

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        result = context.get_value_type(vector)(None)
        for i in map(I32, range(rows.count)):
            index = context.make_tuple(builder, pair, (builder.extract_element(args[1], i), args[2]))
            element = builder.load(address(context, builder, array, args[0], pair, index, 1))
            result = builder.insert_element(result, element, i)
        return result

    return vector(array, rows, types.intp), emit


@lowers(lanes.prefetch)
def _prefetch(_: Any, array: Any, index: Any) -> Any:

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        at = builder.bitcast(address(context, builder, array, args[0], index, args[1], 0), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), at, I32(0), I32(3), I32(1))

    return types.void(array, index), emit


# ---- Changing the element type


def _with_dtype(value: Any, dtype: Any) -> Any:
    return Lanes(dtype, value.count) if isinstance(value, Lanes) else dtype


@lowers(lanes.convert)
def _convert(_: Any, vector: Any, number_class: Any) -> Any:
    source, target = vector.dtype, number_class.instance_type
    result = Lanes(target, vector.count)
    wider = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        name = ("fpext" if wider else "fptrunc") if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp" if source.signed else "uitofp"
    else:
        name = ("sext" if source.signed else "zext") if wider else "trunc"

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        return getattr(builder, name)(args[0], context.get_value_type(result))  # no change is a no-op

    return result(vector, number_class), emit


@lowers(lanes.reinterpret)
def _reinterpret(_: Any, value: Any, number_class: Any) -> Any:
    result = _with_dtype(value, getattr(number_class, "instance_type", number_class))
    return result(value, number_class), lambda ctx, b, sig, args: b.bitcast(
        args[0], ctx.get_value_type(result)
    )


@lowers(lanes.infinity)
def _infinity(_: Any, example: Any) -> Any:
    dtype = types.unliteral(getattr(example, "dtype", example))
    value = float("inf") if isinstance(dtype, types.Float) else dtype.maxval
    return dtype(example), lambda context, *_: context.get_constant(dtype, value)


# ---- Across lanes


@lowers(lanes.lane)
def _lane(_: Any, vector: Any, position: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda context, b, signature, args: b.extract_element(*args)


@lowers(lanes.last)
def _last(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda ctx, b, sig, args: b.extract_element(args[0], I32(vector.count - 1))


@lowers(lanes.first, prefer_literal=True)
def _first(_: Any, vector: Any, count: Any) -> Any:
    result = Lanes(vector.dtype, count.literal_value)
    return result(vector, count), lambda ctx, b, sig, args: shuffle(b, args[0], args[0], range(result.count))


@lowers(lanes.swap_pairs)
def _swap_pairs(_: Any, vector: Any) -> Any:
    order = [position ^ 1 for position in range(vector.count)]
    return vector(vector), lambda context, b, signature, args: shuffle(b, args[0], args[0], order)


@lowers(lanes.running_sum)
def _running_sum(_: Any, vector: Any) -> Any:

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        x, count = args[0], vector.count
        for step in (1 << bit for bit in range(count.bit_length() - 1)):
            x = builder.add(x, shuffle(builder, x.type(None), x, range(count - step, 2 * count - step)))
        return x

    return vector(vector), emit


@lowers(lanes.shift_in)
def _shift_in(_: Any, vector: Any, number: Any) -> Any:

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        count = vector.count
        return shuffle(
            builder, args[0], broadcast(builder, args[1], count), [2 * count - 1, *range(count - 1)]
        )

    return vector(vector, vector.dtype), emit


def _reduction(primitive: Callable[..., Any], combine: Callable[..., Any]) -> None:
    @lowers(primitive)
    def across(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
            x, half = args[0], vector.count // 2
            while half:
                halves = (shuffle(builder, x, x, range(start, start + half)) for start in (0, half))
                x, half = combine(builder, vector.dtype, *halves), half // 2
            return builder.extract_element(x, I32(0))

        return vector.dtype(vector), emit


_reduction(lanes.smallest, _least)
_reduction(lanes.largest, _greatest)
_reduction(lanes.lane_sum, _instruction("fadd", "add"))


@lowers(lanes.bits)
def _bits(_: Any, mask: Any) -> Any:
    return types.int64(mask), lambda ctx, b, sig, args: b.zext(
        b.bitcast(args[0], ir.IntType(mask.count)), I64
    )


@lowers(lanes.count_bits)
def _count_bits(_: Any, integer: Any) -> Any:
    if isinstance(integer, Lanes):
        name = f"llvm.ctpop.v{integer.count}i{integer.dtype.bitwidth}"
        return integer(integer), lambda context, b, signature, args: call_llvm(b, name, args[0].type, *args)
    return types.int64(types.int64), lambda context, b, signature, args: b.ctpop(args[0])


@lowers(lanes.lowest_bit)
def _lowest_bit(_: Any, integer: Any) -> Any:
    return types.int64(types.int64), lambda context, b, signature, args: b.cttz(args[0], cgutils.true_bit)
