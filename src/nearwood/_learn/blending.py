"""Learns the spaces, and chooses how much they, plain KNN and the prior count, on rows held out."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .blend import Blend, LearnedSpace, Mix
from .folds import Fold, Recoding, RowGroups, holdouts
from .intervals import Calibration, Outline, outline_of
from .progress import Progress, stage, unreported
from .space.recipes import plan_for
from .space.training import Learner, RelatedRows, train_together
from .votes.vote import softmax_weights

#: Scores the predictions for some training rows.
Score = Callable[[np.ndarray, np.ndarray], float]

_FEWEST_TRAINING_ROWS, _FEWEST_TEST_ROWS = 80, 20
_MOST_TEST_ROWS, _MOST_TEST_CELLS = 6000, 1_000_000
_KS, _INVERSE_TEMPERATURES = np.array([16, 64]), np.array([0.5, 1.0, 2.0, 4.0, 8.0])
#: Ratios of errors in one space, at which a search is worth its time. An average of spaces gains far less.
_WORTH_MORE_VOTERS, _WORTH_PLAIN_KNN = 1.025, 1.01
#: Held-out rows are predicted by one space, and new rows by an average of several, which does better.
_PLAIN_DISCOUNT = 0.7
#: For the same reason one space alone makes intervals too wide. The average of all, most of which have seen
#: the row, makes them too narrow. With this share of it, eight tables were covered as promised.
_AVERAGED = 0.3
_PLAIN_SHARES = 0.0, 0.25, 0.5, 0.75, 1.0  # for a scorer to choose from
_RIDGE = 1e-4  # of votes that do equally well, it takes some of each
_SMALLEST_SHARE = 0.02  # a vote with less is not worth its search


def _least_mix(products: np.ndarray) -> np.ndarray:
    """In proportion to the shares s that make `s @ products @ s` least."""
    scales = products.diagonal() ** -0.5  # errors may differ by many orders of magnitude
    root = np.linalg.cholesky(products * scales * scales[:, None])
    return scales * nnls(root.T, np.linalg.solve(root, scales))[0]


def best_shares(misses: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The shares that give the least squared error, and that error. `misses` is (votes, rows, outputs)."""
    flat = (misses * np.sqrt(weights / weights.sum())[:, None]).reshape(len(misses), -1)
    products = np.einsum("vr,wr->vw", flat, flat)  # BLAS would round by its number of threads
    size = products.diagonal().min() or products.diagonal().max() or 1.0
    shares = _least_mix(products / size + _RIDGE * np.diag(np.maximum(products.diagonal() / size, 1)))
    shares[shares < _SMALLEST_SHARE * shares.sum()] = 0
    shares /= shares.sum()
    return shares, float(shares @ products @ shares)


def prior_share(voted: np.ndarray, prior: np.ndarray, weights: np.ndarray, least: float) -> float:
    """The share for the prior that gives the least log loss, from what each says of each row's true class."""
    shares = np.geomspace(least, 0.9, 60)[:, None]
    likelihoods = np.einsum("sr,r->s", np.log((1 - shares) * voted + shares * prior), weights)
    return float(shares[likelihoods.argmax(), 0])


class _HeldOut(NamedTuple):
    """A fold's test rows, and the rows that may vote on them."""

    blend: Blend
    queries: np.ndarray
    own_rows: np.ndarray | None


