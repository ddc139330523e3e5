"""What a self-tuning estimator keeps of a fit, in a pickle or in a model file."""

import os
from typing import Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._core import archive
from .._core.archive import FilePath
from .._devices import hardware_for
from .._indexes.rows import Hardware
from .._learn import model_file
from .._learn.features import NumberEncoding, encoding_state, restore_encoding
from .._learn.model_file import Version1
from .._learn.preparation import Preparation
from .._learn.scaling import Scaling
from .._learn.time_targets import time_after
from ._blend import Blend, Voice
from ._estimator import PlainState
from ._intervals import Residuals
from ._options import as_positive, as_weighting
from ._scoring import Labels, Units
from ._tables import TablePredictor
from ._vote_index import Rows, VoteIndex

#: These served only to choose the settings, or belong to a machine.
_UNSAVED = "cv", "scoring", "cv_results_", "best_index_", "device", "n_jobs"
_TASKS = "regress", "classify"


class Saveable(TablePredictor):
    """A model file holds the fitted attributes, which end in `_`, and all that `_fitted_state` gives."""

    _REBUILT = (
        "_rows", "_kept", "_weightless_points", "_scale", "_vote_index", "_coding", "_preparation", "_source",
        "_blend", "_residuals", "_cache",
    )  # fmt: skip

    best_params_: PlainState
    n_neighbors_: int
    _coding: Labels | Units
    _blend: Blend
    _residuals: Residuals | None
    _cache: dict[str, np.ndarray]  #: what is computed when it is first asked for

    def _index_rows(self, hardware: Hardware) -> None:
        """Makes the model the plain one that `best_params_` describes."""
        self._vote_index = VoteIndex(self._rows, self.best_params_["metric"], hardware)
        plain = Voice(self._vote_index, self.n_neighbors_, [self.best_params_["weights"]], np.ones(1))
        self._blend, self._residuals, self._cache = Blend.of_plain(self._rows, plain, hardware), None, {}

    def save(self, path: FilePath) -> None:
        """Write the fitted model for `load` and for `nearwood predict`. The file holds no pickle."""
        check_is_fitted(self, "best_params_")
        state, parameters = self.__getstate__(), self.get_params(deep=False) | self.best_params_
        if isinstance(parameters["random_state"], np.random.RandomState):
            del parameters["random_state"]
        if parameters["unscaled"] is not None:  # it may have come in any container
            parameters["unscaled"] = self._unscaled_columns().tolist()
        attributes = {name: value for name, value in state.items() if name.endswith("_")}
        saved = {
            "task": _TASKS[is_classifier(self)],
            "parameters": {name: value for name, value in parameters.items() if name not in _UNSAVED},
            "attributes": {name: value for name, value in attributes.items() if name not in _UNSAVED},
            "nearwood": state["nearwood"],
        }
        model_file.write_state(path, saved)

    @classmethod
    def load(cls, path: FilePath, *, device: str = "cpu", n_jobs: int | None = None) -> Self:
        """The model that `save` or the command's `--save` wrote. Its parameters are the chosen ones."""
        model = load_model(path, [cls], device, n_jobs)
        assert isinstance(model, cls)
        return model

    def _fitted_state(self) -> PlainState:
        kept = {"kept": self._kept, "weightless_points": self._weightless_points}
        table = {"encodings": list(map(encoding_state, self._preparation.encodings)), "source": self._source}
        learned = {"blend": self._blend.state(), "residuals": self._residuals and self._residuals._asdict()}
        return self._rows._asdict() | self._scale._asdict() | self._coding._asdict() | kept | table | learned

    def _restore(self, fitted: PlainState) -> None:
        # These are copied, since kernels are compiled for arrays that are not read-only memory maps.
        points, targets, weights = (np.array(fitted[name]) for name in ("points", "targets", "weights"))
        self._rows = Rows(points, targets, weights, fitted["class_count"])
        self._kept, self._weightless_points = fitted["kept"], fitted["weightless_points"]
        self._scale = Scaling(fitted["offsets"], fitted["factors"])
        if self._rows.class_count:
            self._coding = Labels(fitted["classes"], fitted["places"])
        else:
            self._coding = Units(fitted["divisors"], fitted["shape"])
        if "encodings" in fitted:
            self._preparation = Preparation(list(map(restore_encoding, fitted["encodings"])))
        else:
            self._preparation = self._plain_preparation()
        self._source = fitted.get("source")
        self._check_restored()
        hardware = hardware_for(self.device, self.n_jobs)
        self._index_rows(hardware)
        if "blend" in fitted:
            self._blend = Blend.from_state(fitted["blend"], self._rows, self._blend.plain, hardware)
            self._residuals = fitted["residuals"] and Residuals.from_state(fitted["residuals"], self._rows)

    def _plain_preparation(self) -> Preparation:
        """For a pickle of nearwood 0.1, whose columns were all numbers."""
        offsets, factors = self._scale
        points = self._rows.points / np.where(factors > 0, factors, 1) + offsets
        names = getattr(self, "feature_names_in_", map(str, range(len(offsets))))
        if hasattr(self, "feature_names_in_"):
            self._columns = tuple(names)
        named = zip(names, points.T, strict=True)
        return Preparation([NumberEncoding.fit(name, "number", values) for name, values in named])

    def _check_restored(self) -> None:
        """A file's checksum does not show that its parts agree, and the kernels check no bounds."""
        (points, targets, weights, classes), coding = self._rows, self._coding
        count, width = len(self._kept), len(self._preparation.kinds)
        if isinstance(coding, Labels):
            targets_agree = (
                (targets.shape, targets.dtype) == ((count,), np.int64)
                and 0 <= targets.min() <= targets.max() < classes == len(coding.classes)
                and coding.places.dtype.kind == "i"
                and np.array_equal(np.sort(coding.places), np.arange(classes))
            )
        else:
            targets_agree = (targets.shape, targets.dtype) == ((count, len(coding.divisors)), np.float64)
        agree = (
            targets_agree
            and is_classifier(self) == bool(classes)
            and (points.shape, weights.shape) == ((count, width), (count,))
            and points.dtype == weights.dtype == np.float64
            and (weights > 0).all()
            and self._scale.offsets.shape == self._scale.factors.shape == (width,)
            and len(self._preparation.encodings) == self.n_features_in_
            and (self._kept.shape, self._kept.dtype.kind) == ((count,), "i")
            and (np.diff(self._kept, prepend=-1, append=self.n_samples_fit_) > 0).all()
            and as_positive(self.n_neighbors_, "n_neighbors") <= count
        )
        if not agree:
            raise ValueError("its parts do not agree")
        as_weighting(self.best_params_["weights"], "weights")

    def _training_answers(self, rows: np.ndarray) -> np.ndarray:
        """The `y` of these training rows, all of which vote."""
        targets, coding = self._rows.targets[self._kept.searchsorted(rows)], self._coding
        if isinstance(coding, Labels):
            return coding.named(targets)
        return time_after(self._origin, coding.restored(targets))

    def _fit_version_1(self, old: Version1) -> None:
        self.set_params(**old.parameters, unscaled=old.preparation.unscaled).fit(old.points, old.y)
        self.set_params(unscaled=None)  # it was of features, and now the preparation knows it
        self._name_columns([encoding.name for encoding in old.preparation.encodings])
        self._preparation, self._source = old.preparation, old.source


