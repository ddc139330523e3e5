"""Makes the codes of stored rows."""

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline, replaced
from .._runtime.lanes import reinterpret
from .._runtime.views import absent, allocate, new_memory, on_stack, part, release
from .._search.metrics import Cosine
from .._search.protocol import divisors_of
from .codes import BLOCK, COPY_OF, SIZE, SLACK, STEP_SIZE, PointCodes
from .copies import HASH_BITS
from .filters import Filter, encode_point
from .rows import StoredRows, read_rows

_MIXER = 0x2545F4914F6CDD1D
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
def encode_points(kind: Filter, codes: PointCodes, rows: StoredRows, start: int, stop: int) -> None:
    """Leaves a hash of each row in COPY_OF."""
    memory, axes = new_memory(), len(codes.centre)
    point, room, words = (
        allocate(memory, 0.0, axes),
        allocate(memory, 0.0, axes),
        allocate(memory, np.int32(0), axes),
    )
    for number in range(start, stop):
        _read(rows, number, point)
        step, size, slack = encode_point(kind, codes, point, room, words)
        block, lane, hashed = number // BLOCK, number % BLOCK, reinterpret(slack, np.int64)
        for word in range(codes.words.shape[1]):
            codes.words[block, word, lane] = words[word]
            hashed = 33 * hashed + as_int(words[word])
        codes.terms[block, STEP_SIZE, lane], codes.terms[block, SIZE, lane] = step, size
        codes.terms[block, SLACK, lane] = slack
        codes.terms[block, COPY_OF, lane] = (hashed * _MIXER >> 64 - HASH_BITS) & (1 << HASH_BITS) - 1
    release(memory)
