"""What every engine provides: a store of numbered points that can be searched and changed."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from .._runtime.kernel import AtomicKernel
from .._runtime.views import Pieces, copy, enlarged, in_pieces, row_of
from .answers import IdMap
from .batch import Batch
from .best import Many, One, Several, quickest_for
from .measure import Metric
from .protocol import Collector

# The entries of an index's tally. Kernels update it, so that it changes in one step with the points.
LIVE, ISSUED, REPLACED = 0, 1, 2

UNLIMITED = 1 << 62
NO_GROUP = 2**31 - 1  #: what a query searches in order to find nothing


@AtomicKernel
def move_rows(memory: np.ndarray, first: int, numbers: np.ndarray) -> None:
    """Copy the rows of bytes from `first` on to these earlier places."""
    for i in range(len(numbers)):
        copy(row_of(memory, first + i), row_of(memory, numbers[i]))


def copied(value: Any) -> Any:
    """An aligned copy of an array. Anything else stays as it is."""
    return enlarged(value, len(value)) if isinstance(value, np.ndarray) else value


def fitting(array: np.ndarray, like: np.ndarray, rows: int) -> np.ndarray:
    """An array from a file, which must have the type and shape of `like`, but with so many rows."""
    if (array.dtype, array.shape) != (like.dtype, (rows, *like.shape[1:])) or not array.flags.aligned:
        raise ValueError("its index does not fit its points")
    return array


def group_order(groups: np.ndarray) -> np.ndarray:
    """The rows by group, and within one in their order. NumPy sorts 16 bits by radix, ten times as fast."""
    return (groups.astype(np.uint16) if groups.max(initial=0) < 2**16 else groups).argsort(kind="stable")


def rows_by_group(rows: np.ndarray, groups: np.ndarray) -> dict[int, np.ndarray]:
    order = group_order(groups)
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return dict(zip(groups[order[starts]].tolist(), np.split(rows[order], starts[1:]), strict=False))


def in_one_step(*calls: tuple) -> bool:
    """Run atomic kernels, each followed by its arguments, until one gives False.

    No bytecode runs between them, so neither can a signal handler or another thread.
    """
    steps = [partial(kernel.variant_for(*args), *args) for kernel, *args in calls]
    return False not in map(operator.call, steps)


class Index(ABC):
    """Point numbers start as row numbers and count on at each insert. Arguments have been validated."""

    #: Whether a search rules out whole boxes of points, so that its cost follows what it finds.
    has_boxes = False
    #: Names the way in which its `parts` lie in memory. It must change whenever that does.
    layout: str
    tally: np.ndarray
    dtype: np.dtype  #: of the coordinates that it takes and gives
    #: The points as they were given, by number, where the index holds other coordinates.
    originals: np.ndarray | None = None
    #: Or what makes them again from those coordinates.
    restore: Callable[[np.ndarray], np.ndarray] | None = None
    #: Each point's group by number, counted from 1. It is negated for a skipped row, which no query finds.
    groups: np.ndarray | None = None
    group_share = 1.0  #: of the points that are in a typical point's group

    def __len__(self) -> int:
        return self.tally.item(LIVE)

    @property
    def issued(self) -> int:
        return self.tally.item(ISSUED)

    @property
    def storage(self) -> np.dtype:
        """How it stores them, which may be narrower."""
        return self.dtype

    @property
    def version(self) -> list[int]:
        """Differs after each update, so it tells whether something derived from the points still holds."""
        return self.tally.tolist()

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def live(self, numbers: np.ndarray | slice) -> np.ndarray:
        """Whether each of these issued numbers is still there."""

    def numbers(self) -> np.ndarray:
        """The live numbers, ascending."""
        if len(self) == self.issued:
            return np.arange(len(self), dtype=np.int32)
        return np.flatnonzero(self.live(slice(None))).astype(np.int32)

    def groups_of(self, numbers: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[numbers]

    def given_points(self, numbers: np.ndarray) -> np.ndarray:
        """A new array of these points as they were given."""
        if self.originals is not None:
            return self.originals.take(numbers, axis=0)
        return self.points(numbers) if self.restore is None else self.restore(self.points(numbers))

    def given_pieces(self) -> Pieces:
        """All the points as they were given, in any type that holds them. Zeros may pad their rows."""
        return self._pieces(self.given_points)

    def _pieces(self, read: Callable[[np.ndarray], np.ndarray]) -> Pieces:
        """Of what `read` gives for the live numbers."""
        if len(self) < self.issued:
            return in_pieces(self.numbers()).then(read)
        return Pieces(len(self), lambda rows: read(np.arange(rows.start, rows.stop, dtype=np.int32)))

    @abstractmethod
    def parts(self) -> dict[str, np.ndarray | Pieces] | None:
        """What a file keeps of it, with the live points numbered from zero. None if a new one is better."""

    @abstractmethod
    def adopt(self, parts: dict[str, np.ndarray], count: int, limit: float) -> None:
        """Make an empty index the one with these parts, which may be read-only and damaged.

        Raises ValueError unless a search for given queries is safe. It may not read the points to tell.
        """

    def check_points(self) -> None:  # noqa: B027
        """After `adopt`: raises ValueError unless everything else is safe too."""

    @abstractmethod
    def points(self, numbers: np.ndarray) -> np.ndarray:
        """A new array with the measured coordinates of these numbers."""

    @abstractmethod
    def as_queries(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Given all the live numbers: their `points`, and what `order_for` would give for those."""

    @abstractmethod
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the tightest box around the points, of which there is at least one."""

    def suits(self, metric: Metric) -> bool:
        """A scan's codes serve only the norm that they were made for."""
        return True

    def prunes_for(self, metric: Metric) -> bool:
        """Whether such a search can rule points out without measuring them."""
        return True

    def leaves(self, metric: Metric, threads: int) -> Any:
        """Its points in small boxes, for jobs that walk from box to box (`_tree/leafwise.py`), or None."""
        return None

    def box_sums(self, weights: np.ndarray) -> np.ndarray | None:
        """For collectors that take boxes whole: the sum of `weights[point number]` in each box, if any."""
        return None

    def answer_within(self, metric: Metric, collector: Collector, batch: Batch, blocks: int) -> int:
        """How many of the batch's first rows this thread answers by measuring about so many boxes' points."""
        return 0

    @abstractmethod
    def arrays(self) -> Any:
        """What its search kernel takes first. They hold until the next update."""

    @abstractmethod
    def group_arrays(self, group: int) -> tuple[Any, int] | None:
        """The same for one group, and the `root` of its batches. None if they are not at hand."""

    def will_change(self, groups: np.ndarray) -> None:  # noqa: B027
        """Drop what was derived from these groups' points."""

    @staticmethod
    def best_collector(k: int) -> type[One | Several | Many]:
        """The collector of the k best that suits this engine."""
        return quickest_for(k)

    @abstractmethod
    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray | None:
        """What `search` takes to answer these rows of the batch, or all. Its first column has the rows."""

    @abstractmethod
    def search(
        self,
        metric: Metric,
        new_collector: Callable[[], Collector],
        batch: Batch,
        order: np.ndarray | None,
        workers: int,
    ) -> None:
        """Answer with a new collector for each thread. Raises OutOfRangeError for a bad coordinate."""

    @abstractmethod
    def insert(
        self, given: np.ndarray, measured: np.ndarray, workers: int, replaced: np.ndarray | None = None
    ) -> bool:
        """Add points that `dtype` holds, or change nothing and give False where building anew is better.

        The last points take the `replaced` numbers, which are distinct, live and int64. They are first stored
        under new numbers like the others, as their `originals` and `groups` have been, and then moved in
        the same step.
        """

    def _moves(self, count: int, replaced: np.ndarray, *arrays: np.ndarray | None) -> list[tuple]:
        """The calls that do that moving in the originals and in these arrays, for so many new points."""
        groups = None if self.groups is None else self.groups.reshape(-1, 1)
        first, present = self.issued + count - len(replaced), (self.originals, groups, *arrays)
        return [(move_rows, rows.view(np.uint8), first, replaced) for rows in present if rows is not None]

    @abstractmethod
    def remove(self, ids: np.ndarray, id_map: IdMap) -> bool:
        """Likewise, and also False if an id is unknown or repeated."""
