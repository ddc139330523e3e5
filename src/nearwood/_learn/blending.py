"""Learns the spaces, and chooses how much they, plain KNN and the prior count, on rows held out."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .blend import Blend, LearnedSpace, Mix, softmax_weights, space_index
from .folds import Fold, Holdout, holdouts
from .intervals import Residuals, residuals_of, spreads
from .preparation import TrainingTable
from .progress import Progress, stage
from .row_groups import RowGroups
from .scaling import Scaling
from .space.mapping import Space
from .space.mixing import best_shares, prior_share
from .space.recipes import plan_for
from .space.training import Learner, RelatedRows, train_together
from .targets import Rows
from .votes.index import VoteIndex

#: Scores the predictions for some training rows.
Score = Callable[[np.ndarray, np.ndarray], float]

_FEWEST_TRAINING_ROWS, _FEWEST_TEST_ROWS = 80, 20
_MOST_TEST_ROWS, _MOST_TEST_CELLS = 6000, 1_000_000
_KS, _INVERSE_TEMPERATURES = np.array([32, 200]), np.array([0.5, 1.0, 2.0, 4.0, 8.0])
_WORTH_MORE_VOTERS = 1.005  # a ratio of errors
#: Held-out rows are predicted by one space, and new rows by an average of several, which does better.
_PLAIN_DISCOUNT = 0.7
_LEAST_PLAIN_SHARE = 0.04
_AVERAGED_ROWS, _MOST_AVERAGED_AWAY = 500, 0.2
_PLAIN_SHARES = 0.0, 0.25, 0.5, 0.75, 1.0  # for a scorer to choose from


class HeldOut(NamedTuple):
    """What the voters say about the test rows of all folds."""

    means: np.ndarray  #: with last axes of rows and outputs
    spreads: np.ndarray  #: of the targets around each row; empty for classes


class Blender:
    """`textbook` is the tuned plain model. `given` has its rows before `scale`."""

    def __init__(
        self, textbook: Blend, metric: str, given: Rows, scale: Scaling, table: TrainingTable,
        folds: list[Fold], row_groups: RowGroups, seed: int,
    ) -> None:  # fmt: skip
        self.textbook, self.metric, self.given, self.scale = textbook, metric, given, scale
        self.rows, self.hardware, self.rng = textbook.rows, textbook.hardware, np.random.default_rng(seed)
        self.plan = plan_for(len(given.points), given.points.shape[1], given.class_count)
        self.independent = folds[0].train is None
        dealt, self.blocks = holdouts(given, folds, row_groups, len(self.plan.recipes), self.rng)
        most = min(_MOST_TEST_ROWS, max(_MOST_TEST_CELLS // len(textbook.prior), 500)) // len(dealt)
        self.folds = [Holdout(train, test[:most], table.recoding(train)) for train, test, _ in dealt]
        self.fewest_voters = min(len(fold.train) for fold in self.folds)
        self.tested = np.concatenate([fold.test for fold in self.folds])
        self.weights, self.truth = given.weights[self.tested], given.targets[self.tested]
        if given.class_count:
            self.truth, self.units = self.truth[:, None] == np.arange(given.class_count), np.ones(1)
        else:  # outputs count alike, as they do in R²
            self.units = np.where(np.ptp(given.targets, axis=0) > 0, given.targets.std(axis=0), 1)

    def blend(self, score: Score | None, progress: Progress) -> tuple[Blend, Residuals | None]:
        """Without `score`, squared error decides. The residuals are for a regression's intervals."""
        mix, held_out = self.textbook.mix, self._plain_votes()
        spaces: list[LearnedSpace] = []
        if self._can_learn():
            spaces, learned = self._learned_votes(
                self._train(stage(progress, 0, 0.85)), stage(progress, 0.85, 1)
            )
            mix, means = self._best_temperatures(learned.means)
            share = self._plain_share(means, held_out.means, score)
            mix = mix._replace(learned=1 - share, plain=share)
            if mix.learned:
                held_out = HeldOut(mix.learned * means + mix.plain * held_out.means, learned.spreads)
        if self.rows.class_count:
            prior, least = (
                self.textbook.prior[self.rows.targets[self.tested]],
                0.5 / (len(self.rows.points) + 1),
            )
            share = prior_share(held_out.means[self.truth], prior, self.weights, least)
            mix = mix._replace(learned=mix.learned * (1 - share), plain=mix.plain * (1 - share), prior=share)
        blend = Blend(self.rows, self.textbook.plain, spaces if mix.learned else [], mix, self.hardware)
        if self.rows.class_count:
            return blend, None
        return blend, self._averaged(
            blend, residuals_of(self.truth, *held_out, self.weights), held_out.spreads
        )

    def _averaged(self, blend: Blend, residuals: Residuals, around: np.ndarray) -> Residuals:
        """Takes from one space's residuals the part that averaging several removes: their variance."""
        if not blend.spaces:
            return residuals
        some, workers = slice(None, None, 1 + len(self.tested) // _AVERAGED_ROWS), self.hardware.threads
        own, scales = self.tested[some], around[some] + residuals.floors
        means = [
            blend.vote_in(learned).means(learned.space.coordinates(self.rows.points[own], workers), own)
            for learned in blend.spaces
        ]
        removed = (np.array(means) / scales).var(axis=0).mean(axis=0) * blend.mix.learned**2
        errors = np.square(residuals.ratios[some]).mean(axis=0)
        share = np.divide(removed, errors, out=np.zeros_like(errors), where=errors > 0)
        return residuals._replace(ratios=residuals.ratios * np.sqrt(1 - share.clip(max=_MOST_AVERAGED_AWAY)))

    def plain_residuals(self) -> Residuals:
        return residuals_of(self.truth, *self._plain_votes(), self.weights)

    def _can_learn(self) -> bool:
        """Tiny tables are left to plain KNN, and so are labels that never vary."""
        enough = (
            self.fewest_voters >= _FEWEST_TRAINING_ROWS and len(np.unique(self.tested)) >= _FEWEST_TEST_ROWS
        )
        return enough and bool(np.ptp(self.rows.targets, axis=0).any())

    def _in_fold(self, fold: Holdout, numbers: np.ndarray) -> Rows:
        if not fold.recoding:
            return self.rows.take(numbers)
        taken = Fold(*fold).take(self.given, numbers)
        return taken._replace(points=self.scale(taken.points))

    def _train(self, progress: Progress) -> list[Space]:
        targets = self.rows.targets
        if not self.rows.class_count:
            targets = (targets - targets.mean(axis=0)) / self.units

        def examples(fold: Holdout, numbers: np.ndarray) -> RelatedRows:
            points = self._in_fold(fold, numbers).points
            return RelatedRows(points, targets[numbers], self.rows.weights[numbers], self.blocks[numbers])

        learners = [
            Learner(examples(fold, fold.train[: self.plan.rows]), examples(fold, fold.test), recipe, rng)
            for fold, recipe, rng in zip(
                self.folds, self.plan.recipes, self.rng.spawn(len(self.folds)), strict=True
            )
        ]
        return train_together(learners, self.plan.steps, self.hardware.threads, progress)

    # ---- Votes on the held-out rows

    def _voters(
        self, fold: Holdout, whole: VoteIndex, new_index: Callable[[Rows], VoteIndex]
    ) -> tuple[VoteIndex, Rows, np.ndarray | None]:
        """The rows that may vote on a fold's test rows, and which of them each test row is."""
        if self.independent and not fold.recoding:
            return whole, self.rows, fold.test
        rows = self._in_fold(fold, np.arange(len(self.rows.points)) if self.independent else fold.train)
        return new_index(rows), rows, fold.test if self.independent else None

    def _plain_votes(self) -> HeldOut:
        vote, means, around = self.textbook.plain, [], []
        for fold in self.folds:
            index, rows, own = self._voters(
                fold, vote.vote_index, partial(VoteIndex, metric=self.metric, hardware=self.hardware)
            )
            queries, k = self._in_fold(fold, fold.test).points, min(vote.k, len(rows.points))
            means.append(vote._replace(vote_index=index, k=k).means(queries, own))
            around.append(np.empty(0) if rows.class_count else spreads(index, rows, queries, own))
        return HeldOut(np.concatenate(means), np.concatenate(around))

    def _learned_votes(self, trained: list[Space], progress: Progress) -> tuple[list[LearnedSpace], HeldOut]:
        """The means are indexed first by temperature and k."""
        spaces, means, around = [], [], []
        for fold, space in zip(self.folds, trained, strict=True):
            new_index = partial(space_index, space, hardware=self.hardware)
            spaces.append(
                LearnedSpace(
                    space, np.bincount(fold.train, minlength=len(self.rows.points)) == 0, new_index(self.rows)
                )
            )
            index, rows, own = self._voters(fold, spaces[-1].vote_index, new_index)
            queries = space.coordinates(self._in_fold(fold, fold.test).points, self.hardware.threads)
            votes = index.vote(
                queries,
                own,
                _KS.clip(max=self.fewest_voters),
                softmax_weights(_INVERSE_TEMPERATURES),
                with_shares=True,
            )
            means.append(votes.shares if rows.class_count else votes.predictions)
            in_fold = not rows.class_count and not self.independent
            around.append(spreads(index, rows, queries, own) if in_fold else np.empty(0))
            progress(len(spaces) / len(trained))
        if self.independent and not self.rows.class_count:
            around = [self._mean_spreads(spaces)]
        return spaces, HeldOut(np.concatenate(means, axis=2), np.concatenate(around))

    def _mean_spreads(self, spaces: list[LearnedSpace]) -> np.ndarray:
        """Over all spaces, as for new rows. One space's are noisier, which would widen the intervals."""
        points, workers = self.rows.points[self.tested], self.hardware.threads
        found = [
            spreads(learned.vote_index, self.rows, learned.space.coordinates(points, workers), self.tested)
            for learned in spaces
        ]
        return np.mean(found, axis=0)

    # ---- Choices

    def _best_shares(self, means: np.ndarray) -> tuple[np.ndarray, float]:
        return best_shares((means - self.truth) / self.units, self.weights)

    def _best_temperatures(self, means: np.ndarray) -> tuple[Mix, np.ndarray]:
        """The k and the temperatures for the learned spaces alone, and the means that they give."""
        (few, few_error), (many, many_error) = (self._best_shares(means[:, at]) for at in range(len(_KS)))
        at, shares = (1, many) if few_error > _WORTH_MORE_VOTERS * many_error else (0, few)
        mix = Mix(
            1.0,
            0.0,
            0.0,
            int(min(_KS[at], self.fewest_voters)),
            _INVERSE_TEMPERATURES[shares > 0],
            shares[shares > 0],
        )
        return mix, np.einsum("h,hqo->qo", shares, means[:, at])

    def _plain_share(self, learned: np.ndarray, plain: np.ndarray, score: Score | None) -> float:
        shares = self._best_shares(np.array([learned, plain]))[0] * [1, _PLAIN_DISCOUNT]
        share = float(shares[1] / shares.sum())
        share = share if share >= _LEAST_PLAIN_SHARE else 0.0
        if score is None:
            return share
        choices = share, *_PLAIN_SHARES
        scores = np.array([score(self.tested, (1 - each) * learned + each * plain) for each in choices])
        return choices[np.where(np.isnan(scores), -np.inf, scores).argmax()]
