"""Scores a study on rows held out, and again where a series or a doubtful column could change the score."""

from typing import Any, NamedTuple

import numpy as np

from .model import Examples, Model
from .scores import Trial, summarise, try_on
from .signals import strength
from .splits import split
from .study import ROW_ORDER, Study
from .tables.forms import Column
from .terminal import InputError

_MOST_DOUBTS = 3  # each costs a tuning
_SMALL_TABLE, _MANY_GROUPS, _GROUP_REPEATS = 5000, 300, 5


class Evaluation(NamedTuple):
    study: Study
    parameters: dict[str, Any]
    share: float  #: of the rows, held out
    seed: int

    def trial(
        self, used: dict[int, Column], examples: Examples, caption: str, repeat: int = 0
    ) -> tuple[Model, Trial]:
        classify = bool(self.study.labels.classes)
        rows = split(examples.targets, classify, self.share, self.seed + repeat, examples.ties)
        train, held_out = map(examples.take, rows)
        model = Model.fit(self.study.schema(used), train, self.parameters, caption)
        return model, try_on(model, train, held_out)

    def _usual_repeats(self) -> int:
        """A few groups score as erratically as a few rows do, though the count of rows hides that."""
        groups, times = self.study.ties
        if groups is None or times is not None or len(groups) > _SMALL_TABLE:
            return 1
        return _GROUP_REPEATS if len(np.unique(groups)) < _MANY_GROUPS else 1

    def repeated(self, repeats: int | None) -> tuple[Model, list[Trial]]:
        """The first model fitted, and how each did on its test rows."""
        repeats = repeats or self._usual_repeats()
        used = self.study.roles.used
        examples, models, trials = self.study.examples(used), [], []
        for repeat in range(repeats):
            caption = f"Tuning on split {repeat + 1} of {repeats}" if repeats > 1 else "Tuning"
            model, trial = self.trial(used, examples, caption, repeat)
            models += [] if repeat else [model]
            trials.append(trial)
        return models[0], trials

    def _summary(self, trial: Trial) -> dict[str, Any]:
        return summarise([trial], list(self.study.labels.classes.values()))

    def on_later_rows(self) -> dict[str, Any] | None:
        """What --time would report, where the rows show a series."""
        if (series := self.study.series) is None:
            return None
        examples = self.study.examples(used := self.study.roles.used)
        examples = examples._replace(ties=examples.ties._replace(times=series.times))
        try:
            summary = self._summary(self.trial(used, examples, "Tuning on the earlier rows")[1])
        except InputError:  # too few earlier rows for the k that was asked for
            return None
        scores = {key: summary[key] for key in ("score", "baseline", "test_rows")}
        return {"time": series.column or ROW_ORDER, **scores}

    def doubts(self, first: Trial) -> dict[str, dict[str, Any]]:
        """The first split's score with each doubtful column put in or left out, where that changes it."""
        roles, summary, found = self.study.roles, self._summary(first), {}
        # A column that is left out matters only if it says something about the label.
        doubtful = [
            (position, column)
            for position, column in roles.doubtful.items()
            if position in roles.used or strength(column.values, self.study.labels) or len(first.actual) < 10
        ]
        noise = max(0.02, 1 / np.sqrt(len(first.actual)))
        for position, column in doubtful[:_MOST_DOUBTS] if summary["score"] is not None else ():
            is_used = position in roles.used
            columns = sorted((roles.used | {position: column}).items())
            used = {at: each for at, each in columns if not (is_used and at == position)}
            score = summary["baseline"]
            if used:
                caption = f"Tuning {'without' if is_used else 'with'} {column.name}"
                examples = self.study.examples(used)
                if column.name == self.study.group:
                    examples = examples._replace(ties=examples.ties._replace(groups=None))
                score = self._summary(self.trial(used, examples, caption)[1])["score"]
            if (
                score is not None
                and abs(score - summary["score"]) > noise
                and (is_used or score > summary["score"])
            ):
                found[column.name] = {"used": is_used, "score_otherwise": score}
        return found
