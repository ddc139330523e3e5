"""Opens the models that earlier releases saved. tests/released holds such files."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.archive import Archive, PlainState
from .._core.columns import Names
from .._indexes.rows import Hardware
from .columns import Columns
from .examples import Examples
from .features import Encoding, NumberEncoding, encoding_state, restore_encoding
from .fit import fit
from .model import Model
from .options import Options
from .preparation import Preparation
from .spelling import Spelling
from .targets import Label, typed_classes


def state_of_estimator_1(attributes: PlainState, fitted: PlainState) -> PlainState:
    """A model's state, from version 1 of an estimator's. Model files of version 2 hold that too."""
    settings, names = attributes["best_params_"], fitted.get("columns")
    predictor = (
        {"blend": None, "residuals": None} | fitted | {"settings": settings, "names": fitted.get("classes")}
    )
    predictor |= {"voter_rows": fitted["kept"], "other_points": fitted["weightless_points"]}
    if blend := predictor["blend"]:
        renamed = {"inverse_temperatures": blend["heats"], "temperature_shares": blend["heat_shares"]}
        predictor["blend"] = blend | renamed
    if "encodings" not in fitted:  # all columns were numbers
        names = tuple(attributes["feature_names_in_"]) if "feature_names_in_" in attributes else None
        offsets, factors = fitted["offsets"], fitted["factors"]
        columns = (fitted["points"] / np.where(factors > 0, factors, 1) + offsets).T
        named = zip(names or map(str, range(len(offsets))), columns, strict=True)
        predictor["encodings"] = [encoding_state(NumberEncoding.fit(name, "number", v)) for name, v in named]
    options = {name: attributes[name] for name in Options._fields if name in attributes}
    return {
        "options": options,
        "predictor": predictor,
        "label": Label(fitted.get("classes"), fitted.get("target_columns"), fitted.get("origin"))._asdict(),
        "names": names,
        "search": (attributes["best_score_"], attributes["n_scored_rows_"])
        if "best_score_" in attributes
        else None,
        "source": fitted.get("source"),
    }


def model_of_file_1(saved: Archive, hardware: Hardware) -> Model:
    """It held the command's prepared rows and the chosen settings, to be fitted again."""
    schema, settings = dict(saved.fields["schema"]), dict(saved.fields["parameters"])
    points, y, lines = (saved.arrays[name] for name in ("points", "targets", "lines"))
    encodings, start = [], 0
    for feature in saved.fields["features"]:
        encodings.append(_encoding_of_file_1(feature, points[:, start]))
        start += len(feature["default"])
    preparation, classes = Preparation(encodings), None
    agree = (
        points.shape == (len(y), len(preparation.kinds))
        and y.ndim == 1
        and np.isfinite(points).all()
        and (not schema["classes"] or (y.dtype.kind == "i" and y.min() >= 0))
        and set(settings) == {"n_neighbors", "column_weights", "metric", "scaling", "weights"}
        and type(settings["n_neighbors"]) is int
        and all(isinstance(settings[name], str) for name in ("metric", "scaling", "weights"))
        and not isinstance(settings["column_weights"], str)
    )
    if not agree:
        raise ValueError("its parts do not agree")
    if schema["classes"]:
        classes, y = np.unique(typed_classes(schema["classes"])[y], return_inverse=True)
    examples = Examples(Columns.of_matrix(np.array(points, np.float64)), y, Label(classes))
    model = fit(examples, None, Options(**settings, unscaled=preparation.unscaled), hardware)
    predictor, names = (
        replace(model.predictor, preparation=preparation),
        file_column_names([each.name for each in encodings]),
    )
    return Model(predictor, model.label, names, Options(**settings), None, {"schema": schema, "lines": lines})


def file_column_names(names: Sequence[str]) -> Names | None:
    """The command calls the columns of a file without a header "column 1" and so on."""
    return None if all(re.fullmatch(r"column \d+", name) for name in names) else tuple(names)


def _encoding_of_file_1(feature: PlainState, values: np.ndarray) -> Encoding:
    name, kind, default, lookup = (feature[part] for part in ("name", "kind", "default", "lookup"))
    if kind == "number":
        state = {"type": kind, "fill": default[0], "low": values.min(), "high": values.max(), "cycles": ()}
        return restore_encoding(state | {"name": name, "marks_gaps": len(default) == 2})
    state = {"type": "text", "method": kind, "keys": lookup, "table": [*lookup.values(), default]}
    return restore_encoding(state | {"name": name, "spelling": Spelling()})
