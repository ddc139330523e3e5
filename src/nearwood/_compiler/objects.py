"""The primitives of `_runtime/objects.py`, on CPython's stable interface and NumPy's public structs."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from .._runtime import objects
from .._runtime.abi import HEADER_BYTES
from .examples import NUMPY_TABLE
from .primitives import (
    I8,
    I32,
    I64,
    POINTER,
    Builder,
    Code,
    Integer,
    Integers,
    NumberType,
    Value,
    call_llvm,
    lowers,
)
from .views import Array, new_view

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


def is_array(builder: Builder, pointer: ir.Value) -> ir.Value:
    return builder.equal(class_of(builder, pointer), from_numpy(builder, _ARRAY_CLASS))


class ArrayStruct:
    """The fields of a NumPy array and of its dtype. `shape` and `strides` are pointers."""

    def __init__(self, builder: Builder, array: ir.Value) -> None:
        lengths = I64.as_pointer()
        self.data, ndim, self.shape, self.strides, _, dtype, flags = _fields(
            builder, array, POINTER, I32, lengths, lengths, POINTER, POINTER, I32
        )
        _, self.kind, _, order, _, number, _, self.itemsize = _fields(
            builder, dtype, POINTER, I8, I8, I8, I8, I32, I64, I64
        )
        self.native = builder.icmp_unsigned("!=", order, I8(ord(">")))  # every level is little-endian
        self.contiguous = builder.equal(builder.and_(flags, I32(_C_CONTIGUOUS)), _C_CONTIGUOUS)
        self.ndim, self.type_number = builder.sext(ndim, I64), builder.sext(number, I64)


@lowers(objects.facts_of)
def _facts_of(builder: Builder, candidate: Code) -> Value:
    kind = types.NamedUniTuple(types.intp, 5, objects.ArrayFacts)
    facts = cgutils.alloca_once_value(builder, builder.context.get_constant_null(kind))
    with builder.if_then(is_array(builder, candidate)):
        array = ArrayStruct(builder, candidate)
        with builder.if_then(builder.and_(array.native, builder.not_(builder.equal(array.ndim, 0)))):
            rows = builder.select(builder.equal(array.ndim, 1), I64(1), builder.load(array.shape))
            columns = builder.load(builder.gep(array.shape, [builder.sub(array.ndim, I64(1))]))
            found = array.type_number, array.ndim, rows, columns, builder.zext(array.contiguous, I64)
            builder.store(cgutils.pack_array(builder, found), facts)
    return Value(kind, builder.load(facts))


@lowers(objects.elements)
def _elements(builder: Builder, array: Code, dtype: NumberType, size: Integer) -> Value:
    return new_view(builder, dtype, *_fields(builder, array, POINTER), size)


@lowers(objects.element)
def _element(builder: Builder, array: Code, dtype: NumberType, row: Integer, column: Integer) -> Value:
    given = ArrayStruct(builder, array)
    axes = I64(0), builder.sub(given.ndim, I64(1))
    strides = (builder.load(builder.gep(given.strides, [axis])) for axis in axes)
    offset = builder.add(*map(builder.mul, strides, (row, column)))
    return builder.load_unaligned(builder.gep(given.data, [offset]), dtype)


@lowers(objects.new_array)
def _new_array(builder: Builder, source: Array, ndim: Integer, lengths: Integers) -> Value:
    """Gives null, with the error set, if memory is short. `new_tuple` passes that on."""
    null, size = POINTER(None), I64(1)
    for axis, length in enumerate(lengths):
        size = builder.select(builder.icmp_signed(">", ndim, I64(axis)), builder.mul(size, length), size)
    source.check_fits(size)
    shape = builder.trunc(ndim, I32), cgutils.alloca_once_value(builder, cgutils.pack_array(builder, lengths))
    number = I32(as_dtype(source.dtype).num)
    given = from_numpy(builder, _ARRAY_CLASS), *shape, number, null, null, I32(0), I32(0), null
    kind = ir.FunctionType(POINTER, [value.type for value in given])
    array = builder.call(builder.bitcast(from_numpy(builder, _NEW_ARRAY), kind.as_pointer()), given)
    with builder.if_then(cgutils.is_not_null(builder, array), likely=True):
        (data,) = _fields(builder, array, POINTER)
        cgutils.raw_memcpy(builder, data, source.data, size, source.dtype.bitwidth // 8)
    return Value(OBJECT, array)


@lowers(objects.new_bytes)
def _new_bytes(builder: Builder, source: Array) -> Value:
    data = builder.bitcast(source.data, POINTER)
    return Value(OBJECT, call_llvm(builder, "PyBytes_FromStringAndSize", POINTER, data, source.nbytes()))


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
def _new_tuple(builder: Builder, tuple_class: Code, members: Code) -> Value:
    plain, base = tuple_of(builder, cgutils.unpack_tuple(builder, members)), imported(builder, "PyTuple_Type")
    result = cgutils.alloca_once_value(builder, plain)
    with builder.if_then(builder.not_(builder.equal(tuple_class, base))):
        # `tuple.__new__(tuple_class, plain)`, since only CPython knows what else a tuple holds
        arguments = tuple_of(builder, [plain])
        builder.store(arguments, result)
        with builder.if_then(cgutils.is_not_null(builder, arguments), likely=True):
            slot = call_llvm(builder, "PyType_GetSlot", POINTER, base, I32(_NEW_SLOT))
            new = builder.bitcast(slot, ir.FunctionType(POINTER, [POINTER] * 3).as_pointer())
            builder.store(builder.call(new, (tuple_class, arguments, POINTER(None))), result)
            call_llvm(builder, "Py_DecRef", ir.VoidType(), arguments)
    return Value(OBJECT, builder.load(result))


@lowers(objects.none)
def new_none(builder: Builder) -> Value:
    call_llvm(builder, "Py_IncRef", ir.VoidType(), imported(builder, "_Py_NoneStruct"))
    return Value(OBJECT, imported(builder, "_Py_NoneStruct"))


@lowers(objects.is_none)
def is_none(builder: Builder, candidate: Code) -> Value:
    return Value(types.boolean, builder.equal(candidate, imported(builder, "_Py_NoneStruct")))


@lowers(objects.float_of)
def _float_of(builder: Builder, candidate: Code) -> Value:
    double, kind = ir.DoubleType(), class_of(builder, candidate)
    value = cgutils.alloca_once_value(builder, double(-1))
    is_float = call_llvm(builder, "PyType_IsSubtype", I32, kind, imported(builder, "PyFloat_Type"))
    with builder.if_else(builder.equal(is_float, 1), likely=True) as (a_float, no_float):
        with a_float:
            builder.store(call_llvm(builder, "PyFloat_AsDouble", double, candidate), value)
        with no_float, builder.if_then(builder.equal(kind, imported(builder, "PyLong_Type"))):
            overflow = cgutils.alloca_once(builder, I32)  # which gives -1
            whole = call_llvm(builder, "PyLong_AsLongLongAndOverflow", I64, candidate, overflow)
            builder.store(builder.sitofp(whole, double), value)
    return Value(types.float64, builder.load(value))


@lowers(objects.class_address)
def _class_address(builder: Builder, candidate: Code) -> Value:
    return Value(types.int64, builder.ptrtoint(class_of(builder, candidate), I64))


@lowers(objects.tuple_length)
def _tuple_length(builder: Builder, candidate: Code) -> Value:
    flags = read_only_call(builder, "PyType_GetFlags", I32, class_of(builder, candidate))
    length = cgutils.alloca_once_value(builder, I64(0))
    with builder.if_then(builder.not_(builder.equal(builder.and_(flags, I32(_TUPLE_FLAG)), 0))):
        builder.store(_fields(builder, candidate, I64)[0], length)
    return Value(types.intp, builder.load(length))


@lowers(objects.tuple_item)
def _tuple_item(builder: Builder, members: Code, position: Integer) -> Value:
    return Value(OBJECT, read_only_call(builder, "PyTuple_GetItem", POINTER, members, position))
