"""The sizes that nearwood takes, and the refusal of results that memory cannot hold."""

from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from .._runtime.machine import available_memory

MAX_POINTS = 2_000_000_000  #: in a tree, and in a batch of queries
MAX_DIMENSIONS = 1_000_000
MAX_ID = 2**52 - 1  #: below MISSING, and exact in float64

_WORTH_CHECKING = 1 << 28


def too_large(nbytes: int, what: str, way_out: str) -> ValueError:
    size = f"{nbytes / 1e9:,.1f} GB" if nbytes >= 1e9 else f"{nbytes / 1e6:.0f} MB"
    return ValueError(f"{what} would take {size}, more memory than is available; {way_out}")


def has_room(nbytes: int) -> bool:
    """The system would promise more than it has, and kill us later. A trial finds any cap on the process."""
    with suppress(MemoryError):
        fits = nbytes < _WORTH_CHECKING or nbytes <= available_memory()
        return fits and np.empty(nbytes, np.uint8) is not None  # it touches no page
    return False


def require_memory(nbytes: int, what: str, way_out: str) -> None:
    if not has_room(nbytes):
        raise too_large(nbytes, what, way_out)


def require_room(points: int, bytes_each: int) -> None:
    """For a job's working arrays."""
    require_memory(points * bytes_each, f"this job on {points:,} points", "use a sample of them")


def result_arrays(size: int, dtypes: tuple[DTypeLike, ...], what: str, way_out: str) -> list[np.ndarray]:
    """An uninitialised array of each type."""
    require_memory(8 * size * len(dtypes), what, way_out)
    return [np.empty(size, dtype) for dtype in dtypes]
