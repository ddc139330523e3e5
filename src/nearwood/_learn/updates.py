"""Adds and removes voters, and learns nothing. Each step gives a new model, and leaves the old one whole."""

from dataclasses import replace

import numpy as np

from .._core.archive import PlainState
from .._search.protocol import NOT_STORED
from .._tables.columns import Columns
from .given_cells import GivenCells
from .model import Model
from .predictor import REMOVED, Numbering, Predictor
from .study import Given
from .targets import Amounts, Rows


def with_classes(model: Model, classes: np.ndarray) -> Model:
    """`classes` ascend, and include the model's. New ones come last in precedence."""
    if model.label.classes is None or len(classes) == len(model.label.classes):
        return model
    if model.options.class_weight is not None:
        raise ValueError("class_weight was applied to other classes; fit anew, with rows of all of them")
    state, old = model.state(), classes.searchsorted(model.label.classes)
    state["label"]["classes"], new = classes, np.setdiff1d(np.arange(len(classes)), old)
    for each in filter(None, (state["predictor"], state["of_known_ids"])):
        each.update(names=classes, places=np.append(old[each["places"]], new), class_count=len(classes))
    if model.source:
        spelt = dict(enumerate(map(str, classes))) | dict(zip(old, model.source["classes"], strict=True))
        state["source"] = model.source | {"classes": list(spelt.values())}
    return _rebuilt(model, state)


def with_rows(model: Model, columns: Columns, cells: GivenCells, given: Given) -> Model:
    if source := model.source:  # the command numbers them as if they had been added to the end of its file
        lines = source["lines"]
        source = source | {"lines": np.append(lines, lines[-1] + 1 + np.arange(len(columns)))}
    model = replace(model, cells=model.cells and model.cells.extended(cells), source=source)
    model.predictor = _grown(model, model.predictor, columns, given)
    model.of_known_ids = model.of_known_ids and _grown(model, model.of_known_ids, columns, given)
    return model


def _grown(model: Model, predictor: Predictor, columns: Columns, given: Given) -> Predictor:
    blend, coding, (voter_rows, voter_of_row, others) = predictor.blend, predictor.coding, predictor.numbering
    points = predictor.scale(predictor.preparation.encode(columns))
    if not isinstance(coding, Amounts):
        targets = coding.places.argsort()[given.y]
    elif given.y[0].size == len(coding.divisors):
        targets = given.y.reshape(len(points), -1) / coding.divisors
    else:
        raise ValueError(f"y has {given.y[0].size} columns, but had {len(coding.divisors)} before")
    units = predictor.weight_units
    weights = np.full(len(points), units.max()) if model.options.class_weight is None else units[targets]
    weights = weights * (1 if given.sample_weight is None else given.sample_weight)
    if (votes := weights > 0).any():
        blend = blend.extended(Rows(points, targets, weights, blend.rows.class_count).take(votes))
    numbering = Numbering(
        np.append(voter_rows, len(voter_of_row) + np.flatnonzero(votes)),
        np.append(voter_of_row, np.where(votes, len(voter_rows) + votes.cumsum() - 1, NOT_STORED)),
        np.vstack([others, points[~votes]]),
    )
    return replace(predictor, blend=blend, numbering=numbering)


def without_rows(model: Model, rows: np.ndarray) -> Model:
    if rows.size and rows.dtype.kind not in "iu":
        raise TypeError(f"rows must be row numbers, not {rows.dtype}; for a mask, pass np.flatnonzero(mask)")
    if len(unknown := np.setdiff1d(rows := rows.astype(np.int64), model.predictor.numbering.rows)):
        raise ValueError(f"row {unknown[0]} is not a training row, or was removed before; none was removed")
    state = replace(model, cells=model.cells and model.cells.blanked(rows)).state()
    for each in filter(None, (state["predictor"], state["of_known_ids"])):
        _strike_out(each, rows)
    return _rebuilt(model, state)


def _strike_out(state: PlainState, rows: np.ndarray) -> None:
    """From a predictor's state. A voter that stands for several copies goes with the last of them."""
    voter_of_row = state["voter_of_row"] = state["voter_of_row"].copy()
    state["other_points"] = state["other_points"][~np.isin(np.flatnonzero(voter_of_row == NOT_STORED), rows)]
    voter_of_row[rows] = REMOVED
    voting = np.flatnonzero(voter_of_row >= 0)
    kept, firsts, voter_of_row[voting] = np.unique(voter_of_row[voting], True, return_inverse=True)
    if len(kept) < (k := state["settings"]["n_neighbors"]):
        raise ValueError(f"n_neighbors is {k}, but only {len(kept)} rows would be left to vote; fit anew")
    state |= {name: state[name][kept] for name in ("points", "targets", "weights")}
    holdout = tuple(np.flatnonzero(np.isin(kept, part)) for part in state["holdout"] or ())
    state["holdout"] = holdout if holdout and all(map(len, holdout)) else None
    originals = state["voter_rows"][kept]
    state["voter_rows"] = np.where(np.isin(originals, rows), voting[firsts], originals)
    blend = state["blend"]
    blend["k"] = min(blend["k"], len(kept))
    for space in blend["spaces"]:
        space["unseen"] = space["unseen"][kept]
    if blend["repeats"]:
        blend["repeats"]["points"] = blend["repeats"]["points"][kept]


def _rebuilt(model: Model, state: PlainState) -> Model:
    """A state leaves out some of the options, and the results of the search."""
    rebuilt = Model.from_state(state, model.predictor.blend.hardware)
    return replace(rebuilt, options=model.options, search=model.search)
