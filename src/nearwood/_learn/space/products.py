"""Products of small matrices, for kernels.

BLAS is as quick, but a kernel cannot call it, and threads that call it from Python for products this small
mostly wait for the GIL. Each sum here runs in one order, so a row's result does not depend on the other rows.
"""

import numpy as np

from ..._runtime.byte_sums import REGISTER_BITS
from ..._runtime.kernel import inline, outline
from ..._runtime.lanes import like, load, multiply_add, store
from ..._runtime.views import on_stack, part, reshaped

#: A product has a multiple of `ROWS` rows, and of `WIDTH` columns.
ROWS, WIDTH = 8, 16
#: A tile of sums stays in registers. Eight of those keep two multipliers busy.
_TILE_BITS = 8 * max(REGISTER_BITS, 256)
_TILE = ROWS * WIDTH
_TERMS_AT_ONCE = 128  # so that a strip of the right side stays in the first cache


@outline
def _add_product(
    total: np.ndarray, left: np.ndarray, row_stride: int, term_stride: int, right: np.ndarray
) -> None:
    if not total.size:  # a network that is not deep has an empty layer
        return
    sums, rows = on_stack(total[0, 0], _TILE), _TILE_BITS // (WIDTH * 8 * total.itemsize)
    for first_term in range(0, len(right), _TERMS_AT_ONCE):
        last_term = min(first_term + _TERMS_AT_ONCE, len(right))
        for column in range(0, total.shape[1], WIDTH):
            for top in range(0, len(total), rows):
                for row in range(rows):
                    store(sums, row * WIDTH, load(total, (top + row, column), WIDTH))
                for term in range(first_term, last_term):
                    factors = load(right, (term, column), WIDTH)
                    for row in range(rows):
                        factor = like(factors, left[(top + row) * row_stride + term * term_stride])
                        store(
                            sums, row * WIDTH, multiply_add(factor, factors, load(sums, row * WIDTH, WIDTH))
                        )
                for row in range(rows):
                    store(total, (top + row, column), load(sums, row * WIDTH, WIDTH))


@inline
def add_product(total: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """total += left @ right"""
    _add_product(total, part(left, 0, left.size), left.shape[1], 1, right)


@inline
def add_transposed_product(total: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """total += left.T @ right"""
    _add_product(total, part(left, 0, left.size), 1, left.shape[1], right)


@inline
def transposed(matrix: np.ndarray, room: np.ndarray) -> np.ndarray:
    """A copy, at the start of `room`."""
    result = reshaped(room, (matrix.shape[1], len(matrix)))
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            result[column, row] = matrix[row, column]
    return result


@inline
def some_rows(matrix: np.ndarray, start: int, count: int) -> np.ndarray:
    return reshaped(part(matrix, start * matrix.shape[1], count * matrix.shape[1]), (count, matrix.shape[1]))
