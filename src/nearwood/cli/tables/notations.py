"""Numbers that are not written as plain numerals: angles and durations.

Each reader takes distinct cells, and gives NaN for those that are not in its notation.
"""

import datetime

import numpy as np
import pyarrow as pa

from ..._learn.text_parts import CLOCK, Parts, clock_seconds

TWO_PARTS, THREE_PARTS = "mm:ss", "h:mm:ss"

_DECIMAL = r"\d{1,3}(?:[.,]\d+)?"
_HEMISPHERE = "(?:north|south|east|west|[nsew])?"
_ANGLE = (
    rf"(?P<before>{_HEMISPHERE}) ?(?P<sign>[-+\u2212]?)(?P<degrees>{_DECIMAL}) ?(?:[°º˚] ?"
    rf"(?:(?P<minutes>{_DECIMAL}) ?['\u2032\u2019] ?"
    rf"""(?:(?P<seconds>{_DECIMAL}) ?(?:["″”]|''))?)?)? ?(?P<after>{_HEMISPHERE})"""
)
_DURATION = rf"(?P<sign>-?)(?:(?P<days>\d{{1,5}}) days?,? )?{CLOCK}"


def angles(cells: pa.Array) -> tuple[np.ndarray, set[str]]:
    """Signed degrees from `6.26 W` or `53°21'N`, and the first letters of the hemispheres named."""
    parts = Parts(cells.to_pylist(), _ANGLE)
    minutes, seconds = parts.number("minutes"), parts.number("seconds")
    degrees = parts.number("degrees") + minutes / 60 + seconds / 3600
    negative = parts.starts("before", "sw") | parts.starts("after", "sw") | parts.starts("sign", "-\u2212")
    signs = np.sum([parts.has("before"), parts.has("after"), parts.has("sign")], axis=0)
    valid = parts.matched & (signs < 2) & (np.maximum(minutes, seconds) <= 60)
    words = {word for side in ("before", "after") for word in parts.text(side).tolist()}
    return np.where(valid, np.where(negative, -degrees, degrees), np.nan), {w[0].upper() for w in words if w}


def durations(cells: pa.Array) -> tuple[np.ndarray, str]:
    """Durations or times of day, counted in their last part, and how many parts they have.

    Alone, `36:13` may be minutes or hours. Beside `1:02:03` it is whichever is nearer in size.
    """
    parts = Parts(cells.to_pylist(), _DURATION)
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
