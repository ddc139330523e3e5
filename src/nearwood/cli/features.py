"""Turns columns into coordinates. What is learnt from the training rows is plain data, so it can be saved."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.validation import check_array

from .._limits import result_arrays
from .tables.table import Categories, Table
from .terminal import counted, listed, note, quoted

MOST_ONE_HOT = 20  #: text with more values is replaced by the mean label of each
_MOST_ENCODED_CLASSES = 100  # that takes a coordinate for each class

Values = np.ndarray | Categories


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


def read_inputs(table: Table, wanted: list[tuple[int, bool]]) -> Inputs:
    """`wanted` has each column, and whether it is numeric."""
    columns = [table.numbers(c) if is_numeric else table.categories(c) for c, is_numeric in wanted]
    return Inputs([table.names[column] for column, _ in wanted], columns)


class Feature(NamedTuple):
    """One column. A number is itself, and a text is looked up; `default` serves for the blank or unknown."""

    name: str
    kind: str  #: "number", "one-hot" or "target"
    default: list[float]
    lookup: dict[str, list[float]]

    def coordinates(self, values: Values) -> np.ndarray:
        if isinstance(values, Categories):
            return np.array([self.lookup.get(key, self.default) for key in values.keys])[values.codes]
        return np.where(np.isnan(values), self.default[0], values)[:, None]

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Feature":
        name, kind, default, lookup = cls(**saved)
        rows = check_array([default, *lookup.values()], dtype=np.float64).tolist()
        if kind not in ("number", "one-hot", "target") or (kind == "number" and len(default) != 1):
            raise ValueError("a column is of no known kind")
        return cls(str(name), kind, rows[0], dict(zip(lookup, rows[1:], strict=True)))


def _one_hot(name: str, values: Categories) -> Feature:
    counts = np.bincount(values.codes)
    commonest = np.argsort(-counts, kind="stable")[: min(MOST_ONE_HOT, np.count_nonzero(counts))]
    keys = [values.keys[code] for code in sorted(commonest)]
    return Feature(
        name, "one-hot", [0.0] * len(keys), dict(zip(keys, np.eye(len(keys)).tolist(), strict=True))
    )


def _target_encoded(
    name: str, values: Categories, targets: np.ndarray, classes: int, seed: int
) -> tuple[Feature, np.ndarray]:
    """Each training row is encoded from the other folds, or its own label would leak into it."""
    indicators = targets if not classes else np.eye(classes)[:, classes == 2 :][targets]
    codes, crossed, encodings, means = values.codes[:, None], [], [], []
    for target in np.atleast_2d(indicators.T):
        encoder = TargetEncoder(target_type="continuous", cv=KFold(5, shuffle=True, random_state=seed))
        crossed.append(encoder.fit_transform(codes, target))
        encodings.append(encoder.encodings_[0])
        means.append(float(encoder.target_mean_))
    keys = [values.keys[code] for code in encoder.categories_[0]]
    lookup = dict(zip(keys, np.transpose(encodings).tolist(), strict=True))
    return Feature(name, "target", means, lookup), np.hstack(crossed)


def fit_features(
    inputs: Inputs, targets: np.ndarray, classes: int, seed: int
) -> tuple[list[Feature], np.ndarray]:
    """The features, and the training rows' coordinates. `classes` is 0 for a numeric label."""
    features, crossed = [], {}
    for place, (name, values) in enumerate(zip(inputs.names, inputs.columns, strict=True)):
        if not isinstance(values, Categories):
            known = values[~np.isnan(values)]
            feature = Feature(name, "number", [float(np.median(known)) if len(known) else 0.0], {})
        elif len(np.unique(values.codes)) <= MOST_ONE_HOT or classes > _MOST_ENCODED_CLASSES:
            feature = _one_hot(name, values)
        else:
            feature, crossed[place] = _target_encoded(name, values, targets, classes, seed)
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
    """Say which cells are filled in, and which texts the training rows did not have."""
    blanks, unknown = [], []
    for at, (name, values) in enumerate(zip(inputs.names, inputs.columns, strict=True)):
        if not isinstance(values, Categories):
            blanks += [f"{name} ({count:,})"] if (count := int(np.isnan(values).sum())) else []
        elif features:
            new = [c for c in np.unique(values.codes) if values.keys[c] not in features[at].lookup]
            unknown += [f"{quoted(values.spellings[code][0])} in {name}" for code in new]
    if blanks:
        note(f"{table_name}: missing numbers take the training median: {listed(blanks, 5)}")
    if unknown:
        note(f"{table_name}: {counted(len(unknown), 'value')} not seen in training: {listed(unknown, 3)}")
