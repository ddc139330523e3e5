"""Where collectors write neighbours, turning keys into distances and point numbers into ids."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import inline
from .._runtime.lanes import prefetch, reinterpret
from .measure import Metric, missing_distance, plain_key
from .protocol import MISSING, NOT_STORED, Key, to_distance


class IdMap(NamedTuple):
    """The id of each point number: its entry in `table`, or past the table's end the number plus `offset`."""

    table: np.ndarray
    offset: int


ROW_NUMBERS = IdMap(np.empty(0, np.int64), 0)


class Answers(NamedTuple):
    distances: np.ndarray | None  #: None where hits are listed by id
    ids: np.ndarray
    id_map: IdMap
    keys: np.ndarray | None = None  #: their bits, for answers that will be merged with others


@inline
def id_of(id_map: IdMap, number: int) -> int:
    return id_map.table[number] if number < len(id_map.table) else number + id_map.offset


@inline
def number_of(id_map: IdMap, id_: int, issued: int) -> int:
    """The issued number with this id, or NOT_STORED."""
    table, low, high = id_map.table, 0, len(id_map.table)
    if id_ >= id_map.offset + high:
        return id_ - id_map.offset if id_ < id_map.offset + issued else NOT_STORED
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if table[middle] < id_ else (low, middle)
    return low if low < len(table) and table[low] == id_ else NOT_STORED


@inline
def write(answers: Answers, at: int, metric: Metric, key: Key, number: int) -> None:
    if answers.distances is not None:
        answers.distances[at] = to_distance(metric.norm, np.float64(plain_key(metric, key)))
    answers.ids[at] = id_of(answers.id_map, number)
    if answers.keys is not None:
        answers.keys[at] = reinterpret(key, np.uint64)


@inline
def write_missing(answers: Answers, start: int, stop: int, metric: Metric) -> None:
    for at in range(start, stop):
        answers.ids[at] = MISSING
        if answers.distances is not None:
            answers.distances[at] = missing_distance(metric)


@inline
def prefetch_answers(answers: Answers, start: int, count: int) -> None:
    for at in range(start, start + count + (7 if count > 1 else 0), 8):
        prefetch(answers.distances, at)
        prefetch(answers.ids, at)
