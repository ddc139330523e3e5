"""The fitted model. The estimators, the command, files and pickles all hold this one object."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.archive import PlainState
from .._indexes.hardware import Hardware
from .._tables.columns import Columns
from .._tables.schema import Schema
from .._tables.table import Table
from .importances import importances
from .intervals import as_coverage
from .options import Options, as_column_mask
from .predictor import Predictor, Queries
from .preparation import FeatureListing
from .study import Findings
from .targets import Classes, Label
from .tuning import Search
from .voters import Voters

#: These served only to choose the settings.
_UNSAVED_OPTIONS = "cv", "scoring"


@dataclass
class Model:
    """A prediction reads the table (`read`), makes its features (`_queries`), and asks the predictor.

    In place of columns, None stands for the training rows, each left out in turn.
    """

    schema: Schema
    predictor: Predictor
    label: Label
    options: Options
    findings: Findings
    search: Search | None
    source: PlainState | None = None  #: what the command knows of the file that it trained on

    def read(self, table: Table | np.ndarray) -> Columns:
        """The columns that the model uses, read as they were in training."""
        return self.schema.read(table) if isinstance(table, Table) else self.schema.read_matrix(table)

    def _queries(self, rows: Columns | None, k: int | None = None) -> Queries:
        return self.predictor.queries(None if rows is None else self.predictor.preparation.encode(rows), k)

    def predict(self, rows: Columns | None) -> np.ndarray:
        return self.label.as_given(self.predictor.predict(self._queries(rows)))

    def probabilities(self, rows: Columns | None) -> np.ndarray:
        return self.predictor.probabilities(self._queries(rows))

    def intervals(self, rows: Columns | None, coverage: float) -> np.ndarray:
        return self.label.as_given(self.predictor.intervals(self._queries(rows), as_coverage(coverage)))

    def voters(self, rows: Columns | None) -> list[Voters]:
        return self.predictor.voters(self._queries(rows))

    def neighbours(self, rows: Columns | None, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.predictor.neighbours(self._queries(rows, k), k)

    def targets_of(self, rows: np.ndarray) -> np.ndarray:
        """Of training rows that vote."""
        return self.label.as_given(self.predictor.targets_of(rows))

    # ---- What was learnt

    @cached_property
    def listing(self) -> FeatureListing:
        return FeatureListing(self.schema, self.predictor.preparation)

    def _listed(self, settings: PlainState) -> PlainState:
        weights = settings["column_weights"]
        return settings | {"column_weights": weights and self.listing.listed(weights).tolist()}

    @property
    def settings(self) -> PlainState:
        """Those of plain KNN."""
        return self._listed(self.predictor.settings)

    @property
    def search_results(self) -> PlainState | None:
        """In the form of `GridSearchCV.cv_results_`. A model file leaves them out."""
        if self.search is None or self.search.results is None:
            return None
        tried = list(map(self._listed, self.search.results["params"]))
        columns = {
            f"param_{name}": np.fromiter(
                (each[name] for each in tried), int if name == "n_neighbors" else object
            )
            for name in tried[0]
            if name != "learn_space"
        }
        return self.search.results | {"params": tried} | columns

    @property
    def row_count(self) -> int:
        return self.predictor.numbering.row_count

    @property
    def column_weights(self) -> np.ndarray:
        return self.listing.listed(self.predictor.settings["column_weights"])

    @cached_property
    def importances(self) -> np.ndarray:
        """For each of the schema's inputs."""
        return importances(self.predictor.blend, self.listing.inputs, len(self.schema.inputs))

    @property
    def vote_shares(self) -> dict[str, float]:
        return {
            name: float(getattr(self.predictor.blend.mix, name)) for name in ("learned", "plain", "prior")
        }

    @property
    def class_prior(self) -> np.ndarray:
        coding = self.predictor.coding
        assert isinstance(coding, Classes)
        return self.predictor.blend.prior[coding.places.argsort()]

    # ---- Files and pickles

    @property
    def chosen_options(self) -> PlainState:
        """Those that fit the same model again without tuning, as far as they are plain data."""
        options = self.options._asdict() | self.settings
        for name in "unscaled", "keep":
            if options[name] is not None:  # it may have come in any container
                options[name] = as_column_mask(options[name], self.schema.inputs, name).tolist()
        if isinstance(options["random_state"], np.random.RandomState):
            del options["random_state"]
        return {name: value for name, value in options.items() if name not in _UNSAVED_OPTIONS}

    def state(self) -> PlainState:
        return {
            "options": self.chosen_options,
            "predictor": self.predictor.state(),
            "label": self.label._asdict(),
            "schema": self.schema.state(),
            "findings": self.findings._asdict(),
            "search": self.search and self.search[:2],
            "source": self.source,
        }

    @classmethod
    def from_state(cls, state: PlainState, hardware: Hardware) -> "Model":
        schema, predictor = (
            Schema.from_state(state["schema"]),
            Predictor.from_state(state["predictor"], hardware),
        )
        label, options, findings = (
            Label(**state["label"]),
            Options(**state["options"]),
            Findings(**state["findings"]),
        )
        are_text = [encoding.type == "text" for encoding in predictor.preparation.encodings]
        agree = [form.notation == "text" for form in schema.forms] == are_text and np.array_equal(
            np.asarray(label.classes), np.asarray(getattr(predictor.coding, "names", None))
        )
        if not agree:
            raise ValueError("its parts do not agree")
        search = state["search"] and Search(*state["search"])
        return cls(schema, predictor, label, options, findings, search, state["source"])
