"""`outliers --label`: each row's label against what the other rows predict for it."""

import numpy as np
import pyarrow as pa

from ..._core.archive import PlainState
from ..._core.limits import require_memory
from ..._learn.model import Model
from ..._learn.options import Options
from ..._learn.unsupervised.oddness import class_disputes, number_disputes
from ..._tables.forms import notation_of
from ..._tables.wording import InputError, TooFew, counted, listed, quoted
from ..files.file_table import FileTable, Selection
from ..models import Source, fit_shown
from ..reports.explanations import label_text
from ..reports.guesses import note_dropped, note_guesses
from ..reports.ranking import Ranking
from ..study import prepare
from ..terminal import note, progress

_MOST_NUMBERED_CLASSES = 20
_COVERAGE = 0.9
_FEWEST_ROWS = 10


def _holds_classes(table: FileTable, column: int, selection: Selection) -> bool:
    """Text does, and so do a few whole numbers. Those could be either, so the choice is noted."""
    notation = notation_of(table, column)
    if column in table.find_all(selection.categories) or notation in ("text", "boolean", "date"):
        return True
    if notation != "number":
        return False
    values = np.unique(table.numbers(column))
    values = values[~np.isnan(values)]
    if len(values) <= 2:
        return True
    if (values % 1).any():
        return False
    are_few, name = len(values) <= min(_MOST_NUMBERED_CLASSES, len(table) // 5), quoted(table.names[column])
    if are_few:
        note(f"{name} is taken as {len(values)} classes. If it is an amount, add --task regress")
    elif len(values) <= len(table) // 10 and len(values) <= 1000 and np.ptp(values) == len(values) - 1:
        note(f"{name} is taken as an amount. If it numbers classes, add --task classify")
    return are_few


def _classes(model: Model, source: Source, targets: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    classes = source.classes
    what = f"the votes of {len(targets):,} rows for {len(classes):,} classes"
    require_memory(32 * len(targets) * len(classes), what, "check a part of the table at a time")
    scores, winners = class_disputes(model.probabilities(None), targets)
    return scores, pa.array(classes).take(winners)


def _numbers(model: Model, source: Source, targets: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    try:
        scores, expected = number_disputes(model.intervals(None, _COVERAGE), targets), model.predict(None)
    except TooFew:
        raise InputError("There are too few rows to tell a usual error from an odd one. Add more.") from None
    if source.label_form.notation == "duration":
        return scores, pa.array([label_text(source, value) for value in expected])
    return scores, pa.array(expected.round(4 - int(np.log10(targets.std() or 1))))


def disputed_rows(
    table: FileTable, selection: Selection, task: str | None, parameters: PlainState, device: str
) -> Ranking:
    label = table.find(str(selection.special))
    classify = task == "classify" if task else _holds_classes(table, label, selection)
    (examples, findings, *_), labels, source, *_ = prepare(table, selection, classify)
    examples = examples.without_id().take(labels.rows)
    note_guesses(table.name, examples.columns)
    note_dropped(findings.dropped)
    name = quoted(table.names[label])
    note(f"Predicting each row's {name} from the other rows, by {listed(examples.columns.names)}")
    if giveaways := listed(map(quoted, findings.giveaways)):
        note(f"{giveaways} gives the label away. If it was made from the label, --ignore it")

    rows, places = np.unique(examples.copies().originals, return_inverse=True)
    if copies := len(places) - len(rows):
        note(f"{table.name}: copies of a row share one vote and one score ({counted(copies, 'extra row')})")
        examples = examples.take(rows)
    if len(rows) < _FEWEST_ROWS:
        raise InputError(f"{table.name} has under {_FEWEST_ROWS} distinct rows with a label. Add more.")
    model = fit_shown(findings, Options(**parameters), device, examples, "Tuning")
    with progress("Checking each row"):
        scores, expected = (_classes if classify else _numbers)(model, source, examples.y)
    scores = scores[places]
    if classify:
        limit, meaning = 0.5, "Scores run from 0 to 1. Above 0.5, where another class wins the vote"
    else:
        limit, meaning = 2, f"About {_COVERAGE:.0%} of rows score under 1. Above 2, so twice as far off"
    note(f"{meaning}: {counted(int((scores > limit).sum()), 'row')} of {len(scores):,}")
    return Ranking(labels.rows, scores, lambda some: {"expected": expected.take(places[some])})
