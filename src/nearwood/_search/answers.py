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


class Answers(NamedTuple):
    distances: np.ndarray  #: if twice as long as `ids`, the second half takes the bits of the keys
    ids: np.ndarray
    naming: Naming


@inline
def id_of(naming: Naming, label: int) -> int:
    return naming.table[label] if label < len(naming.table) else label + naming.offset


@inline
def write(answers: Answers, at: int, metric: Any, key: Any, label: int) -> None:
    answers.distances[at] = to_distance(metric.norm, np.float64(plain_key(metric, key)))
    answers.ids[at] = id_of(answers.naming, label)
    if len(answers.distances) > len(answers.ids):
        answers.distances[len(answers.ids) + at] = reinterpret(key, np.float64)


@inline
def write_missing(answers: Answers, start: int, stop: int, metric: Any) -> None:
    for at in range(start, stop):
        answers.distances[at], answers.ids[at] = sign_of(metric) * math.inf, MISSING


@inline
def expect_writes(answers: Answers, start: int, count: int) -> None:
    for at in range(start, start + count + (7 if count > 1 else 0), 8):
        prefetch(answers.distances, at)
        prefetch(answers.ids, at)
