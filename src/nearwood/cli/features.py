"""Turns columns into coordinates. What is learnt from the training rows is plain data, so it can be saved."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.validation import check_array

from .._core.limits import result_arrays
from .splits import Split, Ties, encoding_folds
from .tables.forms import Values
from .tables.spelling import Categories
from .terminal import counted, listed, note, quoted

MOST_ONE_HOT = 20  #: text with more values is replaced by the mean label of each
_MOST_ENCODED_CLASSES = 100  # that takes a coordinate for each class
_OFTEN_BLANK = 0.25  # from this share on, that a number is missing is a coordinate of its own


class Inputs(NamedTuple):
    """The columns that a model uses, for some rows."""

    names: list[str]
    columns: list[Values]

    def take(self, rows: np.ndarray | slice) -> "Inputs":
        taken = [
            c._replace(codes=c.codes[rows]) if isinstance(c, Categories) else c[rows] for c in self.columns
        ]
        return Inputs(self.names, taken)

    @property
    def rows(self) -> int:
        first = self.columns[0]
        return len(first.codes if isinstance(first, Categories) else first)


class Feature(NamedTuple):
    """One column. A number is itself, and a text is looked up; `default` serves for the blank or unknown.

    A number with a second coordinate has 1 there if it is blank.
    """

    name: str
    kind: str  #: "number", "one-hot" or "target"
    default: list[float]
    lookup: dict[str, list[float]]

    def coordinates(self, values: Values) -> np.ndarray:
        if isinstance(values, Categories):
            return np.array([self.lookup.get(key, self.default) for key in values.keys])[values.codes]
        blank = np.isnan(values)
        return np.column_stack([np.where(blank, self.default[0], values), blank][: len(self.default)])

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Feature":
        name, kind, default, lookup = cls(**saved)
        rows = check_array([default, *lookup.values()], dtype=np.float64).tolist()
        if kind not in ("number", "one-hot", "target") or (kind == "number" and len(default) > 2):
            raise ValueError("a column is of no known kind")
        return cls(str(name), kind, rows[0], dict(zip(lookup, rows[1:], strict=True)))


def _one_hot(name: str, values: Categories) -> Feature:
    """Equally common values are in order of appearance, so that their names play no part."""
    codes, firsts, counts = np.unique(values.codes, return_index=True, return_counts=True)
    keys = [values.keys[code] for code in codes[np.lexsort((firsts, -counts))[:MOST_ONE_HOT]]]
    return Feature(
        name, "one-hot", [0.0] * len(keys), dict(zip(keys, np.eye(len(keys)).tolist(), strict=True))
    )


def _target_encoded(
    name: str, values: Categories, targets: np.ndarray, classes: int, folds: list[Split]
) -> tuple[Feature, np.ndarray]:
    """Each training row is encoded from the other folds, or its own label would leak into it."""
    indicators = targets[:, None] if not classes else np.eye(classes)[:, classes == 2 :][targets]
    codes, crossed, encodings, means = values.codes[:, None], np.empty(indicators.shape), [], []
    encoder = TargetEncoder(target_type="continuous")
    for axis, target in enumerate(indicators.T):
        for train, test in folds:  # in scikit-learn 1.6 the encoder cannot be given folds
            crossed[test, axis] = encoder.fit(codes[train], target[train]).transform(codes[test])[:, 0]
        encodings.append(encoder.fit(codes, target).encodings_[0])
        means.append(float(encoder.target_mean_))
    keys = [values.keys[code] for code in encoder.categories_[0]]
    lookup = dict(zip(keys, np.transpose(encodings).tolist(), strict=True))
    return Feature(name, "target", means, lookup), crossed


def fit_features(
    inputs: Inputs, targets: np.ndarray, classes: int, ties: Ties, seed: int
) -> tuple[list[Feature], np.ndarray]:
    """The features, and the training rows' coordinates. `classes` is 0 for a numeric label."""
    features, crossed = [], {}
    for place, (name, values) in enumerate(zip(inputs.names, inputs.columns, strict=True)):
        if not isinstance(values, Categories):
            known = values[~np.isnan(values)]
            often_blank = len(known) <= (1 - _OFTEN_BLANK) * len(values)
            default = [float(np.median(known)) if len(known) else 0.0] + [1.0] * often_blank
            feature = Feature(name, "number", default, {})
        elif len(np.unique(values.codes)) <= MOST_ONE_HOT or classes > _MOST_ENCODED_CLASSES:
            feature = _one_hot(name, values)
        else:
            folds = encoding_folds(len(targets), ties, seed)
            feature, crossed[place] = _target_encoded(name, values, targets, classes, folds)
        features.append(feature)
    return features, encode(features, inputs, crossed)


def spans(features: list[Feature]) -> list[slice]:
    """Where each feature's coordinates are."""
    ends = np.cumsum([len(feature.default) for feature in features]).tolist()
    return [slice(end - len(feature.default), end) for feature, end in zip(features, ends, strict=True)]


def encode(features: list[Feature], inputs: Inputs, ready: dict[int, np.ndarray] | None = None) -> np.ndarray:
    places = spans(features)
    rows, width = inputs.rows, places[-1].stop
    what = f"{rows:,} rows of {width:,} coordinates"
    points = result_arrays(rows * width, (np.float64,), what, "choose fewer --columns")[0].reshape(
        rows, width
    )
    for at, (feature, values) in enumerate(zip(features, inputs.columns, strict=True)):
        points[:, places[at]] = ready[at] if ready and at in ready else feature.coordinates(values)
    return points


def note_guesses(table_name: str, inputs: Inputs, features: list[Feature] | None = None) -> None:
    """Say which cells are filled in, which short codes are merged, and which texts are new."""
    blanks, unknown, merged = [], [], []
    for at, (name, values) in enumerate(zip(inputs.names, inputs.columns, strict=True)):
        if not isinstance(values, Categories):
            blanks += [f"{name} ({count:,})"] if (count := int(np.isnan(values).sum())) else []
        elif not features:
            spelt = (cells for key, cells in zip(values.keys, values.spellings, strict=True) if key)
            codes = (cells for cells in spelt if len(cells) > 1 and min(map(len, cells)) <= 2)
            merged += [f"{' = '.join(map(quoted, cells))} in {name}" for cells in codes]
        else:
            new = [c for c in np.unique(values.codes) if values.keys[c] not in features[at].lookup]
            unknown += [f"{quoted(values.spellings[code][0])} in {name}" for code in new]
    if blanks:
        note(f"{table_name}: missing numbers take the training median: {listed(blanks, 5)}")
    if merged:
        note(f"{table_name}: taken as one category: {listed(merged, 3)}")
    if unknown:
        note(f"{table_name}: {counted(len(unknown), 'value')} not seen in training: {listed(unknown, 3)}")
