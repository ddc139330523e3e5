"""Matches the columns of data frames by name, so that a changed order never gives a wrong answer."""

import numbers
import re
from collections.abc import Sequence

Names = tuple[str, ...]

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Surest first, since "long" is also an ordinary word.
_LATITUDE = "latitude|latitud|latitudine|breitengrad", "lat|lats|latd"
_LONGITUDE = "longitude|longitud|longitudine|laengengrad", "lon|lons|lng|lond", "long|longs"


def names_of(data: object) -> Names | None:
    """The column names of a pandas, Polars, Arrow or Dask table, or of one row taken from a pandas frame."""
    if hasattr(type(data), "column_names"):
        names = list(data.column_names)  # type: ignore[attr-defined]
    elif hasattr(type(data), "columns"):
        names = list(data.columns)  # type: ignore[attr-defined]
    elif hasattr(type(data), "iloc"):
        names = list(data.index)  # type: ignore[attr-defined]
    else:
        return None
    # A frame that was given no names numbers its columns.
    unnamed = all(isinstance(name, numbers.Integral) and name == at for at, name in enumerate(names))
    return None if unnamed else tuple(map(str, names))


def _only_column_with(patterns: Sequence[str], names: Sequence[str]) -> int | None:
    for rank, pattern in enumerate(patterns):
        found = [
            position
            for position, name in enumerate(names)
            if any(re.fullmatch(pattern, word.lower()) for word in _WORD.findall(name))
            or (rank == 0 and re.search(pattern, name.lower()))  # as in "decimallatitude"
        ]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def latitude_longitude(names: Sequence[str]) -> tuple[int, int] | None:
    """The positions of the latitude and the longitude, where the names tell. Of two, one name is enough."""
    latitude, longitude = _only_column_with(_LATITUDE, names), _only_column_with(_LONGITUDE, names)
    if len(names) == 2 and latitude is None and longitude is not None:
        return 1 - longitude, longitude
    if len(names) == 2 and longitude is None and latitude is not None:
        return latitude, 1 - latitude
    return None if latitude is None or longitude is None or latitude == longitude else (latitude, longitude)


def _by_name(names: Names, given: Names, name: str) -> list[int] | None:
    if given == names:
        return None
    plain_names, plain_given = ([each.strip().casefold() for each in both] for both in (names, given))
    for ours, theirs in (names, given), (plain_names, plain_given):
        places = {column: place for place, column in enumerate(theirs)}
        if len(places) == len(ours) and places.keys() == set(ours):
            return [places[column] for column in ours]
    known = set(plain_names)
    for place, column in enumerate(plain_given):
        if column in known and column != plain_names[place]:
            raise ValueError(
                f"{name} has the columns {given!s:.200}, and the stored points have {names!s:.200}. "
                f"{given[place]!r} is in another place and other names differ, so they match neither by name "
                "nor by position; rename the columns, or pass an array"
            )
    return None


def _latitude_first(names: Names | None, given: Names | None, name: str) -> list[int] | None:
    if given and (told := latitude_longitude(given)):
        return None if told == (0, 1) else [1, 0]
    if given and [each.strip().casefold() for each in given] == ["x", "y"]:
        raise ValueError(
            f"{name} has the columns x and y. On a map x is the longitude, but haversine takes the latitude "
            "first; name the columns latitude and longitude"
        )
    if names and latitude_longitude(names) == (1, 0):
        raise ValueError(
            f"the stored points came as {names}, so it is unclear which column of {name} is the latitude; "
            "pass a frame that names them, or build from points with the latitude first"
        )
    return _by_name(names, given, name) if names and given else None


def column_order(names: Names | None, data: object, name: str, geographic: bool = False) -> list[int] | None:
    """The positions of `data`'s columns in the order of `names`, or None where they are in order already.

    Wholly different names, or none, go by position. With `geographic`, the order is latitude and longitude,
    and `names` are those that the stored points came with. A wrong number of columns is left to the caller.
    """
    given = names_of(data)
    if given is not None and len(given) != (2 if geographic else len(names or ())):
        return None
    if geographic:
        return _latitude_first(names, given, name)
    return _by_name(names, given, name) if names and given else None
