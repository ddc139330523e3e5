"""Principal axes without BLAS or LAPACK, whose rounding depends on their number of threads."""

import math

import numpy as np

from ..._runtime.kernel import Kernel
from .products import WIDTH, add_transposed_product

_ROWS_AT_ONCE = 256  # which stay in the cache
_ORTHOGONAL = 1e-14  # a cosine that is within rounding of zero
_MOST_SWEEPS = 60  # about ten are needed


@Kernel
def add_outer_products(total: np.ndarray, rows: np.ndarray) -> None:
    add_transposed_product(total, rows, rows)


@Kernel
def rotate_pairs(rows: np.ndarray) -> bool:
    """A sweep of Jacobi's method, which makes each pair of rows orthogonal in turn. True if any was not."""
    rotated = False
    for first in range(len(rows)):
        for second in range(first):
            first_square = second_square = product = 0.0
            for column in range(rows.shape[1]):
                x, y = rows[first, column], rows[second, column]
                first_square += x * x
                second_square += y * y
                product += x * y
            if abs(product) > _ORTHOGONAL * math.sqrt(first_square * second_square):
                ratio = (second_square - first_square) / (2 * product)  # the cotangent of twice the angle
                tangent = (1 if ratio >= 0 else -1) / (abs(ratio) + math.sqrt(1 + ratio * ratio))
                cosine, rotated = 1 / math.sqrt(1 + tangent * tangent), True
                for column in range(rows.shape[1]):
                    x, y = rows[first, column], rows[second, column]
                    rows[first, column] = cosine * (x - tangent * y)
                    rows[second, column] = cosine * (y + tangent * x)
    return rotated


def _covariance(points: np.ndarray) -> np.ndarray:
    count, columns = points.shape
    centre, width = points.mean(axis=0, dtype=np.float64), columns + -columns % WIDTH
    total, block = np.zeros((width, width)), np.zeros((_ROWS_AT_ONCE, width))
    for start in range(0, count, _ROWS_AT_ONCE):
        some = points[start : start + _ROWS_AT_ONCE]
        block[: len(some), :columns] = some - centre
        add_outer_products(total, block[: len(some)])
    return total[:columns, :columns] / (count - 1)


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance along each axis, least first, and the axes as columns. For up to a few hundred columns."""
    covariance = _covariance(points)
    # Once its rows are orthogonal, each is an eigenvector times its eigenvalue. The shift keeps those from 0.
    shift = covariance.trace() or 1.0
    rows = covariance / shift + np.eye(len(covariance))
    for _ in range(_MOST_SWEEPS):
        if not rotate_pairs(rows):
            break
    lengths = np.sqrt(np.square(rows).sum(axis=1))
    order = lengths.argsort(kind="stable")
    return (lengths[order] - 1) * shift, (rows[order] / lengths[order, None]).T
