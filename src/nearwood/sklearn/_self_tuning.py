"""What the self-tuning classifier and regressor share. Each holds one fitted model, and asks it."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.archive import FilePath, PlainState
from .._core.validate import refuse_masks_and_units
from .._devices import hardware_for
from .._learn.checks import as_positive, as_weights
from .._learn.explanation import Explanation
from .._learn.fit import fit
from .._learn.folds import RowGroups
from .._learn.given_cells import GivenCells
from .._learn.model import Model
from .._learn.model_file import load_model, save_model
from .._learn.old_models import state_of_estimator_1
from .._learn.options import Options, Parameters, as_column_mask
from .._learn.progress import Progress, unreported
from .._learn.study import Given, Study, study_matrix, study_table
from .._learn.targets import Label
from .._learn.time_targets import time_since
from .._learn.updates import with_classes, with_rows, without_rows
from .._learn.voters import Voters
from .._tables.column_names import are_made_up, unique_names
from .._tables.columns import Columns
from .._tables.forms import times_in_order
from .._tables.frames import refuse_gaps, table_of, table_of_series
from .._tables.roles import ColumnChoices
from .._tables.schema import Schema
from .._tables.table import Table
from .._tables.wording import listed
from ._estimator import Predictor, check_order
from ._growing import with_labels

#: An array, a pandas, Polars or Arrow table, a dict of columns, or rows as dicts.
Frame = ArrayLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_OPTIONAL = "feature_names_in_", "best_score_", "n_scored_rows_", "best_index_", "cv_results_"


@dataclass(eq=False, repr=False, kw_only=True)
class SelfTuning(Parameters, Predictor):
    n_jobs: int | None = None
    device: str = "cpu"

    _REBUILT = ("_model",)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # ---- Fitting

    def _read_targets(self, y: ArrayLike, row_count: int) -> tuple[np.ndarray, Label]:
        raise NotImplementedError

    def fit(
        self,
        X: Frame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Choose the settings, and index the rows of `X`.

        `sample_weight` multiplies each row's vote and its part in the score. Rows with the same entry in
        `groups` stay together, unless `cv` is a splitter that ignores them. With `times`, a number or
        date for each row, later rows are scored from earlier ones. A fit that fails changes nothing.
        `progress` is called with the share of the work that is done, from 0 to 1.
        """
        with self._all_or_nothing():
            self._start_fit(X)
            self._start_targets(y)
            refuse_gaps(y, "y", "leave such rows out")
            options = Options.among(vars(self))
            hardware, table = hardware_for(self.device, self.n_jobs), table_of(X)
            rows = self._as_matrix(X) if table is None else table
            targets, label = self._read_targets(y, count := len(rows))
            weights = None if sample_weight is None else as_weights(sample_weight, count, "sample_weight")
            missing = options.missing_texts
            given = Given(targets, label, weights, self._row_groups(groups, times, count)).without(missing)
            study = self._study(rows, given, missing)
            if note := study.findings.placeholder_note(Table.MISSING_CURE):
                warnings.warn(note, stacklevel=2)
            model = fit(study.examples, study.findings, options, hardware, progress or unreported)
            model.cells = GivenCells.read(model.schema, rows)
            self._hold(model)
        return self

    def partial_fit(
        self,
        X: Frame,
        y: ArrayLike,
        *,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add voters, numbered on from the last row. Only a first call, which is a `fit`, learns anything.

        A classifier takes new labels at any time, and `classes` names some that are yet to come.
        """
        refuse_masks_and_units(classes, "classes")
        with self._all_or_nothing():
            if self._is_fitted():
                self._add_rows(self._matched(X, self._model.schema), y, sample_weight)
            else:
                self.fit(X, y, sample_weight)
            if classes is not None and is_classifier(self):
                self._places_of(np.asarray(classes))
        return self

    def _add_rows(self, table: Table | np.ndarray, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self._check_targets(y)
        refuse_gaps(y, "y", "leave such rows out")
        columns, cells = self._columns_in(table, stacklevel=4), GivenCells.read(self._model.schema, table)
        targets, label = self._read_targets(time_since(self._origin, y), count := len(columns))
        weights = None if sample_weight is None else as_weights(sample_weight, count, "sample_weight")
        given = Given(targets, label, weights, RowGroups()).without(self._model.options.missing_texts)
        if given.label.classes is not None:
            given = given._replace(y=self._places_of(given.label.classes)[given.y])
        self._model: Model = with_rows(self._model, columns, cells, given)
        self.n_samples_fit_ += count

    def _places_of(self, labels: np.ndarray) -> np.ndarray:
        """In `classes_`, which gains those that are new."""
        self.classes_: np.ndarray = with_labels(self.classes_, labels)
        self._model = with_classes(self._model, self.classes_)
        return self.classes_.searchsorted(labels)

    def remove_rows(self, rows: ArrayLike) -> Self:
        """Take away these training rows, or none if one is unknown. The others keep their numbers.

        Files and pickles no longer hold them, but what was learnt from them stays until the next `fit`.
        """
        refuse_masks_and_units(rows, "rows")
        model = without_rows(self._fitted, np.ravel(rows))
        self._model, self.n_samples_fit_ = model, len(model.predictor.numbering.rows)
        return self

    def _study(self, table: Table | np.ndarray, given: Given, missing: list[str]) -> Study:
        if isinstance(table, np.ndarray):
            return study_matrix(table, given, missing)
        table.names = unique_names(table.names)
        masks = [as_column_mask(getattr(self, name), table.names, name) for name in ("keep", "unscaled")]
        table.unpack_vectors()
        table.declare_missing(missing)
        as_written, unscaled = (set(table.with_items(np.flatnonzero(mask).tolist())) for mask in masks)
        choices = ColumnChoices(table.with_items(range(table.given_width)), as_written | unscaled, as_written)
        # A splitter says itself which rows stay together.
        study = study_table(table, choices, given._replace(finds_groups=isinstance(self.cv, Integral | None)))
        if study.findings.giveaways and table.has_header and len(choices.candidates) > 1:
            names = listed(map(repr, study.findings.giveaways))
            warnings.warn(f"{names} alone gives y away; drop it if new rows will not have it", stacklevel=3)
        return study

    def _hold(self, model: Model) -> None:
        self._model, self._target_columns, self._origin = model, model.label.outputs, model.label.origin
        self.best_params_, self.n_neighbors_ = model.settings, model.settings["n_neighbors"]
        self.column_weights_ = model.listing.listed(model.predictor.settings["column_weights"])
        self.n_samples_fit_ = len(model.predictor.numbering.rows)
        self.n_features_in_ = len(inputs := model.schema.inputs)
        if model.label.classes is not None:
            self.classes_ = model.label.classes
        are_numbered = all(re.fullmatch(r"(?:column )?\d+", name) for name in inputs)
        names = None if are_numbered else np.array(inputs, object)
        search = (*model.search[:3], model.search_results) if model.search else ()
        for name, value in zip_longest(_OPTIONAL, (names, *search)):
            self.__dict__.pop(name, None) if value is None else setattr(self, name, value)

    def _as_matrix(self, X: Frame) -> np.ndarray:
        options = {"dtype": np.float64, "order": "C", "ensure_all_finite": "allow-nan"}
        return check_array(X, **options, estimator=self, input_name="X")

    def _row_groups(self, groups: ArrayLike | None, times: ArrayLike | None, row_count: int) -> RowGroups:
        refuse_masks_and_units(groups, "groups")
        for name, value in ("groups", groups), ("times", times):
            if value is not None and np.shape(value)[:1] != (row_count,):
                raise ValueError(f"{name} must have one entry for each of the {row_count} rows of X")
        moments = np.arange(row_count) if isinstance(self.cv, TimeSeriesSplit) else None
        if times is not None:
            moments = times_in_order(table_of_series([times], ["times"]), 0, "Correct it.")
            if np.isnan(moments).any():
                raise ValueError("times must be numbers or dates, without gaps")
        if groups is None:
            return RowGroups(None, moments)
        refuse_gaps(groups, "groups", "give each such row a group of its own")
        names = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
        numbers = np.unique(names, return_inverse=True, axis=0 if names.ndim > 1 else None)[1]
        return RowGroups(numbers.reshape(row_count), moments)

    def _read(self, X: Frame | None) -> Columns | None:
        return None if X is None else self._columns_in(self._matched(X, self._fitted.schema), stacklevel=4)

    def _columns_in(self, table: Table | np.ndarray, stacklevel: int = 3) -> Columns:
        columns = self._model.read(table)
        if surprises := self._model.surprises.message(columns):
            warnings.warn(f"X: {surprises}", stacklevel=stacklevel)
        return columns

    def _matched(self, X: Frame, schema: Schema) -> Table | np.ndarray:
        """A table with the names of the training columns, or an array with their order."""
        refuse_masks_and_units(X, "X")
        if self._is_small_and_plain(X):
            return np.asarray(X, np.float64)
        if hasattr(type(X), "to_frame") and set(schema.inputs) <= set(getattr(X, "index", ())):
            X = [dict(X)]  # type: ignore[arg-type]  # one row of a pandas frame
        if (table := table_of(X)) is None:
            matrix = self._as_matrix(X)
            validate_data(self, X, reset=False, skip_check_array=True)
            return matrix
        inputs, has_names = schema.inputs, hasattr(self, "feature_names_in_")
        if unique_names(table.names) == inputs:
            table = schema.named_in_order(table)
        elif set(inputs) <= set(table.names) and (len(inputs) == len(table.names) or not are_made_up(inputs)):
            table.has_header = True  # numbers move with their columns too
        elif not (has_names and table.has_header):
            check_order(tuple(inputs), X, "X")
            validate_data(self, X, reset=False, skip_check_array=True)
            table = schema.named_in_order(table)
        if schema.layout != inputs:  # then it may have vectors
            table.unpack_vectors()
        return table

    # ---- Results

    @property
    def _fitted(self) -> Model:
        if not self._is_fitted():  # the check itself takes a third as long as predicting a row
            check_is_fitted(self, "best_params_")
        return self._model

    @property
    def prepared_names_(self) -> list[str]:
        """The name of each feature that the columns became, in the order of `column_weights_`."""
        return self._fitted.listing.names

    @property
    def dropped_columns_(self) -> dict[str, str]:
        """The columns that the model does not use, such as ids, each with the reason."""
        return dict(self._fitted.findings.dropped)

    @property
    def group_column_(self) -> str | None:
        """The id that repeats, and whose rows were kept together in every split."""
        return self._fitted.findings.group

    @property
    def blend_(self) -> dict[str, float]:
        """The shares of each vote that the learned spaces, plain KNN and the prior cast."""
        return self._fitted.vote_shares

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the rise in squared error, when one column at a time is shuffled."""
        return self._fitted.importances.copy()

    def predict(self, X: Frame | None) -> np.ndarray:
        """The winning class, or the mean target, of each row's voters.

        With None, it answers for each training row with that row left out.
        """
        return self._fitted.predict(self._read(X))

    def voters(self, X: Frame | None = None) -> list[Voters]:
        """For each row of `X`, the training rows that voted, and the shares that give its prediction.

        In textbook KNN these are the k nearest and any tied with the k-th, nearest first. With learned spaces
        they are the neighbours in all spaces, largest share first. Distances are always between scaled and
        weighted rows. Without `X`, each training row is left out in turn.
        """
        return self._fitted.voters(self._read(X))

    def explain(self, X: Frame) -> list[Explanation]:
        """For each row of `X`: what each column adds, who the main voters are, and what all voters share."""
        model, table = self._fitted, self._matched(X, self._fitted.schema)
        rows, cells = self._columns_in(table), GivenCells.read(model.schema, table)
        return [model.explain(rows, cells, place) for place in range(len(rows))]

    def novelty(self, X: Frame | None) -> np.ndarray:
        """For each row, the share of held-out training rows that were less strange, from 0 to 1."""
        return self._fitted.novelty(self._read(X))

    def kneighbors(
        self, X: Frame | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Exactly `n_neighbors` nearest training rows for each row of `X`, as `distances, rows`.

        Distances are between scaled and weighted rows. Without `X`, each training row is left out in turn.
        """
        model = self._fitted
        k = self.n_neighbors_ if n_neighbors is None else as_positive(n_neighbors, "n_neighbors")
        distances, rows = model.neighbours(self._read(X), k)
        return (distances, rows) if return_distance else rows

    # ---- Files and pickles

    def save(self, path: FilePath) -> None:
        """Write the fitted model for `load` and for `nearwood predict`. The file holds no pickle."""
        save_model(self._fitted, path)

    @classmethod
    def load(cls, path: FilePath, *, device: str = "cpu", n_jobs: int | None = None) -> Self:
        """The model that `save` or the command's `--save` wrote. Its parameters are the chosen ones."""
        model, estimator = load_model(path, hardware_for(device, n_jobs)), cls()
        if is_classifier(estimator) != (model.label.classes is not None):
            other = "Regressor" if is_classifier(estimator) else "Classifier"
            raise ValueError(f"{os.fspath(path)} holds a {other.lower()}; use KNeighbors{other}CV.load")
        options = {name: value for name, value in model.chosen_options.items() if hasattr(estimator, name)}
        estimator.set_params(**options, device=device, n_jobs=n_jobs)._hold(model)
        return estimator

    def _fitted_state(self) -> PlainState:
        return {"model": self._model.state()}

    def _restore(self, fitted: PlainState) -> None:
        state = fitted["model"] if "model" in fitted else state_of_estimator_1(self.__dict__, fitted)
        self._model = Model.from_state(state, hardware_for(self.device, self.n_jobs))
