"""Python objects inside a kernel that holds the GIL, for the one call where every nanosecond shows."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox
from numba.np.numpy_support import as_dtype

from .intrinsics import intrinsic
from .lanes import I32, call_llvm
from .views import View, unbox_view


class _ObjectType(types.Type):
    """Borrowed on the way into a kernel, and a new reference on the way out."""


_OBJECT = _ObjectType("nearwood_object")
register_model(_ObjectType)(models.OpaqueModel)
unbox(_ObjectType)(lambda kind, pointer, c: NativeValue(pointer))
box(_ObjectType)(lambda kind, pointer, c: pointer)


class AnyObject:
    """Give this to `Kernel.specialise` for an argument that is passed as the object it is."""

    _numba_type_ = _OBJECT


@intrinsic
def none(_: Any) -> Any:
    return _OBJECT(), lambda context, builder, *_: context.get_python_api(builder).make_none()


@intrinsic
def is_like(_: Any, candidate: Any, example: Any) -> Any:
    """Whether an object is an array with the class, dtype, length and stride of a 1-D example."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        # NumPy's public struct: data, number of axes, shape, strides, base, dtype.
        lengths, pointer = cgutils.intp_t.as_pointer(), cgutils.voidptr_t
        struct = ir.LiteralStructType([pointer, I32, lengths, lengths, pointer, pointer]).as_pointer()
        classes = [context.get_python_api(builder).get_type(arg) for arg in args]
        same = cgutils.alloca_once_value(builder, cgutils.false_bit)

        def field(index: int) -> list:
            fields = (cgutils.pointer_add(builder, arg, object.__basicsize__, struct) for arg in args)
            return [builder.load(cgutils.gep_inbounds(builder, one, 0, index)) for one in fields]

        with builder.if_then(builder.icmp_unsigned("==", *classes)):  # noqa: SIM117
            with builder.if_then(builder.icmp_unsigned("==", *field(1))):
                pairs = field(5), *([builder.load(at) for at in field(index)] for index in (2, 3))
                dtype, length, stride = (builder.icmp_unsigned("==", *pair) for pair in pairs)
                builder.store(builder.and_(dtype, builder.and_(length, stride)), same)
        return builder.load(same)

    return types.boolean(candidate, example), emit


@intrinsic
def elements(_: Any, array: Any, number_class: Any) -> Any:
    """A view of an object known to be a contiguous 1-D array of this type."""
    kind = View(number_class.instance_type, 1)
    return kind(array, number_class), lambda context, builder, sig, args: unbox_view(
        context, builder, kind, args[0]
    )


@intrinsic
def call_for_integer(_: Any, function: Any, arguments: Any) -> Any:
    """`function(*arguments)`, which gives an integer. If it raises, this gives -1."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        api, integer = context.get_python_api(builder), cgutils.alloca_once_value(builder, cgutils.intp_t(-1))
        result = api.call(*args)
        with builder.if_else(cgutils.is_null(builder, result)) as (failed, returned):
            with failed:
                api.err_clear()
            with returned:
                builder.store(api.long_as_longlong(result), integer)
                api.decref(result)
        return builder.load(integer)

    return types.intp(function, arguments), emit


@intrinsic
def tuple_of_copies(_: Any, tuple_class: Any, views: Any) -> Any:
    """An instance of a tuple class, holding a new array for each of these 1-D views."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        api, null, arrays = context.get_python_api(builder), cgutils.voidptr_t(None), []
        for kind, value in zip(views, cgutils.unpack_tuple(builder, args[1]), strict=True):
            view, dtype = context.make_array(kind)(context, builder, value), as_dtype(kind.dtype)
            shape = cgutils.alloca_once_value(builder, view.nitems)
            layout = I32(1), shape, shape.type(None), null, I32(dtype.num), I32(dtype.itemsize)
            arrays.append(call_llvm(builder, "numba_ndarray_new", null.type, *layout))
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, arrays[-1])):
                context.call_conv.return_exc(builder)
            data = context.make_array(kind)(
                context, builder, unbox_view(context, builder, kind, arrays[-1])
            ).data
            cgutils.raw_memcpy(builder, data, view.data, view.nitems, dtype.itemsize)
        # Last, since it may run the garbage collector and with it any Python code.
        result = call_llvm(builder, "PyType_GenericAlloc", null.type, args[0], cgutils.intp_t(len(arrays)))
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        for position, array in enumerate(arrays):
            api.tuple_setitem(result, position, array)
        return result

    return _OBJECT(tuple_class, views), emit
