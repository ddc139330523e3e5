"""The `classify` and `regress` commands: read, score on rows held out, then refit to predict or save."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from . import charts
from .evaluation import Evaluation
from .guesses import note_guesses
from .model import FileExamples, FileModel
from .pictures import check_can_draw
from .predictions import Extras, Predictions
from .report import Report, print_report
from .scores import Trial, summarise, try_on
from .study import Study, prepare
from .tables.reading import read_table
from .tables.selection import Selection
from .tables.table import Reading
from .tables.writing import Output, check_paths
from .terminal import InputError, announce_compiling, note

_TEST_SIZE = 0.3


class Scoring(NamedTuple):
    test: str | None
    test_size: float | None
    repeats: int | None
    seed: int


class Results(NamedTuple):
    predict: str | None
    output: Path | None
    extras: Extras
    save: Path | None
    plot: Path | None
    as_json: bool


def _check_options(scoring: Scoring, results: Results) -> None:
    if results.predict is None and (results.output or results.extras.explain or results.extras.interval):
        raise InputError("--output, --explain and --interval are for predictions. Add --predict FILE.")
    if scoring.test is not None and (scoring.test_size is not None or (scoring.repeats or 1) > 1):
        raise InputError("--test takes the place of the split. Leave out --test-size and --repeats.")
    if not 0 <= (scoring.test_size or 0) < 1:
        raise InputError("--test-size is a share below 1, such as 0.3.")
    if results.plot:
        check_can_draw(results.plot)


def _evaluate(
    study: Study, test: FileExamples | None, parameters: dict[str, Any], scoring: Scoring
) -> tuple[FileModel, list[Trial], Report]:
    """The first model fitted, how each did on its test rows, and the scores that stand beside theirs."""
    share = _TEST_SIZE if scoring.test_size is None else scoring.test_size
    if test is not None or not share:
        examples = study.examples(study.roles.used)
        model = FileModel.fit(study.schema(study.roles.used), examples, parameters, "Tuning")
        return model, [] if test is None else [try_on(model, examples, test)], {"later": None, "doubts": {}}
    evaluation = Evaluation(study, parameters, share, scoring.seed)
    model, trials = evaluation.repeated(scoring.repeats)
    return model, trials, {"later": evaluation.on_later_rows(), "doubts": evaluation.doubts(trials[0])}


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
    results.extras.check(classify)
    _check_options(scoring, results)
    if "class_weight" in parameters and not classify:
        raise InputError("--balanced is for classes. Leave it out, or use nearwood classify.")
    output = Output(results.output)
    check_paths([source, scoring.test, results.predict], [output.path, results.save, results.plot])
    if selection.time and (scoring.repeats or 1) > 1:
        raise InputError("--time gives only one split. Leave out --repeats.")
    table = read_table(source, reading)
    study = prepare(table, selection, classify)
    schema, examples = study.schema(study.roles.used), study.examples(study.roles.used)
    note_guesses(table.name, examples.inputs)
    del table  # its text is most of the memory in use

    # The other tables come next, so that a missing column or a bad cell is found before any tuning.
    reading, test, labels = study.reading_alike(reading), None, study.labels
    if scoring.test is not None:
        test, labels = study.test_examples(test_table := read_table(scoring.test, reading))
        note_guesses(test_table.name, test.inputs)
    asked = None if results.predict is None else read_table(results.predict, reading)
    inputs = None if asked is None else schema.inputs_of(asked)

    announce_compiling()
    model, trials, other_scores = _evaluate(study, test, parameters, scoring)
    report: Report = {
        "task": "classify" if classify else "regress",
        "label": study.layout[study.label],
        "rows": len(examples.targets),
        "unlabelled_rows": study.unlabelled,
        "training_rows": len(model.lines),
        "splits": len(trials),
        "group": study.group,
        "time": study.time,
        "balanced": "class_weight" in parameters,
        **summarise(trials, list(labels.classes.values())),
        **other_scores,
        "giveaways": study.giveaways,
        "settings": model.settings,
        "importances": model.importances,
        "score_by_k": model.score_by_k,
        "columns": model.treatments,
        "dropped": study.roles.dropped,
    }
    if (asked is not None or results.save) and len(model.lines) < report["rows"]:
        model = FileModel.fit(schema, examples, parameters, "Tuning on all rows")
        report["final_settings"] = model.settings

    # Files come first, so that a closed pipe cannot cost them.
    predictions = Predictions(model, asked, inputs, results.extras) if asked and inputs is not None else None
    if results.save:
        model.save(results.save)
        note(f"Saved the model to {results.save}")
    if results.plot:
        charts.draw(report, trials, results.plot)
        note(f"Drew {results.plot}")
    if predictions and output.path:
        predictions.write(output)
    _show(report, None if output.path else predictions, results.as_json)
