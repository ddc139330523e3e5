"""Angles that are written as text."""

from collections.abc import Sequence

import numpy as np

from .text_parts import Parts

_DECIMAL = r"\d{1,3}(?:[.,]\d+)?"
_HEMISPHERE = "(?:north|south|east|west|[nsew])?"
_ANGLE = (
    rf"(?P<before>{_HEMISPHERE}) ?(?P<sign>[-+\u2212]?)(?P<degrees>{_DECIMAL}) ?(?:[°º˚] ?"
    rf"(?:(?P<minutes>{_DECIMAL}) ?['\u2032\u2019] ?"
    rf"""(?:(?P<seconds>{_DECIMAL}) ?(?:["″”]|''))?)?)? ?(?P<after>{_HEMISPHERE})"""
)


def angles(cells: Sequence[str]) -> tuple[np.ndarray, set[str]]:
    """Signed degrees, or NaN, from `6.26 W` or `53°21'N`, and the first letters of the hemispheres named."""
    parts = Parts(cells, _ANGLE)
    minutes, seconds = parts.number("minutes"), parts.number("seconds")
    degrees = parts.number("degrees") + minutes / 60 + seconds / 3600
    negative = parts.starts("before", "sw") | parts.starts("after", "sw") | parts.starts("sign", "-\u2212")
    signs = np.sum([parts.has("before"), parts.has("after"), parts.has("sign")], axis=0)
    valid = parts.matched & (signs < 2) & (np.maximum(minutes, seconds) <= 60)
    words = {word for side in ("before", "after") for word in parts.texts(side)}
    return np.where(valid, np.where(negative, -degrees, degrees), np.nan), {w[0].upper() for w in words}
