"""The primitives of `_runtime/objects.py`, on CPython's stable interface and NumPy's public structs."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from .._runtime import objects
from .._runtime.abi import HEADER_BYTES
from .examples import NUMPY_TABLE
from .primitives import I8, I32, I64, POINTER, call_llvm, lowers
from .views import View, bytes_of, check_fits, fields_of, new_view

#: Borrowed on the way into a kernel, and a new reference on the way out.
OBJECT = types.RawPointer("object")

_C_CONTIGUOUS = 1
_TUPLE_FLAG, _NEW_SLOT = 1 << 26, 65  # Py_TPFLAGS_TUPLE_SUBCLASS and Py_tp_new
# Places in the table of NumPy's C interface.
_ARRAY_CLASS, _NEW_ARRAY = 2, 93


def imported(builder: ir.IRBuilder, name: str) -> ir.Value:
    """The address of a variable of CPython's."""
    if name not in builder.module.globals:
        ir.GlobalVariable(builder.module, I8, name)
    return builder.module.globals[name]


def read_only_call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """A call that is left out if nothing uses what it gives."""
    call = call_llvm(builder, name, result, *args)
    set.update(call.callee.attributes, ("readonly", "nounwind", "willreturn"))  # llvmlite lacks the last
    return call


def equal(builder: ir.IRBuilder, x: ir.Value, y: ir.Value | int) -> ir.Value:
    return builder.icmp_unsigned("==", x, x.type(y) if isinstance(y, int) else y)


