"""The settings of a fit, which are the estimators' parameters, and their checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._core.archive import PlainState
from .._core.columns import column_order
from .._core.validate import as_choice
from .._search.metrics import NORMS
from .._tables.wording import TooFew
from .checks import as_positive, as_weights
from .folds import CrossValidation
from .preparation import FeatureListing
from .scaling import SCALINGS
from .targets import Rows
from .votes.rules import Weights, square_root_rule

T = TypeVar("T")
Scoring = str | Callable[..., float] | None

METRICS = "euclidean", "manhattan", "cosine"
WEIGHTINGS = "uniform", "distance"

_LARGEST_K = 31
_SCORING_ALONE, _SCORING_BESIDE_SPACES = (10**10, 10_000), (10**9, 2000)  # work, and test rows


class Grid(NamedTuple):
    scalings: Sequence[str]
    metrics: Sequence[str]
    weightings: Sequence[Weights]
    ks: np.ndarray
    column_weights: np.ndarray | None

    def settings(self, learns_spaces: bool) -> list[PlainState]:
        weights = None if self.column_weights is None else self.column_weights.tolist()
        combinations = product(self.scalings, self.metrics, self.weightings, self.ks.tolist())
        return [
            {"n_neighbors": k, "scaling": scaling, "metric": metric, "weights": by, "column_weights": weights}
            | ({"learn_space": True} if learns_spaces else {})
            for scaling, metric, by, k in combinations
        ]

    def within_reach(self, voters: int, row_count: int) -> "Grid":
        """Without the values of k that there are too few rows for."""
        if self.ks[0] > voters:
            raise TooFew(
                f"n_neighbors is at least {self.ks[0]}, but only {voters} rows can vote "
                f"(n_samples = {row_count})"
            )
        return self._replace(ks=self.ks[self.ks <= voters])


@dataclass(eq=False, repr=False)
class Parameters:
    """Of both estimators. One that an older pickle lacks takes its default from here."""

    n_neighbors: int | str | Sequence[int] = "auto"
    _: KW_ONLY
    scaling: str | Sequence[str] = SCALINGS
    metric: str | Sequence[str] = METRICS
    weights: Weights | Sequence[Weights] = WEIGHTINGS
    column_weights: str | ArrayLike | None = "auto"
    unscaled: ArrayLike | None = None
    keep: ArrayLike | None = None
    missing_values: ArrayLike | None = None
    learn_space: bool | str = "auto"
    cv: CrossValidation = None
    scoring: Scoring = None
    max_scored_rows: int | str | None = "auto"
    random_state: int | np.random.RandomState | None = 0


@dataclass(kw_only=True)
class Options(Parameters):
    """`KNeighborsClassifierCV` describes each."""

    class_weight: Mapping[object, float] | str | None = None

    @classmethod
    def among(cls, attributes: Mapping[str, Any]) -> "Options":
        return cls(**{each.name: attributes[each.name] for each in fields(cls) if each.name in attributes})

    @property
    def chooses_k(self) -> bool:
        return _is_auto(self.n_neighbors)

    @property
    def learns_column_weights(self) -> bool:
        return isinstance(self.column_weights, str)

    @property
    def tunes(self) -> bool:
        """Whether there is a setting of plain KNN to choose."""
        choices = self.n_neighbors, self.scaling, self.metric, self.weights
        return self.chooses_k or self.learns_column_weights or any(map(is_list, choices))

    @property
    def learns_spaces(self) -> bool:
        """By default, only if the user has left the plain model's settings alone."""
        if isinstance(self.learn_space, bool | np.bool_):
            return bool(self.learn_space)
        if not _is_auto(self.learn_space):
            raise ValueError(f"learn_space must be 'auto', True or False, not {self.learn_space!r:.60}")
        lists = (self.scaling, SCALINGS), (self.metric, METRICS), (self.weights, WEIGHTINGS)
        untouched = all(isinstance(given, tuple | list) and tuple(given) == usual for given, usual in lists)
        return untouched and self.chooses_k and isinstance(self.column_weights, str | None)

    @property
    def missing_texts(self) -> list[str]:
        given = () if self.missing_values is None else self.missing_values
        values = np.atleast_1d(np.array(given, object)).tolist()
        return [str(value).removesuffix(".0") for value in values]

    def draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def grid(self, rows: Rows, column_weights: np.ndarray | None) -> Grid:
        sizes = np.bincount(rows.targets) if rows.class_count else np.array([len(rows.points)])
        if not isinstance(self.n_neighbors, str):
            ks = sorted(candidates(self.n_neighbors, "n_neighbors", as_positive))
        elif as_choice(self.n_neighbors, ("auto", "sqrt"), "n_neighbors") == "sqrt":
            ks = [square_root_rule(sizes)]
        else:
            ks = list(range(1, _LARGEST_K + 1, 2 if np.count_nonzero(sizes) == 2 else 1))
        return Grid(
            candidates(self.scaling, "scaling", lambda value, name: str(as_choice(value, SCALINGS, name))),
            candidates(self.metric, "metric", as_metric),
            candidates(self.weights, "weights", as_weighting),
            np.array(ks),
            column_weights,
        )

    def fixed_column_weights(self, listing: FeatureListing) -> np.ndarray | None:
        """One for each feature, if the user gave them."""
        if isinstance(self.column_weights, str):
            as_choice(self.column_weights, ("auto",), "column_weights")
        if isinstance(self.column_weights, str | None):
            return None
        given = in_column_order(self.column_weights, listing.column_names, "column_weights")
        if np.shape(given) == (len(listing),):  # one for each feature, as in `best_params_`
            return as_weights(given, len(listing), "column_weights")[listing.places]
        return as_weights(given, len(listing.column_names), "column_weights")[listing.inputs]

    def most_scored(self, rows: Rows) -> int:
        most = self.max_scored_rows
        if isinstance(most, str):
            as_choice(most, ("auto",), "max_scored_rows")
            # With many columns each query meets most rows, so large tables afford fewer queries.
            work, most = _SCORING_BESIDE_SPACES if self.learns_spaces else _SCORING_ALONE
            if rows.points.shape[1] > 10:
                most = min(max(work // rows.points.size, 1000), most)
        return np.iinfo(np.int64).max if most is None else as_positive(most, "max_scored_rows")


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def candidates(value: Any, name: str, check: Callable[[object, str], T]) -> list[T]:
    """One value or a list of them, checked and without repeats."""
    values = list(value) if is_list(value) else [value]
    if not values:
        raise ValueError(f"{name} is an empty list")
    return list(dict.fromkeys(check(item, name) for item in values))


def as_metric(value: object, name: str) -> str:
    """Any metric that needs no parameter and suits scaled columns, which rules out latitude and longitude."""
    usable = [key for key in NORMS if isinstance(NORMS[key], type) and not hasattr(NORMS[key], "given_axes")]
    return str(as_choice(value, usable, name))


def as_weighting(value: object, name: str) -> Weights:
    return value if callable(value) else str(as_choice(value, WEIGHTINGS, name))


def as_column_mask(columns: Any, names: list[str], name: str) -> np.ndarray:
    """From column numbers, column names or a boolean mask."""
    mask = np.zeros(count := len(names), np.bool_)
    chosen = [] if columns is None else list(columns) if is_list(columns) or np.ndim(columns) else [columns]
    if len(chosen) == count and all(isinstance(column, bool | np.bool_) for column in chosen):
        return np.array(in_column_order(columns, names, name), np.bool_).reshape(count)
    for column in chosen:
        if isinstance(column, str) and column in names:
            mask[np.array(names) == column] = True
        elif isinstance(column, Integral) and not isinstance(column, bool) and -count <= int(column) < count:
            mask[int(column)] = True
        else:
            raise ValueError(f"{name} has {column!r:.60}, which is not one of the {count} columns of X")
    return mask


def in_column_order(value: Any, names: list[str], name: str) -> Any:
    """A pandas Series with an entry for each column goes by its index."""
    order = column_order(tuple(names), value, name)
    return value if order is None else value.iloc[order]
