"""The steps of a fit."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np

from .._core.archive import PlainState
from .._indexes.hardware import Hardware
from .._search.protocol import NOT_STORED
from .._tables.schema import Schema
from .blend import Blend
from .blending import Blender
from .copies import Copies
from .examples import Examples
from .folds import Fold, RowGroups, folds_of_splitter, sampled, tuning_folds
from .model import Model
from .options import Options, as_column_mask
from .predictor import Numbering, Predictor
from .preparation import FeatureListing, Preparation
from .progress import Progress, stage
from .repeats import RepeatVote
from .scaling import fit_scaling, unit_for
from .scoring import Scorer
from .study import Findings
from .targets import Amounts, Classes, Rows, Targets
from .training_table import TrainingTable
from .tuning import Search, Tuning

_FEWEST_COPIES = 0.02  # of the rows, for textbook KNN to split by them
_TUNING_SHARE = 0.3  # of the progress shown, where spaces are learned after it


def fit(
    examples: Examples, findings: Findings, options: Options, hardware: Hardware, progress: Progress
) -> Model:
    """`study.py` gives the examples and findings. A repeated id gets a second predictor, which uses it."""
    share, of_known_ids = 0.5 if examples.schema.has_id else 1, None
    predictor, search = _Fit(examples.without_id(), options, hardware).run(stage(progress, 0, share))
    if examples.schema.has_id:
        with_id = _weighing_id(options, examples.schema, predictor)
        of_known_ids, _ = _Fit(examples.with_known_ids(), with_id, hardware).run(stage(progress, share, 1))
    return Model(examples.schema, predictor, of_known_ids, examples.label, options, findings, search)


def _weighing_id(options: Options, schema: Schema, predictor: Predictor) -> Options:
    """The weights in `best_params_` are for new ids. A known id then counts as the heaviest column does."""
    listing, weights = FeatureListing(schema, predictor.preparation), predictor.settings["column_weights"]
    if not np.array_equal(np.asarray(options.column_weights), listing.listed(weights)):
        return options
    by_column = np.full(len(schema.inputs), max(weights))
    by_column[listing.inputs] = weights
    return replace(options, column_weights=by_column)


class _Fit:
    """One predictor in the making."""

    def __init__(self, given: Examples, options: Options, hardware: Hardware) -> None:
        self.given, self.options, self.hardware, self.seed = given, options, hardware, options.draw_seed()

    def run(self, progress: Progress) -> tuple[Predictor, Search | None]:
        options, hardware = self.options, self.hardware
        tuning_share = options.tunes * (_TUNING_SHARE if options.learns_spaces else 1)
        while_tuning, while_blending = stage(progress, 0, tuning_share), stage(progress, tuning_share, 1)

        # 1. Choose the rows that vote. Copies of a row vote as one, or at least stay together.
        voters, voter_rows, voter_of_row, copies = self._voters()

        # 2. Turn their columns into features, and their targets into what they vote for.
        table, rows, coding = self._prepare(voters)
        listing = FeatureListing(voters.schema, preparation := table.preparation)
        as_asked = as_column_mask(options.unscaled, listing.column_names, "unscaled")
        unscaled = preparation.unscaled | as_asked[listing.inputs]

        # 3. Split them, keeping related rows together.
        folds = self._folds(voters, voter_of_row, preparation, coding)
        scorer = Scorer(voters, rows, coding, options.scoring)

        # 4. Tune plain KNN, and weigh its columns.
        settings, search = self._tune(table, listing, scorer, folds, unscaled, while_tuning)
        scale = fit_scaling(rows.points, settings["scaling"], unscaled).weighted(settings["column_weights"])
        blend = Blend.of_plain(rows._replace(points=scale(rows.points)), settings, hardware)

        # 5. Learn spaces, blend their votes with plain KNN's, and calibrate the intervals.
        are_related = bool(folds) and all(not fold.leaves_one_out and len(fold.train) for fold in folds)
        calibration, holdout = None, None
        if options.learns_spaces or are_related:
            recoding = partial(table.recoding, scale=scale)
            blender = Blender(blend, folds, voters.row_groups, self.seed, recoding)
            holdout = blender.folds[0][:2] if are_related else None
            if options.learns_spaces or not rows.class_count:
                score = None if options.scoring is None else scorer.of_means
                blend, calibration = blender.blend(options.learns_spaces, score, while_blending)

        # 6. Let a new row that repeats an old one gain from that.
        if copies is not None:
            as_queries = scale(preparation.encode(voters.columns))
            blend.repeats = RepeatVote.fit(copies, preparation, as_queries, blend.rows, hardware)

        progress(1.0)
        weightless = self.given.columns.take(np.flatnonzero(voter_of_row == NOT_STORED))
        names, time_column = list(voters.columns.names), voters.time_column
        time_feature = preparation.spans[names.index(time_column)].start if time_column in names else None
        numbering = Numbering(voter_rows, voter_of_row, scale(preparation.encode(weightless)))
        units = rows.weight_units(voters.sample_weight)
        parts = preparation, scale, settings, blend, coding, numbering
        return Predictor(*parts, calibration, holdout, time_feature, units), search

    def _voters(self) -> tuple[Examples, np.ndarray, np.ndarray, Copies | None]:
        """The voters, the row of each, the voter of each row, and the copies if any were merged."""
        given, options = self.given, self.options
        voter_of_row = np.full(len(given.y), NOT_STORED)
        rows = np.flatnonzero(given.vote_weights(options.class_weight))
        voters = given if len(rows) == len(given.y) else given.take(rows)
        voter_of_row[rows] = np.arange(len(rows))
        if not options.learns_spaces:  # in textbook KNN every row votes, in the order given
            splits_rows = options.tunes or given.label.classes is None
            if splits_rows and isinstance(options.cv, Integral | None) and voters.may_hide_groups:
                copies = voters.copies()
                if copies.share >= _FEWEST_COPIES:
                    voters = voters._replace(row_groups=RowGroups(copies.originals))
            return voters, rows, voter_of_row, None
        order, originals, *_ = copies = voters.copies()
        kept, places = order[originals[order] == order], np.empty(len(rows), np.int64)
        places[kept] = np.arange(len(kept))
        voter_of_row[rows], weights = places[originals], voters.sample_weight
        if weights is not None:
            weights = np.bincount(places[originals], weights) / np.bincount(places[originals])
        merged = voters.take(kept)._replace(sample_weight=weights)
        return merged, rows[kept], voter_of_row, copies if copies.share else None

    def _prepare(self, voters: Examples) -> tuple[TrainingTable, Rows, Classes | Amounts]:
        (targets, class_count), classes = voters.targets, voters.label.classes
        weights = voters.vote_weights(self.options.class_weight)
        if classes is None:
            amounts = Amounts(unit_for(np.ptp(targets, axis=0)), voters.y.shape[1:])
            targets = targets / amounts.divisors
        unnamed = Targets(targets, class_count).by_appearance()
        table = TrainingTable(voters.columns, unnamed, voters.row_groups, self.seed)
        if classes is None:
            return table, Rows(table.points, targets, weights, 0), amounts
        coding = Classes.by_precedence(classes, targets, table.points, weights)
        return table, Rows(table.points, coding.places.argsort()[targets], weights, class_count), coding

    def _folds(
        self, voters: Examples, voter_of_row: np.ndarray, preparation: Preparation, coding: Classes | Amounts
    ) -> list[Fold]:
        given, cv, is_needed = self.given, self.options.cv, self.options.tunes or self.options.learns_spaces
        if not is_needed and cv is None and voters.row_groups.are_independent:
            return []
        targets = given.targets
        if isinstance(coding, Classes):
            targets = targets._replace(values=coding.places.argsort()[targets.values])
        # With fixed settings, folds serve only intervals and importances, so few rows must not stop a fit.
        with suppress(*[] if is_needed else [ValueError]):
            if folds := tuning_folds(voters.row_groups, cv, self.seed, len(voters.y)):
                return folds
            points, groups = preparation.encode(given.columns), given.row_groups.groups
            return folds_of_splitter(cv, points, given.given_y, targets, groups, voter_of_row)
        return []

    def _tune(
        self,
        table: TrainingTable,
        listing: FeatureListing,
        scorer: Scorer,
        folds: list[Fold],
        unscaled: np.ndarray,
        progress: Progress,
    ) -> tuple[PlainState, Search | None]:
        options, rows, rng = self.options, scorer.rows, np.random.RandomState(self.seed)
        grid = options.grid(rows, options.fixed_column_weights(listing))
        if not options.tunes:
            grid = grid.within_reach(len(rows.points) - options.learns_spaces, len(rows.points))
            return grid.settings(options.learns_spaces)[0], None
        folds = [
            fold if fold.leaves_one_out else fold._replace(recoding=table.recoding(fold.train))
            for fold in sampled(folds, rows, options.most_scored(rows), rng)
        ]
        tuning = Tuning(scorer, folds, unscaled, self.hardware, options)
        tuning.run(grid, rng, progress)
        return dict(tuning.settings[tuning.best]), tuning.record()
