"""Results as the Python containers that SciPy returns. Making these takes longer than the search."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .._limits import require_memory
from .._results import Hits

ENTRY = np.dtype([("i", np.int64), ("j", np.int64), ("v", np.float64)], align=True)

# About what CPython takes for each entry.
_LIST_BYTES, _SET_BYTES, _DICT_BYTES = 48, 180, 240
_CACHED_INTS, _SHORT_ROW = 1 << 15, 32


def _shared(ids: np.ndarray, n: int) -> np.ndarray:
    """Ids below `n`, as Python ints that are each made once if there are few enough to stay in the cache."""
    return np.arange(n).astype(object).take(ids) if n < min(ids.size // 4, _CACHED_INTS) else ids


def lists_of(hits: Hits, n: int) -> list[list[int]]:
    require_memory(_LIST_BYTES * len(hits.ids), f"lists of {len(hits.ids):,} hits", "use a smaller radius")
    ids, spans = _shared(hits.ids, n), pairwise(hits.offsets.tolist())
    if len(ids) > _SHORT_ROW * len(hits):
        return [ids[start:stop].tolist() for start, stop in spans]
    flat = ids.tolist()  # slicing a list is quicker than slicing an array
    return [flat[start:stop] for start, stop in spans]


def _tuples(table: np.ndarray, n: int, nbytes: int) -> Iterator[tuple[int, int]]:
    require_memory(nbytes * len(table), f"{len(table):,} tuples", "use output_type='ndarray'")
    return zip(*_shared(table[:, :2].T, n).tolist(), strict=True)


def set_of(pairs: np.ndarray, n: int) -> set[tuple[int, int]]:
    return set(_tuples(pairs, n, _SET_BYTES))


def matrix_of(table: np.ndarray, shape: tuple[int, int], output_type: str) -> Any:
    """A matrix from lines of a row, a column and the bits of a value."""
    entries = table.reshape(-1).view(ENTRY)
    if output_type == "ndarray":
        return entries

    import scipy.sparse  # slow to import

    if output_type == "coo_matrix":
        return scipy.sparse.coo_matrix((entries["v"].copy(), (entries["i"], entries["j"])), shape)
    cells = dict(zip(_tuples(table, max(shape), _DICT_BYTES), entries["v"].tolist(), strict=True))
    if output_type == "dict":
        return cells
    matrix = scipy.sparse.dok_matrix(shape)
    matrix._dict = cells  # as SciPy's own `todok` does, which would first sort for duplicates
    return matrix
