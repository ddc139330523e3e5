"""Opens the models that earlier releases saved. tests/released holds such files."""

from dataclasses import replace

import numpy as np

from .._core.archive import Archive, PlainState, check_parts
from .._indexes.hardware import Hardware
from .._search.protocol import NOT_STORED
from .._tables.columns import Form
from .._tables.duration_text import THREE_PARTS
from .._tables.schema import Schema
from .._tables.spelling import Spelling
from .features import FLAG, Encoding, NumberEncoding, encoding_state, restore_encoding
from .fit import fit
from .folds import RowGroups
from .model import Model
from .options import Options
from .preparation import Preparation
from .progress import unreported
from .study import Given, study_matrix
from .targets import Label, typed_classes


def state_of_estimator_1(attributes: PlainState, fitted: PlainState) -> PlainState:
    """A model's state, from version 1 of an estimator's. Model files of version 2 hold that too."""
    settings = attributes["best_params_"]
    predictor: PlainState = (
        {"blend": None, "residuals": None} | fitted | {"settings": settings, "names": fitted.get("classes")}
    )
    voter_of_row = np.full(attributes["n_samples_fit_"], NOT_STORED)
    voter_of_row[fitted["kept"]] = np.arange(len(fitted["kept"]))
    predictor |= {
        "voter_rows": fitted["kept"],
        "voter_of_row": voter_of_row,
        "other_points": fitted["weightless_points"],
    }
    # Its intervals were symmetric, and as wide as the spread of the nearest rows.
    symmetric, residuals = {"voter_share": 0.0, "is_signed": False}, predictor["residuals"]
    predictor |= symmetric | {"holdout": None, "time_feature": None}
    predictor["calibration"] = residuals and residuals | symmetric | {"scores": residuals["ratios"]}
    if blend := predictor["blend"]:
        renamed = {"inverse_temperatures": blend["heats"], "temperature_shares": blend["heat_shares"]}
        predictor["blend"] = blend | renamed
    if "encodings" not in fitted:  # all columns were numbers
        offsets, factors = fitted["offsets"], fitted["factors"]
        columns = (fitted["points"] / np.where(factors > 0, factors, 1) + offsets).T
        named = zip(attributes.get("feature_names_in_", map(str, range(len(offsets)))), columns, strict=True)
        predictor["encodings"] = [encoding_state(NumberEncoding.fit(name, "number", v)) for name, v in named]
    classes, encodings = fitted.get("classes"), list(map(restore_encoding, predictor["encodings"]))
    if fitted.get("source"):
        schema, source = _schema_of_command(fitted["source"], encodings, classes)
    else:
        forms, names = list(map(_form_of_frame, predictor["encodings"])), [each.name for each in encodings]
        schema, source = Schema.of_numbers(names, list(range(len(names))))._replace(forms=forms), None
    return {
        "options": vars(Options.among(attributes)),
        "schema": schema._asdict(),
        "predictor": predictor,
        "of_known_ids": None,
        "label": Label(classes, fitted.get("target_columns"), fitted.get("origin"))._asdict(),
        "findings": {"dropped": {}},
        "search": (attributes["best_score_"], attributes["n_scored_rows_"])
        if "best_score_" in attributes
        else None,
        "source": source,
    }


def _form_of_frame(encoding: PlainState) -> Form:
    if encoding["type"] == "text":
        return Form("text", spelling=Spelling.from_saved(encoding["spelling"]))
    unit = THREE_PARTS if encoding["type"] == "duration" else encoding.get("date_order", "")
    return Form(encoding["type"], unit, encoding["low"], encoding["high"])


def _schema_of_command(
    source: PlainState, encodings: list[Encoding], classes: np.ndarray | None
) -> tuple[Schema, PlainState]:
    """It kept the reading of columns itself, and listed the classes in order of appearance."""
    old, spelt = source["schema"], source["schema"]["classes"]
    # In version 1, units were taken off unread, and case always counted in short codes.
    forms = old.get("forms") or [
        Form("text" if each.type == "text" else "number", None) for each in encodings
    ]
    inputs = [old["layout"][column] for column in old["used"]]
    schema = Schema(old["layout"], old["label"], inputs, old["used"], list(range(len(inputs))), forms)
    if classes is not None:
        spelling_of_class = dict(zip(typed_classes(spelt).tolist(), spelt, strict=True))
        spelt = [spelling_of_class[name] for name in classes.tolist()]
    label_form = old.get("label_form") or Form("text" if spelt else "number", None).saved()
    return schema, {
        "lines": source["lines"],
        "row_word": old["row_word"],
        "classes": spelt,
        "label_form": label_form,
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
    check_parts(
        points.shape == (len(y), len(preparation.kinds))
        and y.ndim == 1
        and np.isfinite(points).all()
        and (not schema["classes"] or (y.dtype.kind == "i" and y.min() >= 0))
        and set(settings) == {"n_neighbors", "column_weights", "metric", "scaling", "weights"}
        and type(settings["n_neighbors"]) is int
        and all(isinstance(settings[name], str) for name in ("metric", "scaling", "weights"))
        and not isinstance(settings["column_weights"], str)
    )
    if schema["classes"]:
        classes, y = np.unique(typed_classes(schema["classes"])[y], return_inverse=True)
    study = study_matrix(np.array(points, np.float64), Given(y, Label(classes), None, RowGroups()))
    is_one_hot = np.array([each.type == "text" and each.kinds[0] == FLAG for each in encodings])
    options = Options(**settings, unscaled=is_one_hot[preparation.sources])
    model = fit(study.examples, study.findings, options, hardware, unreported)
    new_schema, source = _schema_of_command({"schema": schema, "lines": lines}, encodings, classes)
    return replace(
        model,
        schema=Schema.from_state(new_schema._asdict()),
        predictor=replace(model.predictor, preparation=preparation, voter_share=0.0),
        options=Options(**settings),
        source=source,
    )


def _encoding_of_file_1(feature: PlainState, values: np.ndarray) -> Encoding:
    name, kind, default, lookup = (feature[part] for part in ("name", "kind", "default", "lookup"))
    if kind == "number":
        state = {"type": kind, "fill": default[0], "low": values.min(), "high": values.max(), "cycles": ()}
        return restore_encoding(state | {"name": name, "marks_gaps": len(default) == 2})
    state = {"type": "text", "method": kind, "keys": lookup, "table": [*lookup.values(), default]}
    return restore_encoding(state | {"name": name, "spelling": Spelling()})
