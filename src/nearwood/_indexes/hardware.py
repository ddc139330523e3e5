"""Where a search runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.validate import as_workers
from .._kdtree import KDTree
from .._runtime.machine import default_workers


class Hardware(NamedTuple):
    workers: int | None = None
    gpu_tree: Callable[..., Any] | None = None  #: the class of trees, if they are to be on a GPU

    @property
    def device(self) -> str:
        return "cpu" if self.gpu_tree is None else "cuda"

    @property
    def threads(self) -> int:
        return as_workers(self.workers) or default_workers()

    def new_tree(self, points: np.ndarray, metric: str, p: float | None = None) -> KDTree:
        if self.gpu_tree is not None:
            return self.gpu_tree(points, metric)
        return KDTree(points, metric, p=p, workers=self.workers)
