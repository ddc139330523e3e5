"""What every engine provides: a store of labelled points that can be searched and changed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .answers import Naming
from .batch import Batch

# The entries of an index's tally. Kernels update it, so that it changes in one step with the points.
LIVE, ISSUED = 0, 1

UNLIMITED = 1 << 62

#: A kernel, its arguments from the batch on, and the most rows that it takes.
Call = tuple[Callable[..., int], tuple, int]


def kernel_key(metric: Any, collector: Any, storage: np.dtype) -> tuple:
    """All that the types of a search kernel's arguments depend on."""
    return type(metric), type(metric.norm), type(metric.space), type(collector), storage


class Index(ABC):
    """Labels start as row numbers and count on at each insert. Arguments have been validated."""

    tally: np.ndarray
    dtype: np.dtype  #: how coordinates are stored
    #: The points as they were given, by label, where the index holds other coordinates.
    originals: np.ndarray | None = None

    def __len__(self) -> int:
        return self.tally.item(LIVE)

    @property
    def issued(self) -> int:
        return self.tally.item(ISSUED)

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def live(self, labels: np.ndarray | slice) -> np.ndarray:
        """Whether each of these issued labels is still there."""

    def labels(self) -> np.ndarray:
        """The live labels, ascending."""
        if len(self) == self.issued:
            return np.arange(len(self), dtype=np.int32)
        return np.flatnonzero(self.live(slice(None))).astype(np.int32)

    def given_points(self, labels: np.ndarray) -> np.ndarray:
        """A new array of these points as they were given."""
        return self.points(labels) if self.originals is None else self.originals.take(labels, axis=0)

    @abstractmethod
    def points(self, labels: np.ndarray) -> np.ndarray:
        """A new array with the measured coordinates of these labels."""

    @abstractmethod
    def as_queries(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Given all the live labels: their `points`, and what `order_for` would give for those."""

    @abstractmethod
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the tightest box around the points, of which there is at least one."""

    @abstractmethod
    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray:
        """What `search` takes to answer these rows of the batch, or all of them."""

    @abstractmethod
    def search(
        self, metric: Any, new_collector: Callable[[], Any], batch: Batch, order: np.ndarray, workers: int
    ) -> None:
        """Answer with a new collector for each thread. Raises OutOfRangeError for a bad coordinate."""

    @abstractmethod
    def short_call(self, metric: Any, collector: Any, batch: Batch, span: np.ndarray) -> Call:
        """A brief search of rows `span[0]` to `span[1]`. It keeps the GIL, and gives where it got."""

    @abstractmethod
    def footing(self) -> Any:
        """Stays equal for as long as short calls stay valid."""

    @abstractmethod
    def insert(self, given: np.ndarray, measured: np.ndarray, workers: int) -> bool:
        """Add points that `dtype` holds, or change nothing and give False where building anew is better."""

    @abstractmethod
    def remove(self, ids: np.ndarray, naming: Naming) -> bool:
        """Likewise, and also False if an id is unknown or repeated."""
