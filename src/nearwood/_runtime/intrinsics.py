"""Two names whose types mean something else in compiled code than they do in Python."""

from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np

#: Callers pass other arguments than the decorated function declares.
intrinsic: Any = numba.extending.intrinsic

#: Compiled code's `int` keeps an int32 as it is. This gives the 64 bits that its other integers have.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
