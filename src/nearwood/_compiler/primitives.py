"""Gives a primitive its instructions. The other modules here do that for those declared in `_runtime`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import infer, infer_global, make_intrinsic_template

from .._runtime import cpu, kernel

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = cgutils.voidptr_t


def lowers(
    primitive: Callable[..., Any], prefer_literal: bool = False
) -> Callable[[Callable[..., Any]], None]:
    """Decorates a function as Numba's `intrinsic` does: from types, it gives a signature and an emitter."""

    def register(definition: Callable[..., Any]) -> None:
        template = make_intrinsic_template(
            primitive, definition, primitive.__name__, prefer_literal=prefer_literal
        )
        infer_global(primitive, types.Function(infer(template)))

    return register


def target_has(context: Any, feature: str) -> bool:
    """In a user's own compiled code, Numba's settings may also rule a feature out."""
    return cpu.LEVEL.has(feature) and (
        bool(cpu.COMPILING) or f"+{feature}" in context.codegen().magic_tuple()[2].split(",")
    )


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic, or a function of the C library or of CPython."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@lowers(kernel.replaced, prefer_literal=True)
def _replaced(_: Any, record: Any, field: Any, value: Any) -> Any:
    if not isinstance(field, types.StringLiteral):
        return None
    place, members = record.fields.index(field.literal_value), list(record)
    members[place] = types.unliteral(value)
    result = types.BaseTuple.from_types(members, record.instance_class)

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        values = cgutils.unpack_tuple(builder, args[0], len(members))
        values[place] = args[2]
        return context.make_tuple(builder, result, values)

    return result(record, field, members[place]), emit
