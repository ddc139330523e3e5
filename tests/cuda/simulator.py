"""A pytest plugin that runs nearwood.cuda without a GPU: `pytest -p tests.cuda.simulator ...`.

Numba's simulator runs the real kernels, with a Python thread for each CUDA thread. This adds what it
lacks: NumPy in place of CuPy, and the instructions that a warp runs together.
"""

import os
import sys
import threading
from contextlib import ExitStack, contextmanager
from types import FunctionType, SimpleNamespace
from unittest import mock

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numpy as np
from numba import cuda, types
from numba.cuda.simulator import kernel, kernelapi
from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray

from tests.cuda.fake_cupy import install, module

WARP = 32
_overloads = {}
_together = threading.Barrier(WARP)
_shown = [None] * WARP


def gather(value):
    """This thread's lane, and every lane's value."""
    lane = threading.current_thread().threadIdx.x
    _shown[lane] = value
    _together.wait(60)
    values = list(_shown)
    _together.wait(60)
    return lane, values


def ballot_sync(mask, vote):
    return sum(bool(vote) << lane for lane, vote in enumerate(gather(vote)[1]))


def multiply_add(words, sums):
    """The tensor cores' product of 16 x 16 bytes, in the layout that _tensor_cores.py describes."""
    lane, values = gather(np.array(words, np.int32))
    groups = np.array(values).view(np.int8).reshape(8, 4, 4, 4).astype(np.int32)  # g, t, group, byte
    rows, columns = groups[lane // 4, :, :2], groups[lane % 4 * 2 :][:2, :, 2:]
    return tuple(np.einsum("tix,ctjx->jic", rows, columns).ravel() + sums)


def view(array, stream_ptr):
    assert array.flags.c_contiguous
    return FakeCUDAArray(array)


def overload(function, target, strict):
    """Numba picks a body by types when it compiles. Here one is picked in each call."""

    def register(choose):
        def run(*args):
            body = choose(*map(type_of, args))
            return (function if body is run else body)(*args)

        _overloads[function] = run

    return register


def type_of(value):
    return types.float64 if isinstance(value, float) else SimpleNamespace(instance_class=type(value))


@contextmanager
def overloads_in_place():
    """While a kernel runs, nearwood's modules know each overloaded function by its choice of a body."""
    with ExitStack() as stack:
        for name, holder in list(sys.modules.items()):
            for attribute, value in list(vars(holder).items()) if name.startswith("nearwood.") else ():
                if isinstance(value, FunctionType) and value in _overloads:
                    stack.enter_context(mock.patch.object(holder, attribute, _overloads[value]))
        yield


install()
module(
    "numba.cuda.libdevice",
    dadd_rn=lambda x, y: x + y,
    double_as_longlong=lambda x: np.float64(x).view(np.int64),
    longlong_as_double=lambda x: x.view(np.float64),
)
module("cuda.core.utils", StridedMemoryView=SimpleNamespace(from_dlpack=view))
module("numba.cuda.extending", intrinsic=lambda _: multiply_add, overload=overload)
cuda.external_stream = lambda _: 0
_jit = cuda.jit
cuda.jit = lambda *function, launch_bounds=None, **options: _jit(*function, **options)
kernelapi.FakeCUDAModule.ballot_sync = staticmethod(ballot_sync)
kernelapi.FakeCUDAModule.syncwarp = staticmethod(lambda: gather(None))
# The simulator asks this in a busy loop, which would keep the GIL from the threads.
kernel.BlockThread.is_alive = lambda self: self.join(0.05) or threading.Thread.is_alive(self)

_call = kernel.FakeCUDAKernel.__call__
_launch = overloads_in_place()(_call)
kernel.FakeCUDAKernel.__call__ = lambda self, *args: (_call if self._device else _launch)(self, *args)

_configure = kernel.FakeCUDAKernel.__getitem__
# Every kernel loops over its work, so one warp can do it all.
kernel.FakeCUDAKernel.__getitem__ = lambda self, grid: _configure(self, (1, WARP, *grid[2:]))
