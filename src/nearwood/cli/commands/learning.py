"""The `classify` and `regress` commands: read, score on rows held out, then refit to predict or save."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..._learn.evaluation import Evaluation
from ..._learn.examples import Examples
from ..._learn.given_cells import GivenCells
from ..._learn.model import Model
from ..._learn.model_file import save_model
from ..._learn.options import Options
from ..._learn.scores import Outcomes, summarise, try_on
from ..._tables.spelling import Categories
from ..._tables.wording import InputError
from ..files.file_table import FileFormat, Selection
from ..files.reading import read_table
from ..files.writing import Output, check_paths
from ..models import fit_shown, note_surprises
from ..reports import charts
from ..reports.guesses import note_guesses
from ..reports.model_facts import facts_of, settings_of
from ..reports.pictures import check_can_draw
from ..reports.report import Report, print_report
from ..settings import Settings
from ..study import ROW_ORDER, FileStudy, prepare
from ..terminal import naming_failures, note
from .predictions import Extras, Predictions

_TEST_SIZE = 0.3


class Scoring(NamedTuple):
    test: str | None
    test_size: float | None
    repeats: int | None
    seed: int


class Results(NamedTuple):
    predict: str | None
    output_file: Path | None
    extras: Extras
    save: Path | None
    plot: Path | None
    as_json: bool


def _check_options(scoring: Scoring, results: Results) -> None:
    if results.predict is None and (results.output_file or any(results.extras)):
        options = "--output, --explain, --novelty, --interval and --quantiles"
        raise InputError(f"{options} are for predictions. Add --predict FILE.")
    if scoring.test is not None and (scoring.test_size is not None or (scoring.repeats or 1) > 1):
        raise InputError("--test takes the place of the split. Leave out --test-size and --repeats.")
    if not 0 <= (scoring.test_size or 0) < 1:
        raise InputError("--test-size is a share below 1, such as 0.3.")
    check_can_draw(results.plot)


def _evaluate(
    prepared: FileStudy, test: Examples | None, fit: Callable[[Examples, str], Model], scoring: Scoring
) -> tuple[Model, list[Outcomes], Report]:
    """The first model fitted, how each did on its test rows, and the scores that stand beside theirs."""
    share, examples = _TEST_SIZE if scoring.test_size is None else scoring.test_size, prepared.study.examples
    if test is not None or not share:
        model, train = fit(examples, "Tuning"), examples.take(examples.labelled_rows)
        outcomes = [] if test is None else [try_on(model, train, test)]
        return model, outcomes, {"later": None, "known_ids": None, "doubts": {}}
    evaluation = Evaluation(prepared.study, fit, prepared.source.classes, share, scoring.seed)
    model, splits = evaluation.repeated(scoring.repeats)
    if later := evaluation.on_later_rows():
        later["time"] = later["time"] or ROW_ORDER
    others = {"later": later, "known_ids": evaluation.on_known_ids(), "doubts": evaluation.doubts(splits[0])}
    return model, splits, others


def _show(report: Report, predictions: Predictions | None, as_json: bool) -> None:
    """Standard output holds one thing that a program can read."""
    if as_json:
        print(json.dumps(report | ({"predictions": predictions.records()} if predictions else {}), indent=2))
    elif predictions:
        print_report(report, sys.stderr)
        predictions.write(Output(None))
    else:
        print_report(report, sys.stdout)


def learn(
    command: str, train: str, reading: FileFormat, selection: Selection, settings: Settings, device: str,
    scoring: Scoring, results: Results,
) -> None:  # fmt: skip
    classify, options = command == "classify", Options(**settings.parameters())
    results.extras.check(classify)
    _check_options(scoring, results)
    if options.class_weight and not classify:
        raise InputError("--balanced is for classes. Leave it out, or use nearwood classify.")
    output = Output(results.output_file)
    check_paths([train, scoring.test, results.predict], [output.path, results.save, results.plot])
    if selection.time and (scoring.repeats or 1) > 1:
        raise InputError("--time gives only one split. Leave out --repeats.")
    table = read_table(train, reading)
    prepared = prepare(table, selection, classify)
    (examples, findings, *_), labels, source = prepared[:3]
    note_guesses(table.name, examples.columns.take(labels.rows))
    if placeholders := findings.placeholder_note(table.MISSING_CURE):
        note(f"{table.name}: {placeholders}")
    cells = GivenCells.read(examples.schema, table) if results.save or results.extras.explain else None
    del table  # its text is most of the memory in use

    # The other tables come next, so that a missing column or a bad cell is found before any tuning.
    categories = (values for values in examples.columns.values if isinstance(values, Categories))
    keys = (key for values in categories for key in values.keys)
    reading, test = reading.beside(examples.schema.layout, [*labels.classes, *keys]), None
    if scoring.test is not None:
        test, labels = prepared.test_examples(test_table := read_table(scoring.test, reading))
    asked = None if results.predict is None else read_table(results.predict, reading)
    inputs = None if asked is None else examples.schema.read(asked)

    fit, rows = partial(fit_shown, findings, options, device), len(examples.labelled_rows)
    model, splits, other_scores = _evaluate(prepared, test, fit, scoring)
    if test is not None:
        note_surprises(test_table.name, model, test.columns)
    is_final = model.row_count == len(examples.y)
    report: Report = {
        "task": command,
        "label": examples.schema.layout[examples.schema.label or 0],
        "rows": rows,
        "unlabelled_rows": len(examples.y) - rows,
        "training_rows": rows if is_final else model.row_count,
        "splits": len(splits),
        "group": findings.group,
        "time": prepared.time,
        "balanced": options.class_weight is not None,
        **summarise(splits, list(labels.classes.values())),
        **other_scores,
        "giveaways": list(findings.giveaways),
        **facts_of(model),
        "dropped": findings.dropped,
    }
    if (asked is not None or results.save) and not is_final:
        model = fit(examples, "Tuning on all rows")
        report["final_settings"] = settings_of(model)
    model.cells = cells

    # Files come first, so that a closed pipe cannot cost them.
    predictions = (
        Predictions(model, source, asked, inputs, results.extras) if asked and inputs is not None else None
    )
    if results.save:
        saved = source._asdict() | {"label_form": source.label_form.saved()}
        with naming_failures(results.save):
            save_model(replace(model, source=saved), results.save)
        note(f"Saved the model to {results.save}")
    if results.plot:
        charts.draw(report, splits, results.plot)
    if predictions and output.path:
        predictions.write(output)
    _show(report, None if output.path else predictions, results.as_json)
