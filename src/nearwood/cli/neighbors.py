"""The `neighbors` command: a row for each query and neighbour, written as they are found."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import nearwood

from .coordinates import choose_axes, query_axes, read_points, read_queries
from .settings import one_of
from .tables.reading import read_table
from .tables.selection import Selection
from .tables.table import Reading, Table
from .tables.writing import Batches, Output, check_paths
from .terminal import InputError, announce_compiling, counted, note, progress

_METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "haversine"]
_DEFAULT_K = 5
_CHUNK = 500_000  # rows of output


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
    axes, id_column = choose_axes(table, selection, metric)
    points, forms = read_points(table, axes, metric)
    queries = points
    query_names = point_names = names_of(table, id_column)
    if not (own := queries_file is None):
        asked = read_table(str(queries_file), reading.beside(table.names, ()))
        asked_axes = query_axes(asked, table, axes, id_column, metric)
        queries = read_queries(asked, asked_axes, forms, table.name, metric)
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
