"""Python objects inside a kernel that keeps the GIL, for the short calls where every nanosecond shows."""

from typing import Any, NamedTuple

import numpy as np

from .kernel import AtomicKernel, primitive
from .views import on_stack, part

_MOST_FIELDS = 512


class ArrayFacts(NamedTuple):
    """All zero for anything but an `ndarray` itself, with axes, in the machine's byte order."""

    type_number: int
    ndim: int
    rows: int  #: 1 for a 1-D array
    columns: int
    contiguous: int  #: 1 if it is C-contiguous


@primitive
def facts_of(candidate: object) -> ArrayFacts:
    """Read from NumPy's public structs."""


@primitive
def elements(array: object, number_class: type, size: int) -> np.ndarray:
    """A flat view of an object that is known to be a contiguous array of this type and size."""


@primitive
def element(array: object, number_class: type, row: int, column: int) -> Any:
    """Of an object that is known to be an array of this type with one or two axes, however it is strided."""


@primitive
def new_array(source: np.ndarray | None, ndim: int, shape: tuple[int, ...]) -> Any:
    """A new NumPy array with the first `ndim` of these lengths, filled from the start of a view."""


@primitive
def new_bytes(source: np.ndarray) -> bytes:
    """A new object with the bytes of a view."""


@primitive
def new_tuple(tuple_class: object, objects: tuple) -> Any:
    """An instance of a tuple class, which takes over these new objects.

    Call it last, since it may run the garbage collector and with it any Python code.
    """


@primitive
def none() -> Any:
    """None, as an object."""


@primitive
def is_none(candidate: object) -> bool:
    """Whether an object is None."""


@primitive
def float_of(candidate: object) -> float:
    """The value of a float or of an int that fits 64 bits. For anything else it is negative."""


@primitive
def class_address(candidate: object) -> int:
    """The `id` of its class."""


@primitive
def tuple_length(candidate: object) -> int:
    """0 for what is no tuple."""


@primitive
def tuple_item(members: object, position: int) -> object:
    """Borrowed from the tuple."""


@AtomicKernel
def fingerprint_of(args: object) -> bytes:
    """The class of everything in these nested tuples, their lengths, and each array's type and axes."""
    queue, words, size = on_stack(args, _MOST_FIELDS), on_stack(0, _MOST_FIELDS), 1
    queue[0], at = args, 0
    while at < size:
        facts, length = facts_of(queue[at]), tuple_length(queue[at])
        if facts.ndim:
            words[at] = facts.type_number << 8 | facts.ndim
        else:
            words[at] = class_address(queue[at]) << 8 | length  # addresses have at most 56 bits
        for position in range(min(length, _MOST_FIELDS - size)):
            queue[size], size = tuple_item(queue[at], position), size + 1
        at += 1
    return new_bytes(part(words, 0, size))
