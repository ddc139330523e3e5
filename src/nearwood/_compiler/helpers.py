"""Lowers kernels and their helpers to LLVM IR, with Numba.

Numba's own pipeline would optimise and assemble each small helper, and analyse its bytecode again for every
signature, which triples the time of a build. This takes only the steps that kernels need: they hold no
references and make no closures, and a helper's IR is optimised when a kernel links it in.
"""

import hashlib
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import callconv, compiler, funcdesc, lowering, ssa, typed_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from .._runtime.kernel import HELPERS, Helper
from . import byte_sums, instructions, memory, objects  # noqa: F401 (they register the primitives)
from .choices import cases_of, each_case, is_specialised
from .sources import package_digest


def _keep_loops_rolled(module: ir.Module) -> None:
    """A loop of unknown length is mostly over a few axes, where unrolling adds only branches and spills."""
    hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    for function in module.functions:
        order = {block: position for position, block in enumerate(function.blocks)}
        for block, position in order.items():
            jump = block.terminator
            goes_back = (order.get(target, len(order)) <= position for target in jump.operands)
            if jump.opname == "br" and any(goes_back):
                loop = ir.MDValue(module, [hint], name=str(len(module.metadata)))
                loop.operands = loop, hint  # LLVM knows a loop's hints by this reference to themselves
                jump.set_metadata("llvm.loop", loop)


@cache
def _analysed(function: Callable[..., Any]) -> Any:
    """Numba's untyped IR, with a variable for each assignment, so that a name may change its type."""
    state = compiler.StateDict(func_ir=ssa.reconstruct_ssa(compiler.run_frontend(function)), typemap=None)
    typed_passes.PreLowerStripPhis().run_pass(state)
    return state.func_ir


@cache
def target_context() -> Any:
    errors = callconv.create_error_model("numpy", cpu_target.target_context)
    checks = bool(numba.config.BOUNDSCHECK)
    return cpu_target.target_context.subtarget(
        enable_nrt=False, enable_boundscheck=checks, error_model=errors
    )


class _Lower(lowering.Lower):
    def emit_environment_object(self) -> None:
        """Kernels use no Python constants at run time."""


class _Unoptimised(JITCodeLibrary):
    """Holds IR until a user's compiled function links it in."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Lowered:
    """One function's IR for one signature. To Numba, it is the library that the function is lowered into."""

    def __init__(self, function: Callable[..., Any], arg_types: tuple, inlined: bool) -> None:
        context, analysed, flags = target_context(), _analysed(function), compiler.Flags()
        flags.error_model, flags.nrt, flags.fastmath = "numpy", False, False  # whatever a caller has set
        #: The helpers that it calls, and Numba's libraries for the built-in functions.
        self.callees: dict[Any, None] = {}
        # A user's cached function may hold helpers of another release, which must not take these names.
        digest = hashlib.sha256(f"{arg_types}{inlined}{package_digest()}".encode()).hexdigest()[:16]
        with ConfigStack().enter(flags), context.push_code_library(self):
            infer = partial(
                typed_passes.type_inference_stage, context.typing_context, context, analysed, arg_types
            )
            typed = infer(None)
            if isinstance(typed.return_type, types.Literal):  # the methods of a choice must give one type
                typed = infer(types.unliteral(typed.return_type))
            self.signature = typed.return_type(*arg_types)
            self.description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
                analysed, typed.typemap, self.signature.return_type, typed.calltypes,
                lambda name, *_, **__: f"{name}.{digest}", inlined, False, (),
            )  # fmt: skip
            self.inlined = inlined
            context.refresh()
            _Lower(context, self, self.description, analysed, metadata={}).lower()

    def create_ir_module(self, name: str) -> ir.Module:
        return ir.Module(name)

    def add_ir_module(self, module: ir.Module) -> None:
        _keep_loops_rolled(module)
        if not self.inlined:
            module.get_global(self.description.mangled_name).attributes.add("noinline")
        self.text = str(module)

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:  # reference counting
            self.callees[library] = None

    @cached_property
    def as_numba_library(self) -> JITCodeLibrary:
        library = _Unoptimised(target_context().codegen(), self.description.mangled_name)
        library.add_llvm_module(linked([self], library._final_module))
        return library


def linked(functions: list[Lowered], like: Any) -> llvm.ModuleRef:
    """One module with these functions and all that they call, for the triple and data layout of `like`."""
    module, waiting, seen = llvm.parse_assembly(""), list(functions), {*functions}
    module.triple, module.data_layout = like.triple, like.data_layout
    while waiting:
        function = waiting.pop()
        if isinstance(function, Lowered):
            part = llvm.parse_assembly(function.text)
            waiting += [callee for callee in function.callees if callee not in seen]
            seen.update(function.callees)
        else:
            part = function._get_module_for_linking().clone()
        part.triple, part.data_layout = like.triple, like.data_layout
        module.link_in(part)
    return module


lowered = cache(Lowered)


def _register(helper: Helper) -> None:
    function = helper.function

    def bodies_for(args: tuple) -> dict[types.Type, Lowered]:
        """By the type of the first argument: more than one where that is chosen at run time."""
        inlined = helper.inlined or (helper.inlined_if_specialised and all(map(is_specialised, args)))
        if not helper.by_type and not helper.split_by:
            return {args[0]: lowered(function, args, inlined)}
        bodies = {}
        for case, owner in cases_of(args[0], helper.split_by or [function], helper.bodies or {}).items():
            body = getattr(owner, function.__name__, function) if helper.by_type else function
            body = (helper.bodies or {}).get(owner, body)
            bodies[case] = lowered(body, (case, *args[1:]), inlined)
        return bodies

    class Template(AbstractTemplate):
        key = helper.called_as

        def generic(self, args: tuple, keywords: dict) -> Any:
            if keywords:
                raise TypingError(f"{function.__name__} takes its arguments by position")
            args = tuple(map(types.unliteral, args))
            results = {body.signature.return_type for body in bodies_for(args).values()}
            if len(results) > 1:
                raise TypingError(
                    f"{function.__name__} must give one type for all of {args[0]}, not {results}"
                )
            return results.pop()(*args)

    @lower_builtin(helper.called_as, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: tuple) -> Any:
        bodies, results = bodies_for(signature.args), []
        in_a_kernel = isinstance(context.active_code_library, Lowered)
        context.add_linking_libs([body if in_a_kernel else body.as_numba_library for body in bodies.values()])
        firsts = each_case(builder, values[0], signature.args[0], list(bodies))
        for first, body in zip(firsts, bodies.values(), strict=True):
            result = context.call_internal(builder, body.description, body.signature, (first, *values[1:]))
            results.append((result, builder.block))
        if len(results) == 1:
            return result
        merged = builder.phi(result.type)
        for result, block in results:
            merged.add_incoming(result, block)
        return merged

    infer_global(helper.called_as, types.Function(Template))


def register_helpers() -> None:
    """Make the helpers that have been recorded so far callable from compiled code."""
    while HELPERS:
        _register(HELPERS.pop())
    rtsys.initialize(cpu_target.target_context)
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
