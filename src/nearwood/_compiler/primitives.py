"""Gives a primitive its instructions. The other modules here do that for those declared in `_runtime`.

A *definition* takes a builder and the primitive's arguments, writes instructions, and gives a `Value` or
None. Each parameter's annotation says in what form it wants its argument.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from .._runtime import kernel
from .._runtime.kernel import Function

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = cgutils.voidptr_t


class Value(NamedTuple):
    kind: Any  #: Numba's type
    code: ir.Value


class Builder(ir.IRBuilder):
    """LLVM's builder, with Numba's knowledge of types."""

    def __init__(self, context: Any, block: ir.Block) -> None:
        super().__init__(block)
        self.context = context

    def cast(self, value: Value, kind: types.Type) -> ir.Value:
        return self.context.cast(self, value.code, value.kind, kind)

    def members(self, record: Value) -> list[Value]:
        return list(map(Value, record.kind, cgutils.unpack_tuple(self, record.code, len(record.kind))))

    def equal(self, x: ir.Value, y: ir.Value | int) -> ir.Value:
        return self.icmp_unsigned("==", x, x.type(y) if isinstance(y, int) else y)

    def load_unaligned(self, address: ir.Value, kind: types.Type) -> Value:
        pointer = self.bitcast(address, self.context.get_value_type(kind).as_pointer())
        return Value(kind, self.load(pointer, align=1))

    def store_unaligned(self, value: ir.Value, address: ir.Value) -> None:
        self.store(value, self.bitcast(address, value.type.as_pointer()), align=1)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic, or a function of the C library or of CPython."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def shared_function(caller: Builder, name: str, result: ir.Type, *args: ir.Type) -> Builder | None:
    """A builder for the body of a function that all modules share, unless the caller's has it already."""
    if name in caller.module.globals:
        return None
    function = ir.Function(caller.module, ir.FunctionType(result, args), name)
    function.linkage = "linkonce_odr"
    return Builder(caller.context, function.append_basic_block())


def _indices(builder: Builder, value: Value) -> list[ir.Value]:
    parts = builder.members(value) if isinstance(value.kind, types.BaseTuple) else [value]
    return [builder.cast(part, types.intp) for part in parts]


# ---- The forms of an argument, besides `Value`

Code = Annotated[ir.Value, lambda builder, value: value.code]
Integer = Annotated[ir.Value, lambda builder, value: builder.cast(value, types.intp)]
Integers = Annotated[list[ir.Value], _indices]  #: from one, or from a tuple
Constant = Annotated[Any, lambda builder, value: value.kind.literal_value]
#: Numba's type for a class such as `np.int32`, or that of an example.
NumberType = Annotated[Any, lambda builder, value: getattr(value.kind, "instance_type", value.kind)]


def lowers(function: Callable[..., Any], *patterns: tuple) -> Callable[[Function], Function]:
    """Decorates a definition. For one of Python's operators, `patterns` are the classes of its operands."""

    def register(definition: Function) -> Function:
        forms = [parameter.annotation for parameter in inspect.signature(definition).parameters.values()][1:]

        def emit(builder: Builder, kinds: tuple, codes: Any) -> Value:
            args = []
            for form, kind, code in zip(forms, kinds, codes, strict=True):
                value = Value(kind if form is Constant else types.unliteral(kind), code)
                args.append(value if form is Value else form.__metadata__[0](builder, value))
            return definition(builder, *args) or Value(types.none, builder.context.get_dummy_value())

        @cache
        def result_type(kinds: tuple) -> types.Type:
            """Found by writing the instructions into a function that is thrown away."""
            context = cpu_target.target_context
            trial = ir.Function(ir.Module(), context.call_conv.get_function_type(types.none, ()), "trial")
            builder = Builder(context, trial.append_basic_block())
            try:
                return emit(builder, kinds, map(context.get_constant_undef, kinds)).kind
            except Exception as error:  # Numba tries again, once it knows more of the types
                raise TypingError(f"{function.__name__} does not take {kinds}: {error!r}") from error

        class Template(AbstractTemplate):
            key, prefer_literal = function, Constant in forms

            def generic(self, args: tuple, keywords: dict) -> Any:
                fits = (len(args) == len(each) and all(map(isinstance, args, each)) for each in patterns)
                return result_type(args)(*args) if not patterns or any(fits) else None

        def lower(context: Any, numbas_builder: ir.IRBuilder, signature: Any, codes: tuple) -> ir.Value:
            builder = Builder(context, numbas_builder.block)
            result = emit(builder, signature.args, codes)
            numbas_builder.position_at_end(builder.block)
            return result.code

        infer_global(function, types.Function(Template))
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower)
        return definition

    return register


@lowers(kernel.replaced)
def _replaced(builder: Builder, record: Value, field: Constant, value: Value) -> Value:
    members = builder.members(record)
    members[record.kind.fields.index(field)] = value
    kinds, codes = zip(*members, strict=True)
    kind = types.BaseTuple.from_types(kinds, record.kind.instance_class)
    return Value(kind, builder.context.make_tuple(builder, kind, codes))