def class_of(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.load(cgutils.pointer_add(builder, pointer, 8, POINTER.as_pointer()))


def _fields(builder: ir.IRBuilder, pointer: ir.Value, *members: ir.Type) -> list[ir.Value]:
    start = cgutils.pointer_add(builder, pointer, HEADER_BYTES, ir.LiteralStructType(members).as_pointer())
    return [builder.load(cgutils.gep_inbounds(builder, start, 0, at)) for at in range(len(members))]


def numpy_table(module: ir.Module) -> ir.GlobalVariable:
    """Holds the address of NumPy's C interface, from the time the library is loaded."""
    if NUMPY_TABLE not in module.globals:
        ir.GlobalVariable(module, POINTER.as_pointer(), NUMPY_TABLE)
    return module.globals[NUMPY_TABLE]


def from_numpy(builder: ir.IRBuilder, place: int) -> ir.Value:
    return builder.load(builder.gep(builder.load(numpy_table(builder.module)), [I64(place)]))


class ArrayStruct(NamedTuple):
    data: ir.Value
    shape: ir.Value  #: a pointer
    strides: ir.Value  #: likewise
    ndim: ir.Value
    type_number: ir.Value
    kind: ir.Value
    itemsize: ir.Value
    native: ir.Value
    contiguous: ir.Value


def is_array(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return equal(builder, class_of(builder, pointer), from_numpy(builder, _ARRAY_CLASS))


def array_struct(builder: ir.IRBuilder, array: ir.Value) -> ArrayStruct:
    lengths = I64.as_pointer()
    data, ndim, shape, strides, _, dtype, flags = _fields(
        builder, array, POINTER, I32, lengths, lengths, POINTER, POINTER, I32
    )
    _, kind, _, order, _, number, _, itemsize = _fields(
        builder, dtype, POINTER, I8, I8, I8, I8, I32, I64, I64
    )
    native = builder.icmp_unsigned("!=", order, I8(ord(">")))  # every level is little-endian
    contiguous = equal(builder, builder.and_(flags, I32(_C_CONTIGUOUS)), _C_CONTIGUOUS)
    return ArrayStruct(
        data,
        shape,
        strides,
        builder.sext(ndim, I64),
        builder.sext(number, I64),
        kind,
        itemsize,
        native,
        contiguous,
    )


@lowers(objects.facts_of)
def _facts_of(_: Any, candidate: Any) -> Any:
    kind = types.NamedUniTuple(types.intp, 5, objects.ArrayFacts)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        facts = cgutils.alloca_once_value(builder, context.get_constant_null(kind))
        with builder.if_then(is_array(builder, args[0])):
            array = array_struct(builder, args[0])
            with builder.if_then(builder.and_(array.native, builder.not_(equal(builder, array.ndim, 0)))):
                rows = builder.select(equal(builder, array.ndim, 1), I64(1), builder.load(array.shape))
                columns = builder.load(builder.gep(array.shape, [builder.sub(array.ndim, I64(1))]))
                builder.store(
                    cgutils.pack_array(
                        builder,
                        [array.type_number, array.ndim, rows, columns, builder.zext(array.contiguous, I64)],
                    ),
                    facts,
                )
        return builder.load(facts)

    return kind(candidate), emit


@lowers(objects.elements)
def _elements(_: Any, array: Any, number_class: Any, size: Any) -> Any:
    kind = View(number_class.instance_type, 1)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        return new_view(context, builder, kind, *_fields(builder, args[0], POINTER), args[2])

    return kind(array, number_class, types.intp), emit


@lowers(objects.element)
def _element(_: Any, array: Any, number_class: Any, row: Any, column: Any) -> Any:
    kind = number_class.instance_type

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        given = array_struct(builder, args[0])
        strides = (
            builder.load(builder.gep(given.strides, [axis]))
            for axis in (I64(0), builder.sub(given.ndim, I64(1)))
        )
        at = builder.gep(given.data, [builder.add(*map(builder.mul, strides, args[2:]))])
        return builder.load(builder.bitcast(at, context.get_value_type(kind).as_pointer()), align=1)

    return kind(array, number_class, types.intp, types.intp), emit


@lowers(objects.new_array)
def _new_array(_: Any, source: Any, ndim: Any, shape: Any) -> Any:
    """Gives null, with the error set, if memory is short. `new_tuple` passes that on."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        null, size, old = POINTER(None), I64(1), fields_of(builder, source, args[0])
        for axis, length in enumerate(cgutils.unpack_tuple(builder, args[2])):
            size = builder.select(
                builder.icmp_signed(">", args[1], I64(axis)), builder.mul(size, length), size
            )
        check_fits(context, builder, size, old)
        shape = builder.trunc(args[1], I32), cgutils.alloca_once_value(builder, args[2])
        number = I32(as_dtype(source.dtype).num)
        given = from_numpy(builder, _ARRAY_CLASS), *shape, number, null, null, I32(0), I32(0), null
        kind = ir.FunctionType(POINTER, [value.type for value in given])
        array = builder.call(builder.bitcast(from_numpy(builder, _NEW_ARRAY), kind.as_pointer()), given)
        with builder.if_then(cgutils.is_not_null(builder, array), likely=True):
            cgutils.raw_memcpy(
                builder, *_fields(builder, array, POINTER), old.data, size, source.dtype.bitwidth // 8
            )
        return array

    return OBJECT(source, types.intp, types.UniTuple(types.intp, len(shape))), emit


@lowers(objects.new_bytes)
def _new_bytes(_: Any, source: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        view = fields_of(builder, source, args[0])
        size = bytes_of(context, builder, source.dtype, view.size(builder))
        return call_llvm(
            builder, "PyBytes_FromStringAndSize", POINTER, builder.bitcast(view.data, POINTER), size
        )

    return OBJECT(source), emit


def tuple_of(builder: ir.IRBuilder, members: list[ir.Value]) -> ir.Value:
    """A new tuple, holding these new objects. If any of them is null, all are dropped and so is it."""
    new = call_llvm(builder, "PyTuple_New", POINTER, I64(len(members)))
    failed = cgutils.is_null(builder, new)
    for member in members:
        failed = builder.or_(failed, cgutils.is_null(builder, member))
    with builder.if_else(failed, likely=False) as (dropping, filling):
        with dropping:
            for each in new, *members:
                call_llvm(builder, "Py_DecRef", ir.VoidType(), each)
        with filling:
            for position, member in enumerate(members):
                call_llvm(builder, "PyTuple_SetItem", I32, new, I64(position), member)
    return builder.select(failed, POINTER(None), new)


@lowers(objects.new_tuple)
def _new_tuple(_: Any, tuple_class: Any, members: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        plain, base = (
            tuple_of(builder, cgutils.unpack_tuple(builder, args[1])),
            imported(builder, "PyTuple_Type"),
        )
        result = cgutils.alloca_once_value(builder, plain)
        with builder.if_then(builder.not_(equal(builder, args[0], base))):
            # `tuple.__new__(tuple_class, plain)`, since only CPython knows what else a tuple holds
            arguments = tuple_of(builder, [plain])
            builder.store(arguments, result)
            with builder.if_then(cgutils.is_not_null(builder, arguments), likely=True):
                slot = call_llvm(builder, "PyType_GetSlot", POINTER, base, I32(_NEW_SLOT))
                new = builder.bitcast(slot, ir.FunctionType(POINTER, [POINTER] * 3).as_pointer())
                builder.store(builder.call(new, (args[0], arguments, POINTER(None))), result)
                call_llvm(builder, "Py_DecRef", ir.VoidType(), arguments)
        return builder.load(result)

    return OBJECT(tuple_class, members), emit


def new_none(builder: ir.IRBuilder) -> ir.Value:
    call_llvm(builder, "Py_IncRef", ir.VoidType(), imported(builder, "_Py_NoneStruct"))
    return imported(builder, "_Py_NoneStruct")


@lowers(objects.none)
def _none(_: Any) -> Any:
    return OBJECT(), lambda context, builder, *_: new_none(builder)


@lowers(objects.is_none)
def _is_none(_: Any, candidate: Any) -> Any:
    return types.boolean(candidate), lambda _, b, signature, args: equal(
        b, args[0], imported(b, "_Py_NoneStruct")
    )


@lowers(objects.float_of)
def _float_of(_: Any, candidate: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        double, kind = ir.DoubleType(), class_of(builder, args[0])
        value = cgutils.alloca_once_value(builder, double(-1))
        is_float = call_llvm(builder, "PyType_IsSubtype", I32, kind, imported(builder, "PyFloat_Type"))
        with builder.if_else(equal(builder, is_float, 1), likely=True) as (a_float, no_float):
            with a_float:
                builder.store(call_llvm(builder, "PyFloat_AsDouble", double, args[0]), value)
            with no_float, builder.if_then(equal(builder, kind, imported(builder, "PyLong_Type"))):
                overflow = cgutils.alloca_once(builder, I32)  # which gives -1
                whole = call_llvm(builder, "PyLong_AsLongLongAndOverflow", I64, args[0], overflow)
                builder.store(builder.sitofp(whole, double), value)
        return builder.load(value)

    return types.float64(candidate), emit


@lowers(objects.class_address)
def _class_address(_: Any, candidate: Any) -> Any:
    return types.int64(candidate), lambda _, b, signature, args: b.ptrtoint(class_of(b, args[0]), I64)


@lowers(objects.tuple_length)
def _tuple_length(_: Any, candidate: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        flags = read_only_call(builder, "PyType_GetFlags", I32, class_of(builder, args[0]))
        length = cgutils.alloca_once_value(builder, I64(0))
        with builder.if_then(builder.not_(equal(builder, builder.and_(flags, I32(_TUPLE_FLAG)), 0))):
            builder.store(_fields(builder, args[0], I64)[0], length)
        return builder.load(length)

    return types.intp(candidate), emit


@lowers(objects.tuple_item)
def _tuple_item(_: Any, members: Any, position: Any) -> Any:
    return OBJECT(members, types.intp), lambda _, b, sig, args: read_only_call(
        b, "PyTuple_GetItem", POINTER, *args
    )
