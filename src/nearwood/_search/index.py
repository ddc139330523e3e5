"""What every engine provides: a store of labelled points that can be searched and changed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .batch import Batch

# The entries of an index's tally. Kernels update it, so that it changes in one step with the points.
LIVE, ISSUED = 0, 1

UNLIMITED = 1 << 62


class Index(ABC):
    """Labels start as row numbers and count on at each insert. Arguments have been validated."""

    tally: np.ndarray
    dtype: np.dtype  #: how coordinates are stored

    def __len__(self) -> int:
        return int(self.tally[LIVE])

    @property
    def issued(self) -> int:
        return int(self.tally[ISSUED])

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def live(self, labels: np.ndarray | slice) -> np.ndarray:
        """Whether each of these issued labels is still there."""

    @abstractmethod
    def points(self, labels: np.ndarray) -> np.ndarray:
        """A new array with the coordinates of these labels."""

    @abstractmethod
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the tightest box around the points, of which there is at least one."""

    @abstractmethod
    def search(
        self,
        metric: Any,
        new_collector: Callable[[], Any],
        batch: Batch,
        rows: np.ndarray | None,
        workers: int,
        budget: int = UNLIMITED,
    ) -> bool:
        """Search for the batch's `rows`, or all. False if it gave up after measuring `budget` blocks."""

    @abstractmethod
    def insert(self, points: np.ndarray, workers: int) -> bool:
        """Add the points, or change nothing and give False where building anew is better."""

    @abstractmethod
    def remove(self, labels: np.ndarray) -> bool:
        """Likewise."""
