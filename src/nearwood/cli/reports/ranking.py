"""Writes a table's rows in order of a score, highest first."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..files.file_table import FileTable
from ..files.given_rows import GivenRows, added_names, pieces
from ..files.writing import Batches, Output
from ..terminal import note

_ROWS_ON_A_TERMINAL = 20
_DIGITS = 6


class Ranking(NamedTuple):
    rows: np.ndarray  #: those of the table that have a score
    scores: np.ndarray
    #: More columns, for these places in `rows`. They are made only for what is written.
    details: Callable[[np.ndarray], dict[str, pa.Array]]


def write_ranked(table: FileTable, ranking: Ranking, top: int | None, output: Output) -> None:
    """Rows without a score come last."""
    if top is None and output.is_terminal and len(table) > _ROWS_ON_A_TERMINAL:
        top = _ROWS_ON_A_TERMINAL
        note(f"These are the first {top} of {len(table):,} rows. For more, add --top N or --output FILE")
    order = np.argsort(-ranking.scores, kind="stable")[:top]
    rows = np.concatenate([ranking.rows[order], np.delete(np.arange(len(table)), ranking.rows)])[:top]
    given = GivenRows(table, output)
    added = ["rank", "line", "score", *ranking.details(order[:1])]
    names = [*added_names(given.names, added), *given.names]
    output.check_fits(len(rows), len(names))

    def batches() -> Batches:
        for piece in pieces(given.sizes[rows]):
            places, some = order[piece], rows[piece]
            ranks, scores = piece.start + 1 + np.arange(len(places)), ranking.scores[places].round(_DIGITS)
            scored = [pa.array(ranks), pa.array(scores), *ranking.details(places).values()]
            rank, *rest = (pa.concat_arrays([c, pa.nulls(len(some) - len(places), c.type)]) for c in scored)
            yield [rank, pa.array(table.lines[some]), *rest, *given.take(some)]

    output.write(names, batches())
