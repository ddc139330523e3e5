"""Which columns of a table are coordinates, and their values as points."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .._core.columns import angles_among, latitude_longitude
from .._learn.scaling import fit_scaling
from .._tables.column_names import axis_named
from .._tables.columns import Form, Values
from .._tables.forms import notation_of, read_column, read_like
from .._tables.roles import could_number_rows, holds_codes, is_named_id, numbers_rows
from .._tables.wording import InputError, counted, listed, quoted
from .files.file_table import FileTable, Selection
from .terminal import note

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "haversine"]
_ADVICE = "Correct it, or --ignore the column."
_SAMPLE_ROWS, _RULING_SHARE = 1000, 0.99
_GLOBE = ("latitude", 90, "°N"), ("longitude", 360, "°E")


class Located(NamedTuple):
    values: np.ndarray  #: a point for each of `rows`
    rows: np.ndarray  #: those of the table that have coordinates
    forms: list[Form]
    groups: np.ndarray | None = None  #: a label for each of `rows`


def _is_id(table: FileTable, column: int) -> bool:
    values = table.numbers(column, _ADVICE)
    is_numbered = numbers_rows(table, column, values) or is_named_id(table, column, values)
    return is_numbered or holds_codes(table, column)


def is_coordinate(table: FileTable, column: int) -> bool:
    notation = notation_of(table, column)
    if column in table.declared.unused or notation != "number":
        return notation == "angle"
    return not (_is_id(table, column) or np.isnan(table.numbers(column)).all())


def on_globe(table: FileTable, columns: list[int], are_chosen: bool = False) -> list[int] | None:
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


def axes_on_globe(
    table: FileTable, candidates: list[int], are_chosen: bool, option: str = "--columns"
) -> list[int]:
    if axes := on_globe(table, candidates, are_chosen):
        return axes
    if found := angles_among([*(table.names[column] for column in candidates), "", ""]):  # takes both names
        return [candidates[at] for at in found]
    if are_chosen and len(candidates) == 2:
        return candidates
    raise InputError(
        f"haversine takes a latitude and a longitude, and the names in {table.name} do not tell them apart. "
        f"Name them, latitude first: {option} LAT,LON"
    )


def naming_column(table: FileTable, unused: list[int]) -> int | None:
    """The first text or id column whose values are distinct."""
    naming = (c for c in unused if not table.is_numeric(c) or table.has_words(c) or _is_id(table, c))
    return next((c for c in naming if len(table.cells[c].distinct.texts) == len(table)), None)


def lone_vector(table: FileTable, selection: Selection, candidates: list[int]) -> list[int]:
    """The items of a table's only vector. Numbers beside an embedding describe it, and would drown it."""
    vectors = [items for items in table.vectors.values() if set(items) <= set(candidates)]
    return vectors[0] if len(vectors) == 1 and not (selection.columns or selection.keep) else []


def note_unused(table: FileTable, candidates: list[int], used: Collection[int | None]) -> None:
    if names := dict.fromkeys(table.wholes[column] for column in candidates if column not in used):
        note(f"Not used: {listed(names)}")


def default_metric(table: FileTable, selection: Selection) -> str:
    """Unscaled degrees compare with no other column, so a table with places goes by those unless told."""
    candidates = selection.candidates(table, None)
    has_others = selection.keep or (selection.columns and len({table.wholes[c] for c in candidates}) > 2)
    return "haversine" if not has_others and on_globe(table, candidates) else "euclidean"


def choose_axes(table: FileTable, selection: Selection, metric: str) -> tuple[list[int], int | None]:
    """The coordinates, and the column that names the rows."""
    id_column = None if selection.special is None else table.find(selection.special)
    axes = candidates = selection.candidates(table, id_column)
    if metric == "haversine":
        axes = axes_on_globe(table, candidates, bool(selection.columns))
    elif not selection.columns:
        kept, vector = table.find_all(selection.keep), lone_vector(table, selection, candidates)
        axes = vector or [column for column in candidates if column in kept or is_coordinate(table, column)]
        for column in (c for c in axes if c not in kept and table.is_plain(c) and len(axes) > 2):
            name = table.names[column]
            if len(table) >= 10 and could_number_rows(table, column, table.numbers(column)):
                note(f"{quoted(name)} is measured, but could be an id. If it is, add --id {quoted(name)}")
    if not axes:
        raise InputError(f"{table.name} has no column of coordinates. Name them with --columns.")
    unused = sorted(set(candidates) - set(axes))
    if id_column is None:
        id_column = naming_column(table, unused)
    note_unused(table, unused, [id_column])
    return axes, id_column


