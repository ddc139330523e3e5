"""Turns typed columns into one matrix of features, the same way for training rows and for new ones."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._core.limits import result_arrays
from .._tables.columns import Columns
from .._tables.schema import Schema
from .._tables.spelling import Categories
from .features import CYCLE, FLAG, MOST_ONE_HOT, TARGET, Encoding, NumberEncoding, TextEncoding, usually_new
from .folds import Recoding, encoding_splits
from .row_groups import RowGroups
from .scaling import Scaling
from .target_encoding import encode_targets
from .targets import Targets

_MOST_ENCODED_CLASSES = 100  # target encoding takes a feature for each class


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
        """What fills each column's gaps, if every column is one plain number."""
        fills = [e.fill for e in self.encodings if isinstance(e, NumberEncoding) and e.type != "date"]
        return np.array(fills) if len(fills) == len(self.kinds) else None

    def encode(self, columns: Columns) -> np.ndarray:
        if columns.matrix is not None and self.fills is not None:
            return self.filled(columns.matrix)
        rows, width = len(columns), len(self.kinds)
        what = f"{rows:,} rows of {width:,} features"
        points = result_arrays(rows * width, (np.float64,), what, "use fewer columns")[0].reshape(rows, width)
        # An id may follow the columns.
        for encoding, span, values in zip(self.encodings, self.spans, columns.values, strict=False):
            points[:, span] = encoding.encode(values)
        return points

    def filled(self, matrix: np.ndarray) -> np.ndarray:
        assert self.fills is not None
        return np.where(gaps, self.fills, matrix) if (gaps := np.isnan(matrix)).any() else matrix


class TrainingTable:
    """Learns a `preparation`, and holds the features of its rows as `points`.

    There, a target-encoded feature is cross-fitted: it never saw the label of its own row or group. Other
    rows' features did see it, so a score on held-out rows takes the features of `recoding`.
    """

    def __init__(self, columns: Columns, targets: Targets, row_groups: RowGroups, seed: int) -> None:
        self._targets, self._row_groups, self._seed = targets, row_groups, seed
        self._sources: list[Any] = []  #: of the encoded features: codes, or TF-IDF
        splits = partial(encoding_splits, len(columns), row_groups, seed)
        encodings: list[Encoding] = []
        crossed = []
        for name, form, values in columns:
            if not isinstance(values, Categories):
                encodings.append(NumberEncoding.fit(name, form.notation, values))
                continue
            if form.is_free_text:
                from .free_text import fit_terms  # late, since `cluster` needs no scikit-learn

                encoding, terms, of_rows = fit_terms(name, values, targets, splits())
                encodings.append(encoding)
                self._sources.append(terms)
                crossed.append(of_rows)
                continue
            keys, codes = values.present
            if len(keys) <= MOST_ONE_HOT or targets.class_count > _MOST_ENCODED_CLASSES:
                encodings.append(TextEncoding.one_hot(name, values))
                continue
            table, of_rows = encode_targets(codes, len(keys), targets, splits())
            new_share = usually_new(np.bincount(codes), len(codes))
            encodings.append(TextEncoding(name, "target", keys, table, values.spelling, [], new_share))
            self._sources.append(codes)
            crossed.append(of_rows)
        self.preparation = Preparation(encodings)
        self.points = self.preparation.encode(columns)
        self._encoded = np.flatnonzero(self.preparation.kinds == TARGET)
        if crossed:
            self.points[:, self._encoded] = np.hstack(crossed)

    def recoding(self, train: np.ndarray, scale: Scaling | None = None) -> Recoding | None:
        """Uses the labels of `train` alone. None if no label is used."""
        if not self._sources or not len(train):
            return None
        targets, parts = self._targets.take(train), []
        folds = encoding_splits(len(train), self._row_groups.take(train), self._seed)
        for source in self._sources:
            if isinstance(source, np.ndarray):
                table, crossed = encode_targets(source[train], source.max() + 1, targets, folds)
                parts.append(table[source])
            else:
                from .free_text import encode_terms

                table, crossed = encode_terms(source[train], targets, folds)
                parts.append(source @ table)
            parts[-1][train] = crossed
        values = np.hstack(parts)
        values = Scaling(*(part[self._encoded] for part in scale))(values) if scale else values
        return Recoding(self._encoded, values)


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
