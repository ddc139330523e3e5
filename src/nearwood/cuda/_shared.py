"""Lets GPU kernels call the CPU's definitions of norms, spaces and radii, so that each is written once.

Importing this registers them with Numba's CUDA target. The few that need an instruction of the GPU's own
get a body here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.cuda.extending import overload
from numba.cuda.libdevice import dadd_rn, double_as_longlong, longlong_as_double

from .._search import batch, integers, measure, protocol, spaces

Function = Callable[..., Any]


def _compile_as(function: Function, choose: Callable[..., Function]) -> None:
    """In a GPU kernel, a call of `function` runs what `choose` gives for the types of its arguments."""
    overload(function, target="cuda", strict=False)(choose)


def _by_type(function: Function, default: Function | None = None) -> None:
    """As on the CPU, run the first argument's method of this name if it has one."""
    name, body = function.__name__, default or function
    _compile_as(function, lambda owner, *_: getattr(owner.instance_class, name, body))


def _unfused_sum(norm: tuple, total: float, term: float) -> float:
    """The compiler would fuse `total + gap * gap` and round once, where the CPU rounds twice."""
    return dadd_rn(total, term)


def _combine(norm: Any, total: types.Type, term: types.Type) -> Function:
    default = _unfused_sum if isinstance(total, types.Float) else protocol.combine
    return getattr(norm.instance_class, "combine", default)


def _integer_gap(x: float, coordinate: float) -> np.uint64:
    return np.uint64(abs(np.int64(x) - np.int64(coordinate)))


for _function in (
    protocol.term, protocol.to_distance, protocol.from_distance, protocol.embed, protocol.divisors_of,
    protocol.accepts, protocol.point_gap, protocol.greatest_gap, protocol.is_distance,
):  # fmt: skip
    _by_type(_function)
_by_type(protocol.reverse, lambda space, key: -key)
_by_type(
    protocol.ordinal_of,
    lambda space, key: np.uint64(double_as_longlong(min(abs(key), protocol.GREATEST_FLOAT))),
)
_by_type(protocol.key_with_ordinal, lambda space, ordinal: longlong_as_double(np.int64(ordinal)))
_compile_as(protocol.combine, _combine)
_compile_as(spaces._integer_gap, lambda *_: _integer_gap)
_compile_as(batch.is_left_out, lambda *_: batch.is_left_out)
_compile_as(measure.reach_of, lambda *_: measure.reach_of)
_compile_as(integers.needs_integer_keys, lambda *_: integers.needs_integer_keys)
