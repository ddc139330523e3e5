"""The errors for bad input, and the pieces that messages about tables are made of."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

#: Characters that a terminal would obey, or that reorder the text around them.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(ValueError):
    """Something that the user can put right. The message says what and how."""


class TooFew(ValueError):
    """Too few `things` to tune on: "rows", "groups" or "times"."""

    def __init__(self, message: str, things: str = "rows") -> None:
        super().__init__(message)
        self.things = things


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def shortened(text: str) -> str:
    return text if len(text) <= 50 else f"{text[:47]}..."


def quoted(text: str) -> str:
    return f'"{shortened(text)}"'


def listed(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(wanted: str, choices: list[str]) -> str:
    if close := get_close_matches(wanted, choices, 1):
        return f"Did you mean {quoted(close[0])}?"
    return f"Choose from {listed(map(quoted, choices))}."


def rounded(value: Any, sign: str = "") -> str:
    """A cell or an amount as people read it."""
    if isinstance(value, list) or getattr(value, "shape", None):  # --help must not wait for NumPy
        return ", ".join(rounded(each, sign) for each in value)
    if isinstance(value, float):
        digits = 6 if float(f"{value:.6g}") == value else 4  # a longitude of -121.95 is not -122
        return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e12 else f"{value:{sign}.{digits}g}"
    return "(missing)" if value is None else shortened(str(value))
