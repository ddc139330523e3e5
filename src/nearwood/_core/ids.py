"""Between the ids that users see and the int32 point numbers that an index holds.

Numbers are in the order in which the points were stored. Building anew numbers the live points from zero
again, so memory follows the points, not the ids ever issued. Ids that the tree counts out ascend with the
numbers, and are found by arithmetic or bisection. Any others are found through a hash table.
"""

import numpy as np

from .._runtime.kernel import AtomicKernel, Kernel, as_int, inline
from .._runtime.lanes import prefetch
from .._runtime.views import as_kernel_array, enlarged
from .._search.answers import ROW_NUMBERS, IdMap, id_of, number_of
from .._search.protocol import NOT_STORED

_SALT = hash("ids")  # differs between processes, so that no set of ids is always slow
_AHEAD = 16
_HASHED_AT_ONCE = 1 << 18  # so that other threads and Ctrl-C wait only milliseconds
_NO_PLACES = np.zeros(1, np.int32)


@Kernel
def write_ids(id_map: IdMap, numbers: np.ndarray, ids: np.ndarray) -> None:
    for i in range(len(numbers)):
        ids[i] = id_of(id_map, numbers[i])


@Kernel
def write_numbers(id_map: IdMap, ids: np.ndarray, issued: int, numbers: np.ndarray) -> None:
    for i in range(len(ids)):
        numbers[i] = number_of(id_map, ids[i], issued)


def ids_of(id_map: IdMap, numbers: np.ndarray) -> np.ndarray:
    ids = np.empty(len(numbers), np.int64)
    write_ids(id_map, numbers, ids)
    return ids


# ---- Ids in any order. The hash table is probed linearly, and a place holds a number plus one, or 0.


@inline
def _first_place(places: np.ndarray, salt: int, id_: int) -> int:
    state = np.uint64(id_ ^ salt)
    for _ in range(2):
        state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return as_int(state >> np.uint64(32)) & (len(places) - 1)


@inline
def _place_of(table: np.ndarray, places: np.ndarray, salt: int, id_: int) -> int:
    """The place that has this id, or the empty one that would take it."""
    place = _first_place(places, salt, id_)
    while places[place] and table[places[place] - 1] != id_:
        place = (place + 1) & (len(places) - 1)
    return place


@AtomicKernel
def hash_ids(table: np.ndarray, places: np.ndarray, salt: int, start: int, stop: int) -> None:
    """Enter these numbers. An id keeps its latest, so entering some again does no harm."""
    for number in range(start, stop):
        prefetch(places, _first_place(places, salt, table[min(number + _AHEAD, stop - 1)]))
        place = _place_of(table, places, salt, table[number])
        places[place] = max(places[place], number + 1)


@Kernel
def look_up_ids(
    table: np.ndarray, places: np.ndarray, salt: int, ids: np.ndarray, numbers: np.ndarray
) -> None:
    for i in range(len(ids)):
        prefetch(places, _first_place(places, salt, ids[min(i + _AHEAD, len(ids) - 1)]))
        place = _place_of(table, places, salt, ids[i])
        numbers[i] = places[place] - 1 if places[place] else NOT_STORED


class OwnIds:
    """What a tree needs beside an id map once a caller has chosen ids, and that map lists them all.

    It follows the count of numbers that the index has issued, so an update that stops short changes nothing
    here. The hash table appears at the first look-up, and catches up at each later one.
    """

    def __init__(self, next_id: int | None = None) -> None:
        """`next_id` is None unless all the ids were counted out by the tree."""
        self._hashed = _NO_PLACES, _SALT, 0  #: the places, their salt, and the numbers that they hold
        self._next_ids = 0, next_id, next_id  #: a count of numbers, and the next id below it and from it on

    @property
    def nbytes(self) -> int:
        return self._hashed[0].nbytes

    def copy(self) -> "OwnIds":
        twin, (places, salt, done) = OwnIds(), self._hashed
        twin._hashed, twin._next_ids = (places.copy(), salt, done), self._next_ids
        return twin

    def next_id(self, issued: int) -> int | None:
        stop, before, after = self._next_ids
        return before if issued < stop else after

    def with_added(self, id_map: IdMap, issued: int, ids: np.ndarray, next_id: int | None) -> IdMap:
        """A map in which the next numbers will have these ids. Older versions may share its table."""
        stop = issued + len(ids)
        if len(id_map.table) < stop:
            id_map = IdMap(enlarged(id_map.table, stop + stop // 8), 0)
        id_map.table[issued:stop] = ids
        self._next_ids = stop, self.next_id(issued), next_id
        return id_map

    def hash_table(self, table: np.ndarray, issued: int) -> tuple[np.ndarray, int]:
        """The places of all issued numbers, and their salt. Several readers may ask at once."""
        places, salt, done = self._hashed
        if 4 * issued > 3 * len(places):
            places, done = np.zeros(1 << (3 * issued // 2 + 1).bit_length(), np.int32), 0
        for start in range(done, issued, _HASHED_AT_ONCE):
            hash_ids(table, places, salt, start, stop := min(start + _HASHED_AT_ONCE, issued))
            self._hashed = places, salt, stop
        return places, salt


def latest_numbers(id_map: IdMap, own_ids: OwnIds | None, issued: int, ids: np.ndarray) -> np.ndarray:
    """The last number that each id was issued, whose point may have been removed since, or NOT_STORED."""
    ids, numbers = as_kernel_array(ids, np.int64), np.empty(len(ids), np.int32)
    if own_ids is None:
        write_numbers(id_map, ids, issued, numbers)
    else:
        look_up_ids(id_map.table, *own_ids.hash_table(id_map.table, issued), ids, numbers)
    return numbers


def mapped(ids: np.ndarray, next_id: int | None) -> tuple[IdMap, OwnIds | None]:
    """For points that are numbered from zero and have these ids, an array that nobody else will change."""
    if next_id is not None and (ids[1:] > ids[:-1]).all():
        offset = next_id - len(ids)  # ids that run without a gap up to `next_id` need no table
        return IdMap(ROW_NUMBERS.table if not len(ids) or ids[0] == offset else ids, offset), None
    return IdMap(ids, 0), OwnIds(next_id)
