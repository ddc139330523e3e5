"""Dates that a data frame holds as text, as it does when it was read from CSV."""

import datetime
import re
from collections.abc import Iterable

DAY_FIRST, MONTH_FIRST = "day first", "month first"

_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?:\d\d.*))?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?:[T ](\d\d?:\d\d.*))?")
_COMPACT = re.compile(r"\d{8}T\d{4}.*")
_CLOCK = re.compile(r"(\d\d?)(:.*?) ?([AP]M)?", re.IGNORECASE)


def date_order(cells: Iterable[object]) -> str | None:
    """Which comes first in dates that end in the year. Empty if they do not tell, and None if none does."""
    dates = [
        found for cell in cells if isinstance(cell, str) and (found := _YEAR_LAST.fullmatch(cell.strip()))
    ]
    if any(int(date[2]) > 12 for date in dates):
        return MONTH_FIRST
    if any(int(date[1]) > 12 or "." in date[0][:3] for date in dates):  # nobody writes month.day.year
        return DAY_FIRST
    return "" if dates else None


def parse_date(text: str, order: str) -> datetime.datetime:
    if _COMPACT.fullmatch(text):
        return datetime.datetime.fromisoformat(text)
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, clock = found.groups()
    elif order and (found := _YEAR_LAST.fullmatch(text)):
        month, day, year, clock = found.group(*((2, 1) if order == DAY_FIRST else (1, 2)), 3, 4)
    else:
        raise ValueError(text)
    parts = _CLOCK.fullmatch(clock or "0:00")
    assert parts
    hour = int(parts[1]) % 12 + 12 * (parts[3].upper() == "PM") if parts[3] else int(parts[1])
    return datetime.datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:02}{parts[2]}")
