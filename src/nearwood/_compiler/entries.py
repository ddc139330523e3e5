"""The function through which Python calls a variant: it unpacks the arguments, and packs the result.

It uses only CPython's stable interface, so one library serves every version of Python.
"""

from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from .choices import Choice
from .examples import OneOf, Optional, Variant
from .helpers import Lowered, target_context
from .objects import OBJECT, ArrayStruct, imported, is_array, is_none, new_none, read_only_call, tuple_of
from .primitives import I8, I32, I64, POINTER, Builder, Value, call_llvm, shared_function
from .views import View, new_view

ENTRY_TYPE = ir.FunctionType(POINTER, [POINTER, POINTER.as_pointer(), I64])  # METH_FASTCALL
_MOST_AXES = 4
_UNPACKED = ir.LiteralStructType([POINTER, I64.as_pointer()])  # an array's data and shape


def type_of(example: Any) -> types.Type:
    if isinstance(example, OneOf):
        return Choice(dict(enumerate(map(type_of, example.members))), example.specialised)
    if isinstance(example, Optional):
        return type_of(example.members[0])
    if isinstance(example, np.ndarray):
        return View(from_dtype(example.dtype), example.ndim)
    if isinstance(example, tuple):
        return types.BaseTuple.from_types([type_of(member) for member in example], type(example))
    plain = {bool: types.boolean, int: types.int64, float: types.float64, type(None): types.none}
    return plain.get(type(example), OBJECT)


def _raise(builder: ir.IRBuilder, error: str, message: str) -> None:
    error_class = builder.load(builder.bitcast(imported(builder, f"PyExc_{error}"), POINTER.as_pointer()))
    text = target_context().insert_const_string(builder.module, message)
    call_llvm(builder, "PyErr_SetString", ir.VoidType(), error_class, text)


def _define_array_unpacker(caller: Builder) -> None:
    """Takes an object, a dtype's kind and size, a number of axes, and whether None will do.

    For anything else it sets TypeError, so no call can run a variant on arrays that it was not made for.
    """
    if not (builder := shared_function(caller, "nearwood_unpack", _UNPACKED, POINTER, I8, I64, I64, I8)):
        return
    builder.function.attributes.add("noinline")
    given, kind, itemsize, ndim, optional = builder.function.args
    with builder.if_then(is_array(builder, given), likely=True):
        array = ArrayStruct(builder, given)
        fits = builder.and_(array.native, array.contiguous)
        for ours, theirs in (kind, array.kind), (itemsize, array.itemsize), (ndim, array.ndim):
            fits = builder.and_(fits, builder.equal(ours, theirs))
        with builder.if_then(fits, likely=True):
            builder.ret(cgutils.pack_struct(builder, [array.data, array.shape]))
    may_be_absent = builder.and_(is_none(builder, given).code, builder.equal(optional, 1))
    with builder.if_then(builder.not_(may_be_absent)):
        message = "a kernel was given an array of another type, or one that is not contiguous"
        _raise(builder, "TypeError", message)
    zeros = cgutils.global_constant(caller.module, "nearwood_no_shape", ir.ArrayType(I64, _MOST_AXES)(None))
    builder.ret(cgutils.pack_struct(builder, [POINTER(None), builder.bitcast(zeros, I64.as_pointer())]))


