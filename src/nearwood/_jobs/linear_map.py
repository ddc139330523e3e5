"""Rows times a matrix. BLAS would round a row by its place in the batch, and so move it off its own copy."""

import numpy as np

from .._runtime.kernel import Kernel
from .._runtime.lanes import load, splat, store
from .._runtime.threads import in_slices
from .._runtime.views import as_kernel_array

_LANES = 16
_PRODUCTS_PER_CALL = 1 << 22


@Kernel
def multiply_rows(rows: np.ndarray, matrix: np.ndarray, products: np.ndarray) -> None:
    """The columns of `matrix` must fill whole vectors."""
    for row in range(len(rows)):
        for column in range(0, matrix.shape[1], _LANES):
            total = splat(0.0, _LANES)
            for axis in range(len(matrix)):
                total = total + load(matrix, (axis, column), _LANES) * rows[row, axis]
            store(products, (row, column), total)


def mapped(rows: np.ndarray, matrix: np.ndarray, threads: int) -> np.ndarray:
    padded = np.zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % _LANES))
    padded[:, : matrix.shape[1]] = matrix
    products, grain = np.empty((len(rows), matrix.shape[1])), 1 + _PRODUCTS_PER_CALL // padded.size

    def multiply(some: slice) -> None:
        wide = np.empty((some.stop - some.start, padded.shape[1]))
        multiply_rows(as_kernel_array(rows[some], np.float64), padded, wide)
        products[some] = wide[:, : matrix.shape[1]]

    in_slices(multiply, len(rows), threads, grain)
    return products
