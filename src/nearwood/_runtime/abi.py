"""All that kernels assume about the insides of CPython and NumPy, checked before any of them is loaded."""

import ctypes
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

#: NumPy's C header imports this module by name, so every compiled extension relies on it.
NUMPY_CORE = "numpy._core._multiarray_umath"
#: NumPy raises this number whenever a struct or a place in its table of functions moves.
_NUMPY_ABI = 0x02000000
HEADER_BYTES = 16  #: of every object: its reference count and its class


def python_api(name: str, result: type, *args: type) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *args)((name, ctypes.pythonapi))


def _read_numpy() -> tuple[int, dict[str, bool]]:
    cure = f"nearwood cannot run on NumPy {np.__version__}; upgrade nearwood, or install an earlier NumPy 2"
    try:
        core = import_module(NUMPY_CORE)
        capsule, features = core._ARRAY_API, core.__cpu_features__
    except (ImportError, AttributeError) as error:
        raise ImportError(cure) from error
    pointer_of = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = pointer_of(capsule, None)
    version = ctypes.PYFUNCTYPE(ctypes.c_uint).from_address(table)()  # always the table's first function
    if version != _NUMPY_ABI:
        raise ImportError(f"{cure} (its binary interface is {version:#x}, not {_NUMPY_ABI:#x})")
    return table, features


if (sys.implementation.name, sys.byteorder, object.__basicsize__) != ("cpython", "little", HEADER_BYTES):
    raise ImportError("nearwood needs an ordinary build of CPython for a 64-bit, little-endian CPU")

#: The address of NumPy's C interface, and what NumPy has learnt from the CPU and the system.
NUMPY_INTERFACE, CPU_FEATURES = _read_numpy()
