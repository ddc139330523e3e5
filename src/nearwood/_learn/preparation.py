"""Turns typed columns into one matrix of features, the same way for training rows and for new ones."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._core.limits import result_arrays
from .._tables.columns import Columns
from .._tables.schema import Schema
from .features import CYCLE, FLAG, Encoding, NumberEncoding


class Preparation:
    """An encoding for each column."""

    def __init__(self, encodings: Sequence[Encoding]) -> None:
        self.encodings = list(encodings)
        kinds = [encoding.kinds for encoding in encodings]
        #: For each feature: "number", "flag", "target" or "cycle", and the column that it comes from.
        self.kinds = np.array([kind for of_column in kinds for kind in of_column])
        self.sources = np.arange(len(kinds)).repeat(list(map(len, kinds)))
        ends = np.cumsum(list(map(len, kinds))).tolist()
        self.spans = list(map(slice, [0, *ends], ends))  #: each column's features

    @cached_property
    def unscaled(self) -> np.ndarray:
        """The features that are on a common scale already: one-hot codes, marks of gaps, and cycles."""
        is_boolean = np.array([each.type == "boolean" for each in self.encodings])[self.sources]
        is_boolean &= np.diff(self.sources, prepend=-1) > 0  # not its mark of gaps
        return np.isin(self.kinds, (FLAG, CYCLE)) & ~is_boolean

    @cached_property
    def fills(self) -> np.ndarray | None:
        """The fill for each column, if all are plain numbers. A prediction is then 1.7x to 5x as fast."""
        fills = [e.fill for e in self.encodings if isinstance(e, NumberEncoding) and e.type != "date"]
        return np.array(fills) if len(fills) == len(self.kinds) else None

    def encode(self, columns: Columns) -> np.ndarray:
        if columns.matrix is not None and self.fills is not None:
            gaps = np.isnan(columns.matrix)
            return np.where(gaps, self.fills, columns.matrix) if gaps.any() else columns.matrix
        rows, width = len(columns), len(self.kinds)
        what = f"{rows:,} rows of {width:,} features"
        points = result_arrays(rows * width, (np.float64,), what, "use fewer columns")[0].reshape(rows, width)
        # An id may follow the columns.
        for encoding, span, values in zip(self.encodings, self.spans, columns.values, strict=False):
            points[:, span] = encoding.encode(values)
        return points


class FeatureListing:
    """The features as users see them listed: every column has a place, even one that is not used."""

    def __init__(self, schema: Schema, preparation: Preparation) -> None:
        self.column_names, self._preparation = schema.inputs, preparation
        self.inputs = np.array(schema.origins)[preparation.sources]  #: for each feature, its column
        self._unused = np.setdiff1d(np.arange(len(schema.inputs)), self.inputs)
        self._id = schema.origins[-1] if schema.has_id else None
        self._order = np.append(self.inputs, self._unused).argsort(kind="stable")
        self.places = self._order.argsort()[: len(self.inputs)]  #: of each feature in the list

    def __len__(self) -> int:
        return len(self._order)

    @property
    def names(self) -> list[str]:
        names = [name for encoding in self._preparation.encodings for name in encoding.feature_names]
        names += [
            f"{self.column_names[column]}: {'used where it is known' if column == self._id else 'not used'}"
            for column in self._unused
        ]
        return [names[at] for at in self._order]

    def listed(self, weights: Sequence[float] | None) -> np.ndarray:
        """A weight for each place, from one for each feature."""
        listed = np.zeros(len(self))
        listed[self.places] = 1 if weights is None else weights
        return listed
