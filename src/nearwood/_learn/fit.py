"""The steps of a fit."""

from contextlib import suppress
from functools import partial

import numpy as np

from .._core.archive import PlainState
from .._indexes.hardware import Hardware
from .blend import Blend
from .blending import Blender
from .examples import Examples
from .folds import Fold, sampled, tuning_folds
from .model import Model
from .options import Options, as_column_mask
from .predictor import Numbering, Predictor
from .preparation import FeatureListing, TrainingTable
from .progress import Progress, stage, unreported
from .scaling import fit_scaling, unit_for
from .scoring import Scorer
from .study import Findings
from .targets import Amounts, Classes, Rows, Targets
from .tuning import Search, Tuning

_TUNING_SHARE = 0.3  # of the progress shown, where spaces are learned after it


def fit(
    examples: Examples,
    findings: Findings,
    options: Options,
    hardware: Hardware,
    progress: Progress = unreported,
) -> Model:
    """`study.py` gives the examples and the findings."""
    predictor, search = _Fit(examples, options, hardware).run(progress)
    return Model(examples.schema, predictor, examples.label, options, findings, search)


class _Fit:
    """One predictor in the making."""

    def __init__(self, examples: Examples, options: Options, hardware: Hardware) -> None:
        self.examples, self.options, self.hardware = examples, options, hardware
        self.seed, self.weights = options.draw_seed(), examples.vote_weights(options.class_weight)
        self.kept = np.flatnonzero(self.weights)  #: the rows that take part

    def run(self, progress: Progress) -> tuple[Predictor, Search | None]:
        options, examples, kept = self.options, self.examples, self.kept
        tuning_share = options.tunes * (_TUNING_SHARE if options.learns_spaces else 1)

        # 1. Turn the columns into features, and the targets into what the rows vote for.
        table, given, coding = self._prepare()
        rows, preparation = given if len(kept) == len(given.points) else given.take(kept), table.preparation
        listing = FeatureListing(examples.schema, preparation)
        unscaled = as_column_mask(options.unscaled, examples.schema.inputs, "unscaled")[listing.inputs]
        unscaled |= preparation.unscaled

        # 2. Split the rows, keeping related ones together.
        folds = self._folds(given)
        sample_weight = None if examples.sample_weight is None else examples.sample_weight[kept]
        scorer = Scorer(rows, coding, options.scoring, examples.given_y[kept], sample_weight)

        # 3. Tune plain KNN, and weigh its columns.
        settings, search = self._tune(table, scorer, folds, unscaled, stage(progress, 0, tuning_share))
        scale = fit_scaling(rows.points, settings["scaling"], unscaled).weighted(settings["column_weights"])
        blend = Blend.of_plain(rows._replace(points=scale(rows.points)), settings, self.hardware)

        # 4. Learn spaces, blend their votes with plain KNN's, and calibrate the intervals.
        row_groups, residuals = examples.row_groups.take(kept), None
        blender = partial(
            Blender, blend, settings["metric"], rows, scale, table, folds, row_groups, self.seed
        )
        if options.learns_spaces:
            score = None if options.scoring is None else scorer.of_means
            blend, residuals = blender().blend(score, stage(progress, tuning_share, 1))
        elif (
            not rows.class_count
            and folds
            and all(fold.train is not None and len(fold.train) for fold in folds)
        ):
            # The rows are related, so leaving one out, which can wait, would make intervals too narrow.
            residuals = blender().plain_residuals()

        progress(1.0)
        numbering = Numbering(kept, scale(np.delete(given.points, kept, axis=0)))
        return Predictor(preparation, scale, settings, blend, coding, numbering, residuals), search

    def _prepare(self) -> tuple[TrainingTable, Rows, Classes | Amounts]:
        """The rows include those that take no part."""
        _, columns, y, label, _, row_groups = self.examples
        targets, class_count = self.examples.targets
        if label.classes is None:
            amounts = Amounts(unit_for(np.ptp(targets, axis=0)), y.shape[1:])
            targets = targets / amounts.divisors
        table = TrainingTable(
            columns, Targets(targets, class_count).by_appearance(), self.kept, row_groups, self.seed
        )
        if label.classes is None:
            return table, Rows(table.points, targets, self.weights, 0), amounts
        classes = Classes.by_precedence(label.classes, y, table.points, self.weights)
        return table, Rows(table.points, classes.places.argsort()[y], self.weights, class_count), classes

    def _folds(self, given: Rows) -> list[Fold]:
        options, row_groups = self.options, self.examples.row_groups
        folds = partial(tuning_folds, given, self.examples.given_y, row_groups, options.cv, self.seed)
        if options.tunes or options.learns_spaces:
            return folds()
        if not given.class_count and not (options.cv is None and row_groups.are_independent):
            with suppress(ValueError):  # these serve only for intervals, so too few rows must not stop a fit
                return folds()
        return []

    def _tune(
        self,
        table: TrainingTable,
        scorer: Scorer,
        folds: list[Fold],
        unscaled: np.ndarray,
        progress: Progress,
    ) -> tuple[PlainState, Search | None]:
        options, rows, rng = self.options, scorer.rows, np.random.RandomState(self.seed)
        grid = options.grid(
            rows, options.fixed_column_weights(FeatureListing(self.examples.schema, table.preparation))
        )
        if not options.tunes:
            grid = grid.within_reach(len(rows.points) - options.learns_spaces, len(rows.points))
            return grid.settings(options.learns_spaces)[0], None
        folds = [
            fold if fold.train is None else fold._replace(recoding=table.recoding(fold.train))
            for fold in sampled(folds, rows, options.most_scored(rows), rng)
        ]
        tuning = Tuning(scorer, folds, unscaled, self.hardware, options)
        tuning.run(grid, rng, progress)
        return dict(tuning.settings[tuning.best]), tuning.record()
