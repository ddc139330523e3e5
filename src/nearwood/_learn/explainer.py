"""Explains the predictions of one predictor."""

from typing import Any

import numpy as np

from .._tables.cells import TextCells
from .._tables.columns import Columns
from .._tables.schema import Schema
from .._tables.spelling import categories_of
from .explanation import Explanation, main_columns
from .features import NumberEncoding, TextEncoding
from .given_cells import Cell, GivenCells, plain
from .predictor import Predictor, Queries
from .shapley import Walks
from .targets import Label
from .voters import Voters

_MAIN_VOTERS = 5
_MIDDLE = 0.1, 0.9  # the quantiles of the vote between which a column's numbers are reported
_MOST = 0.5  # of the vote; what less of it has is not in common


def _as_data(values: Any) -> Any:
    """Times stay NumPy's, since Python's cannot hold them all."""
    return values if (array := np.asarray(values)).dtype.kind in "mM" else array.tolist()


def cells_from_features(schema: Schema, predictor: Predictor) -> GivenCells:
    """For the models of nearwood 0.2. Mean labels, and features of weight 0, do not show what a cell was."""
    (offsets, factors), preparation, columns = predictor.scale, predictor.preparation, {}
    points = predictor.blend.rows.points[predictor.numbering.voter_of_row.clip(0)]
    for name, encoding, span in zip(schema.used_names, preparation.encodings, preparation.spans, strict=True):
        if not factors[span].all():
            continue
        features = points[:, span] / factors[span] + offsets[span]
        if isinstance(encoding, NumberEncoding):
            size = max(abs(encoding.low), abs(encoding.high), 1e-200)
            cells = features[:, 0].round(12 - int(np.log10(size)))  # scaling has blurred the last digits
            cells[encoding.marks_gaps & (features[:, -1] > 0.5)] = np.nan
            if encoding.type == "date":
                dates = np.datetime_as_string((cells * 86_400).round().astype("M8[s]"), "auto")
                cells = np.where(np.isnan(cells), np.array(None), dates)
            columns[name] = cells
        elif isinstance(encoding, TextEncoding) and encoding.method == "one-hot":
            places = np.where(features.max(axis=1) > 0.5, features.argmax(axis=1), -1)
            columns[name] = np.array([*(text or None for text in encoding.shown), "(rare)"], object)[places]
    return GivenCells(columns)


class Explainer:
    def __init__(self, schema: Schema, predictor: Predictor, label: Label, cells: GivenCells) -> None:
        self._schema, self._predictor, self._label, self._cells = schema, predictor, label, cells
        columns = np.array(schema.origins)[predictor.preparation.sources]
        self._walks = Walks(predictor.blend.rows, columns, self._outputs)
        self._orders: dict[str, np.ndarray] = {}

    def _outputs(self, points: np.ndarray) -> np.ndarray:
        answer = self._predictor.predict if self._label.classes is None else self._predictor.probabilities
        return answer(Queries(points)).reshape(len(points), -1)

    def explain(self, row: Columns, cells: dict[str, Cell]) -> Explanation:
        predictor, label, names = self._predictor, self._label, self._schema.inputs
        query = predictor.queries(row)
        if label.classes is None:
            value = predictor.predict(query)
            prediction, probability, outputs = label.as_given(value)[0], None, slice(None)
        else:
            winner = (shares := predictor.probabilities(query)[0]).argmax()
            value = shares[outputs := slice(winner, winner + 1)]
            prediction, probability = label.classes[winner], float(value[0])
        amounts = np.zeros((len(names), value.size))
        baseline, amounts[self._walks.columns] = self._walks.shapley_values(query.points[0], outputs)
        baseline, amounts = baseline.reshape(value.shape), amounts.reshape(-1, *value.shape[1:])
        if label.origin is not None:  # times come in whole units, which must add up too
            levels = label.as_given(value - np.cumsum([0 * value[0], *amounts[::-1]], axis=0)[::-1])
            baseline, amounts = levels, np.diff(levels, axis=0)
        contributions = dict(zip(names, map(_as_data, amounts), strict=True))
        (voters,) = predictor.voters(query)
        traits = {name: self._in_common(name, voters) for name in main_columns(contributions)}
        answer = _as_data(prediction), probability, _as_data(baseline[0]), contributions
        in_common = {name: trait for name, trait in traits.items() if trait}
        return Explanation(*answer, cells, self._main_voters(voters), len(voters.rows), in_common)

    def _main_voters(self, voters: Voters) -> list[dict[str, Any]]:
        largest = np.argsort(-voters.shares, kind="stable")[:_MAIN_VOTERS]
        rows, shares = voters.rows[largest], voters.shares[largest].tolist()
        labels = self._label.as_given(self._predictor.targets_of(rows))
        return [
            {"row": row, "share": share, "label": _as_data(label), "cells": self._cells.row(row)}
            for row, share, label in zip(rows.tolist(), shares, labels, strict=True)
        ]

    def _order(self, name: str, place: int) -> np.ndarray:
        """For each training row, a number that sorts its cell or tells its category. Infinity is a gap."""
        predictor, cells, form = self._predictor, self._cells.columns[name], self._schema.forms[place]
        if form.notation == "text":
            texts = ("" if (cell := plain(each)) is None else str(cell) for each in cells.tolist())
            order = categories_of(TextCells(texts), form.spelling).codes
        else:
            numbers = predictor.blend.rows.points[:, predictor.preparation.spans[place].start]
            order = numbers[predictor.numbering.voter_of_row.clip(0)]
        return np.where(np.equal(cells, np.array(None)) | (cells != cells), np.inf, order)

    def _in_common(self, name: str, voters: Voters) -> dict[str, Any] | None:
        """The cell that most of the vote has, or else the range of its middle."""
        if name not in self._cells.columns:
            return None
        place = self._schema.used_names.index(name)
        if name not in self._orders:
            self._orders[name] = self._order(name, place)
        order, shares = self._orders[name], voters.shares / voters.shares.sum()
        values, firsts, places = np.unique(order[voters.rows], return_index=True, return_inverse=True)
        totals = np.bincount(places, shares)
        low = high = totals.argmax()
        if totals[low] < _MOST and self._schema.forms[place].notation != "text":
            filled = totals[np.isfinite(values)].cumsum()
            low, high = filled.searchsorted(filled[-1] * np.array(_MIDDLE))
        if (of_vote := min(float(totals[low : high + 1].sum()), 1.0)) < _MOST:
            return None
        voting = order[self._predictor.numbering.voter_of_row >= 0]
        of_rows = float(np.mean((values[low] <= voting) & (voting <= values[high])))
        ends = (self._cells.row(voters.rows[firsts[end]])[name] for end in (low, high))
        return dict(zip(("low", "high", "of_vote", "of_rows"), (*ends, of_vote, of_rows), strict=True))