class Blender:
    """`textbook` is tuned plain KNN. `recoding` gives the scaled features that some rows' labels make."""

    def __init__(
        self, textbook: Blend, folds: list[Fold], row_groups: RowGroups, seed: int,
        recoding: Callable[[np.ndarray], Recoding | None] = lambda _: None,
    ) -> None:  # fmt: skip
        self.textbook, self.rows, self.hardware = textbook, textbook.rows, textbook.hardware
        rows, self.rng, self.independent = self.rows, np.random.default_rng(seed), folds[0].leaves_one_out
        self.plan = plan_for(len(rows.points), rows.points.shape[1], rows.class_count)
        dealt, self.blocks = holdouts(rows, folds, row_groups, len(self.plan.recipes), self.rng)
        most = min(_MOST_TEST_ROWS, max(_MOST_TEST_CELLS // len(textbook.prior), 500)) // len(dealt)
        self.folds = [Fold(train, test[:most], recoding(train)) for train, test, *_ in dealt]
        self.fewest_voters = min(len(fold.train) for fold in self.folds)
        self.tested = np.concatenate([fold.test for fold in self.folds])
        self.weights, self.truth = rows.weights[self.tested], rows.targets[self.tested]
        if rows.class_count:
            self.truth, self.units = self.truth[:, None] == np.arange(rows.class_count), np.ones(1)
        else:  # outputs count alike, as they do in R²
            self.units = np.where(np.ptp(rows.targets, axis=0) > 0, rows.targets.std(axis=0), 1)

    def blend(
        self, learns_spaces: bool, score: Score | None = None, progress: Progress = unreported
    ) -> tuple[Blend, Calibration | None]:
        """Without `score`, squared error decides. Only a regression is calibrated."""
        blend = self.textbook
        if learns_spaces and self._can_learn():
            blend = replace(blend, spaces=self._train(stage(progress, 0, 0.85)))
        held_out = [self._held_out(blend, at) for at in range(len(self.folds))]
        means = np.concatenate([each.blend.plain.means(each.queries, each.own_rows) for each in held_out])
        if blend.spaces:
            mix, learned = self._best_temperatures(self._learned_means(held_out, stage(progress, 0.85, 1)))
            share = self._plain_share(learned, means, score)
            means = (1 - share) * learned + share * means
            mix = mix._replace(learned=1 - share, plain=share)
            blend = replace(blend, mix=mix) if share < 1 else self.textbook
        if self.rows.class_count:
            return replace(blend, mix=self._with_prior(blend.mix, means)), None
        return blend, self._calibration(blend, held_out)

    def _can_learn(self) -> bool:
        """Tiny tables are left to plain KNN, and so are labels that never vary."""
        tested = len(np.unique(self.tested))
        enough = self.fewest_voters >= _FEWEST_TRAINING_ROWS and tested >= _FEWEST_TEST_ROWS
        return enough and bool(np.ptp(self.rows.targets, axis=0).any())

    def _train(self, progress: Progress) -> list[LearnedSpace]:
        targets = self.rows.targets
        if not self.rows.class_count:
            targets = (targets - targets.mean(axis=0)) / self.units

        def examples(fold: Fold, numbers: np.ndarray) -> RelatedRows:
            points = fold.take(self.rows, numbers).points
            return RelatedRows(points, targets[numbers], self.rows.weights[numbers], self.blocks[numbers])

        seeds = self.rng.spawn(len(self.folds))
        learners = [
            Learner(examples(fold, fold.train[: self.plan.rows]), examples(fold, fold.test), recipe, rng)
            for fold, recipe, rng in zip(self.folds, self.plan.recipes, seeds, strict=True)
        ]
        spaces = train_together(learners, self.plan.steps, self.hardware.threads, progress)
        count = len(targets)
        return [
            LearnedSpace.of(space, np.bincount(fold.train, minlength=count) == 0, self.rows, self.hardware)
            for fold, space in zip(self.folds, spaces, strict=True)
        ]

    # ---- Votes on the held-out rows

    def _held_out(self, blend: Blend, at: int) -> _HeldOut:
        """In the one space that was not trained on them."""
        fold, spaces = self.folds[at], blend.spaces[at : at + 1]
        queries, own_rows = fold.take(self.rows, fold.test).points, fold.test if self.independent else None
        if self.independent and not fold.recoding:
            return _HeldOut(replace(blend, spaces=spaces), queries, own_rows)
        voters = fold.take(self.rows, np.arange(len(self.rows.points)) if self.independent else fold.train)
        return _HeldOut(blend.cast_by(voters, spaces), queries, own_rows)

    def _learned_means(self, held_out: list[_HeldOut], progress: Progress) -> np.ndarray:
        """Indexed first by temperature and k."""
        means, ks, weightings = [], _KS.clip(max=self.fewest_voters), softmax_weights(_INVERSE_TEMPERATURES)
        for blend, queries, own_rows in held_out:
            ((space, _, index),) = blend.spaces
            placed = space.coordinates(queries, self.hardware.threads)
            votes = index.vote(placed, own_rows, ks, weightings, with_shares=True)
            means.append(votes.shares if self.rows.class_count else votes.predictions)
            progress(len(means) / len(held_out))
        return np.concatenate(means, axis=2)

    def _calibration(self, blend: Blend, held_out: list[_HeldOut]) -> Calibration:
        outlines = []
        for voters, queries, own_rows in held_out:
            voters = replace(voters, spaces=voters.spaces if blend.spaces else (), mix=blend.mix)
            outlines.append(outline_of(voters, queries, own_rows))
        outline = Outline.joined(outlines)
        if self.independent and blend.spaces:
            everywhere = [each._replace(unseen=each.unseen & False) for each in blend.spaces]
            queries = self.rows.points[self.tested]
            averaged = outline_of(replace(blend, spaces=everywhere), queries, self.tested)
            parts = zip(outline, averaged, strict=True)
            outline = Outline(*(one + _AVERAGED * (mean - one) for one, mean in parts))
        return Calibration.fit(outline, self.truth, self.weights)

    # ---- Choices

    def _with_prior(self, mix: Mix, means: np.ndarray) -> Mix:
        prior, least = self.textbook.prior[self.rows.targets[self.tested]], 0.5 / (len(self.rows.points) + 1)
        share = prior_share(means[self.truth], prior, self.weights, least)
        return mix._replace(learned=mix.learned * (1 - share), plain=mix.plain * (1 - share), prior=share)

    def _best_shares(self, means: np.ndarray) -> tuple[np.ndarray, float]:
        return best_shares((means - self.truth) / self.units, self.weights)

    def _best_temperatures(self, means: np.ndarray) -> tuple[Mix, np.ndarray]:
        """The k and the temperatures for the learned spaces alone, and the means that they give."""
        (few, few_error), (many, many_error) = (self._best_shares(means[:, at]) for at in range(len(_KS)))
        at, shares = (1, many) if few_error > _WORTH_MORE_VOTERS * many_error else (0, few)
        k, used = int(min(_KS[at], self.fewest_voters)), shares > 0
        mix = Mix(1.0, 0.0, 0.0, k, _INVERSE_TEMPERATURES[used], shares[used])
        return mix, np.einsum("h,hqo->qo", shares, means[:, at])

    def _plain_share(self, learned: np.ndarray, plain: np.ndarray, score: Score | None) -> float:
        shares, error = self._best_shares(np.array([learned, plain]))
        is_worth_it = self._best_shares(learned[None])[1] >= _WORTH_PLAIN_KNN * error
        share = float(shares[1] * _PLAIN_DISCOUNT / (shares @ [1, _PLAIN_DISCOUNT])) if is_worth_it else 0.0
        if score is None:
            return share
        choices = share, *_PLAIN_SHARES
        scores = np.array([score(self.tested, (1 - each) * learned + each * plain) for each in choices])
        return choices[np.where(np.isnan(scores), -np.inf, scores).argmax()]
