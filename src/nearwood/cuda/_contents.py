"""Everything that a tree on the device holds."""

from typing import Any

import cupy as cp
import numpy as np

from .._core.columns import Names
from .._core.contents import storage_for
from .._core.geometry import Geometry
from .._core.row_labels import in_order_of_ids, row_labels_for
from .._core.validate import as_choice, check_table_shape, unknown_id
from ._arrays import checked_numbers
from ._device import Array, launch
from ._index import Index
from ._measure import METRICS, embed_kernel


class Contents:
    def __init__(self, points: object, metric: str, names: Names | None) -> None:
        given = checked_numbers(points, "points")
        check_table_shape(given.shape)
        self.count, self.dtype, self.names = len(given), given.dtype, names
        self.rows = row_labels_for(points)
        self.geometry = Geometry(given.shape[1], as_choice(metric, METRICS, "metric"))
        given = cp.asarray(given, order="C")
        self.magnitude = self.geometry.check_points(given, "points")
        #: The points as given, where the index holds other coordinates.
        self.originals: Array | None = None
        if self.geometry.embedder is None:
            measured = given.astype(storage_for(self.dtype, self.magnitude), copy=False)
        else:
            self.originals, measured = given.copy(), self.embed(given, "points")
        self.index = Index(measured) if self.count else None

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.index, self.originals) if part is not None)

    def embed(self, given: Array, name: str, first_row: int = 0) -> Array:
        points, accepted = given.astype(np.float64, order="C"), cp.empty(len(given), np.bool_)
        if len(given):
            norm: type = type(self.geometry.norm)
            launch(embed_kernel(norm), len(given), points, accepted)
        if not accepted.all():
            raise self.geometry.refusal(first_row + int(accepted.argmin()), name)
        return points

    def in_order(self, values: Any, name: str) -> Any:
        """One value for each point. A series is put in the order of the ids."""
        return in_order_of_ids(values, name, self.rows, self.count, self.count, lambda: np.arange(self.count))

    def known(self, ids: np.ndarray, name: str) -> np.ndarray:
        """`ids`, if all are in the tree."""
        if (unknown := (ids < 0) | (ids >= self.count)).any():
            raise unknown_id(name, ids.flat[unknown.argmax()])
        return ids

    def given_points(self, ids: Array | slice) -> Array:
        if self.index is None:
            return cp.empty((0, self.geometry.axes), self.dtype)
        if self.originals is not None:
            return self.originals[ids].copy()
        return self.index.points(ids).astype(self.dtype, copy=False)
