"""Makes the codes of stored rows."""

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline, replaced
from .._runtime.lanes import reinterpret
from .._runtime.views import absent, allocate, new_memory, on_stack, part, release
from .._search.metrics import Cosine
from .._search.protocol import divisors_of
from .codes import (
    BLOCK,
    BYTE_LEVELS,
    COPY_OF,
    SIZE,
    SLACK,
    STEP_SIZE,
    PointCodes,
    centre_and_scale,
    extents_of,
    round_to_bytes,
)
from .copies import HASH_BITS
from .filters import Filter, encode_point, size_of
from .rows import StoredRows, read_rows

_MIXER = 0x2545F4914F6CDD1D
_FOR_ROUNDED_STEP = 1 + 1e-6
_COSINE = Cosine()  # type: ignore[call-arg]


@inline
def _read(rows: StoredRows, number: int, point: np.ndarray) -> None:
    """Write a row as the metric sees it. Under cosine, that first takes finding its divisors."""
    numbers = on_stack(np.int32(0), 2)
    numbers[0], numbers[1] = number, number + 1
    if rows.divisors is not None:
        read_rows(rows.number_type, replaced(rows, "divisors", absent(0.0, 2)), numbers, 1, point, 1)
        rows.divisors[number, 0], rows.divisors[number, 1] = divisors_of(_COSINE, part(point, 0, rows.axes))
    read_rows(rows.number_type, rows, numbers, 1, point, 1)


@Kernel
def encode_points(kind: Filter, codes: PointCodes, rows: StoredRows, start: int, stop: int) -> float:
    """Leaves a hash of each row in COPY_OF. Gives the codes' `longest_half` with these rows."""
    memory, axes, longest_half = new_memory(), len(codes.centre), codes.longest_half
    point, room = allocate(memory, 0.0, axes), allocate(memory, 0.0, axes)
    words = allocate(memory, np.int32(0), axes)
    for number in range(start, stop):
        _read(rows, number, point)
        if codes.centre_words is None:
            step, size, slack = encode_point(kind, codes, point, room, words)
        else:  # rounding by this step gives the stored bytes back
            divisor = 1.0 if rows.divisors is None else rows.divisors[number, 0] * rows.divisors[number, 1]
            centre_and_scale(codes, point, room)
            step = np.float64(np.float32(codes.unit / divisor))
            rounded = round_to_bytes(room, step, BYTE_LEVELS, 0, words)
            size, slack = size_of(kind, rounded.square), rounded.slack
            longest_half = max(longest_half, extents_of(room, False)[1] / step * _FOR_ROUNDED_STEP)
        block, lane, hashed = number // BLOCK, number % BLOCK, reinterpret(slack, np.int64)
        for word in range(codes.words.shape[1]):
            if codes.centre_words is None:
                codes.words[block, word, lane] = words[word]
            hashed = 33 * hashed + as_int(words[word])
        codes.terms[block, STEP_SIZE, lane], codes.terms[block, SIZE, lane] = step, size
        codes.terms[block, SLACK, lane] = slack
        codes.terms[block, COPY_OF, lane] = (hashed * _MIXER >> 64 - HASH_BITS) & (1 << HASH_BITS) - 1
    release(memory)
    return longest_half
