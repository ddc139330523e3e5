"""The `neighbors` command: a row for each query and neighbour, written as they are found."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._core.groups import in_groups
from ..._devices import hardware_for
from ..._kdtree import KDTree
from ..._tables.spelling import Spelling, categories_of, spelling_of
from ..._tables.wording import InputError, listed, quoted
from ..coordinates import (
    Located,
    choose_axes,
    default_metric,
    naming_column,
    note_distance,
    note_ruling_column,
    query_axes,
    read_points,
    read_queries,
    scaled_alike,
)
from ..files.file_table import FileFormat, FileTable, Selection
from ..files.reading import read_table
from ..files.writing import Output, check_paths
from ..reports.pairs import Found, Means, Pairs, joined_pairs, named_pairs, row_names
from ..spaces import SCALED_UNITS, Measuring
from ..terminal import note

_DEFAULT_K = 5
_CHUNK = 500_000  # rows of output


class Question(NamedTuple):
    k: int | None
    farthest: bool
    within: float | None
    measuring: Measuring
    device: str
    join: bool
    mean: str | None


class Sources(NamedTuple):
    """The tables, and the user's words for those of the queries' columns that have names of their own."""

    points: str
    queries: str | None
    query_id: str | None
    query_columns: Sequence[str]


def _best(tree: Any, queries: Located, own: bool, k: int, question: Question) -> Iterator[Found]:
    search, step = tree.farthest if question.farthest else tree.nearest, 1 + _CHUNK // (k + 1)
    for start in range(0, len(queries.rows), step):
        rows = slice(start, min(start + step, len(queries.rows)))
        groups = None if queries.groups is None else queries.groups[rows]
        best = search(in_groups(queries.values[rows], groups), k + own, max_distance=question.within)
        keep = best.found
        if own:  # among equal points, a row may come anywhere in its own list, or not at all
            keep &= best.ids != np.arange(rows.start, rows.stop)[:, None]
            keep[:, -1] &= ~keep.all(axis=1)
        yield Found(rows, keep.sum(axis=1), best.ids[keep], best.distances[keep])


def _all_within(tree: Any, queries: Any, question: Question) -> Iterator[Found]:
    if question.device == "cpu":
        chunks = tree.iter_within(queries, question.within, max_hits=_CHUNK)
    else:
        hits = tree.within(queries, question.within)
        chunks = [(slice(0, len(hits)), hits)]
    for rows, hits in chunks:
        yield Found(rows, np.diff(hits.offsets), hits.ids, hits.distances)


def _naming(table: FileTable, id_column: int | None, question: Question) -> str:
    how = "numbered from 1" if id_column is None else f"named by {quoted(table.names[id_column])}"
    return "" if question.join or question.mean else f"; rows are {how}"


def _query_id(
    asked: FileTable, axes: list[int], table: FileTable, id_column: int | None, ignore: Sequence[str]
) -> int | None:
    """The counterpart of the points' id, or else the queries' own."""
    if id_column is not None:
        same_layout = len(asked.names) == len(table.names) and not (asked.has_header and table.has_header)
        counterpart = id_column if same_layout else asked.named(table.names[id_column])
        if counterpart is not None and counterpart not in axes:
            return counterpart
    taken = {*axes, *(asked.named(table.names[column]) for column in table.find_all(ignore))}
    return naming_column(asked, [column for column in range(len(asked.names)) if column not in taken])


def _with_groups(located: Located, table: FileTable, column: int, spelling: Spelling) -> Located:
    found = categories_of(table.cells[column], spelling)
    groups = np.array(found.keys, object)[found.codes[located.rows]]
    if (blank := groups == "").any():
        raise table.problem(located.rows[blank.argmax()], column, "is no group. Fill it in.")
    return located._replace(groups=groups)


def _read(
    sources: Sources, reading: FileFormat, selection: Selection, question: Question, output: Output
) -> tuple[Located, Located, str, Pairs | Means]:
    """Points, queries and the metric. The tables are let go, since their text takes most of the memory."""
    named_metric, scaling, skips = question.measuring.checked()
    table = asked = read_table(sources.points, reading)
    by, averaged = (None if name is None else table.find(name) for name in (selection.group, question.mean))
    no_axes = [table.names[c] for c in (by, None if selection.columns else averaged) if c is not None]
    selection = selection._replace(ignore=[*selection.ignore, *no_axes])
    metric = named_metric or (default_metric(table, selection) if scaling in (None, "none") else "euclidean")
    axes, id_column = choose_axes(table, selection, metric)
    points = queries = read_points(table, axes, metric, skips)
    are_text = [form.notation == "text" for form in points.forms]
    scaled_unit = SCALED_UNITS[scaling := scaling or ("zscore" if any(are_text) else "none")]
    if all(are_text):
        metric, scaled_unit = named_metric or "cosine", "runs of letters"
    elif any(are_text):
        scaled_unit = f"runs of letters and {scaled_unit or 'unscaled numbers'}"
    query_id, asked_axes, naming = id_column, axes, _naming(table, id_column, question)
    if scaled_unit:
        names = listed(table.names[column] for column in axes)
        note(f"Measuring {metric} distance over {names}, in {scaled_unit}{naming}")
    else:
        note_distance(table, axes, points, metric, naming)
        note_ruling_column(table, axes, points, metric)
    if sources.queries is not None:
        asked = read_table(sources.queries, reading.beside(table.names, ()))
        chosen = asked.find_all(sources.query_columns)
        if named_metric is None and sorted(axes, key=selection.candidates(table, None).index) != axes:
            chosen.reverse()  # they follow the first table, whose longitude comes first
        asked_axes = query_axes(asked, chosen, table, axes, id_column, metric)
        if sources.query_id is None:
            query_id = _query_id(asked, asked_axes, table, id_column, selection.ignore)
        else:
            query_id = asked.find(sources.query_id)
        queries = read_queries(asked, asked_axes, points.forms, table.name, metric, skips)
        names = listed(asked.names[column] for column in asked_axes)
        note(f"Querying with {names}{_naming(asked, query_id, question)}")
    if scaled_unit:
        others = [] if asked is table else [(asked, asked_axes, queries)]
        scaled = scaled_alike(metric, scaling, (table, axes, points), *others)
        points, queries = scaled[0], scaled[-1]
    if by is not None:
        (asked_by,) = asked.counterparts(table.names, [by], None, "--by")
        points = _with_groups(points, table, by, spelling := spelling_of(table.cells[by]))
        queries = points if asked is table else _with_groups(queries, asked, asked_by, spelling)
    if question.join or averaged is not None:
        output.follow(asked, table)
        to = joined_pairs(asked, table, output) if averaged is None else Means(asked, table, averaged, output)
        return points, queries, metric, to
    output.follow(table)
    point_names = row_names(table, id_column, output)
    query_names = point_names if asked is table else row_names(asked, query_id, output)
    return points, queries, metric, named_pairs(query_names, point_names)


def list_neighbors(
    sources: Sources, reading: FileFormat, selection: Selection, question: Question, output_file: Path | None
) -> None:
    output, own = Output(output_file), sources.queries is None
    if own and (sources.query_id or sources.query_columns):
        raise InputError("--query-id and --query-columns are for a second table. Add it, or leave them out.")
    if (selection.group, question.mean) != (None, None) and question.device != "cpu":
        raise InputError("--by and --mean search on the CPU alone. Leave out --device.")
    if question.mean is not None and question.farthest:
        raise InputError("--mean is of the nearest rows. Leave out --farthest.")
    check_paths([sources.points, sources.queries], [output.path])
    points, queries, metric, pairs = _read(sources, reading, selection, question, output)

    if points.groups is None:
        tree, count = hardware_for(question.device).new_tree(points.values, metric), len(points.values)
    else:
        sizes = Counter(points.groups)
        tree, count = KDTree(points.values, metric, groups=points.groups), max(sizes.values())
        if unknown := sorted(set(np.asarray(queries.groups)) - sizes.keys()):
            note(f"No neighbours for the groups that only the queries have: {listed(unknown)}")
    asked = None if own else in_groups(queries.values, queries.groups)
    if isinstance(pairs, Means):
        k = question.k or (_DEFAULT_K if question.within is None else None)
        means = tree.aggregate(asked, pairs.values[points.rows], k=k, r=question.within, weights="distance")
        return pairs.write(means, queries.rows)
    if question.k is None and question.within is not None and not question.farthest:
        found = _all_within(tree, asked, question)
    else:
        k = question.k or (_DEFAULT_K if question.within is None else count)
        k = max(1, min(k, count - own))
        output.check_fits(len(queries.rows) * k if question.within is None else 0, len(pairs.names))
        found = _best(tree, queries, own, k, question)
    output.write(pairs.names, pairs.batches(found, queries.rows, points.rows, not output.is_terminal))
