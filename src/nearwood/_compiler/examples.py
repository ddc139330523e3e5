"""How `variants` writes a signature: as example arguments, of which only the types count."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._runtime.kernel import Kernel
from .._runtime.signatures import describe

FASTCALL = 0x80  #: how CPython calls an entry point
NUMPY_TABLE = "nearwood_numpy"  #: the variable that leads machine code to NumPy's C interface
#: Numba gives these variables another meaning for all of LLVM in its process, so a checkout renames them.
ERROR_ALIASES = {name: f"nearwood_{name}" for name in ("PyExc_TypeError", "PyExc_IndexError")}
OBJECT = object()  #: for an argument that is passed as the Python object it is


def array(dtype: DTypeLike, ndim: int = 1) -> np.ndarray:
    return np.empty((0,) * ndim, dtype)


class OneOf:
    """Any of these NamedTuples. The kernel tests which at run time, wherever their methods differ."""

    def __init__(self, *members: tuple, specialised: bool = False) -> None:
        """`specialised` says that the members share their inner loops, so these are worth inlining."""
        self.members, self.specialised = members, specialised


class Optional:
    """Such an array, or None."""

    def __init__(self, dtype: DTypeLike, ndim: int = 1) -> None:
        self.members = array(dtype, ndim), None


def signature_of(example: object) -> str:
    if isinstance(example, OneOf | Optional):
        return "{" + "|".join(map(describe, example.members)) + "}"
    if isinstance(example, tuple):
        return f"{type(example).__name__}({','.join(map(signature_of, example))})"
    return describe(example)


class Variant(NamedTuple):
    kernel: Kernel
    args: tuple[Any, ...]

    @property
    def signature(self) -> str:
        return signature_of(self.args)

    @property
    def symbol(self) -> str:
        """The name of its entry point in an object file."""
        return f"{self.kernel.name}_{hashlib.sha256(self.signature.encode()).hexdigest()[:12]}"


#: Variants that are compiled together, since they share most of their code.
Unit = tuple[Variant, ...]


def by_kernel(units: list[Unit]) -> dict[str, list[tuple[Variant, Unit]]]:
    """Each kernel's variants in the order of the list, with their units."""
    found: dict[str, list[tuple[Variant, Unit]]] = {}
    for unit in units:
        for variant in unit:
            found.setdefault(variant.kernel.name, []).append((variant, unit))
    return found
