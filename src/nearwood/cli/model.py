"""A fitted estimator, with what the command knows of the file that it learnt from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core.columns import are_numbered
from .._devices import hardware_for
from .._learn.checks import TooFew
from .._learn.columns import Columns
from .._learn.examples import Examples
from .._learn.features import Encoding, TextEncoding
from .._learn.fit import fit
from .._learn.model import Model
from .._learn.model_file import DAMAGE, load_model, save_model
from .._learn.old_models import file_column_names
from .._learn.options import Options
from .._learn.preparation import Preparation
from .._learn.row_groups import RowGroups
from .._learn.targets import Label, typed_classes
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


class FileExamples(NamedTuple):
    inputs: Columns
    targets: np.ndarray
    lines: np.ndarray
    row_groups: RowGroups

    def take(self, rows: np.ndarray) -> "FileExamples":
        return FileExamples(
            self.inputs.take(rows), self.targets[rows], self.lines[rows], self.row_groups.take(rows)
        )


@dataclass
class FileModel:
    schema: Schema
    lines: np.ndarray  #: of the training rows
    model: Model

    @classmethod
    def fit(
        cls, schema: Schema, examples: FileExamples, parameters: dict[str, Any], caption: str
    ) -> "FileModel":
        inputs, targets, lines, row_groups = examples
        classes, options = None, dict(parameters)
        if schema.classes:
            classes, targets = np.unique(typed_classes(schema.classes)[targets], return_inverse=True)
        hardware, names = hardware_for(options.pop("device")), file_column_names(inputs.names)
        try:
            with progress(caption, _PROGRESS_STEPS) as show:
                model = fit(
                    Examples(inputs, targets, Label(classes), None, row_groups),
                    names,
                    Options(**options),
                    hardware,
                    lambda share: show(int(share * _PROGRESS_STEPS)),
                )
        except TooFew as error:
            least = min(ks) if isinstance(ks := parameters["n_neighbors"], list) else 1
            rows = (
                f"{counted(len(targets), 'training row')} cannot score k = {least}. "
                "Add rows, lower --k, or hold none out with --test-size 0."
            )
            raise InputError(_TOO_FEW.get(error.things, rows)) from None
        model.source = {"schema": schema._asdict(), "lines": lines}
        return cls(schema, lines, model)

    @property
    def preparation(self) -> Preparation:
        return self.model.predictor.preparation

    @property
    def encodings(self) -> list[Encoding]:
        return self.preparation.encodings

    @property
    def classes(self) -> np.ndarray:
        assert self.model.label.classes is not None
        return self.model.label.classes

    @cached_property
    def class_places(self) -> np.ndarray:
        """For each of the estimator's classes, its place among the schema's."""
        if self.schema.label is None:
            return np.arange(len(self.schema.classes))
        place_of = {name: place for place, name in enumerate(typed_classes(self.schema.classes).tolist())}
        return np.array([place_of[name] for name in self.classes.tolist()])

    def places_of(self, labels: np.ndarray) -> np.ndarray:
        return self.class_places[self.classes.searchsorted(labels)]

    def probabilities(self, inputs: Columns | None) -> np.ndarray:
        """In the order of the schema's classes, of which the training rows may have lacked some.

        Without inputs, each training row is left out in turn.
        """
        shares = np.zeros((len(self.lines if inputs is None else inputs), len(self.schema.classes)))
        shares[:, self.class_places] = self.model.probabilities(inputs)
        return shares

    def answers(self, rows: np.ndarray) -> np.ndarray:
        """The targets of these training rows."""
        answers = self.model.targets_of(rows)
        return self.places_of(answers) if self.schema.classes else answers

    @property
    def settings(self) -> dict[str, Any]:
        best, weights = self.model.settings, self.model.column_weights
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
        return plain | ({"blend": self.model.vote_shares} if best.get("learn_space") else {})

    @property
    def importances(self) -> dict[str, float]:
        """Each column's share, largest first."""
        shares = self.model.importances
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
        assert self.model.search and self.model.search.results
        results, best = self.model.search.results, self.model.settings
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
            save_model(self.model, path)

    @classmethod
    def load(cls, path: Path, device: str) -> "FileModel":
        try:
            loaded = load_model(path, hardware_for(device))
        except ValueError as error:
            raise InputError(
                f"{error}. Name first a model that classify or regress wrote with --save."
            ) from None
        encodings, rows = loaded.predictor.preparation.encodings, loaded.row_count
        classes = [str(name) for name in (() if loaded.label.classes is None else loaded.label.classes)]
        if (source := loaded.source) is None:
            schema = Schema.of_frame(
                encodings, bool(loaded.names and not are_numbered(loaded.names)), classes
            )
            return cls(schema, np.arange(1, rows + 1), loaded)
        try:
            model = cls(Schema.from_saved(source["schema"], encodings), source["lines"], loaded)
            if model.lines.shape != (rows,) or len(classes) != len(
                model.schema.classes and model.class_places
            ):
                raise ValueError("its parts do not agree")
        except DAMAGE as error:
            raise InputError(f"{path} is damaged ({error!s:.80}). Save the model again.") from None
        return model
