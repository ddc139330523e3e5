"""Turns plain Python functions into compiled helpers and kernels.

A *helper* (`inline`, `outline`, `by_type`) stays a plain function and can be called from compiled
code. It is lowered to LLVM IR and no further, since optimising and assembling every small helper
on its own would triple the compile time. A `Kernel` is called from Python. It is compiled on first
use for the types of its arguments, and kept on disk.

Kernels never allocate, so reference counting is off in them, and they must not return an array.
"""

from collections.abc import Callable, Hashable
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from . import kernel_cache
from .views import as_views

Function = TypeVar("Function", bound=Callable[..., Any])

#: Each is called with a kernel's name just before it is compiled, which takes a second or so.
compile_listeners: list[Callable[[str], None]] = []


def _keep_loops_rolled(module: Any) -> None:
    """A loop of unknown length is mostly over a few axes, where unrolling adds only branches and spills."""
    hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    for function in module.functions:
        order = {block: position for position, block in enumerate(function.blocks)}
        for block, position in order.items():
            jump = block.terminator
            if jump.opname == "br" and any(
                order.get(target, len(order)) <= position for target in jump.operands
            ):
                loop = ir.MDValue(module, [hint], name=str(len(module.metadata)))
                loop.operands = loop, hint  # LLVM knows a loop's hints by this reference to themselves
                jump.set_metadata("llvm.loop", loop)


class _Library(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        _keep_loops_rolled(module)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _IntermediateLibrary(_Library):
    """Holds a helper's IR until a kernel links it in."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(_Library):
    """Optimises once. Kernels spell out their vectors, and vectorising their short loops only slows them."""

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(loop_vectorize=False, slp_vectorize=False)
        passes.run(self._final_module, builder)


def _compile(function: Callable[..., Any], arg_types: tuple, library: Any, **options: bool) -> Any:
    flags = compiler.Flags()
    flags.error_model, flags.nrt, flags.no_cfunc_wrapper = "numpy", False, True
    flags.no_rewrites, flags.boundscheck = not options.get("nrt"), bool(numba.config.BOUNDSCHECK)
    flags.fastmath = flags.forceinline = False  # set, so that a caller's own choice is not inherited
    for name, value in options.items():
        setattr(flags, name, value)
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, arg_types, None, flags, {}, library=library)


@cache
def _compile_helper(function: Callable[..., Any], arg_types: tuple, *options: str) -> Any:
    library = _IntermediateLibrary(cpu_target.target_context.codegen(), function.__name__)
    flags = dict.fromkeys(("no_compile", "no_cpython_wrapper", *options), True)
    return _compile(function, arg_types, library, **flags)


def _register_helper(
    name: Function, choose: Callable[[tuple], Callable[..., Any]], *options: str
) -> Function:
    class Template(AbstractTemplate):
        key = name

        def generic(self, args: tuple, keywords: dict) -> Any:
            if keywords:
                raise TypingError(f"{name.__name__} takes its arguments by position")
            args = tuple(map(types.unliteral, args))
            return _compile_helper(choose(args), args, *options).signature

    @lower_builtin(name, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: tuple) -> Any:
        helper = _compile_helper(choose(signature.args), signature.args, *options)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, values)

    infer_global(name, types.Function(Template))
    return name


def inline(function: Function) -> Function:
    """Make `function` callable from compiled code, always inlined."""
    return _register_helper(function, lambda _: function, "forceinline")


def outline(function: Function) -> Function:
    """Like `inline`, for a large helper with several callers."""
    return _register_helper(function, lambda _: function)


def by_type(default: Function) -> Function:
    """In compiled code, make `f(x, ...)` run the method `f` of the NamedTuple `x`, else `default`.

    Numba's `overload_method` would hide fields of that name in every NamedTuple the user has.
    """

    def choose(args: tuple) -> Callable[..., Any]:
        return getattr(args[0].instance_class, default.__name__, default)

    return _register_helper(default, choose, "forceinline")


def allocating(function: Function, choose: Callable[[tuple], Callable[..., Any]] | None = None) -> Function:
    """A helper for users' compiled code, which may allocate and raise. `choose` picks a body by types."""
    return _register_helper(function, choose or (lambda _: function), "nrt")


class Kernel:
    """A function that runs compiled, without the GIL."""

    release_gil = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._by_fingerprint: dict[Hashable, Callable[..., Any]] = {}
        self._by_types: dict[tuple, Any] = {}

    def __call__(self, *args: Any) -> Any:
        return self.specialise(*args)(*args)

    def keyed(self, key: Any, *args: Any) -> Any:
        """A call whose argument types follow from `key`."""
        return (self._by_fingerprint.get(key) or self.specialise(*args, key=key))(*args)

    def specialise(self, *args: Any, key: Any = None) -> Callable[..., Any]:
        """The compiled code for arguments like these. It checks no types, and takes plain tuples too.

        Working out the types takes microseconds. A `key` that determines them saves that.
        """
        fingerprint = compute_fingerprint(args) if key is None else key
        entry = self._by_fingerprint.get(fingerprint)
        if entry is None:
            arg_types = tuple(as_views(numba.typeof(arg)) for arg in args)
            with global_compiler_lock:
                if arg_types not in self._by_types:
                    self._by_types[arg_types] = self._load_or_compile(arg_types)
            entry = self._by_fingerprint[fingerprint] = self._by_types[arg_types].entry_point
        return entry

    def _load_or_compile(self, arg_types: tuple) -> Any:
        function = self._function
        name = kernel_cache.name_for(function, arg_types)
        compiled = kernel_cache.load(name)
        if compiled is None:
            for listener in compile_listeners:
                listener(function.__name__)
            # Symbols are named after the function, and must differ between all kernels ever cached.
            renamed = FunctionType(function.__code__, function.__globals__)
            renamed.__qualname__ = name
            library = _KernelLibrary(cpu_target.target_context.codegen(), name)
            library.enable_object_caching()
            compiled = _compile(renamed, arg_types, library, release_gil=self.release_gil)
            kernel_cache.save(name, compiled)
        return compiled


class AtomicKernel(Kernel):
    """A kernel that keeps the GIL, so that neither a signal nor a fork sees it half done."""

    release_gil = False
