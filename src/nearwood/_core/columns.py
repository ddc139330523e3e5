"""Matches the columns of data frames by name, so that a changed order never gives a wrong answer."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .vectors import column_of_vectors

Names = tuple[str, ...]

_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
# Surest first, since "long" is also an ordinary word.
_LATITUDE = "latitude|latitud|latitudine|breitengrad|纬度", "lat|lats|latd"
_LONGITUDE = "longitude|longitud|longitudine|laengengrad|经度", "lon|lons|lng|lond", "long|longs"
_MOST_AXES_OF_A_PLACE = 4  # with its height and its time
_SKY_ENDING = "(j|deg|icrs|mean|cat)?"  # as in RAJ2000 and RAdeg
#: Angles on the sky, latitude first. Each is also an ordinary word, so only both together count.
_ON_THE_SKY = (
    (f"declination|(obj)?(de|decl?){_SKY_ENDING}", f"(right)?ascension|(obj)?ra{_SKY_ENDING}"),
    ("delta", "alpha"),
    ("b|s?gb|beta|phi", "l|s?gl|lambda"),
    ("altitude|alt|elevation|el", "azimuth|az"),
)


class Header(NamedTuple):
    """Stands for a frame of which only the column names were kept."""

    columns: Names


def names_of(data: Any) -> Names | None:
    """The column names of a pandas, Polars, Arrow, Dask or xarray table, or of some of its rows."""
    kind = type(data)
    if kind is list or kind is tuple:
        if not data or type(data[0]) in (float, int, list) or (names := names_of(data[0])) is None:
            return None
        if any(names_of(row) != names for row in data):
            raise ValueError("the rows of a list must all have the same column names, in the same order")
        return names
    if column_of_vectors(data) is not None:  # its name and its index say nothing of the axes
        return None
    for attribute in "column_names", "columns", "_fields":
        if hasattr(kind, attribute):
            return tuple(map(str, getattr(data, attribute)))
    if hasattr(kind, "iloc"):
        return tuple(map(str, data.index))
    if hasattr(kind, "coords") and data.ndim and data.dims[-1] in data.coords:
        return tuple(map(str, data.coords[data.dims[-1]].values))
    return None


def are_numbered(names: Names) -> bool:
    """As in a frame that was given no names."""
    return all(name == str(place) for place, name in enumerate(names))


def _only_column_with(patterns: Sequence[str], names: Sequence[str], first_rank: int = 0) -> int | None:
    for rank, pattern in enumerate(patterns, first_rank):
        found = [
            position
            for position, name in enumerate(names)
            if any(re.fullmatch(pattern, word.lower()) for word in (name, *re.findall(_WORD, name)))
            or (rank == 0 and re.search(pattern, name.lower()))  # as in "decimallatitude"
        ]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def latitude_longitude(names: Sequence[str]) -> tuple[int, int] | None:
    """The positions of the latitude and the longitude, where the names tell. Of two, one name is enough."""
    latitude, longitude = _only_column_with(_LATITUDE, names), _only_column_with(_LONGITUDE, names)
    if latitude is None and longitude is None:  # both ends together are evidence, as in XLAT and XLONG
        endings = [
            [at for at, name in enumerate(names) if re.search(end, name.lower())]
            for end in ("lat$", "(lon|long|lng)$")
        ]
        return (endings[0][0], endings[1][0]) if list(map(len, endings)) == [1, 1] else None
    if len(names) == 2 and latitude is None and longitude is not None:
        return 1 - longitude, longitude
    if len(names) == 2 and longitude is None and latitude is not None:
        return latitude, 1 - latitude
    return None if latitude is None or longitude is None or latitude == longitude else (latitude, longitude)


def angles_among(names: Sequence[str]) -> tuple[int, int] | None:
    """`latitude_longitude`, for columns that are known to be places on the Earth or on the sky."""
    for patterns in _ON_THE_SKY:
        latitude, longitude = (_only_column_with([pattern], names, 1) for pattern in patterns)
        if latitude is not None and longitude is not None and latitude != longitude:
            return latitude_longitude([*names, ""]) or (latitude, longitude)
    return latitude_longitude(names)


def _by_name(names: Names, given: Names, name: str) -> list[int] | None:
    if given == names:
        return None
    plain_names, plain_given = ([each.strip().casefold() for each in both] for both in (names, given))
    for ours, theirs in (names, given), (plain_names, plain_given):
        places = {column: place for place, column in enumerate(theirs)}
        if len(places) == len(ours) and places.keys() == set(ours):
            return [places[column] for column in ours]
    known = set() if are_numbered(names) or are_numbered(given) else set(plain_names)
    for place, column in enumerate(plain_given):
        if column in known and column != plain_names[place]:
            raise ValueError(
                f"{name} has the columns {given!s:.200}, and the stored points have {names!s:.200}. "
                f"{given[place]!r} is in another place and other names differ, so they match neither by name "
                "nor by position; rename the columns, or pass an array"
            )
    return _by_meaning(names, given) if len(names) <= _MOST_AXES_OF_A_PLACE else None


def _by_meaning(names: Names, given: Names) -> list[int] | None:
    """For such names as longitude and latitude, where the stored points have lat and lon."""
    ours, theirs = latitude_longitude(names), latitude_longitude(given)
    if not (ours and theirs) or ours == theirs:
        return None
    places = dict(zip(ours, theirs, strict=True))
    others = (place for place in range(len(given)) if place not in theirs)
    return [places[place] if place in places else next(others) for place in range(len(names))]


def _latitude_first(names: Names | None, given: Names | None, name: str) -> list[int] | None:
    if given and (told := angles_among(given)):
        return None if told == (0, 1) else [1, 0]
    if given and [each.strip().casefold() for each in given] == ["x", "y"]:
        raise ValueError(
            f"{name} has the columns x and y. On a map x is the longitude, but haversine takes the latitude "
            "first; name the columns latitude and longitude"
        )
    if names and angles_among(names) == (1, 0):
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
