"""The error for bad input, and the pieces that messages about tables are made of."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user can put right. The message says what and how."""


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
