"""Which columns of a table are coordinates, and their values as points."""

import numpy as np
import pyarrow.compute as pc

from .._core.columns import latitude_longitude
from .roles import could_number_rows, is_named_id, numbers_rows
from .tables.forms import Form, notation_of, read_column, read_like
from .tables.selection import Selection
from .tables.table import Table
from .terminal import InputError, listed, note, quoted

_ADVICE = "Correct it, or --ignore the column."
_GLOBE = ("latitude", 90, "°N"), ("longitude", 360, "°E")


def _is_id(table: Table, column: int) -> bool:
    values = table.numbers(column, _ADVICE)
    return numbers_rows(table, column, values) or is_named_id(table, column, values)


def _is_coordinate(table: Table, column: int) -> bool:
    notation = notation_of(table, column)
    if column in table.declared.unused or notation != "number":
        return notation == "angle"
    return not (_is_id(table, column) or np.isnan(table.numbers(column)).all())


def _on_globe(table: Table, columns: list[int], are_chosen: bool = False) -> list[int] | None:
    """The latitude and the longitude, where their names or their hemispheres tell."""
    columns = [c for c in columns if are_chosen or notation_of(table, c, on_globe=True) != "text"]
    # Of two names one is enough, unless the other column is there only by chance.
    names = [table.names[column] for column in columns] + ([] if are_chosen else ["", ""])
    if found := latitude_longitude(names):
        return [columns[at] for at in found]
    angles = [column for column in columns if notation_of(table, column, on_globe=True) == "angle"]
    units = [read_column(table, column, "angle", _ADVICE).form.unit for column in angles]
    if units.count("°N") == units.count("°E") == 1:
        return [angles[units.index("°N")], angles[units.index("°E")]]
    return None


def _axes_on_globe(table: Table, candidates: list[int], are_chosen: bool) -> list[int]:
    if axes := _on_globe(table, candidates, are_chosen):
        return axes
    if are_chosen and len(candidates) == 2:
        return candidates
    raise InputError(
        f"haversine takes a latitude and a longitude, and the names in {table.name} do not tell them apart. "
        "Name them, latitude first: --columns LAT,LON"
    )


def choose_axes(table: Table, selection: Selection, metric: str) -> tuple[list[int], int | None]:
    """The coordinates, and the column that names the rows."""
    id_column = None if selection.special is None else table.find(selection.special)
    axes = candidates = selection.candidates(table, id_column)
    if metric == "haversine":
        axes = _axes_on_globe(table, candidates, bool(selection.columns))
    elif not selection.columns:
        kept = table.find_all(selection.keep)
        axes = [column for column in candidates if column in kept or _is_coordinate(table, column)]
        for column in (c for c in axes if c not in kept and table.is_plain(c) and len(axes) > 2):
            name = table.names[column]
            if len(table) >= 10 and could_number_rows(table, column, table.numbers(column)):
                note(f"{quoted(name)} is measured, but could be an id. If it is, add --id {quoted(name)}")
    if not axes:
        raise InputError(f"{table.name} has no column of coordinates. Name them with --columns.")
    unused = sorted(set(candidates) - set(axes))
    if id_column is None:
        naming = (c for c in unused if not table.is_numeric(c) or table.has_words(c) or _is_id(table, c))
        id_column = next((c for c in naming if len(pc.unique(table.text(c))) == len(table)), None)
    if left_out := [table.names[column] for column in unused if column != id_column]:
        note(f"Not used: {listed(left_out)}")
    naming_text = "numbered from 1" if id_column is None else f"named by {quoted(table.names[id_column])}"
    note(f"Measuring {metric} distance over {listed(table.names[c] for c in axes)}; rows are {naming_text}")
    return axes, id_column


def query_axes(
    queries: Table, points: Table, axes: list[int], id_column: int | None, metric: str
) -> list[int]:
    """The queries' columns for these of the points. On the globe, each table may have names of its own."""
    has_same_names = points.has_header and all(queries.named(points.names[c]) is not None for c in axes)
    if (
        metric == "haversine"
        and not has_same_names
        and (own := _on_globe(queries, [*range(len(queries.names))]))
    ):
        return own
    return queries.counterparts(points.names, axes, id_column, points.name)


def _as_points(table: Table, axes: list[int], columns: list[np.ndarray], metric: str) -> np.ndarray:
    for column, values in zip(axes, columns, strict=True):
        if (blank := np.isnan(values)).any():
            what = "is no coordinate. Fill it in, delete the row, or --ignore the column."
            raise table.problem(blank.argmax(), column, what)
    for column, values, (name, limit, _) in zip(
        axes, columns, _GLOBE if metric == "haversine" else (), strict=False
    ):
        if (beyond := np.abs(values) > limit).any():
            raise table.problem(beyond.argmax(), column, f"is no {name}. Correct it, or see --columns.")
    points = np.column_stack(columns)
    if metric == "cosine" and (zeros := ~points.any(axis=1)).any():
        raise table.problem(zeros.argmax(), axes[0], "starts a row of zeros, which has no cosine. Delete it.")
    # Integers are ranked exactly, even where their squares are too long for floats.
    whole = np.abs(points).max() < 2**53 and not (points[:100] % 1).any() and not (points % 1).any()
    return points.astype(np.int64) if whole else points


def read_queries(table: Table, axes: list[int], forms: list[Form], source: str, metric: str) -> np.ndarray:
    """Points in the same units as those of `source`."""
    columns = [
        np.asarray(read_like(table, c, form, source, _ADVICE)) for c, form in zip(axes, forms, strict=True)
    ]
    return _as_points(table, axes, columns, metric)


def read_points(table: Table, axes: list[int], metric: str) -> tuple[np.ndarray, list[Form]]:
    if metric == "haversine":
        forms = [Form("angle", unit) for _, _, unit in _GLOBE]
        return read_queries(table, axes, forms, "haversine distance", metric), forms
    notations = (notation_of(table, column) for column in axes)
    columns = [
        read_column(table, column, "number" if notation == "text" else notation, _ADVICE)
        for column, notation in zip(axes, notations, strict=True)
    ]
    with_units = [column for column in columns if column.form.notation == "number" and column.form.unit]
    if len({column.form.unit for column in with_units}) > 1:
        units = listed(f"{column.name} in {column.form.unit}" for column in with_units)
        note(f"{table.name}: the coordinates have different units, and are not converted: {units}")
    values = [np.asarray(column.values) for column in columns]
    return _as_points(table, axes, values, metric), [column.form for column in columns]