class _Unpacker:
    def __init__(self, builder: Builder, choices: ir.Value) -> None:
        self.builder, self.places = builder, count()
        self.choices = read_only_call(builder, "PyBytes_AsString", POINTER, choices)

    def unpack(self, example: Any, given: ir.Value) -> ir.Value:
        builder, context, kind = self.builder, target_context(), type_of(example)
        if isinstance(example, OneOf):
            return self._choice(example, kind, given)
        if isinstance(kind, View):
            optional = isinstance(example, Optional)
            if optional:
                example, _ = example.members[0], next(self.places)
            facts = I8(ord(example.dtype.kind)), I64(example.itemsize), I64(example.ndim), I8(int(optional))
            _define_array_unpacker(builder)
            unpacked = call_llvm(builder, "nearwood_unpack", _UNPACKED, given, *facts)
            data, shape = cgutils.unpack_tuple(builder, unpacked, 2)
            lengths = (builder.load(builder.gep(shape, [I64(axis)])) for axis in range(kind.ndim))
            return new_view(builder, kind.dtype, data, *lengths).code
        if isinstance(example, tuple):
            members = [
                self.unpack(member, read_only_call(builder, "PyTuple_GetItem", POINTER, given, I64(place)))
                for place, member in enumerate(example)
            ]
            return context.make_tuple(builder, kind, members)
        if kind == types.boolean:
            return builder.equal(call_llvm(builder, "PyObject_IsTrue", I32, given), 1)
        if isinstance(kind, types.Number):
            name = "PyLong_AsLongLong" if kind == types.int64 else "PyFloat_AsDouble"
            return call_llvm(builder, name, context.get_value_type(kind), given)
        return given if kind == OBJECT else context.get_dummy_value()

    def _choice(self, example: OneOf, kind: Choice, given: ir.Value) -> ir.Value:
        builder = self.builder
        tag = builder.zext(builder.load(builder.gep(self.choices, [I64(next(self.places))])), I64)
        value = cgutils.alloca_once_value(builder, target_context().get_constant_null(kind))
        builder.store(tag, cgutils.gep_inbounds(builder, value, 0, 0))
        for position, member in enumerate(example.members):
            if len(member):
                with builder.if_then(builder.equal(tag, position)):
                    fields = self.unpack(member, given)
                    builder.store(fields, cgutils.gep_inbounds(builder, value, 0, 1 + position))
        return builder.load(value)


def _packed(builder: Builder, result: Value) -> ir.Value:
    kind, value = result
    if isinstance(kind, types.BaseTuple):
        return tuple_of(builder, [_packed(builder, member) for member in builder.members(result)])
    if kind == types.boolean:
        return call_llvm(builder, "PyBool_FromLong", POINTER, builder.zext(value, I64))
    if isinstance(kind, types.Integer):
        return call_llvm(builder, "PyLong_FromLongLong", POINTER, builder.cast(result, types.int64))
    if kind == types.float64:
        return call_llvm(builder, "PyFloat_FromDouble", POINTER, value)
    assert kind in (OBJECT, types.none), f"a kernel cannot return {kind}"
    return value if kind == OBJECT else new_none(builder).code


def add_entry(module: ir.Module, variant: Variant, body: Lowered) -> None:
    """Its first argument is what `choices_in` gave."""
    context, function = target_context(), ir.Function(module, ENTRY_TYPE, variant.symbol)
    builder, (_, given, given_count) = Builder(context, function.append_basic_block()), function.args
    with builder.if_then(builder.not_(builder.equal(given_count, 1 + len(variant.args))), likely=False):
        _raise(builder, "TypeError", "a kernel was given the wrong number of arguments")
        builder.ret(POINTER(None))
    choices, *objects = (builder.load(builder.gep(given, [I64(at)])) for at in range(1 + len(variant.args)))
    unpacker = _Unpacker(builder, choices)
    args = [unpacker.unpack(example, each) for example, each in zip(variant.args, objects, strict=True)]
    error = call_llvm(builder, "PyErr_Occurred", POINTER)
    with builder.if_then(cgutils.is_not_null(builder, error), likely=False):
        builder.ret(POINTER(None))

    thread = None if variant.kernel.keeps_gil else call_llvm(builder, "PyEval_SaveThread", POINTER)
    status, result = context.call_internal_no_propagate(builder, body.description, body.signature, args)
    if thread is not None:
        call_llvm(builder, "PyEval_RestoreThread", ir.VoidType(), thread)
    with builder.if_then(status.is_error, likely=False):
        if context.enable_boundscheck:
            _raise(builder, "IndexError", f"{variant.kernel.name} went out of bounds, or assumed wrongly")
        else:
            call_llvm(builder, "PyErr_NoMemory", POINTER)  # the one error that a kernel has
        builder.ret(POINTER(None))
    builder.ret(_packed(builder, Value(body.signature.return_type, result)))
