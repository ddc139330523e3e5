"""The type that kernels have for an array: a pointer and a shape, with no reference count and no strides."""

import operator
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin, lower_getattr, models, register_model

from .._runtime import views
from .primitives import I64, lowers


class View(types.Type):
    def __init__(self, dtype: types.Type, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"{dtype}[{ndim}]")


@register_model(View)
class _ViewModel(models.PrimitiveModel):
    """Passed as one value: field by field, most of the IR would be packing."""

    def __init__(self, manager: Any, kind: View) -> None:
        data = manager.lookup(kind.dtype).get_data_type().as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([data, *[I64] * kind.ndim]))


class Fields(NamedTuple):
    data: ir.Value
    shape: list[ir.Value]

    def size(self, builder: ir.IRBuilder) -> ir.Value:
        return reduce(builder.mul, self.shape)


def fields_of(builder: ir.IRBuilder, kind: View, array: ir.Value) -> Fields:
    data, *shape = cgutils.unpack_tuple(builder, array, 1 + kind.ndim)
    return Fields(data, shape)


def new_view(context: Any, builder: ir.IRBuilder, kind: View, data: ir.Value, *lengths: ir.Value) -> ir.Value:
    data = builder.bitcast(data, context.get_value_type(kind).elements[0])
    return cgutils.pack_struct(builder, [data, *lengths])


def address(
    context: Any, builder: ir.IRBuilder, kind: Any, array: Any, index_type: Any, index: Any, count: int
) -> ir.Value:
    """A pointer to `count` elements, at one index for each axis or at a flat offset."""
    view = fields_of(builder, kind, array)
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    else:
        parts = zip([index], [index_type], strict=True)
    offset, *inner = (context.cast(builder, part, part_type, types.intp) for part, part_type in parts)
    for length, part in zip(view.shape[1:], inner, strict=False):
        offset = builder.add(builder.mul(offset, length), part)
        if context.enable_boundscheck and count:
            cgutils.do_boundscheck(context, builder, part, length)
    if context.enable_boundscheck and count:
        for reach in {0, count - 1}:
            cgutils.do_boundscheck(context, builder, builder.add(offset, I64(reach)), view.size(builder))
    return builder.gep(view.data, [offset], inbounds=bool(count))


def check_fits(context: Any, builder: ir.IRBuilder, count: ir.Value, array: Fields) -> None:
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, count, builder.add(array.size(builder), I64(1)))


def bytes_of(context: Any, builder: ir.IRBuilder, dtype: types.Type, count: ir.Value) -> ir.Value:
    return builder.mul(count, I64(context.get_abi_sizeof(context.get_data_type(dtype))))


# ---- What Python's syntax means for a view


@infer_getattr
class _Attributes(AttributeTemplate):
    key = View

    def resolve_shape(self, kind: View) -> types.Type:
        return types.UniTuple(types.intp, kind.ndim)

    def resolve_size(self, kind: View) -> types.Type:
        return types.intp


lower_getattr(View, "shape")(lambda _, b, kind, view: cgutils.pack_array(b, fields_of(b, kind, view).shape))
lower_getattr(View, "size")(lambda _, b, kind, view: fields_of(b, kind, view).size(b))


def _typed(function: Any, signature_for: Any) -> None:
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: tuple, keywords: dict) -> Any:
            return signature_for(*map(types.unliteral, args)) if isinstance(args[0], View) else None

    infer_global(function, types.Function(Template))


def _indexes(kind: View, index: types.Type) -> bool:
    return (len(index) if isinstance(index, types.BaseTuple) else 1) == kind.ndim


_typed(len, lambda kind: types.intp(kind))
_typed(operator.getitem, lambda kind, index: kind.dtype(kind, index) if _indexes(kind, index) else None)
_typed(
    operator.setitem,
    lambda kind, index, _: types.void(kind, index, kind.dtype) if _indexes(kind, index) else None,
)
lower_builtin(len, View)(lambda _, builder, signature, args: builder.extract_value(args[0], 1))


