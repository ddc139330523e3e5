"""What every estimator shares: fits that are all or nothing, checks that scikit-learn omits, and pickles."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.metrics import r2_score
from sklearn.utils.validation import validate_data

from .._core.archive import Archive, PlainState, check_version
from .._core.columns import Header, Names, column_order, names_of
from .._core.validate import refuse_masks_and_units
from .._learn.checks import as_weights
from .._learn.time_targets import Origin, time_since
from .._migrate import estimator_state

KIND, VERSION = "estimator", 2


def columns_of(table: object) -> Names | None:
    """A frame's column names. Plain numbers count as names, since they move with their columns too."""
    if not hasattr(type(table), "columns"):
        return None
    return names_of(table) or tuple(map(str, range(len(table.columns))))  # type: ignore[attr-defined]


def check_order(fitted: Names | None, table: object, name: str) -> None:
    if fitted and (given := columns_of(table)) and column_order(fitted, Header(given), name):
        cure = f"put them in the order that they had in fit, {fitted!s:.200}"
        raise ValueError(f"{name} has the columns {given!s:.200}; {cure}")


def sample_weights(given: ArrayLike, count: int) -> np.ndarray:
    """As scikit-learn takes them: one number may serve all rows, and the estimator judges their signs."""
    return as_weights(np.full(count, given) if np.isscalar(given) else given, count, "sample_weight", True)


class Estimator(BaseEstimator):
    #: Private attributes that a pickle leaves out. `_restore` makes them again from `_fitted_state`.
    _REBUILT: ClassVar[tuple[str, ...]] = ()
    _FITTED: ClassVar[str] = "n_samples_fit_"  #: an attribute that `fit` sets

    _columns: Names | None = None
    _target_columns: Names | None = None
    _origin: Origin = None  #: of a regressor's targets, if they are times

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Undoes a block that fails. It must replace attributes, and not write into their old values."""
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    # ---- Checks

    def _start_fit(self, X: object) -> None:
        for name, value in self.get_params(deep=False).items():
            for part in value.values() if isinstance(value, dict) else [value]:
                refuse_masks_and_units(part, name)
        refuse_masks_and_units(X, "X")
        self._columns = columns_of(X)

    def _check_rows(self, X: object) -> None:
        refuse_masks_and_units(X, "X")
        if not hasattr(self, "feature_names_in_"):  # scikit-learn compares only names that are text
            check_order(self._columns, X, "X")

    def _is_small_and_plain(self, X: object) -> bool:
        """scikit-learn's checks cost several searches for one row, so a plainly good array skips them."""
        if type(X) is not np.ndarray or X.dtype.kind != "f" or X.shape[1:] != (self.n_features_in_,):
            return False
        return 0 < X.size < 10_000 and not hasattr(self, "feature_names_in_") and bool(np.isfinite(X).all())

    def _as_queries(self, X: ArrayLike) -> np.ndarray:
        return np.asarray(X) if self._is_small_and_plain(X) else validate_data(self, X, reset=False)

    # ---- Pickles and copies. They hold no index, since it is quick to build and free to change.

    def _is_fitted(self) -> bool:
        return hasattr(self, self._FITTED)

    def _fitted_state(self) -> PlainState:
        return {}

    def _restore(self, fitted: PlainState) -> None:
        pass

    def __getstate__(self) -> PlainState:
        shared = {"columns": self._columns, "target_columns": self._target_columns, "origin": self._origin}
        left_out = {*self._REBUILT, *(f"_{name}" for name in shared)}
        state = {name: value for name, value in super().__getstate__().items() if name not in left_out}
        fitted = self._fitted_state() | shared if self._is_fitted() else None
        return state | {"nearwood": {"version": VERSION, "fitted": fitted}}

    def __setstate__(self, state: PlainState) -> None:
        attributes = dict(state) if "nearwood" in state else estimator_state(state)
        ours = attributes.pop("nearwood")
        check_version(Archive(KIND, ours["version"], {}, {}), KIND, VERSION, "the pickle")
        super().__setstate__(attributes)
        if fitted := ours["fitted"]:
            self._columns, self._target_columns = fitted.get("columns"), fitted.get("target_columns")
            self._origin = fitted.get("origin")
            self._restore(fitted)


class Predictor(Estimator):
    """An estimator with targets."""

    def _start_targets(self, y: object) -> None:
        refuse_masks_and_units(y, "y")
        self._target_columns = columns_of(y)

    def _check_targets(self, y: object) -> None:
        refuse_masks_and_units(y, "y")
        check_order(self._target_columns, y, "y")

    def score(self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, or for a regressor R². With None, each training row is left out in turn."""
        self._check_targets(y)
        refuse_masks_and_units(sample_weight, "sample_weight")
        if not is_regressor(self):
            return super().score(X, y, sample_weight)
        predicted, truth = (time_since(self._origin, values) for values in (self.predict(X), y))
        return r2_score(truth, predicted, sample_weight=sample_weight)


def numbered(y: object) -> tuple[np.ndarray, np.ndarray] | None:
    """The classes, ascending, and each row's class number, if `y` is one column of a few distinct strings.

    It does not sort them all, which can take longer than the search. None for any other `y`,
    including all that scikit-learn would refuse or warn of.
    """
    if not (isinstance(y, list) or getattr(y, "ndim", 0) == 1):
        return None
    if isinstance(y, list) and set(map(type, y)) != {str}:
        return None
    if (labels := np.asarray(y)).dtype.kind not in "OU" or set(map(type, names := labels.tolist())) != {str}:
        return None
    number_of = {name: number for number, name in enumerate(sorted(set(names)))}
    if len(number_of) > len(names) // 2:
        return None
    numbers = np.fromiter(map(number_of.get, names), np.intp, len(names))
    return np.array(list(number_of), labels.dtype), numbers
