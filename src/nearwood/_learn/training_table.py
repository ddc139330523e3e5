"""Fits an encoding to each column. Those that use the label are fitted again inside each fold.

Many categories are each replaced by the mean label of their rows, shrunk towards the mean of all rows. The
shrinking is the empirical Bayes estimate of Micci-Barreca (2001). It is written out here because
scikit-learn's encoder takes neither folds of our choosing nor several outputs.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._tables.columns import Columns
from .._tables.spelling import Categories
from .features import MOST_ONE_HOT, TARGET, Encoding, NumberEncoding, TextEncoding, usually_new
from .folds import Recoding, RowGroups, Split, encoding_splits
from .free_text import encode_terms, fit_terms
from .preparation import Preparation
from .scaling import Scaling
from .targets import Targets

_LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS = 0.5, 50.0
_MOST_ENCODED_CLASSES = 100  # target encoding takes a feature for each class


def _effects(codes: np.ndarray, centred: np.ndarray, count: int) -> np.ndarray:
    """How far each category's mean lies from zero, after shrinking."""
    rows, sizes = len(codes), np.bincount(codes, minlength=count)[:, None]
    sums = csr_array((np.ones(rows), (codes, np.arange(rows))), (count, rows)) @ centred
    total, explained = np.square(centred).sum(), (np.square(sums) / sizes.clip(1)).sum()
    seen = np.count_nonzero(sizes)
    within = (total - explained) / (rows - seen) if rows > seen else total / rows
    between = (explained - seen * within) / rows
    prior_rows = within / between if between > 0 else _MOST_PRIOR_ROWS
    return sums / (sizes + np.clip(prior_rows, _LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS))


def encode_targets(
    codes: np.ndarray, count: int, targets: Targets, folds: list[Split]
) -> tuple[np.ndarray, np.ndarray]:
    """The encoding of each of `count` codes and then of an unknown one, and the encoding of each row.

    A row is encoded from the other folds, or its own label would leak into it. All folds shrink towards the
    same mean, so that a column of ids comes out constant.
    """
    numbers = targets.as_numbers()
    mean = numbers.mean(axis=0)
    centred, crossed = numbers - mean, np.zeros(numbers.shape)
    for train, test in folds:
        crossed[test] = _effects(codes[train], centred[train], count)[codes[test]]
    return mean + _effects(codes, centred, count + 1), mean + crossed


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
