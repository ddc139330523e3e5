"""The type that kernels have for an array: a pointer and a shape, with no reference count and no strides."""

import operator
from functools import reduce
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, lower_getattr, models, register_model

from .._runtime import views
from .primitives import I64, Builder, Constant, Integer, Integers, NumberType, Value, lowers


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


class _Fields:
    def __init__(self, builder: Builder, view: Value) -> None:
        self.builder, self.view, self.dtype = builder, view, view.kind.dtype
        self.data, *self.shape = cgutils.unpack_tuple(builder, view.code, 1 + view.kind.ndim)

    def size(self) -> ir.Value:
        return reduce(self.builder.mul, self.shape)

    def nbytes(self) -> ir.Value:
        return bytes_of(self.builder, self.dtype, self.size())

    def _check(self, index: ir.Value, length: ir.Value) -> None:
        if self.builder.context.enable_boundscheck:
            cgutils.do_boundscheck(self.builder.context, self.builder, index, length)

    def check_fits(self, count: ir.Value) -> None:
        self._check(count, self.builder.add(self.size(), I64(1)))

    def address(self, offset: ir.Value, *inner: ir.Value, count: int = 1) -> ir.Value:
        """A pointer to `count` elements, at one index for each axis or at a flat offset."""
        builder = self.builder
        for length, index in zip(self.shape[1:], inner, strict=False):
            offset = builder.add(builder.mul(offset, length), index)
            if count:
                self._check(index, length)
        if builder.context.enable_boundscheck and count:
            for reach in {0, count - 1}:
                self._check(builder.add(offset, I64(reach)), self.size())
        return builder.gep(self.data, [offset], inbounds=bool(count))


Array = Annotated[_Fields, _Fields]  #: the form in which a definition takes a view


def new_view(builder: Builder, dtype: types.Type, data: ir.Value, *lengths: ir.Value) -> Value:
    kind = View(dtype, len(lengths))
    data = builder.bitcast(data, builder.context.get_value_type(kind).elements[0])
    return Value(kind, cgutils.pack_struct(builder, [data, *lengths]))


def bytes_of(builder: Builder, dtype: types.Type, count: ir.Value) -> ir.Value:
    return builder.mul(count, I64(builder.context.get_abi_sizeof(builder.context.get_data_type(dtype))))


# ---- What Python's syntax means for a view


@infer_getattr
class _Attributes(AttributeTemplate):
    key = View

    def resolve_shape(self, kind: View) -> types.Type:
        return types.UniTuple(types.intp, kind.ndim)

    def resolve_size(self, kind: View) -> types.Type:
        return types.intp

    resolve_itemsize = resolve_size


lower_getattr(View, "shape")(lambda _, b, *view: cgutils.pack_array(b, _Fields(b, Value(*view)).shape))
lower_getattr(View, "size")(lambda _, b, *view: _Fields(b, Value(*view)).size())
lower_getattr(View, "itemsize")(lambda _, b, kind, view: I64(kind.dtype.bitwidth // 8))


@lower_builtin(operator.is_, View, types.none)
def _is_absent(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
    return cgutils.is_null(builder, builder.extract_value(args[0], 0))


@lowers(len, (View,))
def _length(builder: Builder, array: Value) -> Value:
    return Value(types.intp, builder.extract_value(array.code, 1))


@lowers(operator.getitem, (View, types.Type))
def _get(builder: Builder, array: Array, indices: Integers) -> Value:
    assert len(indices) == len(array.shape), "each axis needs an index"
    return Value(array.dtype, builder.context.unpack_value(builder, array.dtype, array.address(*indices)))


@lowers(operator.setitem, (View, types.Type, types.Type))
def _set(builder: Builder, array: Array, indices: Integers, value: Value) -> None:
    assert len(indices) == len(array.shape), "each axis needs an index"
    element = builder.cast(value, array.dtype)
    builder.context.pack_value(builder, array.dtype, element, array.address(*indices))


# ---- Primitives


@lowers(views.part)
def _part(builder: Builder, array: Array, start: Integer, length: Integer) -> Value:
    for edge in start, builder.add(start, length):
        array.check_fits(edge)
    return new_view(builder, array.dtype, builder.gep(array.data, [start]), length)


@lowers(views.row_of)
def _row_of(builder: Builder, array: Array, row: Integer) -> Value:
    return new_view(builder, array.dtype, array.address(row, I64(0)), array.shape[1])


@lowers(views.reshaped)
def _reshaped(builder: Builder, array: Array, shape: Integers) -> Value:
    array.check_fits(reduce(builder.mul, shape))
    return new_view(builder, array.dtype, array.data, *shape)


@lowers(views.viewed_as)
def _viewed_as(builder: Builder, array: Array, dtype: NumberType) -> Value:
    return new_view(builder, dtype, array.data, builder.udiv(array.nbytes(), I64(dtype.bitwidth // 8)))


@lowers(views.absent)
def _absent(builder: Builder, dtype: NumberType, ndim: Constant) -> Value:
    return Value(View(dtype, ndim), builder.context.get_constant_null(View(dtype, ndim)))


@lowers(views.copy)
def _copy(builder: Builder, source: Array, target: Array) -> None:
    assert source.dtype == target.dtype
    target.check_fits(source.size())
    cgutils.raw_memcpy(builder, target.data, source.data, source.size(), source.dtype.bitwidth // 8)


@lowers(views.zeroed)
def _zeroed(builder: Builder, array: Array) -> Value:
    cgutils.memset(builder, array.data, array.nbytes(), 0)
    return array.view


@lowers(views.add_atomically)
def _add_atomically(builder: Builder, array: Array, place: Integer, amount: Value) -> None:
    builder.atomic_rmw("add", array.address(place), builder.cast(amount, array.dtype), "seq_cst")


@lowers(views.compare_and_swap)
def _compare_and_swap(builder: Builder, array: Array, place: Integer, expected: Value, new: Value) -> Value:
    elements = builder.cast(expected, array.dtype), builder.cast(new, array.dtype)
    outcome = builder.cmpxchg(array.address(place), *elements, "seq_cst")
    return Value(types.boolean, builder.extract_value(outcome, 1))


@lowers(views.on_stack)
def _on_stack(builder: Builder, dtype: NumberType, length: Constant) -> Value:
    with builder.goto_entry_block():
        data = builder.alloca(builder.context.get_data_type(dtype), size=length)
    data.align = 32
    return new_view(builder, dtype, data, I64(length))
