"""The points that a call may find. A few are indexed by themselves, and among many the others are skipped."""

import numpy as np
from numpy.typing import ArrayLike

from .._search.answers import IdMap
from .._search.batch import Batch, batch_flags
from .._search.index import Index
from .._search.protocol import NOT_STORED
from .contents import Contents
from .ids import ids_of
from .validate import as_allowed

_SMALL_TREE = 4096  # points, among which skipping costs less than any build
_FEW_FOR_A_SCAN = 256  # points, whose tree takes less to build than a scan's codes
_SWEEPS_PER_BUILD = 300  # queries that sweep a row in the time that copying and encoding it takes


class Allowed:
    def __init__(self, contents: Contents, allowed: ArrayLike) -> None:
        self._contents, self._chosen = contents, as_allowed(allowed, len(contents.index), contents.in_order)
        self._is_mask = self._chosen.dtype.kind == "b"
        if not self._is_mask:
            self._chosen = contents.numbers_of(self._chosen, "allowed")
        #: An id that is named twice counts twice.
        self.count = int(np.count_nonzero(self._chosen)) if self._is_mask else len(self._chosen)
        self.index: Index | None = None  #: of just these points, once skipping the others has proved slow

    def flags(self) -> np.ndarray:
        index = self._contents.index
        flags = np.zeros(index.issued, np.bool_)
        if self._is_mask:
            flags[slice(None) if len(index) == index.issued else index.numbers()] = self._chosen
        else:
            flags[self._chosen] = True
        return batch_flags(flags)

    def are_few(self, queries: int) -> bool:
        """Whether indexing them takes less than these queries would spend on the other points."""
        index, count = self._contents.index, self.count
        if index.has_boxes:  # a query skips about len / count points for each that it finds
            return max(count * count, _SMALL_TREE) <= len(index)
        return count * (2 + _SWEEPS_PER_BUILD / (queries + 2)) <= len(index)

    def alone(self, batch: Batch) -> tuple[Contents, Batch]:
        """Contents of only these points, in the same order, and the batch with their numbers there."""
        whole, index = self._contents, self._contents.index
        if not self._is_mask:
            numbers = np.sort(self._chosen)
            numbers = numbers if (numbers[1:] > numbers[:-1]).all() else np.unique(numbers)
        elif len(index) == index.issued:
            numbers = np.flatnonzero(self._chosen).astype(np.int32)
        else:
            numbers = index.numbers()[self._chosen]
        if batch.own is not None:
            renumbered = np.full(index.issued, NOT_STORED, np.int32)
            renumbered[numbers] = np.arange(len(numbers))
            batch = batch._replace(own=renumbered[batch.own])
        engine = "tree" if index.has_boxes or len(numbers) <= _FEW_FOR_A_SCAN else "scan"
        settings, id_map = whole.settings._replace(algorithm=engine), IdMap(ids_of(whole.id_map, numbers), 0)
        return whole.of_numbers(numbers, id_map, settings), batch
