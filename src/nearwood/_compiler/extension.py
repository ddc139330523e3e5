"""The part of a library that makes it a Python extension module, with a function for each variant."""

from llvmlite import ir
from numba.core import cgutils

from .._runtime.abi import NUMPY_CORE
from .entries import ENTRY_TYPE
from .examples import FASTCALL, Unit, by_kernel
from .helpers import target_context
from .objects import numpy_table
from .primitives import I32, I64, POINTER, call_llvm

_METHOD = ir.LiteralStructType([POINTER, ENTRY_TYPE.as_pointer(), I32, POINTER])
_STABLE_INTERFACE = 3


def extension_module(name: str, units: list[Unit]) -> ir.Module:
    module = ir.Module()
    numpy_table(module).initializer = POINTER.as_pointer()(None)
    init = ir.Function(module, ir.FunctionType(POINTER, []), f"PyInit_{name}")
    builder, null = ir.IRBuilder(init.append_basic_block()), POINTER(None)

    def text(words: str) -> ir.Constant:
        return target_context().insert_const_string(module, words)

    def writable(name: str, value: ir.Constant) -> ir.Constant:
        variable = ir.GlobalVariable(module, value.type, name)
        variable.initializer = value
        return variable.bitcast(POINTER)

    def or_fail(pointer: ir.Value) -> ir.Value:
        with builder.if_then(cgutils.is_null(builder, pointer)):
            builder.ret(null)
        return pointer

    methods = []
    for kernel, variants in by_kernel(units).items():
        for position, (variant, _) in enumerate(variants):
            title, entry = text(f"{kernel}_{position}"), ir.Function(module, ENTRY_TYPE, variant.symbol)
            methods.append(_METHOD([title, entry, I32(FASTCALL), text(variant.signature)]))
    table = writable("methods", ir.Constant.literal_array([*methods, _METHOD(None)]))
    base = I64(1), null, null, I64(0), null  # PyModuleDef_HEAD_INIT
    fields = *base, text(name), null, I64(-1), table, *[null] * 4
    definition = writable("definition", ir.Constant.literal_struct(fields))

    numpy = or_fail(call_llvm(builder, "PyImport_ImportModule", POINTER, text(NUMPY_CORE)))
    capsule = or_fail(call_llvm(builder, "PyObject_GetAttrString", POINTER, numpy, text("_ARRAY_API")))
    interface = or_fail(call_llvm(builder, "PyCapsule_GetPointer", POINTER, capsule, null))
    builder.store(builder.bitcast(interface, POINTER.as_pointer()), numpy_table(module))
    builder.ret(call_llvm(builder, "PyModule_Create2", POINTER, definition, I32(_STABLE_INTERFACE)))
    return module
