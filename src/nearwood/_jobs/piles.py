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


def query_piles(search: Search) -> UniqueRows | None:
    """The unique queries, if there are piles of them."""
    batch = search.queries.batch
    points = batch.points.reshape(-1, batch.width)
    return find_piles(search.rows, lambda rows: _with_groups(points.take(rows, axis=0), batch.groups, rows))


def repeated_questions(search: Search) -> UniqueRows | None:
    """The same, for a search that may answer only the first of equal queries."""
    batch = search.queries.batch
    if search.rows <= _FEW_QUERIES or batch.own is not None or batch.radii is not None:
        return None
    if (piles := query_piles(search)) is None:
        return None
    # A bad query must be refused under its number among all of them.
    return piles if -batch.limit <= batch.points.min() <= batch.points.max() <= batch.limit else None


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
        index, numbers, groups = contents.index, contents.index.numbers(), contents.groups()
        piles = find_piles(len(numbers), lambda rows: _with_groups(index.points(numbers[rows]), groups, rows))
        return None if piles is None else WithoutCopies(store_of(contents, piles.first_rows), piles)

    return contents.kept("without copies", make)
