"""The fitted model. The estimators, the command, files and pickles all hold this one object."""

from dataclasses import dataclass

import numpy as np

from .._core.archive import PlainState
from .._core.columns import Names
from .._indexes.rows import Hardware
from .columns import Columns
from .intervals import as_coverage
from .options import Options, as_column_mask
from .predictor import Predictor, Queries
from .targets import Classes, Label
from .tuning import Search
from .voters import Voters

#: These served only to choose the settings.
_UNSAVED_OPTIONS = "cv", "scoring"


@dataclass
class Model:
    predictor: Predictor
    label: Label
    names: Names | None  #: of the training columns
    options: Options
    search: Search | None
    source: PlainState | None = None  #: what the command knows of the file that it trained on

    def _queries(self, rows: Columns | np.ndarray | None, k: int | None = None) -> Queries:
        features = self.predictor.preparation.encode(rows) if isinstance(rows, Columns) else rows
        return self.predictor.queries(features, k)

    def predict(self, rows: Columns | np.ndarray | None) -> np.ndarray:
        return self.label.as_given(self.predictor.predict(self._queries(rows)))

    def probabilities(self, rows: Columns | np.ndarray | None) -> np.ndarray:
        return self.predictor.probabilities(self._queries(rows))

    def intervals(self, rows: Columns | np.ndarray | None, coverage: float) -> np.ndarray:
        return self.label.as_given(self.predictor.intervals(self._queries(rows), as_coverage(coverage)))

    def voters(self, rows: Columns | np.ndarray | None) -> list[Voters]:
        return self.predictor.voters(self._queries(rows))

    def neighbours(self, rows: Columns | np.ndarray | None, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.predictor.neighbours(self._queries(rows, k), k)

    def targets_of(self, rows: np.ndarray) -> np.ndarray:
        """Of training rows that vote."""
        return self.label.as_given(self.predictor.targets_of(rows))

    # ---- What was learnt

    @property
    def settings(self) -> PlainState:
        return self.predictor.settings

    @property
    def row_count(self) -> int:
        return self.predictor.numbering.row_count

    @property
    def feature_names(self) -> list[str]:
        return [name for encoding in self.predictor.preparation.encodings for name in encoding.feature_names]

    @property
    def column_weights(self) -> np.ndarray:
        weights = self.settings["column_weights"]
        return np.ones(len(self.predictor.preparation.kinds)) if weights is None else np.array(weights)

    @property
    def importances(self) -> np.ndarray:
        return self.predictor.importances.copy()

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
        if options["unscaled"] is not None:  # it may have come in any container
            count = len(self.predictor.preparation.encodings)
            options["unscaled"] = as_column_mask(options["unscaled"], count, self.names).tolist()
        if isinstance(options["random_state"], np.random.RandomState):
            del options["random_state"]
        return {name: value for name, value in options.items() if name not in _UNSAVED_OPTIONS}

    def state(self) -> PlainState:
        return {
            "options": self.chosen_options,
            "predictor": self.predictor.state(),
            "label": self.label._asdict(),
            "names": self.names,
            "search": self.search and self.search[:2],
            "source": self.source,
        }

    @classmethod
    def from_state(cls, state: PlainState, hardware: Hardware) -> "Model":
        predictor, label = Predictor.from_state(state["predictor"], hardware), Label(**state["label"])
        if not np.array_equal(label.classes, getattr(predictor.coding, "names", None)):  # type: ignore[arg-type]
            raise ValueError("its parts do not agree")
        search = state["search"] and Search(*state["search"])
        return cls(predictor, label, state["names"], Options(**state["options"]), search, state["source"])
