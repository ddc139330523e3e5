"""The space in which `cluster` and `outliers` measure: coordinates as they are, or a table scaled."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._learn.unsupervised.features import Features, features_of, have_like_spreads
from .._tables.column_names import axis_named
from .._tables.columns import Column, Columns
from .._tables.forms import notation_of
from .._tables.roles import unlabelled_roles
from .._tables.spelling import Categories
from .._tables.wording import InputError, listed, quoted
from .coordinates import (
    METRICS,
    axes_on_globe,
    check_directions,
    distance_unit,
    is_coordinate,
    lone_vector,
    note_distance,
    note_unused,
    on_globe,
    read_points,
    rows_without,
)
from .files.file_table import FileTable, Selection
from .reports.guesses import note_dropped, note_guesses
from .settings import CHOICES, one_of
from .terminal import note

SCALED_UNITS = {"zscore": "standard deviations", "minmax": "shares of each column's range", "none": ""}


class Measuring(NamedTuple):
    """None leaves the choice to the table."""

    metric: str | None
    scaling: str | None
    skip_missing: bool

    def checked(self) -> "Measuring":
        metric = self.metric and one_of("metric", self.metric, METRICS)
        scaling = self.scaling and one_of("scaling", self.scaling, CHOICES["scaling"])
        if metric == "haversine" and scaling not in (None, "none"):
            raise InputError("haversine measures kilometres, which are not scaled. Leave out --scaling.")
        return self._replace(metric=metric, scaling=scaling)


class Space(NamedTuple):
    features: Features
    rows: np.ndarray  #: those of the table that have a point
    columns: list[int]
    metric: str
    unit: str  #: of a distance, in words
    prepared: list[Column]  #: the values behind the features; empty where the points are coordinates


def _located_by(table: FileTable, numbers: list[int]) -> list[int]:
    """Those of the columns whose names say that they give a place: on the globe, or by x and y."""
    numbers = [column for column in numbers if notation_of(table, column, on_globe=True) != "text"]
    if globe := on_globe(table, numbers):
        return globe
    axes = {column: axis for column in numbers if (axis := axis_named(table.names[column]))}
    return sorted(axes, key=axes.__getitem__) if "".join(sorted(axes.values())) in ("xy", "xyz") else []


def _are_one_vector(used: Sequence[Column], metric: str | None) -> bool:
    """Whether the columns are on one scale already, as the items of an embedding are."""
    stems = {re.sub(r"\d+", "#", column.name) for column in used}
    values = [np.asarray(column.values) for column in used]
    return metric == "cosine" or (len(stems) == 1 and have_like_spreads(values))


def _coordinates(table: FileTable, axes: list[int], metric: str, skip_missing: bool) -> Space:
    points = read_points(table, axes, metric, skip_missing)
    note_distance(table, axes, points, metric, ", without scaling" * (metric != "haversine"))
    unit = distance_unit(points.forms, metric) or f"the units of {listed((table.names[c] for c in axes), 3)}"
    unit = "cosine distance" if metric == "cosine" else unit
    features = Features(points.values, np.arange(len(axes)), np.zeros(points.values.shape, np.bool_))
    return Space(features, points.rows, axes, metric, unit, [])


def _prepared(
    table: FileTable, used: dict[int, Column], metric: str, scaling: str, skip_missing: bool
) -> Space:
    inputs, rows = Columns.of(used.values()), np.arange(len(table))
    if skip_missing:
        gaps = [np.isnan(values) for values in inputs.values if not isinstance(values, Categories)]
        rows = rows_without(table, list(used), np.any([rows < 0, *gaps], axis=0), "with missing numbers")
        inputs = inputs.take(rows)
    note_guesses(table.name, inputs, filling="are filled in from similar rows")
    texts = [name for name, form, _ in inputs if form.notation == "text"]
    numbers = [name for name in inputs.names if name not in texts]
    unit, kind = SCALED_UNITS[scaling], "text" if any(f.is_free_text for f in inputs.forms) else "categories"
    parts = [f"{listed(numbers)}, {f'in {unit}' if unit else 'without scaling'}"] * bool(numbers)
    parts += [f"the {kind} of {listed(texts)}"] * bool(texts)
    note(f"Measuring {metric} distance over {'; and over '.join(parts)}")
    unit = "cosine distance" if metric == "cosine" else unit or "the columns' own units"
    features = features_of(inputs, scaling)
    check_directions(table, rows, min(used), features.points, metric, scaling)
    return Space(features, rows, list(used), metric, unit, list(inputs))


def _place_among_others(table: FileTable, place: list[int], has_radius: bool) -> None:
    names = ",".join(table.names[column] for column in place)
    option = "--metric haversine" if on_globe(table, place) else f"--columns {quoted(names)}"
    if has_radius:
        raise InputError(
            f"{table.name} has other columns beside {names}, so the unit of --within is unclear. "
            f"Add {option} to go by place alone, or --scaling zscore for standard deviations of all."
        )
    note(f"To go by place alone, add {option}")


def space_of(table: FileTable, selection: Selection, measuring: Measuring, has_radius: bool = False) -> Space:
    """With `has_radius`, the user has a unit in mind, so a table that leaves it open is refused."""
    metric, scaling, skip_missing = measuring
    candidates, kept, _, as_text, _ = choices = selection.choices(table, None)
    if vector := lone_vector(table, selection, candidates):
        note_unused(table, candidates, vector)
        choices = choices._replace(candidates=(candidates := vector))
    if metric == "haversine":
        place = wanted = axes_on_globe(table, candidates, bool(selection.columns))
    else:
        wanted = [c for c in candidates if c in kept | as_text or is_coordinate(table, c)]
        place = _located_by(table, [column for column in wanted if column not in as_text])
    place_metric = metric or ("haversine" if on_globe(table, place) else "euclidean")
    if place and len(place) == len(wanted) and scaling in (None, "none"):
        note_unused(table, candidates, place)
        return _coordinates(table, place, place_metric, skip_missing)

    roles = unlabelled_roles(table, choices)
    if not roles.used:
        raise InputError(f"{table.name} has no column to measure.{roles.reasons} Add some, or use --keep.")
    note_dropped(roles.dropped)
    used = list(roles.used.values())
    if place and set(place) == set(roles.used) and scaling is None:  # the others were constant, or counters
        return _coordinates(table, place, place_metric, skip_missing)
    if place and scaling is None:
        _place_among_others(table, place, has_radius)
    are_numbers = all(column.form.notation in ("number", "angle") for column in used)
    if are_numbers and (scaling == "none" or (scaling is None and _are_one_vector(used, metric))):
        return _coordinates(table, list(roles.used), metric or "euclidean", skip_missing)
    return _prepared(table, roles.used, metric or "euclidean", scaling or "zscore", skip_missing)
