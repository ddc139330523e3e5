"""The `classify` and `regress` commands: read, score on rows held out, then refit to predict or save."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from . import charts
from .features import note_guesses, read_inputs
from .labels import read_labels
from .model import Examples, Model, Schema
from .predictions import Predictions
from .report import Report, print_report
from .scores import Trial, split, summarise, try_on
from .tables.reading import read_table
from .tables.selection import Selection, learning_columns
from .tables.table import Reading, Table
from .tables.writing import Output, check_paths
from .terminal import InputError, announce_compiling, note

_TEST_SIZE = 0.3


class Scoring(NamedTuple):
    test: str | None
    test_size: float | None
    repeats: int
    seed: int


class Results(NamedTuple):
    predict: str | None
    output: Path | None
    explain: bool
    save: Path | None
    plot: Path | None
    as_json: bool


def _check_options(scoring: Scoring, results: Results) -> None:
    if results.predict is None and (results.output or results.explain):
        raise InputError("--output and --explain are for predictions. Add --predict FILE.")
    if scoring.test is not None and (scoring.test_size is not None or scoring.repeats > 1):
        raise InputError("--test takes the place of the split. Leave out --test-size and --repeats.")
    if not 0 <= (scoring.test_size or 0) < 1:
        raise InputError("--test-size is a share below 1, such as 0.3.")
    if results.plot:
        charts.check_can_draw(results.plot)


class _Study:
    """The training table's usable rows and columns."""

    def __init__(self, table: Table, selection: Selection, classify: bool) -> None:
        label = table.find("-1" if selection.special is None else selection.special)
        labels = read_labels(table, label, classify)
        self.numeric, self.dropped = learning_columns(table, selection, label)
        self.classes, self.unlabelled = labels.classes, len(table) - len(labels.rows)
        self.schema = Schema(
            table.names, label, list(self.numeric), list(self.classes.values()), table.row_word
        )
        inputs = read_inputs(table, list(self.numeric.items())).take(labels.rows)
        note_guesses(table.name, inputs)
        self.examples = Examples(inputs, labels.targets, table.lines[labels.rows])
        if len(labels.rows) < 2:
            raise InputError(f"{table.name} has only one row with a label. Add more.")

    def check(self, table: Table) -> None:
        """Finds a missing column or a bad cell before the time is spent on tuning."""
        columns = table.counterparts(self.schema.layout, self.schema.used, self.schema.label, "training")
        read_inputs(table, list(zip(columns, self.numeric.values(), strict=True)))

    def test_examples(self, table: Table) -> Examples:
        """Classes that only these rows have are added to `classes`, but not to the schema."""
        layout, label, used, classes, _ = self.schema
        *columns, answers = table.counterparts(layout, [*used, label], None, "training")
        labels = read_labels(table, answers, bool(classes), self.classes)
        inputs = read_inputs(table, list(zip(columns, self.numeric.values(), strict=True))).take(labels.rows)
        note_guesses(table.name, inputs)
        self.classes = labels.classes
        return Examples(inputs, labels.targets, table.lines[labels.rows])


def _evaluate(
    study: _Study, test: Examples | None, parameters: dict[str, Any], scoring: Scoring
) -> tuple[Model, list[Trial]]:
    """The first model fitted, and how each did on its test rows."""
    schema, examples = study.schema, study.examples
    share = _TEST_SIZE if scoring.test_size is None else scoring.test_size
    if test is not None or not share:
        model = Model.fit(schema, examples, parameters, "Tuning")
        return model, [] if test is None else [try_on(model, examples, test)]
    models: list[Model] = []  # the first and the latest
    trials = []
    for repeat in range(scoring.repeats):
        rows = split(examples.targets, bool(schema.classes), share, scoring.seed + repeat)
        train, held_out = map(examples.take, rows)
        caption = f"Tuning on split {repeat + 1} of {scoring.repeats}" if scoring.repeats > 1 else "Tuning"
        models[1:] = [Model.fit(schema, train, parameters, caption)]
        trials.append(try_on(models[-1], train, held_out))
    return models[0], trials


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
    classify: bool, source: str, reading: Reading, selection: Selection, parameters: dict[str, Any],
    scoring: Scoring, results: Results,
) -> None:  # fmt: skip
    _check_options(scoring, results)
    output = Output(results.output)
    check_paths([source, scoring.test, results.predict], [output.path, results.save, results.plot])
    study = _Study(read_table(source, reading), selection, classify)
    reading = reading._replace(names=study.schema.layout)
    test = None if scoring.test is None else study.test_examples(read_table(scoring.test, reading))
    asked = None if results.predict is None else read_table(results.predict, reading)
    if asked is not None:
        study.check(asked)

    announce_compiling()
    model, trials = _evaluate(study, test, parameters, scoring)
    report: Report = {
        "task": "classify" if classify else "regress",
        "label": study.schema.layout[study.schema.label],
        "rows": len(study.examples.targets),
        "unlabelled_rows": study.unlabelled,
        "training_rows": len(model.targets),
        "splits": len(trials),
        **summarise(trials, list(study.classes.values())),
        "settings": model.settings,
        "score_by_k": model.score_by_k,
        "columns": {feature.name: feature.kind for feature in model.features},
        "dropped": study.dropped,
    }
    if (asked is not None or results.save) and len(model.targets) < report["rows"]:
        model = Model.fit(study.schema, study.examples, parameters, "Tuning on all rows")
        report["final_settings"] = model.settings

    # Files come first, so that a closed pipe cannot cost them.
    predictions = None if asked is None else Predictions(model, asked, results.explain)
    if results.save:
        model.save(results.save)
        note(f"Saved the model to {results.save}")
    if results.plot:
        charts.draw(report, trials, results.plot)
        note(f"Drew {results.plot}")
    if predictions and output.path:
        predictions.write(output)
    _show(report, None if output.path else predictions, results.as_json)
