"""How jobs treat piles of equal points: as one point that stands for its copies.

Points are compared as the metric measures them, so after wrapping, or as unit vectors.
"""

from typing import NamedTuple

import numpy as np

from .._core.contents import Contents
from .._core.limits import require_room
from .._core.search import Search
from .._core.store import Store
from .._search.answers import ROW_NUMBERS
from .._search.unique_rows import UniqueRows, find_piles, find_unique_rows

_FEW_QUERIES = 2048  # for which the sample would add a tenth to a search
_BYTES_PER_AXIS = 32  # in a second index, and in the copies that it is built from and searched with


def _with_groups(points: np.ndarray, groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Equal points in different groups are no copies."""
    return points if groups is None else np.column_stack([points, groups[rows]])


def stored_piles(contents: Contents) -> UniqueRows | None:
    """The unique points in the order of the ids, if there are piles of them."""
    index, numbers, groups = contents.index, contents.index.numbers(), contents.groups()
    return find_piles(len(numbers), lambda rows: _with_groups(index.points(numbers[rows]), groups, rows))


def repeated_questions(search: Search) -> UniqueRows | None:
    """The unique queries, if there are piles of them and the search may answer only the first of each."""
    batch = search.queries.batch
    if search.rows <= _FEW_QUERIES or batch.own is not None or batch.radii is not None:
        return None
    points = batch.points.reshape(-1, batch.width)
    piles = find_piles(search.rows, lambda rows: _with_groups(points.take(rows, axis=0), batch.groups, rows))
    # A bad query must be refused under its number among all of them.
    return piles if piles and -batch.limit <= points.min() <= points.max() <= batch.limit else None


def first_copies(store: Store) -> np.ndarray:
    """For each point in the order of the ids, the place of the first that equals it."""
    with store.reading() as reading:
        index = reading.contents.index
        return find_unique_rows(index.points(index.numbers())).first_copies


def store_of(contents: Contents, rows: np.ndarray | slice) -> Store:
    """Of only these points in the order of the ids. A point's row there, number and id are the same."""
    numbers = contents.index.numbers()[rows]
    require_room(len(numbers), _BYTES_PER_AXIS * contents.settings.geometry.axes)
    return Store(contents.of_numbers(numbers, ROW_NUMBERS, contents.settings))


class WithoutCopies(NamedTuple):
    store: Store  #: of each point's first copy
    piles: UniqueRows  #: in the order of the ids

    @property
    def nbytes(self) -> int:
        return self.store.contents.nbytes + sum(part.nbytes for part in self.piles)


def without_copies(contents: Contents) -> WithoutCopies | None:
    """The unique points, if there are piles of them. They are kept for the next call."""

    def make() -> WithoutCopies | None:
        piles = stored_piles(contents)
        return None if piles is None else WithoutCopies(store_of(contents, piles.first_rows), piles)

    if merged := contents.kept("without copies", make):
        merged.store.set_workers(contents.settings.workers)
    return merged
