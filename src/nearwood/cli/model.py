"""A fitted estimator, with what the command knows of the file that it learnt from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from warnings import catch_warnings, filterwarnings

import numpy as np

from .._learn.columns import Columns
from .._learn.features import Encoding, TextEncoding
from .._learn.model_file import DAMAGE, typed_classes
from .._learn.preparation import Preparation
from .._learn.splits import Ties, TooFew
from ..sklearn import KNeighborsClassifierCV, KNeighborsRegressorCV
from ..sklearn._saving import load_model
from .schema import Schema
from .settings import CHOICES
from .tables.table import Reading
from .terminal import InputError, counted, naming_failures, progress

MOST_PROBABILITIES = 100  #: with more classes, only the winner's is given
_PROGRESS_STEPS = 1000
_TOO_FEW = {
    "groups": "One group is too few to tune on. See --group.",
    "times": "The training rows have too few times to tune on. See --time.",
}


class Examples(NamedTuple):
    inputs: Columns
    targets: np.ndarray
    lines: np.ndarray
    ties: Ties

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.inputs.take(rows), self.targets[rows], self.lines[rows], self.ties.take(rows))


@dataclass
class Model:
    schema: Schema
    lines: np.ndarray  #: of the training rows
    estimator: Any

    @classmethod
    def fit(cls, schema: Schema, examples: Examples, parameters: dict[str, Any], caption: str) -> "Model":
        inputs, targets, lines, ties = examples
        estimator = (KNeighborsClassifierCV if schema.classes else KNeighborsRegressorCV)(**parameters)
        y = typed_classes(schema.classes)[targets] if schema.classes else targets
        try:
            with progress(caption, _PROGRESS_STEPS) as show, catch_warnings():
                filterwarnings("ignore", "The number of unique classes")  # the command has its own limit
                estimator.fit(
                    inputs, y, **ties._asdict(), progress=lambda share: show(int(share * _PROGRESS_STEPS))
                )
        except TooFew as error:
            least = min(ks) if isinstance(ks := parameters["n_neighbors"], list) else 1
            rows = (
                f"{counted(len(targets), 'training row')} cannot score k = {least}. "
                "Add rows, lower --k, or hold none out with --test-size 0."
            )
            raise InputError(_TOO_FEW.get(error.things, rows)) from None
        estimator._source = {"schema": schema._asdict(), "lines": lines}
        return cls(schema, lines, estimator)

    @property
    def preparation(self) -> Preparation:
        return self.estimator._preparation

    @property
    def encodings(self) -> list[Encoding]:
        return self.preparation.encodings

    @cached_property
    def class_places(self) -> np.ndarray:
        """For each of the estimator's classes, its place among the schema's."""
        if self.schema.label is None:
            return np.arange(len(self.schema.classes))
        place_of = {name: place for place, name in enumerate(typed_classes(self.schema.classes).tolist())}
        return np.array([place_of[name] for name in self.estimator.classes_.tolist()])

    def places_of(self, labels: np.ndarray) -> np.ndarray:
        return self.class_places[self.estimator.classes_.searchsorted(labels)]

    def probabilities(self, inputs: Columns | None) -> np.ndarray:
        """In the order of the schema's classes, of which the training rows may have lacked some.

        Without inputs, each training row is left out in turn.
        """
        shares = np.zeros((len(self.lines if inputs is None else inputs), len(self.schema.classes)))
        shares[:, self.class_places] = self.estimator.predict_proba(inputs)
        return shares

    def answers(self, rows: np.ndarray) -> np.ndarray:
        """The targets of these training rows."""
        answers = self.estimator._training_answers(rows)
        return self.places_of(answers) if self.schema.classes else answers

    @property
    def settings(self) -> dict[str, Any]:
        best, weights = self.estimator.best_params_, self.estimator.column_weights_
        by_name: dict[str, float | list[float]] = {}
        for encoding, span in zip(self.encodings, self.preparation.spans, strict=True):
            if (weights[span] != 1).any():
                same = len(set(weights[span])) == 1
                by_name[encoding.name] = weights[span.start].item() if same else weights[span].tolist()
        plain = {
            "k": best["n_neighbors"],
            **{name: best[name] for name in CHOICES},
            "column_weights": by_name,
        }
        return plain | ({"blend": self.estimator.blend_} if best.get("learn_space") else {})

    @property
    def importances(self) -> dict[str, float]:
        """Each column's share, largest first."""
        shares = self.estimator.feature_importances_
        return {self.encodings[at].name: float(shares[at]) for at in np.argsort(-shares, kind="stable")}

    @property
    def treatments(self) -> dict[str, str]:
        """How each column is used."""
        return {
            encoding.name: encoding.method if isinstance(encoding, TextEncoding) else form.notation
            for encoding, form in zip(self.encodings, self.schema.forms, strict=True)
        }

    @property
    def score_by_k(self) -> dict[int, float]:
        """Cross-validated on the training rows, with the other settings as chosen."""
        results, best = self.estimator.cv_results_, self.estimator.best_params_
        return {
            tried["n_neighbors"]: float(score)
            for tried, score in zip(results["params"], results["mean_test_score"], strict=True)
            if all(value == best[name] for name, value in tried.items() if name != "n_neighbors")
        }

    def reading_alike(self, reading: Reading) -> Reading:
        keys = [key for text in self.encodings if isinstance(text, TextEncoding) for key in text.keys]
        return reading.beside(self.schema.layout, [*self.schema.classes, *keys])

    def save(self, path: Path) -> None:
        with naming_failures(path):
            self.estimator.save(path)

    @classmethod
    def load(cls, path: Path, device: str) -> "Model":
        try:
            estimator: Any = load_model(path, [KNeighborsClassifierCV, KNeighborsRegressorCV], device)
        except ValueError as error:
            raise InputError(
                f"{error}. Name first a model that classify or regress wrote with --save."
            ) from None
        encodings, rows = estimator._preparation.encodings, estimator.n_samples_fit_
        classes = [str(name) for name in getattr(estimator, "classes_", ())]
        if (source := estimator._source) is None:
            schema = Schema.of_frame(encodings, hasattr(estimator, "feature_names_in_"), classes)
            return cls(schema, np.arange(1, rows + 1), estimator)
        try:
            model = cls(Schema.from_saved(source["schema"], encodings), source["lines"], estimator)
            if model.lines.shape != (rows,) or len(classes) != len(
                model.schema.classes and model.class_places
            ):
                raise ValueError("its parts do not agree")
        except DAMAGE as error:
            raise InputError(f"{path} is damaged ({error!s:.80}). Save the model again.") from None
        return model
