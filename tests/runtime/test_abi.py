"""What the kernels assume of CPython and NumPy is checked, or holds by construction."""

import os
import subprocess
import sys

import numpy as np
import pytest

import nearwood
from nearwood._runtime import cpu
from nearwood._runtime.abi import NUMPY_CORE
from tests.helpers.private import only_the_relay

ANOTHER_ABI = """
import ctypes
version = ctypes.CFUNCTYPE(ctypes.c_uint)(lambda: 0x03000000)
table = (ctypes.c_void_p * 1)(ctypes.cast(version, ctypes.c_void_p))
new = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
core._ARRAY_API = new(table, None, None)
"""


def run(program, **variables):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("change", [ANOTHER_ABI, "del core._ARRAY_API", "del core.__cpu_features__"])
def test_a_numpy_whose_insides_have_moved_is_refused(change):
    result = run(f"import {NUMPY_CORE} as core\n{change}\nfrom nearwood import KDTree")
    assert result.stderr.splitlines()[-1].startswith("ImportError: nearwood cannot run on NumPy")


def test_features_that_numpy_is_told_to_leave_are_still_used():
    optional = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    program = "from nearwood._runtime.cpu import LEVEL; print(LEVEL.name)"
    result = run(program, NPY_DISABLE_CPU_FEATURES=" ".join(optional))
    assert result.stdout.split() == [cpu.LEVEL.name], result.stderr


def test_the_relays_results_are_ordinary_tuples():
    """From Python 3.14, a tuple also holds its hash."""
    tree = nearwood.KDTree(np.eye(3))
    with only_the_relay():
        found = tree.nearest(np.zeros(3))
    usual = nearwood.Neighbors(*tree.nearest(np.zeros(3)))
    assert type(found) is nearwood.Neighbors
    assert [sys.getrefcount(part) for part in (found, *found)] == [
        sys.getrefcount(part) for part in (usual, *usual)
    ]
    with pytest.raises(TypeError, match="unhashable"):
        hash(found)
