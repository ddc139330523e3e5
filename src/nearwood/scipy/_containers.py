"""Results as the Python containers that SciPy returns. Making these takes longer than the search."""

import struct
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.limits import require_memory
from .._core.results import Hits

MATRIX_TYPES = "dok_array", "coo_array", "dok_matrix", "coo_matrix", "dict", "ndarray"

_ENTRY = np.dtype([("i", np.int64), ("j", np.int64), ("v", np.float64)], align=True)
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


def matrix_of(hits: Hits, columns: int, output_type: str) -> Any:
    """The hits' distances, with a row for each query, as one of `MATRIX_TYPES`."""
    size, way_out = len(hits.ids), "use a smaller max_distance"
    require_memory(_ENTRY.itemsize * size, f"a matrix of {size:,} distances", way_out)
    rows = np.arange(len(hits)).repeat(np.diff(hits.offsets))
    if output_type == "ndarray":
        entries = np.empty(size, _ENTRY)
        entries["i"], entries["j"], entries["v"] = rows, hits.ids, hits.distances
        return entries
    if not output_type.startswith("coo"):
        require_memory(_DICT_BYTES * size, f"{size:,} keys", "use output_type='coo_array'")
    if output_type == "dict":
        return dict(zip(zip(rows.data, hits.ids.data, strict=True), hits.distances.data, strict=True))

    import scipy.sparse  # slow to import

    kind = scipy.sparse.coo_array if output_type.endswith("array") else scipy.sparse.coo_matrix
    matrix = kind((hits.distances, (rows, hits.ids)), (len(hits), columns))
    if output_type.startswith("coo"):
        return matrix
    matrix.has_canonical_format = True  # spares `todok` a search for duplicates: 1.3x for the whole call
    return matrix.todok()
