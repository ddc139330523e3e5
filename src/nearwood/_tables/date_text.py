"""Dates that are written as text, in a file or in a data frame that was read from one."""

import re
from collections.abc import Sequence

import numpy as np

from .text_parts import CLOCK, Parts, clock_seconds

DAY_FIRST, MONTH_FIRST = "day first", "month first"

_SERIAL_OF_1970, _SECONDS_A_DAY = 25_569, 86_400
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
_COMPACT = re.compile(r"(\d{8}[Tt]\d\d)(\d\d)(\d\d)?(.*)")
_ENDS_IN_ZONE = re.compile(r"(?i):\d\d(?:[.,]\d+)?(?: ?[ap]\.?m\.?)? ?(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)$")
_FIRSTS_OF_MONTHS = {DAY_FIRST: r"0?1[-/]", MONTH_FIRST: r"\d\d?[-/]0?1[-/]"}


def _days_of(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, stop = (first.astype("datetime64[D]").astype(np.int64) for first in (months, months + 1))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= stop - start)
    return np.where(exists, start + day - 1, np.nan)


def _with_colons(cell: str | None) -> str | None:
    found = _COMPACT.fullmatch(cell or "")
    return f"{found[1]}:{found[2]}:{found[3] or '00'}{found[4]}" if found else cell


def dates(cells: Sequence[str | None], or_serials: bool = True) -> dict[str, np.ndarray]:
    """Days since 1970, or NaN, where `1/2/2024` has its day first, and where it has its month first.

    Serials are the day numbers of spreadsheets, such as 45322.
    """
    cells = list(map(_with_colons, cells))
    serials = Parts(cells, r"(?P<day>[1-7]\d{4}(?:[.,]\d+)?)")
    days = np.where(serials.matched & or_serials, serials.number("day") - _SERIAL_OF_1970, np.nan)
    readings = {DAY_FIRST: days, MONTH_FIRST: days.copy()}
    for pattern in _DAYS:
        if not len(left := np.flatnonzero(np.isnan(readings[DAY_FIRST]))):
            break
        parts = Parts([cells[at] for at in left.tolist()], rf"{pattern}(?:(?:,? |t){CLOCK}{_ZONE})?")
        if not parts.matched.any():
            continue
        year, day = parts.number("year"), parts.number("day", absent=1)
        year += (parts.read("year", len) == 2) * np.where(year < 69, 2000, 1900)
        month = 1 + parts.read("month", _MONTHS.index) if _MONTH in pattern else parts.number("month")
        zone = parts.number("zone")
        offset = 3600 * zone + 60 * np.copysign(parts.number("zone_minutes"), zone)
        seconds = np.where(parts.matched, clock_seconds(parts) - offset, np.nan)
        for order, days in readings.items():
            swapped = pattern == _DAY_AND_MONTH and order == MONTH_FIRST
            midnights = _days_of(year, day, month) if swapped else _days_of(year, month, day)
            days[left] = (midnights * _SECONDS_A_DAY + seconds) / _SECONDS_A_DAY  # rounds as NumPy's dates do
    return readings


def have_zones(cells: Sequence[str]) -> bool:
    """Whether any of these times says which zone it is in."""
    return any(_ENDS_IN_ZONE.search(_with_colons(cell) or "") for cell in cells)


def date_order(cells: Sequence[str | None], readings: dict[str, np.ndarray], known: str) -> str | None:
    """Which of the `readings` of these cells is meant. None if they agree, and empty if nothing tells."""
    day_first, month_first = readings.values()
    if np.array_equal(day_first, month_first, equal_nan=True):
        return None
    if lead := np.isfinite(day_first).sum() - np.isfinite(month_first).sum():
        return DAY_FIRST if lead > 0 else MONTH_FIRST
    if known:
        return known
    # No number is over 12. Nobody writes month.day.year, and a month is dated by its first day.
    read = np.flatnonzero(np.isfinite(day_first))
    texts = [cells[at] or "" for at in read.tolist()]
    if all(re.match(r"\d\d?\.", text) for text in texts):
        return DAY_FIRST
    for order, first in _FIRSTS_OF_MONTHS.items():
        if all(re.match(first, text) for text in texts) and np.ptp(readings[order][read]) > 366:
            return order
    return ""
