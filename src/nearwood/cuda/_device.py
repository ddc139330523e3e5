"""Launching kernels, and what the device has room for. CuPy owns the memory and the stream."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import cupy as cp
from cuda.core.utils import StridedMemoryView
from numba import cuda

Array: TypeAlias = cp.ndarray  #: on the device
Key = Any  #: float64, or uint64 where integers are ranked exactly; each kernel is compiled for one of them
Kernel = Any  #: what `cuda.jit` gives, which has no public type
DeviceFunction = Callable[..., Any]

WARP = 32
BLOCK = 256
FEWEST_BLOCKS = 128  # Numba warns about smaller grids
MOST_BLOCKS = 2**22  # kernels loop over what a grid of this size does not cover

_WORTH_CHECKING = 1 << 28
_versions: dict[tuple, Kernel] = {}


def on_device(function: DeviceFunction) -> DeviceFunction:
    """Make `function` callable from kernels."""
    return cuda.jit(device=True)(function)


def kernel_argument(value: Any) -> Any:
    """`value` as kernels take it: a named tuple arrives as a plain one, and the kernel names it again.

    Converting once saves time where an array goes to many launches.
    """
    if isinstance(value, tuple):
        return tuple(map(kernel_argument, value))
    return StridedMemoryView.from_dlpack(value, stream_ptr=-1) if isinstance(value, cp.ndarray) else value


def _kind(value: Any) -> Any:
    """What tells a kernel's versions apart. Its arrays are always contiguous."""
    return tuple(map(_kind, value)) if isinstance(value, tuple) else getattr(value, "dtype", None)


@lru_cache
def _stream(device: int, pointer: int) -> Any:
    return cuda.external_stream(pointer)


def launch(kernel: Kernel, threads: int, *args: Any, block: int = BLOCK, shared_bytes: int = 0) -> None:
    """Queue `kernel` on CuPy's current stream."""
    blocks = min(max(-(-threads // block), FEWEST_BLOCKS), MOST_BLOCKS)
    device, args = cp.cuda.runtime.getDevice(), kernel_argument(args)
    # Numba takes longer to type the arguments than most of these kernels take to run.
    key = kernel, device, _kind(args)
    if key not in _versions:
        _versions[key] = kernel.specialize(*args)
    _versions[key][blocks, block, _stream(device, cp.cuda.get_current_stream().ptr), shared_bytes](*args)


def has_room_for(nbytes: int) -> bool:
    """Whether scratch arrays of this size leave half of the free memory alone."""
    if nbytes < _WORTH_CHECKING:
        return True
    pool = cp.get_default_memory_pool()
    if pool.get_limit() and 2 * nbytes > pool.get_limit() - pool.used_bytes():
        return False
    return 2 * nbytes <= pool.free_bytes() or 2 * nbytes <= pool.free_bytes() + cp.cuda.Device().mem_info[0]
