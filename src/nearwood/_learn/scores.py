"""Scores models on the rows that were held out."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score, root_mean_squared_error

from .._search.unique_rows import fingerprints
from .examples import Examples
from .model import Model

MOST_PROBABILITIES = 100  #: with more classes, only the winner's is given
_LARGEST_MATRIX = 1000
_CALIBRATION_BINS = 10


class Outcomes(NamedTuple):
    """For each test row."""

    actual: np.ndarray
    predicted: np.ndarray
    trivial: np.ndarray  #: the training rows' commonest class, or their mean
    has_twin: np.ndarray
    probabilities: np.ndarray  #: a column for each class, or none if they are too many


def try_on(model: Model, train: Examples, test: Examples) -> Outcomes:
    """The classes of `test` start with the model's."""
    classes = model.label.classes
    trivial = train.y.mean() if classes is None else np.bincount(train.y).argmax()
    # The model's own points will not do: their target encodings are cross-fitted.
    new, old = (fingerprints(model.predictor.preparation.encode(each.columns)) for each in (test, train))
    has_twin = np.isin(new, old)
    if classes is not None and len(classes) <= MOST_PROBABILITIES:
        predicted = (probabilities := model.probabilities(test.columns)).argmax(axis=1)
    else:
        predicted, probabilities = model.predict(test.columns), np.empty((len(has_twin), 0))
        predicted = predicted if classes is None else classes.searchsorted(predicted)
    return Outcomes(test.y, predicted, np.full(len(has_twin), trivial), has_twin, probabilities)


def _scores(pairs: list[tuple[np.ndarray, np.ndarray]], classify: bool) -> list[float]:
    """R² is undefined where all answers are the same."""
    if classify:
        return [float(np.mean(actual == predicted)) for actual, predicted in pairs if len(actual)]
    return [float(r2_score(*pair)) for pair in pairs if len(pair[0]) and np.ptp(pair[0])]


def reading_order(classes: list[str]) -> list[int]:
    """As a reader expects them: by number, or else by name."""
    whole = all(re.fullmatch(r"-?[0-9]{1,19}(?:\.0+)?", name) for name in classes)
    keys = [float(name) if whole else name.casefold() for name in classes]
    return np.argsort(keys, kind="stable").tolist()


def _mean(scores: Iterable[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return float(np.mean(known)) if known else None


def _roc_auc(outcomes: Outcomes, place: int) -> float | None:
    """Of one class against the rest."""
    belongs = outcomes.actual == place
    if place >= outcomes.probabilities.shape[1] or belongs.all() or not belongs.any():
        return None
    # Rounded, since the winner of a tied vote has a lead of one bit.
    return float(roc_auc_score(belongs, outcomes.probabilities[:, place].round(12)))


def _calibration(pooled: Outcomes, classes: list[str]) -> dict[str, Any] | None:
    """How often it came true, by probability: of the rarer of two classes, or else of the winner."""
    if not pooled.probabilities.size:
        return None
    rarer = 1 - int(pooled.trivial[0]) if len(classes) == 2 else None
    claimed = pooled.predicted if rarer is None else np.full(len(pooled.actual), rarer)
    stated = pooled.probabilities[np.arange(len(claimed)), claimed]
    bins = (stated.round(12) * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    return {
        "class": None if rarer is None else classes[rarer],
        "bins": [
            {
                "probability": float(stated[rows].mean()),
                "observed": float((pooled.actual == claimed)[rows].mean()),
                "rows": int(rows.sum()),
            }
            for rows in (bins == each for each in np.unique(bins))
        ],
    }


def _by_class(splits: list[Outcomes], pooled: Outcomes, classes: list[str]) -> dict[str, Any]:
    actual, predicted, guesses = pooled.actual, pooled.predicted, Counter(pooled.predicted.tolist())
    pairs, totals = Counter(zip(actual.tolist(), predicted.tolist(), strict=True)), Counter(actual.tolist())
    mistaken = {truth: guess for (truth, guess), _ in reversed(pairs.most_common()) if truth != guess}
    places = reading_order(classes)
    each: list[dict[str, Any]] = [
        {
            "name": classes[at],
            "rows": totals[at],
            "recall": pairs[at, at] / totals[at] if totals[at] else None,
            "precision": pairs[at, at] / guesses[at] if guesses[at] else None,
            "roc_auc": _mean(_roc_auc(outcomes, at) for outcomes in splits),
            "mistaken_for": classes[mistaken[at]] if at in mistaken else None,
        }
        for at in places
    ]
    return {
        "balanced_accuracy": _mean(facts["recall"] for facts in each),
        "roc_auc": _mean(facts["roc_auc"] for facts in each),
        "calibration": _calibration(pooled, classes),
        "classes": each,
        "confusion": [[pairs[a, p] for p in places] for a in places]
        if len(classes) <= _LARGEST_MATRIX
        else None,
    }


def summarise(splits: list[Outcomes], classes: list[str]) -> dict[str, Any]:
    """Scores are means over the splits. Counts and errors pool their rows."""
    if not splits:
        return {"score": None}
    classify = bool(classes)
    pooled = Outcomes(*map(np.concatenate, zip(*splits, strict=True)))
    actual, predicted, trivial, has_twin, _ = pooled
    scores = _scores([(outcomes.actual, outcomes.predicted) for outcomes in splits], classify)
    novel = [(each.actual[~each.has_twin], each.predicted[~each.has_twin]) for each in splits]
    summary = {
        "score": _mean(scores),
        "scores": scores,
        "baseline": _mean(_scores([(outcomes.actual, outcomes.trivial) for outcomes in splits], classify)),
        "test_rows": len(splits[0].actual),
        "twins": {"share": float(has_twin.mean()), "score_without": _mean(_scores(novel, classify))},
    }
    if classify:
        return summary | {"commonest": classes[trivial[0]]} | _by_class(splits, pooled, classes)
    errors = {"mae": mean_absolute_error, "rmse": root_mean_squared_error}
    for name, error in errors.items():
        summary |= {name: float(error(actual, predicted)), f"baseline_{name}": float(error(actual, trivial))}
    return summary
