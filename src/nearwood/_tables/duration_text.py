"""Durations and times of day that are written as text."""

import datetime
from collections.abc import Sequence

import numpy as np

from .text_parts import CLOCK, Parts, clock_seconds

TWO_PARTS, THREE_PARTS = "mm:ss", "h:mm:ss"

_DURATION = rf"(?P<sign>-?)(?:(?P<days>\d{{1,5}}) days?,? )?{CLOCK}"


def durations(cells: Sequence[str | None]) -> tuple[np.ndarray, str]:
    """Each cell's length, counted in its last part, or NaN; and how many parts they have.

    Alone, `36:13` may be minutes or hours. Beside `1:02:03` it is whichever is nearer in size.
    """
    parts = Parts(cells, _DURATION)
    long = parts.has("third") | parts.has("half") | parts.has("days")
    seconds = clock_seconds(parts) + 86_400 * parts.number("days")
    sixtieths = 60 * parts.number("first") + parts.number("second") + parts.number("fraction")
    if long.any() and (short := parts.matched & ~long).any():
        is_hours = np.median(seconds[long]) > 60**0.5 * np.median(sixtieths[short])
        sixtieths *= 60 if is_hours and not parts.has("fraction")[short].any() else 1
    values = np.where(long, seconds, sixtieths) * np.where(parts.has("sign"), -1, 1)
    return np.where(parts.matched, values, np.nan), THREE_PARTS if long.any() else TWO_PARTS


def duration_text(value: float | datetime.timedelta, unit: str = THREE_PARTS, digits: int = 6) -> str:
    seconds = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    minutes, rest = divmod(round(abs(seconds), digits), 60)
    start = f"{minutes // 60:.0f}:{minutes % 60:02.0f}" if unit == THREE_PARTS else f"{minutes:.0f}"
    return f"{'-' if seconds < 0 else ''}{start}:{rest:09.6f}".rstrip("0").removesuffix(".")
