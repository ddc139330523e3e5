"""Python objects inside a kernel that holds the GIL, for the short calls where every nanosecond shows."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, unbox
from numba.np.numpy_support import as_dtype

from .intrinsics import intrinsic
from .lanes import I32, call_llvm
from .views import View, new_view

_PLAIN_FLAGS = 0x101  # C-contiguous and aligned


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
def facts_of(_: Any, candidate: Any, array_class: Any) -> Any:
    """The type number, number of axes, rows and columns of a plain array of one or two axes, else zeros.

    Plain means of exactly this class, C-contiguous, aligned and in the machine's byte order.
    """
    kind = types.UniTuple(types.intp, 4)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        def fields(pointer: Any, *members: Any) -> list:
            struct = ir.LiteralStructType(members).as_pointer()
            start = cgutils.pointer_add(builder, pointer, object.__basicsize__, struct)
            return [builder.load(cgutils.gep_inbounds(builder, start, 0, at)) for at in range(len(members))]

        def equal(x: Any, y: Any) -> Any:
            return builder.icmp_unsigned("==", x, x.type(y) if isinstance(y, int) else y)

        lengths, pointer, byte = cgutils.intp_t.as_pointer(), cgutils.voidptr_t, cgutils.int8_t
        facts = cgutils.alloca_once_value(builder, context.get_constant_null(kind))
        with builder.if_then(equal(context.get_python_api(builder).get_type(args[0]), args[1])):
            # NumPy's public structs, for an array and for its dtype.
            _, ndim, shape, _, _, dtype, flags = fields(
                args[0], pointer, I32, lengths, lengths, pointer, pointer, I32
            )
            *_, order, _, number = fields(dtype, pointer, byte, byte, byte, byte, I32)
            native = builder.or_(equal(order, ord("=")), equal(order, ord("|")))
            plain = builder.and_(native, equal(builder.and_(flags, I32(_PLAIN_FLAGS)), _PLAIN_FLAGS))
            with builder.if_then(builder.and_(plain, builder.or_(equal(ndim, 1), equal(ndim, 2)))):
                number, ndim = (builder.sext(value, cgutils.intp_t) for value in (number, ndim))
                rows = builder.select(equal(ndim, 1), ndim, builder.load(shape))
                columns = builder.load(builder.gep(shape, [builder.sub(ndim, ndim.type(1))]))
                builder.store(context.make_tuple(builder, kind, (number, ndim, rows, columns)), facts)
        return builder.load(facts)

    return kind(candidate, array_class), emit


def _elements(context: Any, builder: Any, kind: View, array: Any, size: Any) -> Any:
    pointer = context.get_data_type(kind.dtype).as_pointer().as_pointer()
    data = builder.load(cgutils.pointer_add(builder, array, object.__basicsize__, pointer))
    return new_view(context, builder, kind, data, size)


@intrinsic
def elements(_: Any, array: Any, number_class: Any, size: Any) -> Any:
    """A flat view of an object known to be a contiguous array of this type and size."""
    kind = View(number_class.instance_type, 1)
    return kind(array, number_class, types.intp), lambda context, builder, sig, args: _elements(
        context, builder, kind, args[0], args[2]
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


def _or_raise(context: Any, builder: Any, new: Any) -> Any:
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, new)):
        context.call_conv.return_exc(builder)
    return new


@intrinsic
def new_array(_: Any, source: Any, ndim: Any, shape: Any) -> Any:
    """A new array with the first `ndim` of two lengths, filled from the start of a view."""
    pair = types.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        null, dtype, size = cgutils.voidptr_t(None), as_dtype(source.dtype), cgutils.intp_t(1)
        for axis, length in enumerate(cgutils.unpack_tuple(builder, args[2])):
            used = builder.icmp_signed(">", args[1], args[1].type(axis))
            size = builder.select(used, builder.mul(size, length), size)
        item = size.type(dtype.itemsize)
        by_rows = context.make_tuple(
            builder, pair, (builder.mul(builder.extract_value(args[2], 1), item), item)
        )
        lengths, strides = (
            builder.bitcast(cgutils.alloca_once_value(builder, two), size.type.as_pointer())
            for two in (args[2], by_rows)
        )
        # Without strides, a table would be laid out by columns.
        strides = builder.select(
            builder.icmp_signed("==", args[1], size.type(2)), strides, strides.type(None)
        )
        kind = I32(dtype.num), I32(dtype.itemsize)
        layout = builder.trunc(args[1], I32), lengths, strides, null, *kind
        array = _or_raise(context, builder, call_llvm(builder, "numba_ndarray_new", null.type, *layout))
        old = context.make_array(source)(context, builder, args[0])
        new = context.make_array(source)(context, builder, _elements(context, builder, source, array, size))
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, size, builder.add(old.nitems, size.type(1)))
        cgutils.raw_memcpy(builder, new.data, old.data, size, dtype.itemsize)
        return array

    return _OBJECT(source, types.intp, pair), emit


@intrinsic
def tuple_of(_: Any, tuple_class: Any, objects: Any) -> Any:
    """An instance of a tuple class, which takes over these new objects.

    Call it last, since it may run the garbage collector and with it any Python code.
    """

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        result = call_llvm(
            builder, "PyType_GenericAlloc", args[0].type, args[0], cgutils.intp_t(len(objects))
        )
        _or_raise(context, builder, result)
        for position, member in enumerate(cgutils.unpack_tuple(builder, args[1])):
            context.get_python_api(builder).tuple_setitem(result, position, member)
        return result

    return _OBJECT(tuple_class, objects), emit
