"""A fitted model: how columns become coordinates, the training rows, and the chosen settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core import archive as _archive
from ..sklearn import KNeighborsClassifierCV, KNeighborsRegressorCV
from .features import Feature, Inputs, fit_features, spans
from .settings import CHOICES
from .splits import Ties, tuning_folds
from .tables.forms import Form, read_like
from .tables.table import Reading, Table
from .terminal import InputError, counted, naming_failures, progress

KIND, VERSION = "model", 2
_PROGRESS_STEPS = 1000


class Schema(NamedTuple):
    """What a model remembers of the training table's shape."""

    layout: list[str]  #: the name of every column
    label: int
    used: list[int]
    classes: list[str]  #: empty for a numeric label
    row_word: str
    forms: list[Form]  #: of the columns used
    label_form: Form

    def inputs_of(self, table: Table, columns: list[int] | None = None) -> Inputs:
        """The table's values for the columns used. By default, its columns are matched to ours."""
        knows_units = self.label_form.unit is not None
        columns = columns or table.counterparts(self.layout, self.used, self.label, "training", knows_units)
        values = [read_like(table, c, form, "training") for c, form in zip(columns, self.forms, strict=True)]
        return Inputs([table.names[column] for column in columns], values)


class Examples(NamedTuple):
    inputs: Inputs
    targets: np.ndarray
    lines: np.ndarray
    ties: Ties

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.inputs.take(rows), self.targets[rows], self.lines[rows], self.ties.take(rows))


def _estimator(schema: Schema, features: list[Feature], parameters: dict[str, Any]) -> Any:
    unscaled = np.repeat([f.kind == "one-hot" for f in features], [len(f.default) for f in features])
    return (KNeighborsClassifierCV if schema.classes else KNeighborsRegressorCV)(
        unscaled=unscaled, **parameters
    )


@dataclass
class Model:
    schema: Schema
    features: list[Feature]
    points: np.ndarray
    targets: np.ndarray
    lines: np.ndarray
    estimator: Any

    @classmethod
    def fit(cls, schema: Schema, examples: Examples, parameters: dict[str, Any], caption: str) -> "Model":
        inputs, targets, lines, ties = examples
        least = min(ks) if isinstance(ks := parameters["n_neighbors"], list) else 1
        folds = tuning_folds(ties, seed := parameters["random_state"])
        if (min(len(train) for train, _ in folds) if folds else len(targets) - 1) < least:
            raise InputError(
                f"{counted(len(targets), 'training row')} cannot score k = {least}. "
                "Add rows, lower --k, or hold none out with --test-size 0."
            )
        features, points = fit_features(inputs, targets, len(schema.classes), ties, seed)
        estimator = _estimator(schema, features, parameters | {"cv": folds})
        with progress(caption, _PROGRESS_STEPS) as show:
            estimator.fit(points, targets, progress=lambda share: show(int(share * _PROGRESS_STEPS)))
        return cls(schema, features, points, targets, lines, estimator)

    @property
    def settings(self) -> dict[str, Any]:
        best, weights = self.estimator.best_params_, self.estimator.column_weights_
        by_name: dict[str, float | list[float]] = {}
        for feature, span in zip(self.features, spans(self.features), strict=True):
            if (weights[span] != 1).any():
                same = len(set(weights[span])) == 1
                by_name[feature.name] = weights[span.start].item() if same else weights[span].tolist()
        return {"k": best["n_neighbors"], **{name: best[name] for name in CHOICES}, "column_weights": by_name}

    @property
    def score_by_k(self) -> dict[int, float]:
        """Cross-validated on the training rows, with the other settings as chosen."""
        results, best = self.estimator.cv_results_, self.estimator.best_params_
        return {
            tried["n_neighbors"]: float(score)
            for tried, score in zip(results["params"], results["mean_test_score"], strict=True)
            if tried | {"n_neighbors": best["n_neighbors"]} == best
        }

    def reading_alike(self, reading: Reading) -> Reading:
        keys = [key for feature in self.features for key in feature.lookup]
        return reading.beside(self.schema.layout, [*self.schema.classes, *keys])

    def save(self, path: Path) -> None:
        fields = {
            "schema": self.schema._asdict(),
            "features": [feature._asdict() for feature in self.features],
            "parameters": self.estimator.best_params_,
        }
        arrays = {"points": self.points, "targets": self.targets, "lines": self.lines}
        with naming_failures(path):
            _archive.write(path, _archive.Archive(KIND, VERSION, fields, arrays))

    @classmethod
    def load(cls, path: Path, device: str) -> "Model":
        try:
            _, version, fields, arrays = _archive.read(path, KIND, VERSION)
        except ValueError as error:
            raise InputError(f"{error}. Models come from classify or regress with --save.") from None
        try:
            features = [Feature.from_saved(feature) for feature in fields["features"]]
            schema = _saved_schema(version, fields["schema"], features)
            points, targets, lines = arrays["points"], arrays["targets"], arrays["lines"]
            parameters = dict(fields["parameters"])
            _check_saved(schema, features, parameters, points, targets, lines)
            estimator = _estimator(schema, features, parameters | {"device": device}).fit(points, targets)
        except (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError) as error:
            raise InputError(f"{path} is damaged ({error!s:.80}). Save the model again.") from None
        return cls(schema, features, points, targets, lines, estimator)


def _saved_schema(version: int, saved: dict[str, Any], features: list[Feature]) -> Schema:
    if version == 1:  # it has no forms: units were taken off unread, and case always counted in short codes
        forms = [Form("number" if feature.kind == "number" else "text", unit=None) for feature in features]
        return Schema(**saved, forms=forms, label_form=Form("text" if saved["classes"] else "number", None))
    schema = Schema(**saved)
    forms = [Form.from_saved(form) for form in saved["forms"]]
    return schema._replace(forms=forms, label_form=Form.from_saved(saved["label_form"]))


def _check_saved(
    schema: Schema, features: list[Feature], parameters: dict[str, Any], points: np.ndarray,
    targets: np.ndarray, lines: np.ndarray,
) -> None:  # fmt: skip
    """The checksum shows that a file is as it was written, but not that its parts agree."""
    positions, texts = [schema.label, *schema.used], [*schema.layout, *schema.classes, schema.row_word]
    agree = (
        all(isinstance(part, list) for part in (schema.layout, schema.used, schema.classes))
        and all(type(position) is int and 0 <= position < len(schema.layout) for position in positions)
        and len(set(positions)) == len(features) + 1 == len(positions)
        and [form.notation == "text" for form in schema.forms] == [f.kind != "number" for f in features]
        and "".join(texts).encode()
        and points.shape == (len(targets), spans(features)[-1].stop)
        and targets.shape == lines.shape == (len(points),)
        and (not schema.classes or targets.dtype.kind == "i")
        and (not schema.classes or 0 <= targets.min() <= targets.max() < len(schema.classes))
        and set(parameters) == {"n_neighbors", "column_weights", *CHOICES}
        and type(parameters["n_neighbors"]) is int
        and all(parameters[name] in choices for name, choices in CHOICES.items())
        and not isinstance(parameters["column_weights"], str)
    )
    if not agree:
        raise ValueError("its parts do not agree")
