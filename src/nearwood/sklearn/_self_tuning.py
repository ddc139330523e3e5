"""What the self-tuning classifier and regressor share. Each holds one fitted model, and asks it."""

import os
from collections import Counter
from itertools import zip_longest
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.archive import FilePath, PlainState
from .._core.columns import are_numbered
from .._core.validate import refuse_masks_and_units
from .._devices import hardware_for
from .._learn.checks import as_positive, as_weights
from .._learn.columns import Columns
from .._learn.examples import Examples
from .._learn.fit import fit
from .._learn.frames import read_columns, read_series, refuse_gaps, series_of
from .._learn.model import Model
from .._learn.model_file import load_model, save_model
from .._learn.old_models import state_of_estimator_1
from .._learn.options import Options
from .._learn.progress import Progress, unreported
from .._learn.row_groups import RowGroups
from .._learn.targets import Label
from .._learn.voters import Voters
from ._estimator import Predictor, columns_of

#: An array, or a pandas, Polars or Arrow table.
Table = ArrayLike

_SEARCH_RESULTS = "best_score_", "n_scored_rows_", "best_index_", "cv_results_"  # the fields of a `Search`


class SelfTuning(Predictor):
    _REBUILT = ("_model",)

    _model: Model
    learn_space: bool | str = "auto"  # the value for pickles of nearwood 0.1, which lack it

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # ---- Fitting

    def _read_targets(self, y: ArrayLike, row_count: int) -> tuple[np.ndarray, Label]:
        raise NotImplementedError

    def fit(
        self,
        X: Table,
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
            if (series := series_of(X)) is None:
                columns = Columns.of_matrix(self._as_matrix(X))
            else:
                columns = read_columns(series, self._columns or list(map(str, range(len(series)))))
            validate_data(self, X, y, skip_check_array=True)
            count = len(columns)
            targets, label = self._read_targets(y, count)
            weights = None if sample_weight is None else as_weights(sample_weight, count, "sample_weight")
            examples = Examples(columns, targets, label, weights, self._row_groups(groups, times, count))
            options = Options(
                **{name: getattr(self, name) for name in Options._fields if hasattr(self, name)}
            )
            hardware = hardware_for(self.device, self.n_jobs)
            self._hold(fit(examples, self._columns, options, hardware, progress or unreported))
        return self

    def _hold(self, model: Model) -> None:
        self._model, self._columns = model, model.names
        self._target_columns, self._origin = model.label.outputs, model.label.origin
        self.best_params_, self.n_neighbors_ = model.settings, model.settings["n_neighbors"]
        self.column_weights_, self.n_samples_fit_ = model.column_weights, model.row_count
        if model.label.classes is not None:
            self.classes_ = model.label.classes
        for name, value in zip_longest(_SEARCH_RESULTS, model.search or ()):
            self.__dict__.pop(name, None) if value is None else setattr(self, name, value)

    def _as_matrix(self, X: ArrayLike) -> np.ndarray:
        options = {"dtype": np.float64, "order": "C", "ensure_all_finite": "allow-nan"}
        return check_array(X, **options, estimator=self, input_name="X")

    def _row_groups(self, groups: ArrayLike | None, times: ArrayLike | None, row_count: int) -> RowGroups:
        refuse_masks_and_units(groups, "groups")
        for name, value in ("groups", groups), ("times", times):
            if value is not None and np.shape(value)[:1] != (row_count,):
                raise ValueError(f"{name} must have one entry for each of the {row_count} rows of X")
        moments = None if times is None else read_series(times, "times")[1]
        if moments is not None and (not isinstance(moments, np.ndarray) or np.isnan(moments).any()):
            raise ValueError("times must be numbers or dates, without gaps")
        if moments is None and isinstance(self.cv, TimeSeriesSplit):
            moments = np.arange(row_count)
        if groups is None:
            return RowGroups(None, moments)
        refuse_gaps(groups, "groups", "give each such row a group of its own")
        names = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
        return RowGroups(
            np.unique(names, return_inverse=True, axis=0 if names.ndim > 1 else None)[1].reshape(row_count),
            moments,
        )

    def _prepared(self, X: Table | None) -> np.ndarray | None:
        """The features of new rows."""
        check_is_fitted(self, "best_params_")
        if X is None:
            return None
        preparation = self._model.predictor.preparation
        refuse_masks_and_units(X, "X")
        if preparation.fills is not None and self._is_small_and_plain(X):
            return np.asarray(X, np.float64)
        series = series_of(X)
        if series is not None and (places := self._places_by_name(X)) is not None:
            series = [series[place] for place in places]
        else:
            matrix = self._as_matrix(X) if series is None else None
            self._check_rows(X)
            validate_data(self, X, reset=False, skip_check_array=True)
            if matrix is not None and preparation.fills is not None:
                return preparation.filled(matrix)
            series = series if matrix is None else list(matrix.T)
        names = [encoding.name for encoding in preparation.encodings]
        return preparation.encode(read_columns(series or [], names, preparation.readings))

    def _places_by_name(self, X: object) -> list[int] | None:
        """Where `X` has each training column. None if the columns must go by position."""
        fitted, given = self._columns, columns_of(X)
        if not fitted or not given:
            return None
        if given == fitted:
            return list(range(len(fitted)))
        numbered = are_numbered(fitted), are_numbered(given)
        if numbered[0] and len(given) != len(fitted):  # the column too many may be anywhere
            return None
        counts = Counter(given)
        missing = [name for name in fitted if name not in counts]
        if missing and (any(numbered) or not hasattr(self, "feature_names_in_")):
            return None
        if missing:
            raise ValueError(
                f"X lacks the columns {missing!s:.200}, which it had in fit; it has {list(given)!s:.200}"
            )
        if len(set(fitted)) < len(fitted) or any(counts[name] > 1 for name in fitted):
            raise ValueError("X has several columns of one name, so they cannot be matched; rename them")
        place_of = {name: place for place, name in enumerate(given)}
        return [place_of[name] for name in fitted]

    # ---- Results

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self, "best_params_")
        return self._model

    @property
    def prepared_names_(self) -> list[str]:
        """The name of each feature that the columns became, in the order of `column_weights_`."""
        return self._fitted.feature_names

    @property
    def blend_(self) -> dict[str, float]:
        """The shares of each vote that the learned spaces, plain KNN and the prior cast."""
        return self._fitted.vote_shares

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the rise in squared error, when one column at a time is shuffled."""
        return self._fitted.importances

    def predict(self, X: Table | None) -> np.ndarray:
        """The winning class, or the mean target, of each row's voters.

        With None, it answers for each training row with that row left out.
        """
        return self._fitted.predict(self._prepared(X))

    def voters(self, X: Table | None = None) -> list[Voters]:
        """For each row of `X`, the training rows that voted, and the shares that give its prediction.

        In textbook KNN these are the k nearest and any tied with the k-th, nearest first. With learned spaces
        they are the neighbours in all spaces, largest share first. Distances are always between scaled and
        weighted rows. Without `X`, each training row is left out in turn.
        """
        return self._fitted.voters(self._prepared(X))

    def kneighbors(
        self, X: Table | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Exactly `n_neighbors` nearest training rows for each row of `X`, as `distances, rows`.

        Distances are between scaled and weighted rows. Without `X`, each training row is left out in turn.
        """
        model = self._fitted
        k = self.n_neighbors_ if n_neighbors is None else as_positive(n_neighbors, "n_neighbors")
        distances, rows = model.neighbours(self._prepared(X), k)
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
        estimator.n_features_in_ = len(model.predictor.preparation.encodings)
        if model.names and not are_numbered(model.names):
            estimator.feature_names_in_ = np.array(model.names, object)
        return estimator

    def _fitted_state(self) -> PlainState:
        return {"model": self._model.state()}

    def _restore(self, fitted: PlainState) -> None:
        state = fitted["model"] if "model" in fitted else state_of_estimator_1(self.__dict__, fitted)
        self._model = Model.from_state(state, hardware_for(self.device, self.n_jobs))
        self._columns = self._model.names
