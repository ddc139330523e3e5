"""Fits an encoding to each column. Those that use the label are fitted again inside each fold."""

from functools import partial
from typing import Any

import numpy as np

from .._tables.columns import Columns
from .._tables.spelling import Categories
from .features import MOST_ONE_HOT, TARGET, Encoding, NumberEncoding, TextEncoding, usually_new
from .folds import Recoding, encoding_splits
from .free_text import encode_terms, fit_terms
from .preparation import Preparation
from .row_groups import RowGroups
from .scaling import Scaling
from .target_encoding import encode_targets
from .targets import Targets

_MOST_ENCODED_CLASSES = 100  # target encoding takes a feature for each class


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
                table, crossed = encode_terms(source[train], targets, folds)
                parts.append(source @ table)
            parts[-1][train] = crossed
        values = np.hstack(parts)
        values = Scaling(*(part[self._encoded] for part in scale))(values) if scale else values
        return Recoding(self._encoded, values)
