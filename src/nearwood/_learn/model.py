"""The fitted model. The estimators, the command, files and pickles all hold this one object."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.archive import PlainState, check_parts
from .._indexes.hardware import Hardware
from .._tables.columns import Columns
from .._tables.schema import Schema
from .._tables.spelling import Categories
from .._tables.table import Table
from .explainer import Explainer, cells_from_features
from .explanation import Explanation
from .features import TextEncoding
from .given_cells import GivenCells
from .importances import importances
from .intervals import as_levels
from .novelty import Novelty
from .options import Options, as_column_mask
from .predictor import Predictor, Queries
from .preparation import FeatureListing
from .study import Findings
from .surprises import Surprises
from .targets import Classes, Label
from .tuning import Search
from .voters import Voters

#: These served only to choose the settings.
_UNSAVED_OPTIONS = "cv", "scoring"

#: Takes the predictor to answer by, the queries asked of it, and their places among all the rows.
Answer = Callable[[Predictor, Queries, np.ndarray | slice], np.ndarray]


@dataclass
class Model:
    """In place of columns, None stands for the training rows, each left out in turn."""

    schema: Schema
    predictor: Predictor
    of_known_ids: Predictor | None  #: where an id repeats, for the rows whose id was in training
    label: Label
    options: Options
    findings: Findings
    search: Search | None
    source: PlainState | None = None  #: what the command knows of the file that it trained on
    cells: GivenCells | None = None  #: of the training rows; the models of nearwood 0.2 have none

    def read(self, table: Table | np.ndarray) -> Columns:
        """The columns that the model uses, read as they were in training."""
        return self.schema.read(table) if isinstance(table, Table) else self.schema.read_matrix(table)

    @cached_property
    def surprises(self) -> Surprises:
        return Surprises(self.predictor.preparation.encodings)

    def _answer(self, rows: Columns | None, answer: Answer) -> np.ndarray:
        """The steps of every prediction, once the table is read.

        Each row goes to the predictor that suits its id. That turns it into scaled features, finds its
        voters in each space, and blends their votes (`blend.py`) into what is asked for.
        """
        if rows is None or self.of_known_ids is None:
            return answer(self.predictor, self.predictor.queries(rows), slice(None))
        is_known = self.has_known_id(rows)
        parts = (self.predictor, np.flatnonzero(~is_known)), (self.of_known_ids, np.flatnonzero(is_known))
        answers = [answer(each, each.queries(rows.take(some)), some) for each, some in parts if len(some)]
        return np.concatenate(answers)[is_known.argsort(kind="stable").argsort()]

    def has_known_id(self, rows: Columns) -> np.ndarray:
        assert self.of_known_ids is not None
        encoding, ids = self.of_known_ids.preparation.encodings[-1], rows.values[-1]
        assert isinstance(encoding, TextEncoding) and isinstance(ids, Categories)
        return (encoding.rows_for(ids) >= 0) & ids.is_filled

    def predict(self, rows: Columns | None) -> np.ndarray:
        return self.label.as_given(self._answer(rows, lambda by, asked, _: by.predict(asked)))

    def probabilities(self, rows: Columns | None) -> np.ndarray:
        return self._answer(rows, lambda by, asked, _: by.probabilities(asked))

    def quantiles(self, rows: Columns | None, levels: object) -> np.ndarray:
        """With a last axis of levels."""
        wanted = as_levels(levels, "q", "[0.1, 0.5, 0.9]")
        count = len(self.predictor.numbering.rows)
        is_far = np.zeros(count, np.bool_) if rows is None else self.surprises.far_rows(rows)
        keeps_sign = not isinstance(self.label.origin, np.datetime64)  # dates count from an arbitrary one
        found = self._answer(rows, lambda by, asked, at: by.quantiles(asked, wanted, is_far[at], keeps_sign))
        return self.label.as_given(found)

    def intervals(self, rows: Columns | None, coverage: float) -> np.ndarray:
        if np.ndim(coverage):
            raise ValueError(
                f"coverage must be one number between 0 and 1, such as 0.9, not {coverage!r:.60}"
            )
        return self.quantiles(rows, 0.5 + as_levels(coverage, "coverage", "0.9") * [-0.5, 0.5])

    def voters(self, rows: Columns | None) -> list[Voters]:
        return self._answer(rows, lambda by, asked, _: np.fromiter(by.voters(asked), object)).tolist()

    @cached_property
    def _explainers(self) -> list[Explainer]:
        cells = self.cells or cells_from_features(self.schema, self.predictor)
        predictors = filter(None, (self.predictor, self.of_known_ids))
        return [Explainer(self.schema, each, self.label, cells) for each in predictors]

    def explain(self, rows: Columns, cells: GivenCells, place: int) -> Explanation:
        row = rows.take(slice(place, place + 1))
        is_known = self.of_known_ids is not None and bool(self.has_known_id(row)[0])
        return self._explainers[is_known].explain(row, cells.row(place))

    @cached_property
    def _novelty(self) -> Novelty:
        return Novelty(self.predictor)

    def novelty(self, rows: Columns | None) -> np.ndarray:
        shares = self._novelty.of(self.predictor.queries(rows, 1))
        return shares if rows is None else np.maximum(shares, self.surprises.least_novelty(rows))

    def neighbours(self, rows: Columns | None, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.predictor.neighbours(self.predictor.queries(rows, k), k)

    # ---- What was learnt

    @cached_property
    def listing(self) -> FeatureListing:
        return FeatureListing(self.schema, self.predictor.preparation)

    def _listed(self, settings: PlainState) -> PlainState:
        weights = settings["column_weights"]
        return settings | {"column_weights": weights and self.listing.listed(weights).tolist()}

    @property
    def settings(self) -> PlainState:
        """Those of plain KNN."""
        return self._listed(self.predictor.settings)

    @property
    def search_results(self) -> PlainState | None:
        """In the form of `GridSearchCV.cv_results_`. A model file leaves them out."""
        if self.search is None or self.search.results is None:
            return None
        tried = list(map(self._listed, self.search.results["params"]))
        types = {name: int if name == "n_neighbors" else object for name in tried[0] if name != "learn_space"}
        columns = {
            f"param_{name}": np.fromiter((each[name] for each in tried), kind) for name, kind in types.items()
        }
        return self.search.results | {"params": tried} | columns

    @property
    def row_count(self) -> int:
        return len(self.predictor.numbering.voter_of_row)

    @cached_property
    def importances(self) -> np.ndarray:
        """For each of the schema's inputs."""
        blend, holdout = self.predictor.blend, self.predictor.holdout
        return importances(blend, holdout, self.listing.inputs, len(self.schema.inputs))

    @property
    def vote_shares(self) -> dict[str, float]:
        mix = self.predictor.blend.mix
        return {"learned": float(mix.learned), "plain": float(mix.plain), "prior": float(mix.prior)}

    @property
    def class_prior(self) -> np.ndarray:
        coding = self.predictor.coding
        assert isinstance(coding, Classes)
        return self.predictor.blend.prior[coding.places.argsort()]

    # ---- Files and pickles

    @property
    def chosen_options(self) -> PlainState:
        """Those that fit the same model again without tuning, as far as they are plain data."""
        options = vars(self.options) | self.settings
        for name in "unscaled", "keep":
            if options[name] is not None:  # it may have come in any container
                options[name] = as_column_mask(options[name], self.schema.inputs, name).tolist()
        if options["missing_values"] is not None:
            options["missing_values"] = np.atleast_1d(np.array(options["missing_values"], object)).tolist()
        if isinstance(options["random_state"], np.random.RandomState):
            del options["random_state"]
        return {name: value for name, value in options.items() if name not in _UNSAVED_OPTIONS}

    def state(self) -> PlainState:
        return {
            "options": self.chosen_options,
            "predictor": self.predictor.state(),
            "of_known_ids": self.of_known_ids and self.of_known_ids.state(),
            "label": self.label._asdict(),
            "schema": self.schema.state(),
            "findings": self.findings._asdict(),
            "search": self.search and self.search[:2],
            "source": self.source,
            "cells": self.cells and self.cells.state(),
        }

    @classmethod
    def from_state(cls, state: PlainState, hardware: Hardware) -> "Model":
        schema, label = Schema.from_state(state["schema"]), Label(**state["label"])
        predictor = Predictor.from_state(state["predictor"], hardware)
        of_known_ids = Predictor.from_state(state["of_known_ids"], hardware) if schema.has_id else None
        for each, forms in (predictor, schema.without_id().forms), (of_known_ids or predictor, schema.forms):
            are_text = [encoding.type == "text" for encoding in each.preparation.encodings]
            classes = np.asarray(label.classes), np.asarray(getattr(each.coding, "names", None))
            check_parts([form.notation == "text" for form in forms] == are_text and np.array_equal(*classes))
        options = Options(**state["options"])
        findings = Findings(**state["findings"])
        search = state["search"] and Search(*state["search"])
        saved, row_count = state.get("cells"), len(predictor.numbering.voter_of_row)
        cells = None if saved is None else GivenCells.from_state(saved, row_count)
        return cls(schema, predictor, of_known_ids, label, options, findings, search, state["source"], cells)
