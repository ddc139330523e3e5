"""The `neighbors` command: a row for each query and neighbour, written as they are found."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import nearwood

from .settings import one_of
from .tables.cells import name_key
from .tables.reading import read_table
from .tables.selection import Selection, counts_rows, names_rows
from .tables.table import Reading, Table
from .tables.writing import Batches, Output, check_paths
from .terminal import InputError, announce_compiling, counted, listed, note, progress, quoted

_METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "haversine"]
_DEFAULT_K = 5
_CHUNK = 500_000  # rows of output
_LATITUDE = re.compile(r"(?:decimal)?lat(?:itude)?(?:deg)?|纬度")
_LONGITUDE = re.compile(r"(?:decimal)?(?:lon|lng|long|longitude)(?:deg)?|经度")


class Question(NamedTuple):
    k: int | None
    farthest: bool
    within: float | None
    metric: str
    device: str


class Found(NamedTuple):
    """The neighbours of a run of queries, in flat arrays."""

    queries: slice
    counts: np.ndarray
    ids: np.ndarray
    distances: np.ndarray


def _is_id(table: Table, column: int) -> bool:
    """A coordinate such as x = 1, 2, 3 must not pass for a counter, so this asks more than learning does."""
    name, values = table.names[column], table.numbers(column, "Correct it, or --ignore the column.")
    if names_rows(name, values):
        return True
    unnamed = table.has_header and name == "column 1"
    could_count = column == 0 and len(table.names) > 2 and (unnamed or (len(table) >= 10 and len(name) > 1))
    return could_count and counts_rows(values) and len(np.unique(values)) == len(values)


def _choose_columns(table: Table, selection: Selection, metric: str) -> tuple[list[int], int | None]:
    """The coordinates, and the column that names the rows."""
    id_column = None if selection.special is None else table.find(selection.special)
    axes = candidates = selection.candidates(table, id_column)
    if metric == "haversine":
        globe = [
            [c for c in axes if word.fullmatch(name_key(table.names[c]))] for word in (_LATITUDE, _LONGITUDE)
        ]
        axes = globe[0] + globe[1] if len(globe[0]) == len(globe[1]) == 1 else axes
    if axes is candidates and not selection.columns:
        axes = [column for column in axes if table.is_numeric(column) and not _is_id(table, column)]
        axes = [column for column in axes if not np.isnan(table.numbers(column)).all()]
    if not axes:
        raise InputError(f"{table.name} has no column of coordinates. Name them with --columns.")
    if metric == "haversine" and len(axes) != 2:
        raise InputError("haversine takes a latitude and a longitude. Name them: --columns LAT,LON")
    unused = sorted(set(candidates) - set(axes))
    if id_column is None:
        naming = (c for c in unused if not table.is_numeric(c) or _is_id(table, c))
        id_column = next((c for c in naming if len(pc.unique(table.text(c))) == len(table)), None)
    if left_out := [table.names[column] for column in unused if column != id_column]:
        note(f"Not used: {listed(left_out)}")
    naming_text = "numbered from 1" if id_column is None else f"named by {quoted(table.names[id_column])}"
    note(f"Measuring {metric} distance over {listed(table.names[c] for c in axes)}; rows are {naming_text}")
    return axes, id_column


def _coordinates(table: Table, axes: list[int], metric: str) -> np.ndarray:
    points = np.empty((len(table), len(axes)))
    for axis, column in enumerate(axes):
        points[:, axis] = values = table.numbers(column, "Correct it, or --ignore the column.")
        if (blank := np.isnan(values)).any():
            what = (
                "is no coordinate, and none is made up. Fill it in, delete the row, or --ignore the column."
            )
            raise table.problem(blank.argmax(), column, what)
    if metric == "haversine" and (beyond := np.abs(points[:, 0]) > 90).any():
        raise table.problem(
            beyond.argmax(), axes[0], "is no latitude. Are the columns swapped? See --columns."
        )
    if metric == "cosine" and (zeros := ~points.any(axis=1)).any():
        raise table.problem(zeros.argmax(), axes[0], "starts a row of zeros, which has no cosine. Delete it.")
    # Integers are ranked exactly, even where their squares are too long for floats.
    whole = np.abs(points).max() < 2**53 and not (points[:100] % 1).any() and not (points % 1).any()
    return points.astype(np.int64) if whole else points


def _best(tree: Any, queries: np.ndarray, own: bool, k: int, question: Question) -> Iterator[Found]:
    search, step = tree.farthest if question.farthest else tree.nearest, 1 + _CHUNK // (k + 1)
    for start in range(0, len(queries), step):
        rows = slice(start, min(start + step, len(queries)))
        best = search(queries[rows], k + own, max_distance=question.within)
        keep = best.found
        if own:  # among equal points, a row may come anywhere in its own list, or not at all
            keep &= best.ids != np.arange(rows.start, rows.stop)[:, None]
            keep[:, -1] &= ~keep.all(axis=1)
        yield Found(rows, keep.sum(axis=1), best.ids[keep], best.distances[keep])


def _all_within(tree: Any, queries: np.ndarray | None, question: Question) -> Iterator[Found]:
    if question.device == "cpu":
        chunks = tree.iter_within(queries, question.within, max_hits=_CHUNK)
    else:
        hits = tree.within(queries, question.within)
        chunks = [(slice(0, len(hits)), hits)]
    for rows, hits in chunks:
        yield Found(rows, np.diff(hits.offsets), hits.ids, hits.distances)


def _rows(found: Iterator[Found], query_names: pa.Array, point_names: pa.Array, bar: bool) -> Batches:
    lonely = 0
    with progress("Searching", len(query_names), bar) as show:
        for rows, counts, ids, distances in found:
            queries = np.arange(rows.start, rows.stop).repeat(counts)
            ranks = np.arange(1, len(ids) + 1) - (counts.cumsum() - counts).repeat(counts)
            yield [query_names.take(queries), pa.array(ranks), point_names.take(ids), pa.array(distances)]
            lonely += int((counts == 0).sum())
            show(rows.stop)
    if lonely:
        note(f"No neighbour was found for {counted(lonely, 'row')} of {len(query_names):,}")


def list_neighbors(
    points_file: str, queries_file: str | None, reading: Reading, selection: Selection, question: Question,
    output_file: Path | None,
) -> None:  # fmt: skip
    metric, output = one_of("metric", question.metric, _METRICS), Output(output_file)
    if question.within is not None and math.isnan(question.within):
        raise InputError("--within takes a distance of 0 or more.")
    check_paths([points_file, queries_file], [output.path])

    def names_of(table: Table, column: int | None) -> pa.Array:
        return pa.array(np.arange(1, len(table) + 1)) if column is None else output.cells_of(table, column)

    table = read_table(points_file, reading)
    axes, id_column = _choose_columns(table, selection, metric)
    queries = points = _coordinates(table, axes, metric)
    query_names = point_names = names_of(table, id_column)
    if not (own := queries_file is None):
        asked = read_table(str(queries_file), reading._replace(names=table.names))
        queries = _coordinates(asked, asked.counterparts(table.names, axes, id_column, table.name), metric)
        same_layout = len(asked.names) == len(table.names) and not (asked.has_header and table.has_header)
        named = id_column is not None and not same_layout
        query_names = names_of(asked, asked.named(table.names[id_column or 0]) if named else id_column)
    output.follow(table)
    del table  # its text is most of the memory in use

    announce_compiling()
    tree = (nearwood.cuda if question.device == "cuda" else nearwood).KDTree(points, metric)
    if question.k is None and question.within is not None and not question.farthest:
        found = _all_within(tree, None if own else queries, question)
    else:
        k = question.k or (_DEFAULT_K if question.within is None else len(points))
        k = max(1, min(k, len(points) - own))
        output.check_fits(len(queries) * k if question.within is None else 0, 4)
        found = _best(tree, queries, own, k, question)
    rows = _rows(found, query_names, point_names, not output.is_terminal)
    output.write(["query", "rank", "neighbor", "distance"], rows)
