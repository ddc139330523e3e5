"""Scores a study on rows held out, and again where a series or a doubtful column could change the score."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._learn.checks import TooFew
from .._learn.folds import report_split
from .._learn.targets import Targets
from .model import FileExamples, FileModel
from .scores import Trial, summarise, try_on
from .signals import strength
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
        self, used: dict[int, Column], examples: FileExamples, caption: str, repeat: int = 0
    ) -> tuple[FileModel, Trial]:
        targets = Targets(examples.targets, len(self.study.labels.classes))
        try:
            rows = report_split(targets, examples.row_groups, self.share, self.seed + repeat)
        except TooFew as error:
            raise InputError(f"{error}. See --{error.things[:-1]}.") from None
        train, held_out = map(examples.take, rows)
        model = FileModel.fit(self.study.schema(used), train, self.parameters, caption)
        return model, try_on(model, train, held_out)

    def _usual_repeats(self) -> int:
        """A few groups score as erratically as a few rows do, though the count of rows hides that."""
        groups, times = self.study.row_groups
        if groups is None or times is not None or len(groups) > _SMALL_TABLE:
            return 1
        return _GROUP_REPEATS if len(np.unique(groups)) < _MANY_GROUPS else 1

    def repeated(self, repeats: int | None) -> tuple[FileModel, list[Trial]]:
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
        examples = examples._replace(row_groups=examples.row_groups._replace(times=series.times))
        try:
            summary = self._summary(self.trial(used, examples, "Tuning on the earlier rows")[1])
        except InputError:  # too few earlier rows for the k that was asked for
            return None
        scores = {key: summary[key] for key in ("score", "baseline", "test_rows")}
        return {"time": series.column or ROW_ORDER, **scores}

    def _score_otherwise(self, position: int, column: Column) -> float | None:
        """Without the column if it is used, and with it if it is not."""
        used = dict(self.study.roles.used)
        if used.pop(position, None) is None:
            used = dict(sorted((used | {position: column}).items()))
        examples = self.study.examples(used)
        if column.name == self.study.group:
            examples = examples._replace(row_groups=examples.row_groups._replace(groups=None))
        return self._summary(self.trial(used, examples, f"Checking {column.name}")[1])["score"]

    def doubts(self, first: Trial) -> dict[str, dict[str, Any]]:
        """The first split's score with each doubtful column put in or left out, where that changes it."""
        roles, summary, found = self.study.roles, self._summary(first), {}

        def could_matter(position: int) -> bool:
            """A column that is left out must say something about the label, if there are rows to tell by."""
            name, _, values = roles.doubtful[position]
            if summary["score"] is None or name == self.study.time:
                return False
            return position in roles.used or len(first.actual) < 10 or strength(values, self.study.labels) > 0

        noise = max(0.02, 1 / np.sqrt(len(first.actual)))
        for position in islice(filter(could_matter, roles.doubtful), _MOST_DOUBTS):
            column, is_used = roles.doubtful[position], position in roles.used
            is_all = list(roles.used) == [position]
            score = summary["baseline"] if is_all else self._score_otherwise(position, column)
            gain = 0 if score is None else score - summary["score"]
            if gain > noise or (is_used and gain < -noise):
                found[column.name] = {"used": is_used, "score_otherwise": score}
        return found
