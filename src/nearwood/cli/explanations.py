"""Labels and voters as text."""

import numpy as np

from .._learn.columns import Columns
from .._learn.voters import Voters
from .model import MOST_PROBABILITIES, FileModel
from .tables.notations import duration_text

_MOST_VOTERS_SHOWN = 50


def label_text(model: FileModel, target: np.ndarray) -> str:
    """A model from Python may have several outputs, and may predict dates and durations."""
    classes, form = model.schema.classes, model.schema.label_form
    if target.ndim:
        return ", ".join(label_text(model, output) for output in target)
    if target.dtype.kind == "M":
        return str(target)
    if target.dtype.kind == "m":
        return duration_text(float(target / np.timedelta64(1, "s")))
    if form.notation == "duration":
        return duration_text(float(target), str(form.unit), digits=2)
    return classes[int(target)] if classes else f"{target:.10g}"


def _entry(who: str, what: str, share: float) -> str:
    return f"{who}: {what} ({100 * share:.4g}%)"


def _the_rest(model: FileModel, rows: np.ndarray, shares: np.ndarray) -> list[str]:
    """The voters that are not listed, summed by class or else averaged."""
    if not len(rows):
        return []
    answers = model.answers(rows)
    if not model.schema.classes:
        parts = (answers - answers[0]).T * (shares / shares.sum())
        mean = label_text(model, answers[0] + parts.sum(axis=-1))
        return [_entry(f"{len(rows):,} more", f"mean {mean}", shares.sum())]
    counts, totals = np.bincount(answers), np.bincount(answers, shares)
    places = np.argsort(-totals, kind="stable")[: np.count_nonzero(counts)]
    return [_entry(f"{counts[at]:,} more", model.schema.classes[at], totals[at]) for at in places]


def _the_prior(model: FileModel, share: float) -> list[str]:
    if not share:
        return []
    if len(model.schema.classes) > MOST_PROBABILITIES:
        return [_entry("prior", "each class by its size", share)]
    parts = zip(model.class_places, model.model.class_prior, strict=True)
    return [_entry("prior", model.schema.classes[at], share * part) for at, part in parts]


def _explanation(model: FileModel, voters: Voters) -> str:
    distances, rows, shares = (part[:_MOST_VOTERS_SHOWN] for part in voters)
    names = [f"{model.schema.row_word} {line}" for line in model.lines[rows]]
    labels = (label_text(model, answer) for answer in model.answers(rows))
    votes = [f"{label} at {distance:.3g}" for label, distance in zip(labels, distances, strict=True)]
    if not model.schema.knows_units:  # a model of format version 1 keeps the text that it always gave
        hidden = len(voters.rows) - len(rows)
        return " | ".join([*map("{}: {}".format, names, votes), *[f"{hidden:,} more"] * (hidden > 0)])
    rest = _the_rest(model, voters.rows[_MOST_VOTERS_SHOWN:], voters.shares[_MOST_VOTERS_SHOWN:])
    return " | ".join([*map(_entry, names, votes, shares), *rest, *_the_prior(model, voters.prior)])


def explanations(model: FileModel, inputs: Columns) -> list[str]:
    """For each row, entries whose shares add up to the whole vote."""
    return [_explanation(model, voters) for voters in model.model.voters(inputs)]
