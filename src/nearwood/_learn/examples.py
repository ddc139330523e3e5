"""The rows that a model learns from."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._tables.columns import Columns
from .._tables.schema import Schema
from .checks import as_weights
from .row_groups import RowGroups
from .targets import Label, Targets


class Examples(NamedTuple):
    schema: Schema
    columns: Columns
    y: np.ndarray  #: places among `label.classes`, or numbers as (n,) or (n, outputs)
    label: Label
    sample_weight: np.ndarray | None = None  #: a row of weight 0 takes no part
    row_groups: RowGroups = RowGroups()

    def take(self, rows: np.ndarray) -> "Examples":
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        columns, row_groups = self.columns.take(rows), self.row_groups.take(rows)
        return self._replace(columns=columns, y=self.y[rows], sample_weight=weights, row_groups=row_groups)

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
            from sklearn.utils.class_weight import compute_class_weight

            by_class = compute_class_weight(class_weight, classes=self.label.classes, y=self.given_y)
            weights = as_weights(weights * by_class[self.y], len(self.y), "class_weight")
        return weights / weights.max()
