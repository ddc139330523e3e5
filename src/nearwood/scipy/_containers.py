"""Results as the Python containers that SciPy returns. Making these takes longer than the search."""

import struct
from itertools import pairwise
from typing import Any

import numpy as np

from .._limits import require_memory
from .._results import Hits

ENTRY = np.dtype([("i", np.int64), ("j", np.int64), ("v", np.float64)], align=True)

_LIST_BYTES, _SET_BYTES, _DICT_BYTES = 48, 180, 240  # about what CPython takes for each entry
_CACHED_INTS = 1 << 15


def lists_of(hits: Hits, n: int) -> list[list[int]]:
    """Each row's ids, which are below `n`."""
    require_memory(_LIST_BYTES * len(hits.ids), f"lists of {len(hits.ids):,} hits", "use a smaller radius")
    # Sharing one int for each id is quicker than making them, as long as they all stay in the cache.
    shared = n < min(len(hits.ids) // 16, _CACHED_INTS)
    ids: Any = np.arange(n).astype(object).take(hits.ids) if shared else hits.ids.data
    return [ids[start:stop].tolist() for start, stop in pairwise(hits.offsets.data)]


def set_of(pairs: np.ndarray) -> set[tuple[int, int]]:
    require_memory(_SET_BYTES * len(pairs), f"a set of {len(pairs):,} pairs", "use output_type='ndarray'")
    return set(struct.iter_unpack("qq", pairs.reshape(-1).data))


def matrix_of(table: np.ndarray, shape: tuple[int, int], output_type: str) -> Any:
    """A matrix from lines of a row, a column and the bits of a value."""
    entries = table.reshape(-1).view(ENTRY)
    if output_type == "ndarray":
        return entries

    import scipy.sparse  # slow to import

    values = entries["v"].copy()
    if output_type == "coo_matrix":
        return scipy.sparse.coo_matrix((values, (entries["i"], entries["j"])), shape)
    require_memory(_DICT_BYTES * len(table), f"{len(table):,} keys", "use output_type='coo_matrix'")
    cells = dict(zip(struct.iter_unpack("qq8x", table.reshape(-1).data), values.data, strict=True))
    if output_type == "dict":
        return cells
    matrix = scipy.sparse.dok_matrix(shape)
    matrix._dict = cells  # as SciPy's own `todok` does, which would first sort for duplicates
    return matrix