def load_model(
    path: FilePath, choices: list[type[Saveable]], device: str, n_jobs: int | None = None
) -> Saveable:
    """The model in the file, as whichever of `choices` has its task."""
    hardware_for(device, n_jobs)  # so that a missing GPU is not taken for damage
    name, saved = os.fspath(path), archive.read(path, model_file.KIND, model_file.VERSION)
    models = {_TASKS[is_classifier(model)]: model for model in (choice() for choice in choices)}
    try:
        old = Version1.of(saved) if saved.version == 1 else None
        state = {} if old else model_file.state_in(saved)
        classifies = bool(old.source["schema"]["classes"] if old else _TASKS.index(state["task"]))
        if (model := models.get(_TASKS[classifies])) is not None:
            model.set_params(**state.get("parameters", {}) | {"device": device, "n_jobs": n_jobs})
            if old:
                model._fit_version_1(old)
            else:
                fitted = {name: value for name, value in state["attributes"].items() if name.endswith("_")}
                model.__setstate__(fitted | {"nearwood": state["nearwood"]})
                check_is_fitted(model, "_preparation")
            return model
    except model_file.DAMAGE as error:
        raise ValueError(f"{name} is damaged ({error!s:.80}); save the model again") from None
    other = "Classifier" if classifies else "Regressor"
    raise ValueError(f"{name} holds a {other.lower()}; use KNeighbors{other}CV.load")