def distance_unit(forms: list[Form], metric: str) -> str:
    """Empty unless every coordinate names the same one."""
    if metric in ("haversine", "cosine"):
        return "km" if metric == "haversine" else ""
    units = {"degrees" if form.notation == "angle" else form.unit for form in forms}
    is_plain = all(form.notation in ("number", "angle") for form in forms)
    return str(units.pop()) if is_plain and len(units) == 1 and "%" not in str(units) else ""


def note_distance(table: FileTable, axes: list[int], points: Located, metric: str, ending: str = "") -> None:
    unit, names = distance_unit(points.forms, metric), listed(table.names[column] for column in axes)
    note(f"Measuring {metric} distance{unit and f' in {unit}'} over {names}{ending}")
    if metric != "haversine" and on_globe(table, axes):
        note("Degrees of latitude and longitude are not equally long. For kilometres, add --metric haversine")


def note_ruling_column(table: FileTable, axes: list[int], points: Located, metric: str) -> None:
    """Grams beside centimetres would decide every answer, and nothing in the output shows it."""
    names = [table.names[column] for column in axes]
    if len(axes) < 2 or metric == "haversine" or all(map(axis_named, names)) or on_globe(table, axes):
        return
    variances = points.values[:: 1 + len(points.values) // _SAMPLE_ROWS].var(axis=0)
    if variances.max() > _RULING_SHARE * variances.sum():
        ruling = f"{quoted(names[variances.argmax()])} varies so much that it decides the distances alone"
        note(f"{ruling}. Add --scaling zscore, or --ignore it")


def _same_axes(queries: FileTable, points: FileTable, axes: list[int], metric: str) -> list[int] | None:
    """Where other names stand for the same axes, as `lng` does for `longitude` and `store_x` for `X`."""
    columns = [*range(len(queries.names))]
    ours = axes if metric == "haversine" else on_globe(points, axes) if len(axes) == 2 else None
    if ours and (theirs := on_globe(queries, columns)):
        return theirs if ours == axes else theirs[::-1]
    wanted, given = [axis_named(points.names[c]) for c in axes], list(map(axis_named, queries.names))
    is_clear = all(axis and wanted.count(axis) == given.count(axis) == 1 for axis in wanted)
    return list(map(given.index, wanted)) if is_clear else None


def query_axes(
    queries: FileTable,
    columns: list[int],
    points: FileTable,
    axes: list[int],
    id_column: int | None,
    metric: str,
) -> list[int]:
    """The queries' columns for these of the points: the `columns` chosen, or else their counterparts."""
    names = [points.names[column] for column in axes]
    if columns:
        if len(columns) != len(axes):
            raise InputError(f"--query-columns takes one column for each of {listed(names)}, in that order.")
        return axes_on_globe(queries, columns, True, "--query-columns") if metric == "haversine" else columns
    has_same_names = points.has_header and all(queries.named(name) is not None for name in names)
    if not has_same_names and (own := _same_axes(queries, points, axes, metric)):
        return own
    try:
        return queries.counterparts(points.names, axes, id_column, points.name)
    except InputError as error:
        cure = f"Or name the columns for {listed(names, 4)} with --query-columns."
        raise InputError(f"{error} {cure}") from None


def rows_without(table: FileTable, columns: list[int], missing: np.ndarray, what: str) -> np.ndarray:
    """The rows that are not `missing` a value in these columns. The others are counted in a note."""
    if missing.all():
        names = listed(table.names[column] for column in columns)
        raise InputError(f"No row of {table.name} has all of {names}. See --columns.")
    if len(lines := table.lines[missing]):
        where = f"{table.row_word}{'s' * (len(lines) > 1)} {listed(lines, 5)}"
        note(f"{table.name}: skipped {counted(len(lines), 'row')} {what} ({where})")
    return np.flatnonzero(~missing)


def check_directions(
    table: FileTable, rows: np.ndarray, column: int, points: np.ndarray, metric: str, scaling: str = "none"
) -> None:
    """Cosine takes no zero vector. The `points` are these rows of the table, from this column on."""
    if metric == "cosine" and (zeros := ~points.any(axis=1)).any():
        cause = "" if scaling == "none" else f" under --scaling {scaling}"
        what = f"starts a row of zeros{cause}, which has no cosine. Delete it, or see --metric and --scaling."
        raise table.problem(rows[zeros.argmax()], column, what)


def _located(
    table: FileTable, axes: list[int], found: list[Values], forms: list[Form], metric: str, skip_missing: bool
) -> Located:
    """Of text, only the gaps count here. `scaled_alike` needs both tables to give its points."""
    columns = [v if isinstance(v, np.ndarray) else np.where(v.is_filled, 1, np.nan) for v in found]
    missing = np.zeros(len(table), np.bool_)
    for column, values in zip(axes, columns, strict=True):
        missing |= np.isnan(values)
        if not skip_missing and missing.any():
            what = "is no coordinate. Fill it in, --ignore the column, or add --skip-missing."
            raise table.problem(missing.argmax(), column, what)
    globe = _GLOBE if metric == "haversine" else ()
    for column, values, (name, limit, _) in zip(axes, columns, globe, strict=False):
        if (beyond := np.abs(values) > limit).any():
            what = f"is no {name}. Correct it, or see --columns and --metric."
            raise table.problem(beyond.argmax(), column, what)
    points, rows = np.column_stack(columns), rows_without(table, axes, missing, "without coordinates")
    points = points[rows] if missing.any() else points
    check_directions(table, rows, axes[0], points, metric)
    # Integers are ranked exactly, even where their squares are too long for floats.
    whole = not (points[:100] % 1).any() and np.abs(points).max() < 2**53 and not (points % 1).any()
    return Located(points.astype(np.int64) if whole else points, rows, forms)


def read_queries(
    table: FileTable, axes: list[int], forms: list[Form], source: str, metric: str, skip_missing: bool
) -> Located:
    """Points in the same units as those of `source`."""
    columns = [read_like(table, c, form, source, _ADVICE) for c, form in zip(axes, forms, strict=True)]
    return _located(table, axes, columns, forms, metric, skip_missing)


def read_points(table: FileTable, axes: list[int], metric: str, skip_missing: bool) -> Located:
    if metric == "haversine":
        forms = [Form("angle", unit) for _, _, unit in _GLOBE]
        return read_queries(table, axes, forms, "haversine distance", metric, skip_missing)
    are_codes = [table.is_categorical(column) and table.is_plain(column) for column in axes]
    notations = ["number" if code else notation_of(table, c) for c, code in zip(axes, are_codes, strict=True)]
    columns = [read_column(table, c, notation, _ADVICE) for c, notation in zip(axes, notations, strict=True)]
    with_units = [column for column in columns if column.form.notation == "number" and column.form.unit]
    if len({column.form.unit for column in with_units}) > 1:
        units = listed(f"{column.name} in {column.form.unit}" for column in with_units)
        note(f"{table.name}: the coordinates have different units, and are not converted: {units}")
    values = [column.values for column in columns]
    return _located(table, axes, values, [column.form for column in columns], metric, skip_missing)


def scaled_alike(metric: str, scaling: str, *sides: tuple[FileTable, list[int], Located]) -> list[Located]:
    """On the first table's scale, so that no query's answer depends on the others. Text goes by spelling."""
    is_text = np.array([form.notation == "text" for form in sides[0][2].forms])
    numbers = [located.values[:, ~is_text].astype(np.float64, copy=False) for *_, located in sides]
    parts = [] if is_text.all() else [list(map(fit_scaling(numbers[0], scaling).__call__, numbers))]
    for at in np.flatnonzero(is_text):
        from .._learn.terms import text_vectors  # late, since only text needs scikit-learn

        parts.append(text_vectors(*(table.cells[axes[at]].at(each.rows) for table, axes, each in sides)))
    scaled = []
    for (table, axes, located), *columns in zip(sides, *parts, strict=True):
        scaled.append(located._replace(values=np.hstack(columns)))
        check_directions(table, located.rows, axes[0], scaled[-1].values, metric, scaling)
    return scaled
