"""How the self-tuning estimators take a table: as typed columns, matched by name."""

import re
from collections import Counter
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import validate_data

from .._core.columns import are_numbered
from .._core.validate import refuse_masks_and_units
from .._learn.columns import Columns
from .._learn.frames import read_columns, read_series, refuse_gaps, series_of
from .._learn.preparation import Preparation, TrainingTable
from .._learn.splits import Ties
from .._learn.target_encoding import Targets
from ._estimator import PlainState, Predictor, columns_of
from ._options import as_column_mask

#: An array, a pandas, Polars or Arrow table, or the columns that the command has read.
Table = ArrayLike | Columns


class TablePredictor(Predictor):
    unscaled: ArrayLike | None
    _preparation: Preparation
    _source: PlainState | None = None  #: what the command knows of the file that it trained on

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _as_matrix(self, X: ArrayLike) -> np.ndarray:
        options = {"dtype": np.float64, "order": "C", "ensure_all_finite": "allow-nan"}
        return check_array(X, **options, estimator=self, input_name="X")

    def _name_columns(self, names: list[str]) -> None:
        """The command calls the columns of a file without a header "column 1" and so on."""
        self._columns, self.n_features_in_ = None, len(names)
        self.__dict__.pop("feature_names_in_", None)
        if not all(re.fullmatch(r"column \d+", name) for name in names):
            self._columns, self.feature_names_in_ = tuple(names), np.array(names, object)

    def _training_columns(self, X: Table, y: ArrayLike) -> Columns:
        self._start_fit(X)
        self._start_targets(y)
        refuse_gaps(y, "y", "leave such rows out")
        if isinstance(X, Columns):
            self._name_columns(X.names)
            return X
        if (series := series_of(X)) is None:
            columns = Columns.of_matrix(self._as_matrix(X))
        else:
            columns = read_columns(series, self._columns or list(map(str, range(len(series)))))
        validate_data(self, X, y, skip_check_array=True)
        return columns

    def _ties(self, groups: ArrayLike | None, times: ArrayLike | None, row_count: int) -> Ties:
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
            return Ties(None, moments)
        refuse_gaps(groups, "groups", "give each such row a group of its own")
        names = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
        return Ties(
            np.unique(names, return_inverse=True, axis=0 if names.ndim > 1 else None)[1].reshape(row_count),
            moments,
        )

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _prepare(self, columns: Columns, targets: Targets, weights: np.ndarray, ties: Ties) -> TrainingTable:
        table = TrainingTable(columns, targets, np.flatnonzero(weights), ties, self._seed())
        self._preparation, self._source = table.preparation, None
        return table

    @property
    def prepared_names_(self) -> list[str]:
        """The name of each feature that the columns became, in the order of `column_weights_`."""
        return [name for encoding in self._preparation.encodings for name in encoding.feature_names]

    def _unscaled_columns(self) -> np.ndarray:
        return as_column_mask(self.unscaled, self.n_features_in_, self._columns)

    def _prepared(self, X: Table) -> np.ndarray:
        """The features of new rows."""
        preparation = self._preparation
        if isinstance(X, Columns):
            return preparation.encode(X)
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
