"""Between distances and float keys, for jobs that work with keys outside a search."""

import numpy as np

from .._runtime.kernel import Kernel
from .measure import reach_of
from .protocol import GREATEST_FLOAT, Norm, to_distance
from .spaces import Flat


@Kernel
def keys_to_distances(norm: Norm, values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = to_distance(norm, values[i])


@Kernel
def _find_reach(norm: Norm, radius: float) -> float:
    return reach_of(norm, Flat(), radius)


def reach_within(norm: Norm, radius: float, by_key: bool) -> float:
    """The greatest key within a radius."""
    return min(radius, GREATEST_FLOAT) if by_key else _find_reach(norm, radius)
