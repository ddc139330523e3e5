"""Labels, voters and reasons in the words of the user's files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..._learn.explanation import Explanation
from ..._learn.given_cells import GivenCells
from ..._learn.model import Model
from ..._learn.scores import MOST_PROBABILITIES
from ..._learn.voters import Voters
from ..._tables.columns import Columns
from ..._tables.duration_text import duration_text
from ..files.file_table import FileTable
from ..models import Source
from ..terminal import note, progress

_MOST_VOTERS_SHOWN, _MOST_BLENDED_VOTERS_SHOWN = 50, 5
_MOST_ROWS_WITH_REASONS = 1000


def label_text(source: Source, target: np.ndarray) -> str:
    """A model from Python may have several outputs, and may predict dates and durations."""
    classes, form = source.classes, source.label_form
    if target.ndim:
        return ", ".join(label_text(source, output) for output in target)
    if target.dtype.kind == "M":
        return str(target)
    if target.dtype.kind == "m":
        return duration_text(float(target / np.timedelta64(1, "s")))
    if form.notation == "duration":
        return duration_text(float(target), str(form.unit), digits=2)
    return classes[int(target)] if classes else f"{target:.10g}"


def _answers(model: Model, rows: np.ndarray) -> np.ndarray:
    targets, classes = model.label.as_given(model.predictor.targets_of(rows)), model.label.classes
    return targets if classes is None else classes.searchsorted(targets)


def _entry(who: str, what: str, share: float) -> str:
    return f"{who}: {what} ({100 * share:.4g}%)"


def _the_rest(model: Model, source: Source, rows: np.ndarray, shares: np.ndarray) -> list[str]:
    """The voters that are not listed, summed by class or else averaged."""
    if not len(rows):
        return []
    answers = _answers(model, rows)
    if not source.classes:
        parts = (answers - answers[0]).T * (shares / shares.sum())
        mean = label_text(source, answers[0] + parts.sum(axis=-1))
        return [_entry(f"{len(rows):,} more", f"mean {mean}", shares.sum())]
    counts, totals = np.bincount(answers), np.bincount(answers, shares)
    places = np.argsort(-totals, kind="stable")[: np.count_nonzero(counts)]
    return [_entry(f"{counts[at]:,} more", source.classes[at], totals[at]) for at in places]


def _the_prior(model: Model, source: Source, share: float) -> list[str]:
    if not share:
        return []
    if len(source.classes) > MOST_PROBABILITIES:
        return [_entry("prior", "each class by its size", share)]
    parts = zip(source.classes, model.class_prior, strict=True)
    return [_entry("prior", name, share * part) for name, part in parts]


def _explanation(model: Model, source: Source, voters: Voters) -> str:
    most = _MOST_VOTERS_SHOWN if model.predictor.blend.is_plain else _MOST_BLENDED_VOTERS_SHOWN
    distances, rows, shares = (part[:most] for part in voters)
    names = [f"{source.row_word} {line}" for line in source.lines[rows]]
    labels = (label_text(source, answer) for answer in _answers(model, rows))
    votes = [f"{label} at {distance:.3g}" for label, distance in zip(labels, distances, strict=True)]
    rest = _the_rest(model, source, voters.rows[most:], voters.shares[most:])
    return " | ".join([*map(_entry, names, votes, shares), *rest, *_the_prior(model, source, voters.prior)])


def explanations(model: Model, source: Source, inputs: Columns) -> list[str]:
    """For each row, entries whose shares add up to the whole vote."""
    return [_explanation(model, source, voters) for voters in model.voters(inputs)]


def explained_rows(
    model: Model, source: Source, table: FileTable, inputs: Columns, places: Sequence[int]
) -> Iterator[Explanation]:
    """With voters named by their place in the training file, and labels as it wrote them."""

    def written(label: object) -> object:
        if model.label.classes is not None:
            return source.classes[model.label.classes.tolist().index(label)]
        return label_text(source, np.array(label)) if source.label_form.notation == "duration" else label

    cells = GivenCells.read(model.schema, table)
    for found in (model.explain(inputs, cells, place) for place in places):
        for voter in found.voters:
            voter.update(row=f"{source.row_word} {source.lines[voter['row']]}", label=written(voter["label"]))
        yield replace(found, prediction=written(found.prediction))


def reasons_column(model: Model, source: Source, table: FileTable, inputs: Columns) -> dict[str, pa.Array]:
    """Each row's reasons cost hundreds of predictions, so a long table gets none."""
    if len(table) > _MOST_ROWS_WITH_REASONS:
        most = f"{_MOST_ROWS_WITH_REASONS:,} rows"
        note(f"With over {most}, only voters are listed. See nearwood explain --rows")
        return {}
    texts: list[str] = []
    with progress("Explaining", len(table)) as show:
        for each in explained_rows(model, source, table, inputs, range(len(table))):
            texts.append(" | ".join(f"{why}: {each.amount_text(amount)}" for why, amount in each.reasons))
            show(len(texts))
    return {"reasons": pa.array(texts)}
