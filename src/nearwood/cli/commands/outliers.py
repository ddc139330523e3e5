"""The `outliers` command: a table's rows, the oddest first."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..._devices import hardware_for
from ..._learn.unsupervised.oddness import odd_columns, oddness
from ..._tables.wording import InputError, counted
from ..files.file_table import FileFormat, FileTable, Selection
from ..files.reading import read_table
from ..files.writing import Output, check_paths
from ..reports.ranking import Ranking, write_ranked
from ..settings import Settings
from ..spaces import Measuring, space_of
from ..terminal import note, progress

_DEFAULT_K = 10
_CLEARLY_ODD = 2


def _cells_at(table: FileTable, rows: np.ndarray, columns: np.ndarray, decimal: str) -> pa.Array:
    order = np.argsort(columns, kind="stable")
    parts = [
        table.with_decimal_mark(column, decimal).take(rows[columns == column]).cast(pa.string())
        for column in np.unique(columns).tolist()
    ]
    return pa.concat_arrays([pa.array([], pa.string()), *parts]).take(np.argsort(order))


def _odd_rows(
    table: FileTable, selection: Selection, measuring: Measuring, k: int, device: str, output: Output
) -> Ranking:
    if len(table) < 3:
        raise InputError(f"{table.name} has too few rows for one to stand out. Add more.")
    space = space_of(table, selection, measuring)
    new_tree = partial(hardware_for(device).new_tree, metric=space.metric)
    with progress("Searching", total=1) as show:
        found = oddness(space.features.points, k, new_tree, show)
    odd = counted(int((found.scores > _CLEARLY_ODD).sum()), "row")
    note(f"A usual row scores about 1. Above {_CLEARLY_ODD}: {odd} of {len(space.rows):,}")

    def details(places: np.ndarray) -> dict[str, pa.Array]:
        distances = {} if space.prepared else {"distance": pa.array(found.distances[places])}
        if space.metric in ("haversine", "cosine"):  # these are no sum over columns
            return distances
        columns, typical = odd_columns(space.features, found, places)
        columns = np.array(space.columns)[columns]
        expected = _cells_at(table, space.rows[typical], columns, output.decimal)
        return distances | {"odd_column": pa.array(table.names).take(columns), "expected": expected}

    return Ranking(space.rows, found.scores, details)


def rank_outliers(
    source: str, reading: FileFormat, selection: Selection, measuring: Measuring, settings: Settings,
    k: int | None, top: int | None, task: str | None, device: str, output_file: Path | None,
) -> None:  # fmt: skip
    output = Output(output_file)
    if selection.special is None:
        measuring = measuring.checked()
        if task or settings.plain:
            raise InputError("--task and --plain are for checking a label. Add --label COL.")
    else:
        if measuring.skip_missing:
            raise InputError("With --label, missing numbers are always filled in. Leave out --skip-missing.")
        parameters = settings.parameters()
    check_paths([source], [output.path])
    output.follow(table := read_table(source, reading))
    if selection.special is None:
        ranking = _odd_rows(table, selection, measuring, k or _DEFAULT_K, device, output)
    else:
        from .disputes import disputed_rows  # only this needs scikit-learn, which is slow to import

        ranking = disputed_rows(table, selection, task, parameters, device)
    write_ranked(table, ranking, top, output)