@lower_builtin(operator.is_, View, types.none)
def _is_absent(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
    return cgutils.is_null(builder, builder.extract_value(args[0], 0))


@lower_builtin(operator.getitem, View, types.Any)
def _get(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
    at = address(context, builder, signature.args[0], args[0], signature.args[1], args[1], 1)
    return context.unpack_value(builder, signature.return_type, at)


@lower_builtin(operator.setitem, View, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, args: tuple) -> None:
    at = address(context, builder, signature.args[0], args[0], signature.args[1], args[1], 1)
    context.pack_value(builder, signature.args[0].dtype, args[2], at)


# ---- Primitives


@lowers(views.part)
def _part(_: Any, array: Any, start: Any, length: Any) -> Any:
    kind = View(array.dtype, 1)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        whole = fields_of(builder, array, args[0])
        for edge in args[1], builder.add(args[1], args[2]):
            check_fits(context, builder, edge, whole)
        return new_view(context, builder, kind, builder.gep(whole.data, [args[1]]), args[2])

    return kind(array, types.intp, types.intp), emit


@lowers(views.row_of)
def _row_of(_: Any, array: Any, row: Any) -> Any:
    kind, pair = View(array.dtype, 1), types.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        start = address(
            context, builder, array, args[0], pair, cgutils.pack_array(builder, [args[1], I64(0)]), 1
        )
        return new_view(context, builder, kind, start, fields_of(builder, array, args[0]).shape[1])

    return kind(array, types.intp), emit


@lowers(views.reshaped)
def _reshaped(_: Any, array: Any, shape: Any) -> Any:
    kind = View(array.dtype, len(shape))

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        old, lengths = fields_of(builder, array, args[0]), cgutils.unpack_tuple(builder, args[1])
        check_fits(context, builder, reduce(builder.mul, lengths), old)
        return new_view(context, builder, kind, old.data, *lengths)

    return kind(array, types.UniTuple(types.intp, len(shape))), emit


@lowers(views.viewed_as)
def _viewed_as(_: Any, array: Any, number_class: Any) -> Any:
    kind = View(number_class.instance_type, 1)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        old = fields_of(builder, array, args[0])
        size = bytes_of(context, builder, array.dtype, old.size(builder))
        return new_view(context, builder, kind, old.data, builder.udiv(size, I64(kind.dtype.bitwidth // 8)))

    return kind(array, number_class), emit


@lowers(views.absent, prefer_literal=True)
def _absent(_: Any, example: Any, ndim: Any) -> Any:
    if not isinstance(ndim, types.IntegerLiteral):
        return None
    kind = View(types.unliteral(example), ndim.literal_value)
    return kind(example, ndim), lambda context, *_: context.get_constant_null(kind)


@lowers(views.copy)
def _copy(_: Any, source: Any, target: Any) -> Any:
    if source.dtype != target.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        old, new = fields_of(builder, source, args[0]), fields_of(builder, target, args[1])
        check_fits(context, builder, old.size(builder), new)
        cgutils.raw_memcpy(builder, new.data, old.data, old.size(builder), source.dtype.bitwidth // 8)

    return types.void(source, target), emit


@lowers(views.zeroed)
def _zeroed(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        view = fields_of(builder, array, args[0])
        cgutils.memset(builder, view.data, bytes_of(context, builder, array.dtype, view.size(builder)), 0)
        return args[0]

    return array(array), emit


@lowers(views.add_atomically)
def _add_atomically(_: Any, array: Any, place: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        builder.atomic_rmw(
            "add", address(context, builder, array, args[0], types.intp, args[1], 1), args[2], "seq_cst"
        )

    return types.void(array, types.intp, array.dtype), emit


@lowers(views.compare_and_swap)
def _compare_and_swap(_: Any, array: Any, place: Any, expected: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        at = address(context, builder, array, args[0], types.intp, args[1], 1)
        return builder.extract_value(builder.cmpxchg(at, args[2], args[3], "seq_cst"), 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), emit


@lowers(views.bit_width)
def _bit_width(_: Any, array: Any) -> Any:
    return types.intp(array), lambda *_: I64(array.dtype.bitwidth)


@lowers(views.on_stack, prefer_literal=True)
def _on_stack(_: Any, example: Any, length: Any) -> Any:
    if not isinstance(length, types.IntegerLiteral):
        return None
    kind = View(types.unliteral(example), 1)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(context.get_data_type(kind.dtype), size=length.literal_value)
        data.align = 32
        return new_view(context, builder, kind, data, I64(length.literal_value))

    return kind(example, length), emit
