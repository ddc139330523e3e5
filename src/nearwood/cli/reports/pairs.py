"""Queries and their neighbours as rows of output: by name, with all their columns, or as a mean."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._tables.wording import counted
from ..files.file_table import FileTable
from ..files.given_rows import GivenRows, added_names, heading, pieces
from ..files.writing import Batch, Batches, Output
from ..terminal import note, progress


class Found(NamedTuple):
    """The neighbours of a run of queries, in flat arrays."""

    queries: slice
    counts: np.ndarray
    ids: np.ndarray
    distances: np.ndarray

    @property
    def ranks(self) -> np.ndarray:
        return np.arange(1, len(self.ids) + 1) - (self.counts.cumsum() - self.counts).repeat(self.counts)

    @property
    def query_of_each(self) -> np.ndarray:
        return np.arange(self.queries.start, self.queries.stop).repeat(self.counts)


class Pairs(NamedTuple):
    names: list[str]
    query_count: int  #: the rows of the queries' table, skipped ones included
    columns: Callable[[Found], Iterator[Batch]]  #: here queries and ids are rows of the tables

    def batches(
        self, searches: Iterable[Found], query_rows: np.ndarray, point_rows: np.ndarray, bar: bool
    ) -> Batches:
        """The arrays give the row in its table of each query and of each point."""
        lonely = start = 0
        with progress("Searching", self.query_count, bar) as show:
            for queries, counts, ids, distances in searches:
                stop = query_rows[queries.stop] if queries.stop < len(query_rows) else self.query_count
                by_row = np.zeros(stop - start, np.int64)
                by_row[query_rows[queries] - start] = counts
                yield from self.columns(Found(slice(start, stop), by_row, point_rows[ids], distances))
                lonely += int(np.count_nonzero(counts == 0))
                show(start := stop)
        if lonely:
            note(f"No neighbour was found for {counted(lonely, 'row')} of {len(query_rows):,}")


def row_names(table: FileTable, id_column: int | None, output: Output) -> pa.Array:
    return pa.array(np.arange(1, len(table) + 1)) if id_column is None else output.cells_of(table, id_column)


def named_pairs(queries: pa.Array, points: pa.Array) -> Pairs:
    def columns(found: Found) -> Iterator[Batch]:
        ranks, distances = pa.array(found.ranks), pa.array(found.distances)
        yield [queries.take(found.query_of_each), ranks, points.take(found.ids), distances]

    return Pairs(["query", "rank", "neighbor", "distance"], len(queries), columns)


def joined_pairs(query_table: FileTable, point_table: FileTable, output: Output) -> Pairs:
    """A left join: a query without neighbours keeps its row, with the other cells empty."""
    right = GivenRows(point_table, output)
    left = right if query_table is point_table else GivenRows(query_table, output)

    def columns(found: Found) -> Iterator[Batch]:
        padded = found._replace(counts=found.counts.clip(1))
        queries, is_pair = padded.query_of_each, (found.counts > 0).repeat(padded.counts)
        places = np.where(is_pair, is_pair.cumsum(), 0)  # a line without a neighbour gets the leading zero
        parts = [np.append(0, values)[places] for values in (found.ranks, found.distances, found.ids)]
        for lines in pieces(left.sizes[queries] + right.sizes[parts[-1]] * is_pair):
            ranks, distances, ids = (pa.array(part[lines], mask=~is_pair[lines]) for part in parts)
            yield [*left.take(queries[lines]), ranks, distances, *right.take(ids)]

    added = ["rank", "distance", *(f"neighbor_{name}" for name in right.names)]
    return Pairs([*left.names, *added_names(left.names, added)], len(query_table), columns)


class Means:
    """Each query's row, and the mean of a column of its neighbours."""

    def __init__(self, queries: FileTable, points: FileTable, column: int, output: Output) -> None:
        self._queries, self.values = GivenRows(queries, output), points.numbers(column, "--mean needs one.")
        name, unit = f"mean_{heading(points, column)}", points.unit_in_cells(column)
        self._name = name if unit in ("", "%") or f"({unit})" in name else f"{name} ({unit})"  # 45% is 0.45

    def write(self, means: np.ndarray, query_rows: np.ndarray) -> None:
        if lonely := int(np.isnan(means).sum()):
            note(f"No neighbour with a value was found for {counted(lonely, 'row')} of {len(means):,}")
        self._queries.write_with(self._name, query_rows, means)
