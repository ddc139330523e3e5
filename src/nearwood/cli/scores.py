"""Scores models on the rows that were held out."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from .features import encode
from .model import Examples, Model

_LARGEST_MATRIX = 1000


class Trial(NamedTuple):
    """For each test row."""

    actual: np.ndarray
    predicted: np.ndarray
    trivial: np.ndarray  #: the training rows' commonest class, or their mean
    has_twin: np.ndarray


def _hashes(points: np.ndarray) -> list[int]:
    return [hash(row.tobytes()) for row in points + 0.0]  # adding zero makes -0.0 the same as 0.0


def try_on(model: Model, train: Examples, test: Examples) -> Trial:
    points = encode(model.features, test.inputs)
    trivial = np.bincount(train.targets).argmax() if model.schema.classes else train.targets.mean()
    # The model's own points will not do: their target encodings are cross-fitted.
    has_twin = np.isin(_hashes(points), _hashes(encode(model.features, train.inputs)))
    return Trial(test.targets, model.estimator.predict(points), np.full(len(points), trivial), has_twin)


def _mean_score(
    pairs: list[tuple[np.ndarray, np.ndarray]], classify: bool
) -> tuple[float | None, list[float]]:
    """R² is undefined where all answers are the same."""
    if classify:
        scores = [float(np.mean(actual == predicted)) for actual, predicted in pairs if len(actual)]
    else:
        scores = [float(r2_score(*pair)) for pair in pairs if len(pair[0]) and np.ptp(pair[0])]
    return (float(np.mean(scores)) if scores else None), scores


def _in_order(classes: list[str]) -> list[int]:
    """As a reader expects them: by number, or else by name."""
    whole = all(re.fullmatch(r"-?[0-9]{1,19}(?:\.0+)?", name) for name in classes)
    keys = [float(name) if whole else name.casefold() for name in classes]
    return np.argsort(keys, kind="stable").tolist()


def _by_class(actual: np.ndarray, predicted: np.ndarray, classes: list[str]) -> dict[str, Any]:
    pairs, totals = Counter(zip(actual.tolist(), predicted.tolist(), strict=True)), Counter(actual.tolist())
    mistaken = {truth: guess for (truth, guess), _ in reversed(pairs.most_common()) if truth != guess}
    places = _in_order(classes)
    return {
        "classes": [
            {
                "name": classes[at],
                "rows": totals[at],
                "recall": pairs[at, at] / totals[at] if totals[at] else None,
                "mistaken_for": classes[mistaken[at]] if at in mistaken else None,
            }
            for at in places
        ],
        "confusion": [[pairs[a, p] for p in places] for a in places]
        if len(classes) <= _LARGEST_MATRIX
        else None,
    }


def summarise(trials: list[Trial], classes: list[str]) -> dict[str, Any]:
    """Scores are means over the trials. Counts and errors pool their rows."""
    if not trials:
        return {"score": None}
    classify = bool(classes)
    actual, predicted, trivial, has_twin = map(np.concatenate, zip(*trials, strict=True))
    score, scores = _mean_score([(trial.actual, trial.predicted) for trial in trials], classify)
    novel = [(trial.actual[~trial.has_twin], trial.predicted[~trial.has_twin]) for trial in trials]
    summary = {
        "score": score,
        "scores": scores,
        "baseline": _mean_score([(trial.actual, trial.trivial) for trial in trials], classify)[0],
        "test_rows": len(trials[0].actual),
        "twins": {"share": float(has_twin.mean()), "score_without": _mean_score(novel, classify)[0]},
    }
    if classify:
        return summary | {"commonest": classes[trivial[0]]} | _by_class(actual, predicted, classes)
    errors = {"mae": mean_absolute_error, "rmse": root_mean_squared_error}
    for name, error in errors.items():
        summary |= {name: float(error(actual, predicted)), f"baseline_{name}": float(error(actual, trivial))}
    return summary
