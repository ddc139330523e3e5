"""Arrays as kernels see them: contiguous, and indexed with no test for negative indices."""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numpy.typing import DTypeLike

from .intrinsics import intrinsic

CACHE_LINE = 64
_WORTH_ALIGNING = 16384


class View(types.Array):
    def __init__(self, dtype: Any, ndim: int) -> None:
        super().__init__(dtype, ndim, "C", name=f"view({dtype}, {ndim}d)")

    @property
    def key(self) -> Any:
        return "view", super().key


@register_model(View)
class _ViewModel(models.ArrayModel):
    """Holds no reference, and is passed as one value: field by field, most of the IR would be packing."""

    def traverse(self, builder: Any) -> list:
        return []

    def inner_models(self) -> list:
        return []

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@unbox(View)
def _unbox_view(kind: View, array: Any, c: Any) -> Any:
    """Read NumPy's public struct directly. Numba's own way takes most of the time of a single query."""
    context, builder = c.context, c.builder
    view = context.make_array(kind)(context, builder)
    fields = ir.LiteralStructType([view.data.type, cgutils.int32_t, cgutils.intp_t.as_pointer()])
    after_header = cgutils.pointer_add(builder, array, object.__basicsize__, fields.as_pointer())
    data, shape = (builder.load(cgutils.gep_inbounds(builder, after_header, 0, field)) for field in (0, 2))
    lengths = [builder.load(cgutils.gep_inbounds(builder, shape, axis)) for axis in range(kind.ndim)]
    return NativeValue(new_view(context, builder, kind, data, *lengths))


def as_views(kind: Any) -> Any:
    """A type with its arrays, also those inside tuples, made views."""
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError("kernels take C-contiguous arrays")
        return View(kind.dtype, kind.ndim)
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(
            [as_views(member) for member in kind], getattr(kind, "instance_class", None)
        )
    return kind


def address(
    context: Any, builder: Any, kind: Any, array: Any, index_type: Any, index: Any, count: int
) -> Any:
    """A pointer to `count` elements, at one index for each axis or at a flat offset."""
    view = context.make_array(kind)(context, builder, array)
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    else:
        parts = zip([index], [index_type], strict=True)
    offset, *inner = (context.cast(builder, part, part_type, types.intp) for part, part_type in parts)
    for length, part in zip(cgutils.unpack_tuple(builder, view.shape)[1:], inner, strict=False):
        offset = builder.add(builder.mul(offset, length), part)
        if context.enable_boundscheck and count:
            cgutils.do_boundscheck(context, builder, part, length)
    if context.enable_boundscheck and count:
        for reach in (0, count - 1):
            cgutils.do_boundscheck(context, builder, builder.add(offset, offset.type(reach)), view.nitems)
    return builder.gep(view.data, [offset], inbounds=bool(count))


def _element(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
    kind, index_type = signature.args[:2]
    if len(index_type) != kind.ndim if isinstance(index_type, types.BaseTuple) else kind.ndim != 1:
        raise TypeError("a view takes one index for each axis")
    return address(context, builder, kind, args[0], index_type, args[1], 1)


for _index_type in (types.Integer, types.BaseTuple):

    @lower_builtin(operator.getitem, View, _index_type)
    def _get(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        return context.unpack_value(
            builder, signature.return_type, _element(context, builder, signature, args)
        )

    @lower_builtin(operator.setitem, View, _index_type, types.Any)
    def _set(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        dtype = signature.args[0].dtype
        value = context.cast(builder, args[2], signature.args[2], dtype)
        context.pack_value(builder, dtype, value, _element(context, builder, signature, args))


def new_view(context: Any, builder: Any, kind: View, data: Any, *lengths: Any) -> Any:
    view = context.make_array(kind)(context, builder)
    strides = [context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in lengths[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(
        view, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return view._getvalue()


@intrinsic
def part(_: Any, array: Any, start: Any, length: Any) -> Any:
    """`length` elements of a contiguous array, from a flat offset."""
    kind = View(array.dtype, 1)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        if context.enable_boundscheck:
            size = context.make_array(array)(context, builder, args[0]).nitems
            for edge in (args[1], builder.add(args[1], args[2])):
                cgutils.do_boundscheck(context, builder, edge, builder.add(size, size.type(1)))
        data = address(context, builder, array, args[0], types.intp, args[1], 0)
        return new_view(context, builder, kind, data, args[2])

    return kind(array, types.intp, types.intp), emit


@intrinsic
def copy(_: Any, source: Any, target: Any) -> Any:
    """Copy all of a contiguous array to the start of another that it does not overlap."""
    if source.dtype != target.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        old, new = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1))
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, old.nitems, builder.add(new.nitems, new.nitems.type(1)))
        cgutils.raw_memcpy(builder, new.data, old.data, old.nitems, source.dtype.bitwidth // 8)

    return types.void(source, target), emit


@intrinsic
def bit_width(_: Any, array: Any) -> Any:
    """Of an element, as a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, array.dtype.bitwidth)


@intrinsic
def row_of(_: Any, array: Any, row: Any) -> Any:
    """One row of a contiguous 2-D array."""
    kind, pair = View(array.dtype, 1), types.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        index = context.make_tuple(builder, pair, (args[1], args[1].type(0)))
        length = builder.extract_value(context.make_array(array)(context, builder, args[0]).shape, 1)
        return new_view(
            context, builder, kind, address(context, builder, array, args[0], pair, index, 1), length
        )

    return kind(array, types.intp), emit


@intrinsic(prefer_literal=True)
def on_stack(_: Any, example: Any, length: Any) -> Any:
    """Uninitialised room for `length` values like `example`, until the calling function returns."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    kind = View(types.unliteral(example), 1)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(context.get_data_type(kind.dtype), size=length.literal_value)
        data.align = 32
        return new_view(context, builder, kind, data, context.get_constant(types.intp, length.literal_value))

    return kind(example, length), emit


def as_kernel_array(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """The array, or a copy if it is of another type, strided or misaligned."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    if size < _WORTH_ALIGNING:
        return np.empty(shape, dtype)
    room = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % CACHE_LINE)


def enlarged(array: np.ndarray, rows: int) -> np.ndarray:
    """An aligned copy with this many rows. The added ones are uninitialised."""
    larger = aligned_empty((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
