"""The caller's array library: taking its arrays in, working on its stream, and giving results back."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Literal

import cupy as cp
import numpy as np
from numpy.typing import DTypeLike

from .._core.limits import result_arrays, too_large
from .._core.validate import as_numbers, refuse_masks_and_units
from .._core.vectors import plain_tensor
from ._device import Array

Library = Literal["numpy", "cupy", "torch"]
NUMPY: Library = "numpy"
CUPY: Library = "cupy"
TORCH: Library = "torch"


def library_of(data: Any) -> Library:
    """The library whose arrays answer `data`. Everything in host memory gets NumPy's."""
    if "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor):
        return TORCH if data.is_cuda else NUMPY
    return CUPY if hasattr(data, "__cuda_array_interface__") else NUMPY


def device_of(data: Any) -> int:
    """The GPU that holds `data`, or else the current one."""
    library = library_of(data)
    if library == TORCH:
        return data.device.index
    try:
        return cp.asarray(data).device.id if library == CUPY else cp.cuda.Device().id
    except cp.cuda.runtime.CUDARuntimeError as error:
        raise OSError(
            f"nearwood.cuda found no usable GPU ({error}); it needs an NVIDIA GPU and a driver for CUDA 13. "
            "nearwood.KDTree gives the same answers on the CPU"
        ) from error


@contextmanager
def working_on(device: int, library: Library) -> Iterator[None]:
    """Queue work behind the caller's, on the library's current stream, and wait for it at the end.

    The wait lets a tree be used, and freed, from any other stream.
    """
    with cp.cuda.Device(device):
        stream = cp.cuda.get_current_stream()
        if library == TORCH:
            # PyTorch's streams have `__cuda_stream__` only from 2.10 on, but have always told their address.
            address = import_module("torch").cuda.current_stream(device).cuda_stream
            stream = cp.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, address)))
        with stream:
            try:
                yield
            finally:
                stream.synchronize()


def _as_cupy(data: Any, name: str) -> Array:
    refuse_masks_and_units(data, name)
    if library_of(data) != TORCH:
        return cp.asarray(data)
    return cp.from_dlpack(plain_tensor(data, name))


def checked_numbers(data: Any, name: str) -> Array | np.ndarray:
    """`as_numbers`, but an array on the device stays there."""
    if library_of(data) == NUMPY:
        return as_numbers(data, name)
    if device_of(data) != cp.cuda.Device().id:
        raise ValueError(f"{name} is on GPU {device_of(data)}, but the tree is on GPU {cp.cuda.Device().id}")
    array = _as_cupy(data, name)
    return array.astype(as_numbers(np.empty(0, array.dtype), name).dtype, copy=False)


def on_host(data: Any, name: str) -> Any:
    if library_of(data) == NUMPY:
        return data
    with cp.cuda.Device(device_of(data)):
        return cp.asnumpy(_as_cupy(data, name))


def in_library(array: Array | np.ndarray, library: Library) -> Any:
    """A result as the caller's kind of array. Unless that is NumPy's, it is on the device already."""
    if library == TORCH:
        return import_module("torch").from_dlpack(array)
    return cp.asnumpy(array) if library == NUMPY else array


def new_results(
    size: int, dtypes: tuple[DTypeLike, ...], library: Library, what: str, way_out: str
) -> list[Any]:
    """`result_arrays`, in the memory where the caller will get them."""
    if library == NUMPY:
        return result_arrays(size, dtypes, what, way_out)
    try:
        return [cp.empty(size, dtype) for dtype in dtypes]
    except (MemoryError, OverflowError, ValueError):
        raise too_large(8 * size * len(dtypes), f"on the GPU, {what}", way_out) from None
