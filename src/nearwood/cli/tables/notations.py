"""Numbers that are not written as plain numerals: angles, durations and dates.

Each reader takes distinct cells, and gives NaN for those that are not in its notation.
"""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._learn.date_text import DAY_FIRST, MONTH_FIRST

TWO_PARTS, THREE_PARTS = "mm:ss", "h:mm:ss"

_SERIAL_OF_1970 = 25_569
_DECIMAL = r"\d{1,3}(?:[.,]\d+)?"
_HEMISPHERE = "(?:north|south|east|west|[nsew])?"
_ANGLE = (
    rf"(?P<before>{_HEMISPHERE}) ?(?P<sign>[-+\x{{2212}}]?)(?P<degrees>{_DECIMAL}) ?(?:[°º˚] ?"
    rf"(?:(?P<minutes>{_DECIMAL}) ?['\x{{2032}}\x{{2019}}] ?"
    rf"""(?:(?P<seconds>{_DECIMAL}) ?(?:["″”]|''))?)?)? ?(?P<after>{_HEMISPHERE})"""
)
_CLOCK = (
    r"(?P<first>\d{1,6}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_DURATION = rf"(?P<sign>-?)(?:(?P<days>\d{{1,5}}) days?,? )?{_CLOCK}"
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_YEAR = r"(?P<year>\d\d(?:\d\d)?)"
_ZONE = r" ?(?:z|utc|gmt|(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?"
_DAY_AND_MONTH = rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}"
_DAYS = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    r"(?P<year>(?:19|20)\d\d)-?(?P<month>[01]\d)(?P<day>\d\d)?",
    rf"(?:(?P<day>\d\d?)[- ])?{_MONTH}[- ,]+{_YEAR}",
    rf"{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    _DAY_AND_MONTH,
)


class _Parts:
    """What the named groups of a pattern match in each cell."""

    def __init__(self, cells: pa.Array, pattern: str) -> None:
        found = pc.extract_regex(cells, f"^{pattern}$")
        self.matched = found.is_valid().to_numpy(zero_copy_only=False)
        self._groups = dict(zip((field.name for field in found.type), found.flatten(), strict=True))

    def text(self, group: str) -> pa.Array:
        return pc.fill_null(self._groups[group], "")

    def has(self, group: str, start: str = ".") -> np.ndarray:
        return pc.match_substring_regex(self.text(group), f"^{start}").to_numpy(zero_copy_only=False)

    def number(self, group: str, absent: int = 0) -> np.ndarray:
        digits = pc.replace_substring(self.text(group), ",", ".")
        return pc.cast(pc.if_else(pc.equal(digits, ""), str(absent), digits), pa.float64()).to_numpy()


def angles(cells: pa.Array) -> tuple[np.ndarray, set[str]]:
    """Signed degrees from `6.26 W` or `53°21'N`, and the first letters of the hemispheres named."""
    parts = _Parts(pc.utf8_lower(cells), _ANGLE)
    minutes, seconds = parts.number("minutes"), parts.number("seconds")
    degrees = parts.number("degrees") + minutes / 60 + seconds / 3600
    negative = parts.has("before", "[sw]") | parts.has("after", "[sw]") | parts.has("sign", "[^+]")
    signs = np.sum([parts.has("before"), parts.has("after"), parts.has("sign")], axis=0)
    valid = parts.matched & (signs < 2) & (np.maximum(minutes, seconds) <= 60)
    words = {word for side in ("before", "after") for word in pc.unique(parts.text(side)).to_pylist()}
    return np.where(valid, np.where(negative, -degrees, degrees), np.nan), {w[0].upper() for w in words if w}


def _clock_seconds(parts: _Parts) -> np.ndarray:
    """With the first part as hours."""
    hours = parts.number("first")
    hours = np.where(parts.has("half"), hours % 12 + 12 * parts.has("half", "p"), hours)
    return 3600 * hours + 60 * parts.number("second") + parts.number("third") + parts.number("fraction")


def durations(cells: pa.Array) -> tuple[np.ndarray, str]:
    """Durations or times of day, counted in their last part, and how many parts they have.

    Alone, `36:13` may be minutes or hours. Beside `1:02:03` it is whichever is nearer in size.
    """
    parts = _Parts(pc.utf8_lower(cells), _DURATION)
    long = parts.has("third") | parts.has("half") | parts.has("days")
    seconds = _clock_seconds(parts) + 86_400 * parts.number("days")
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


def _days_of(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, stop = (first.astype("datetime64[D]").astype(np.int64) for first in (months, months + 1))
    return np.where(
        (month >= 1) & (month <= 12) & (day >= 1) & (day <= stop - start), start + day - 1, np.nan
    )


def dates(cells: pa.Array, or_serials: bool = True) -> dict[str, np.ndarray]:
    """Days since 1970, where `1/2/2024` has its day first, and where it has its month first.

    Serials are the day numbers of spreadsheets, such as 45322.
    """
    cells = pc.replace_substring_regex(pc.utf8_lower(cells), r"^(\d{8}t\d\d)(\d\d)(\d\d)", r"\1:\2:\3")
    serials = _Parts(cells, r"(?P<day>[1-7]\d{4}(?:[.,]\d+)?)")
    days = np.where(serials.matched & or_serials, serials.number("day") - _SERIAL_OF_1970, np.nan)
    readings = {DAY_FIRST: days, MONTH_FIRST: days.copy()}
    for pattern in _DAYS:
        if not len(left := np.flatnonzero(np.isnan(readings[DAY_FIRST]))):
            break
        parts = _Parts(cells.take(left), rf"{pattern}(?:(?:,? |t){_CLOCK}{_ZONE})?")
        year, day = parts.number("year"), parts.number("day", absent=1)
        year = np.where(parts.has("year", "..."), year, year + np.where(year < 69, 2000, 1900))
        if _MONTH in pattern:
            month = 1 + pc.fill_null(pc.index_in(parts.text("month"), pa.array(_MONTHS)), 0).to_numpy()
        else:
            month = parts.number("month")
        zone = parts.number("zone")
        offset = 3600 * zone + 60 * np.copysign(parts.number("zone_minutes"), zone)
        time = np.where(parts.matched, _clock_seconds(parts) - offset, np.nan) / 86_400
        readings[DAY_FIRST][left] = readings[MONTH_FIRST][left] = _days_of(year, month, day) + time
        if pattern == _DAY_AND_MONTH:
            readings[MONTH_FIRST][left] = _days_of(year, day, month) + time
    return readings
