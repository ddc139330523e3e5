"""A pytest plugin that runs nearwood.cuda without a GPU: `pytest -p tests.cuda.simulator ...`.

Numba's simulator runs the real kernels, with a Python thread for each CUDA thread. This adds what it
lacks: NumPy in place of CuPy, and the instructions that a warp runs together.
"""

import os
import sys
import threading
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numpy as np
from numba import cuda
from numba.cuda.simulator import kernel, kernelapi
from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray

WARP = 32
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


class Stream(nullcontext):
    ptr = 0

    def synchronize(self):
        pass


class Device(nullcontext):
    id = 0


def asnumpy(array, out=None):
    return array.copy() if out is None else np.copyto(out, array)


def view(array, stream_ptr):
    assert array.flags.c_contiguous
    return FakeCUDAArray(array)


def module(name, **contents):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(contents)


module(
    "cupy",
    __getattr__=lambda name: getattr(np, name),
    asnumpy=asnumpy,
    cuda=SimpleNamespace(Device=Device, get_current_stream=Stream, runtime=SimpleNamespace(getDevice=int)),
)
module(
    "numba.cuda.libdevice",
    dadd_rn=lambda x, y: x + y,
    double_as_longlong=lambda x: np.float64(x).view(np.int64),
    longlong_as_double=lambda x: x.view(np.float64),
)
module("cuda.core.utils", StridedMemoryView=SimpleNamespace(from_dlpack=view))
module("numba.cuda.extending", intrinsic=lambda _: multiply_add)
cuda.external_stream = lambda _: 0
_jit = cuda.jit
cuda.jit = lambda *function, launch_bounds=None, **options: _jit(*function, **options)
kernelapi.FakeCUDAModule.ballot_sync = staticmethod(ballot_sync)
kernelapi.FakeCUDAModule.syncwarp = staticmethod(lambda: gather(None))
# The simulator asks this in a busy loop, which would keep the GIL from the threads.
kernel.BlockThread.is_alive = lambda self: self.join(0.05) or threading.Thread.is_alive(self)

_configure = kernel.FakeCUDAKernel.__getitem__
# Every kernel loops over its work, so one warp can do it all.
kernel.FakeCUDAKernel.__getitem__ = lambda self, grid: _configure(self, (1, WARP, *grid[2:]))
