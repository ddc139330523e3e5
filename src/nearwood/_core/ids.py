"""Between the ids that users see and the int32 point numbers that an index holds.

Building anew numbers the live points from zero again, in the same order. So numbers always order like ids,
and memory follows the points, not the ids ever issued.
"""

import numpy as np

from .._runtime.kernel import Kernel
from .._runtime.views import as_kernel_array
from .._search.answers import ROW_NUMBERS, IdMap, id_of, number_of
from .._search.index import Index
from .._search.protocol import NOT_STORED
from .validate import unknown_id


def id_map_for(ids: np.ndarray, next_id: int) -> IdMap:
    """For ascending ids. Those that run without a gap up to `next_id` need no table."""
    offset = next_id - len(ids)
    return IdMap(ROW_NUMBERS.table if not len(ids) or ids[0] == offset else ids, offset)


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


def find_numbers(id_map: IdMap, index: Index, ids: np.ndarray) -> np.ndarray:
    """The number of each id, or NOT_STORED."""
    numbers = np.empty(len(ids), np.int32)
    write_numbers(id_map, as_kernel_array(ids, np.int64), index.issued, numbers)
    if len(index) < index.issued:
        numbers[~index.live(numbers)] = NOT_STORED
    return numbers


def numbers_of(id_map: IdMap, index: Index, ids: np.ndarray, name: str) -> np.ndarray:
    """Of ids that must all be in the tree."""
    numbers = find_numbers(id_map, index, ids)
    if len(ids) and numbers.item(unknown := numbers.argmin()) == NOT_STORED:
        raise unknown_id(name, ids[unknown])
    return numbers
