"""A fitted model: how columns become coordinates, the training rows, and the chosen settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import _archive
from ..sklearn import KNeighborsClassifierCV, KNeighborsRegressorCV
from .features import Feature, Inputs, fit_features, read_inputs, spans
from .settings import CHOICES
from .tables.table import Table
from .terminal import InputError, counted, naming_failures, progress

KIND, VERSION = "model", 1
_PROGRESS_STEPS = 1000


class Schema(NamedTuple):
    """What a model remembers of the training table's shape."""

    layout: list[str]  #: the name of every column
    label: int
    used: list[int]
    classes: list[str]  #: empty for a numeric label
    row_word: str


class Examples(NamedTuple):
    inputs: Inputs
    targets: np.ndarray
    lines: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.inputs.take(rows), self.targets[rows], self.lines[rows])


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
        inputs, targets, lines = examples
        least = min(ks) if isinstance(ks := parameters["n_neighbors"], list) else 1
        if len(targets) <= least:
            raise InputError(
                f"{counted(len(targets), 'training row')} cannot score k = {least}. "
                "Add rows, lower --k, or hold none out with --test-size 0."
            )
        features, points = fit_features(inputs, targets, len(schema.classes), parameters["random_state"])
        estimator = _estimator(schema, features, parameters)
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
        """Leave-one-out on the training rows, with the other settings as chosen."""
        results, best = self.estimator.cv_results_, self.estimator.best_params_
        return {
            tried["n_neighbors"]: float(score)
            for tried, score in zip(results["params"], results["mean_test_score"], strict=True)
            if tried | {"n_neighbors": best["n_neighbors"]} == best
        }

    def inputs_of(self, table: Table) -> Inputs:
        columns = table.counterparts(self.schema.layout, self.schema.used, self.schema.label, "training")
        return read_inputs(
            table, [(c, f.kind == "number") for c, f in zip(columns, self.features, strict=True)]
        )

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
            _, _, fields, arrays = _archive.read(path, KIND, VERSION)
        except ValueError as error:
            raise InputError(f"{error}. Models come from classify or regress with --save.") from None
        try:
            schema, features = Schema(**fields["schema"]), [Feature.from_saved(f) for f in fields["features"]]
            points, targets, lines = arrays["points"], arrays["targets"], arrays["lines"]
            parameters = dict(fields["parameters"])
            _check_saved(schema, features, parameters, points, targets, lines)
            estimator = _estimator(schema, features, parameters | {"device": device}).fit(points, targets)
        except (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError) as error:
            raise InputError(f"{path} is damaged ({error!s:.80}). Save the model again.") from None
        return cls(schema, features, points, targets, lines, estimator)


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
