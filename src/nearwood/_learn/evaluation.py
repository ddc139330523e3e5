"""Scores a study on rows held out, and again where a series or a doubtful column could change the score."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from .._core.archive import PlainState
from .._tables.wording import TooFew
from .examples import Examples
from .folds import RowGroups, report_split
from .model import Model
from .scores import Outcomes, summarise, try_on
from .study import Study

_MOST_DOUBTS = 3  # each costs a tuning
_SMALL_TABLE, _MANY_GROUPS, _GROUP_REPEATS = 5000, 300, 5


class Evaluation(NamedTuple):
    study: Study
    fit: Callable[[Examples, str], Model]  #: it is told what the fit is for
    class_names: list[str]
    share: float  #: of the rows, held out
    seed: int

    def _try(self, examples: Examples, purpose: str, repeat: int = 0) -> tuple[Model, Outcomes]:
        examples = examples.without_id().take(examples.labelled_rows)
        row_groups = examples.row_groups
        if examples.may_hide_groups and (copies := examples.copies()).share:
            row_groups = RowGroups(copies.originals)
        rows = report_split(examples.targets, row_groups, self.share, self.seed + repeat)
        train, held_out = map(examples.take, rows)
        model = self.fit(train, purpose)
        return model, try_on(model, train, held_out)

    def _summary(self, examples: Examples, purpose: str) -> PlainState:
        summary = summarise([self._try(examples, purpose)[1]], self.class_names)
        return {key: summary[key] for key in ("score", "baseline", "test_rows")}

    def _usual_repeats(self) -> int:
        """A few groups score as erratically as a few rows do, though the count of rows hides that."""
        groups, times = self.study.examples.row_groups.take(self.study.examples.labelled_rows)
        if groups is None or times is not None or len(groups) > _SMALL_TABLE:
            return 1
        return _GROUP_REPEATS if len(np.unique(groups)) < _MANY_GROUPS else 1

    def repeated(self, repeats: int | None) -> tuple[Model, list[Outcomes]]:
        """The first model fitted, and how each did on its test rows."""
        repeats, models, splits = repeats or self._usual_repeats(), [], []
        for repeat in range(repeats):
            purpose = f"Tuning on split {repeat + 1} of {repeats}" if repeats > 1 else "Tuning"
            model, outcomes = self._try(self.study.examples, purpose, repeat)
            models += [] if repeat else [model]
            splits.append(outcomes)
        return models[0], splits

    def on_later_rows(self) -> PlainState | None:
        """Where the rows show a series. Its `time` is None if they show it by their order."""
        examples, _, series, _ = self.study
        if series is None:
            return None
        in_order = examples._replace(row_groups=examples.row_groups._replace(times=series.times))
        try:
            return {"time": series.column} | self._summary(in_order, "Tuning on the earlier rows")
        except TooFew:  # earlier rows, for the k that was asked for
            return None

    def on_known_ids(self) -> PlainState | None:
        """Where an id repeats, for more rows of the same ids."""
        if not self.study.examples.schema.has_id:
            return None
        return self._summary(self.study.examples.with_known_ids(), "Tuning for known ids")

    def doubts(self, first: Outcomes) -> dict[str, PlainState]:
        """The first split's score with each doubtful column put in or left out, where that changes it."""
        summary, found = summarise([first], self.class_names), {}
        noise = max(0.02, 1 / np.sqrt(len(first.actual)))
        alternatives = self.study.alternatives.items() if summary["score"] is not None else ()
        for name, examples in islice(alternatives, _MOST_DOUBTS):
            is_used = name not in self.study.findings.dropped
            tried = examples and self._summary(examples, f"Checking {name}")
            score = tried["score"] if tried else summary["baseline"]
            gain = 0 if score is None else score - summary["score"]
            if gain > noise or (is_used and gain < -noise):
                found[name] = {"used": is_used, "score_otherwise": score}
        return found
