"""Between distances and float keys, for jobs that work with keys outside a search."""

from .._runtime.kernel import Kernel
from .measure import reach_of
from .protocol import GREATEST_FLOAT, Norm
from .ranges import write_any_distances
from .spaces import Flat

keys_to_distances = Kernel(write_any_distances)
_find_reach = Kernel(reach_of)


def reach_within(norm: Norm, radius: float, by_key: bool) -> float:
    """The greatest key within a radius."""
    return min(radius, GREATEST_FLOAT) if by_key else _find_reach(norm, Flat(), radius)
