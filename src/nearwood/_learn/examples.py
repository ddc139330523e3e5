"""The rows that a model learns from."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from .._tables.columns import Columns
from .._tables.schema import Schema
from .checks import as_weights
from .copies import Copies, find_copies
from .folds import RowGroups
from .targets import Label, Targets


class Examples(NamedTuple):
    schema: Schema
    columns: Columns
    y: np.ndarray  #: places among `label.classes`, or numbers as (n,) or (n, outputs)
    label: Label
    sample_weight: np.ndarray | None = None  #: a row of weight 0 takes no part
    row_groups: RowGroups = RowGroups()
    time_column: str | None = None  #: the column by which a new row can be later than all of these
    finds_groups: bool = True  #: false where the user says which rows are related

    def take(self, rows: np.ndarray) -> "Examples":
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        columns, row_groups = self.columns.take(rows), self.row_groups.take(rows)
        return self._replace(columns=columns, y=self.y[rows], sample_weight=weights, row_groups=row_groups)

    def without_id(self) -> "Examples":
        """For rows whose id is new."""
        columns = Columns.of(list(self.columns)[:-1]) if self.schema.has_id else self.columns
        return self._replace(schema=self.schema.without_id(), columns=columns)

    def with_known_ids(self) -> "Examples":
        """For more rows of the same ids. The id is then a feature like any other."""
        ungrouped = self.row_groups._replace(groups=None)
        return self._replace(schema=self.schema._replace(has_id=False), row_groups=ungrouped)

    def copies(self) -> Copies:
        return find_copies(self.columns, self.targets, self.row_groups.times)

    @property
    def may_hide_groups(self) -> bool:
        """Whether copies are all that could tie rows together."""
        return self.finds_groups and self.row_groups.are_independent

    @property
    def labelled_rows(self) -> np.ndarray:
        return np.arange(len(self.y)) if self.sample_weight is None else np.flatnonzero(self.sample_weight)

    @property
    def targets(self) -> Targets:
        if self.label.classes is None:
            return Targets(self.y.reshape(len(self.y), -1), 0)
        return Targets(self.y, len(self.label.classes))

    @property
    def given_y(self) -> np.ndarray:
        """As splitters and scorers take it."""
        return self.y if self.label.classes is None else self.label.classes[self.y]

    def vote_weights(self, class_weight: Mapping[object, float] | str | None) -> np.ndarray:
        weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        if isinstance(class_weight, str) and class_weight == "balanced":
            weights = weights / np.where(weights > 0, np.bincount(self.y, weights)[self.y], 1)
        elif class_weight is not None:
            by_class = compute_class_weight(class_weight, classes=self.label.classes, y=self.given_y)
            weights = as_weights(weights * by_class[self.y], len(self.y), "class_weight")
        return weights / weights.max()
