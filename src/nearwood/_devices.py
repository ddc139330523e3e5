"""Turns the settings `device` and `n_jobs` into the hardware to search on."""

from typing import Any

import numpy as np

from ._core.validate import as_choice
from ._indexes.hardware import Hardware
from ._runtime.machine import default_workers


def hardware_for(device: str, n_jobs: int | None = None) -> Hardware:
    """`n_jobs` of None and -1 give the tree's default. Other negative numbers count back, as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    workers = n_jobs if n_jobs is None or n_jobs >= -1 else max(default_workers() + 1 + n_jobs, 1)
    return Hardware(workers, _gpu_tree if as_choice(device, ("cpu", "cuda"), "device") == "cuda" else None)


def _gpu_tree(points: np.ndarray, metric: str) -> Any:
    from .cuda import KDTree

    return KDTree(points, metric)
