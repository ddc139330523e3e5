"""Marks the functions that run as machine code, and calls that code.

Kernels are plain Python, which `_compiler` turns into machine code when the package is built. The
decorators here only record, so importing a kernel's module needs no compiler.

A `Kernel` is called from Python, and has a *variant* for each signature in `_compiler/variants/`. A
*helper* (`inline`, `outline`, `by_type`) is called from kernels. A *primitive* has no Python body: the
compiler writes its instructions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import library

Function = TypeVar("Function", bound=Callable[..., Any])

#: Compiled code's `int` keeps an int32 as it is. This gives the 64 bits that its other integers have.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]


class Helper(NamedTuple):
    function: Callable[..., Any]
    called_as: Callable[..., Any]  #: the object that kernels name
    inlined: bool = True
    inlined_if_specialised: bool = False
    by_type: bool = False
    bodies: dict[type, Callable[..., Any]] | None = None
    split_by: tuple[Callable[..., Any], ...] = ()


HELPERS: list[Helper] = []


def _recorder(**options: Any) -> Callable[[Function], Function]:
    def record(function: Function) -> Function:
        HELPERS.append(Helper(function, function, **options))
        return function

    return record


#: A helper that is always inlined.
inline = _recorder()
#: A large helper. It is compiled once, however many kernels call it.
outline = _recorder(inlined=False)
#: Inlined in the variants for one metric, and compiled once for those that choose the metric at run time.
inline_if_specialised = _recorder(inlined=False, inlined_if_specialised=True)
#: `f(x, ...)` runs the method `f` of the NamedTuple `x` if it has one, and else this function.
by_type = _recorder(by_type=True)


def typed_as(default: Function, bodies: dict[type, Callable[..., Any]]) -> Function:
    """Like `by_type`, with the bodies for some classes written here and not as their methods."""
    return _recorder(by_type=True, bodies=bodies)(default)


def split_by(*methods: Callable[..., Any], inlined: bool = True) -> Callable[[Function], Function]:
    """A helper with a copy for each way in which its first argument may have these `by_type` methods.

    Where that argument's class is chosen at run time, this makes the choice once and not inside a loop.
    """
    return _recorder(split_by=methods, inlined=inlined)


def primitive(function: Function) -> Function:
    """Declares an operation that exists only in compiled code."""
    return function


@primitive
def replaced(record: Any, field: str, value: Any) -> Any:
    """A NamedTuple's `_replace`. The new value may have another type."""


class Kernel:
    """A function that runs compiled, without the GIL. Other kernels may call it too."""

    keeps_gil = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, function.__name__.lstrip("_")
        self._by_fingerprint: dict[bytes, Callable[..., Any]] = {}
        HELPERS.append(Helper(function, self))

    def __call__(self, *args: Any) -> Any:
        return (self._by_fingerprint.get(library.fingerprint(args)) or self.variant_for(*args))(*args)

    def variant_for(self, *args: Any) -> Callable[..., Any]:
        """The machine code for arguments of these types. It raises TypeError for an array of another."""
        if (fingerprint := library.fingerprint(args)) not in self._by_fingerprint:
            self._by_fingerprint[fingerprint] = library.find(self.name, args)
        return self._by_fingerprint[fingerprint]


class AtomicKernel(Kernel):
    """A kernel that keeps the GIL, so that neither a signal handler nor a fork sees it half done."""

    keeps_gil = True
