"""Where collectors write neighbours, turning keys into distances and labels into ids."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import inline
from .._runtime.lanes import prefetch, reinterpret
from .measure import plain_key, sign_of
from .protocol import MISSING, to_distance


class Naming(NamedTuple):
    """The id of each label: its entry in `table`, or past the table's end the label plus `offset`."""

    table: np.ndarray
    offset: int


NO_NAMES = Naming(np.empty(0, np.int64), 0)
NO_DISTANCES, NO_KEYS = np.empty(0), np.empty(0, np.uint64)


class Answers(NamedTuple):
    distances: np.ndarray  #: empty where hits are listed by id
    ids: np.ndarray
    naming: Naming
    keys: np.ndarray = NO_KEYS  #: their bits, for answers that will be merged with others


@inline
def id_of(naming: Naming, label: int) -> int:
    return naming.table[label] if label < len(naming.table) else label + naming.offset


@inline
def label_of(naming: Naming, id_: int, issued: int) -> int:
    """The issued label with this id, or -1."""
    table, low, high = naming.table, 0, len(naming.table)
    if id_ >= naming.offset + high:
        return id_ - naming.offset if id_ < naming.offset + issued else -1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if table[middle] < id_ else (low, middle)
    return low if low < len(table) and table[low] == id_ else -1


@inline
def write(answers: Answers, at: int, metric: Any, key: Any, label: int) -> None:
    answers.distances[at] = to_distance(metric.norm, np.float64(plain_key(metric, key)))
    answers.ids[at] = id_of(answers.naming, label)
    if len(answers.keys):
        answers.keys[at] = reinterpret(key, np.uint64)


@inline
def write_missing(answers: Answers, start: int, stop: int, metric: Any) -> None:
    for at in range(start, stop):
        answers.distances[at], answers.ids[at] = sign_of(metric) * math.inf, MISSING


@inline
def expect_writes(answers: Answers, start: int, count: int) -> None:
    for at in range(start, start + count + (7 if count > 1 else 0), 8):
        prefetch(answers.distances, at)
        prefetch(answers.ids, at)
