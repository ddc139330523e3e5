"""Vector powers. The C library's take one lane at a time, and differ between systems."""

import math

import numpy as np

from .kernel import inline, outline
from .lanes import Vector, like, reinterpret

_LN2 = math.log(2)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Adding this rounds a small float to a whole number, which is then in the low bits of the sum.
_ROUNDER = 1.5 * 2**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_LOG_SERIES = tuple(2 / (_LN2 * odd) for odd in range(19, 0, -2))
_EXP_SERIES = tuple(_LN2**degree / math.factorial(degree) for degree in range(12, -1, -1))


@inline
def polynomial(x: Vector, coefficients: tuple[float, ...] | np.ndarray) -> Vector:
    """The highest power's coefficient comes first."""
    total = like(x, coefficients[0])
    for i in range(1, len(coefficients)):
        total = total * x + coefficients[i]
    return total


@inline
def power_of_two(x: Vector) -> Vector:
    """2 ** x, to about 1e-15 of its size. It never reaches 0."""
    x = max(x, -1000)
    rounded = x + _ROUNDER
    fraction = polynomial(x - (rounded - _ROUNDER), _EXP_SERIES)
    return reinterpret(reinterpret(fraction, np.int64) + (reinterpret(rounded, np.int64) << 52), np.float64)


@outline
def power(x: Vector, p: float) -> Vector:
    """x ** p for x >= 0, to about 1e-15 of the greater of 1 and the result. It never reaches 0."""
    exponent = (reinterpret(x, np.int64) - _ROOT_HALF_BITS) >> 52
    mantissa = reinterpret(reinterpret(x, np.int64) - (exponent << 52), np.float64)
    z = (mantissa - 1) / (mantissa + 1)
    log2 = reinterpret(exponent + _ROUNDER_BITS, np.float64) - _ROUNDER + z * polynomial(z * z, _LOG_SERIES)
    return power_of_two(log2 * p)
