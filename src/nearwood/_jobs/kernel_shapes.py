"""The kernels that weigh a point by its distance, and their integrals."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from .._core.validate import as_size
from .._search.kernel_sums import KernelShape
from .._search.metrics import EARTH_RADIUS_KM

_COSINE_SERIES = [(-(math.pi**2) / 4) ** i / math.factorial(2 * i) for i in range(11, -1, -1)]
KERNEL_SHAPES = {
    "gaussian": KernelShape(2, 0.5 / math.log(2), np.empty(0)),
    "tophat": KernelShape(2, 0.0, np.array([1.0])),
    "epanechnikov": KernelShape(2, 0.0, np.array([-1.0, 1.0])),
    "exponential": KernelShape(1, 1 / math.log(2), np.empty(0)),
    "linear": KernelShape(1, 0.0, np.array([-1.0, 1.0])),
    "cosine": KernelShape(2, 0.0, np.array(_COSINE_SERIES)),
}
checked_bandwidth = partial(as_size, name="bandwidth", least=1e-150, most=1e150)


def _log_integral(log_of: Callable[[np.ndarray], np.ndarray], end: float) -> float:
    """From 0 to `end`, of a smooth function with one peak, by Gauss and Legendre's rule around that peak."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    start, panels = 0.0, 64
    for _ in range(4):
        step = (end - start) / panels
        logs = log_of(start + step * (np.arange(panels)[:, None] + (nodes + 1) / 2))
        weighty = np.flatnonzero((logs > logs.max() - 50).any(axis=1))
        start, end = start + step * max(weighty[0] - 1, 0), start + step * min(weighty[-1] + 2, panels)
    return logs.max() + math.log((np.exp(logs - logs.max()) * weights).sum() * step / 2)


@lru_cache(64)
def log_mass(
    kernel: str, bandwidth: float, axes: int, metric: str = "euclidean", p: float | None = None
) -> float:
    """The logarithm of the kernel's integral over the space, taken shell by shell."""
    shape, on_a_sphere = KERNEL_SHAPES[kernel], metric in ("haversine", "cosine")
    end = bandwidth * ((2 * axes + 200) ** (1 / shape.power) if shape.halvings else 1)

    def log_height(distance: np.ndarray) -> np.ndarray:
        x = (distance / bandwidth) ** shape.power
        if shape.halvings:
            return -x * shape.halvings * math.log(2)
        return np.log(np.polyval(shape.coefficients, x).clip(1e-300))

    def log_unit_shell(axes: int, p: float) -> float:
        return math.log(axes) + axes * math.log(2 * math.gamma(1 + 1 / p)) - math.lgamma(1 + axes / p)

    if not on_a_sphere:
        p = {"euclidean": 2, "manhattan": 1, "chebyshev": math.inf}.get(metric, p)
        if p is None:
            raise ValueError(f"the {metric} metric has no volumes, and so no density")
        return log_unit_shell(axes, p) + _log_integral(lambda r: log_height(r) + (axes - 1) * np.log(r), end)
    if metric == "haversine":
        rings = _log_integral(
            lambda angle: log_height(angle * EARTH_RADIUS_KM) + np.log(np.sin(angle)),
            min(end / EARTH_RADIUS_KM, math.pi),
        )
        return log_unit_shell(2, 2) + 2 * math.log(EARTH_RADIUS_KM) + rings
    if axes < 2:
        raise ValueError("a density of directions needs at least 2 columns")
    return log_unit_shell(axes - 1, 2) + _log_integral(
        lambda angle: log_height(2 * np.sin(angle / 2) ** 2) + (axes - 2) * np.log(np.sin(angle)),
        2 * math.asin(math.sqrt(min(end / 2, 1))),
    )
