"""What a tree is told when it is built."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.machine import default_workers
from .columns import Names, column_order, names_of
from .geometry import Geometry, geometry_of
from .row_labels import NO_LABELS, RowLabels
from .validate import as_batch, as_choice, as_numbers, as_workers

SPLITS = "variance", "cycle"
ALGORITHMS = "auto", "tree", "scan"

_PLAIN = type(None), int
_TINY_JOB = 16_384
_MOST_THREADS = 1024  # each takes memory, and `workers` may come from a file


class Settings(NamedTuple):
    geometry: Geometry
    split: str
    algorithm: str
    workers: int | None
    columns: Names | None = None  #: of the frame that the points came in
    longitude_first: bool = False  #: whether they came so. They are held with the latitude first.
    rows: RowLabels = NO_LABELS
    groups: dict[Any, int] | None = None  #: by label
    missing: str = "raise"
    dtype: np.dtype | None = None  #: that all points are rounded to

    @property
    def is_grouped(self) -> bool:
        """Whether the index has groups, as it also does in order to skip rows."""
        return self.groups is not None or self.missing == "skip"

    def with_groups(self, groups: Any, missing: Any) -> "Settings":
        missing = as_choice(missing, ("raise", "skip"), "missing")
        return self._replace(groups=None if groups is None else {}, missing=missing)

    @property
    def threads(self) -> int:
        return min(self.workers or default_workers(), _MOST_THREADS)

    def threads_for(self, coordinates: int) -> int:
        """For a job on at most so many. Looking up the default would be a good part of a tiny one."""
        return 1 if coordinates < _TINY_JOB else self.threads

    def batch_of(self, data: ArrayLike, name: str) -> tuple[np.ndarray, tuple[int, ...]]:
        """Points as (m, axes) with the columns in the tree's order, and the shape in which the rows came."""
        rows, shape = as_batch(data, self.geometry.axes, name)
        if type(data) is np.ndarray and not self.longitude_first:
            return rows, shape
        order = column_order(self.columns, data, name, self.geometry.geographic)
        return rows if order is None else rows[:, order], shape


def _checked(
    axes: int, metric: Any, p: Any, period: Any, split: Any, algorithm: Any, workers: Any
) -> Settings:
    split, algorithm = as_choice(split, SPLITS, "split"), as_choice(algorithm, ALGORITHMS, "algorithm")
    return Settings(geometry_of(axes, metric, p, period), split, algorithm, as_workers(workers))


_shared_settings = lru_cache(64)(_checked)


def settings_for(
    points: object, axes: int, metric: Any, p: Any, period: Any, split: Any, algorithm: Any, workers: Any
) -> Settings:
    """From a caller's arguments. Of the points, only the names of their columns are read."""
    columns = None if type(points) is np.ndarray else names_of(points)
    if columns and (order := column_order(columns, period, "period")):
        period = as_numbers(period, "period")[order]
    plain_words = type(metric) is type(split) is type(algorithm) is str
    plain = plain_words and p is period is None and type(workers) in _PLAIN
    settings = (_shared_settings if plain else _checked)(axes, metric, p, period, split, algorithm, workers)
    if columns is None:
        return settings
    swapped = settings.geometry.geographic and bool(column_order(None, points, "points", geographic=True))
    return settings._replace(columns=columns, longitude_first=swapped)
