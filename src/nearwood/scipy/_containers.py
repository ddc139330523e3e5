"""Results as the Python containers that SciPy returns. Making these takes longer than the search."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .._limits import require_memory
from .._results import Hits

ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)

# About what CPython takes for each entry.
_LIST_BYTES, _SET_BYTES, _DICT_BYTES = 16, 100, 160


def _as_objects(ids: np.ndarray, n: int) -> np.ndarray:
    """Ids below `n` as Python ints. Where they repeat, each is made once."""
    return np.arange(n).astype(object).take(ids) if ids.size > 2 * n else ids.astype(object)


def lists_of(hits: Hits, n: int) -> list[list[int]]:
    require_memory(_LIST_BYTES * len(hits.ids), f"lists of {len(hits.ids):,} hits", "use a smaller radius")
    ids = _as_objects(hits.ids, n)
    return [ids[start:stop].tolist() for start, stop in pairwise(hits.offsets.tolist())]


def _tuples(firsts: np.ndarray, seconds: np.ndarray, n: int, nbytes: int) -> Iterator[tuple[int, int]]:
    require_memory(nbytes * len(firsts), f"{len(firsts):,} tuples", "use output_type='ndarray'")
    return zip(*_as_objects(np.array([firsts, seconds]), n).tolist(), strict=True)


def set_of(pairs: np.ndarray, n: int) -> set[tuple[int, int]]:
    return set(_tuples(pairs[:, 0], pairs[:, 1], n, _SET_BYTES))


def matrix_of(hits: Hits, n: int, output_type: str) -> Any:
    """The distances from each row of `hits` to `n` points."""
    require_memory(ENTRY.itemsize * len(hits.ids), f"{len(hits.ids):,} entries", "use a smaller max_distance")
    rows, shape = np.arange(len(hits)).repeat(np.diff(hits.offsets)), (len(hits), n)
    if output_type == "ndarray":
        entries = np.empty(len(rows), ENTRY)
        entries["i"], entries["j"], entries["v"] = rows, hits.ids, hits.distances
        return entries

    import scipy.sparse  # slow to import

    if output_type == "coo_matrix":
        return scipy.sparse.coo_matrix((hits.distances, (rows, hits.ids)), shape)
    cells = dict(zip(_tuples(rows, hits.ids, max(shape), _DICT_BYTES), hits.distances.tolist(), strict=True))
    if output_type == "dict":
        return cells
    matrix = scipy.sparse.dok_matrix(shape)
    matrix._dict = cells  # as SciPy's own `todok` does, which would first sort for duplicates
    return matrix
