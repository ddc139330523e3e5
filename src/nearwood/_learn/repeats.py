"""The vote of the training rows that a new row repeats.

Copies are merged for learning, so that the model suits new rows. But where the training rows repeat each
other, new rows may repeat them too, and then the original is the best guide.
"""

import numpy as np

from .._core.archive import PlainState
from .._indexes.hardware import Hardware
from .copies import Copies
from .features import NUMBER
from .preparation import Preparation
from .scaling import fit_scaling
from .targets import Rows
from .votes.index import VoteIndex
from .votes.vote import CastVote, Vote

_FEWEST_COPIES = 0.01  # of the rows
_ROUNDING = 1e-5  # standard deviations; a copy may have been through float32 or a file
_MUST_BE_EQUAL = 1000.0  # the factor for a category's features
_MOST_HARM, _LEAST_SHARE, _SAMPLE_ROWS = 0.01, 0.25, 2000


class RepeatVote:
    """`points` are the voters' features as a new row would get them, times `factors`."""

    def __init__(
        self,
        points: np.ndarray,
        factors: np.ndarray,
        radius: float,
        share: float,
        rows: Rows,
        hardware: Hardware,
    ) -> None:
        self.points, self.factors, self.radius, self.share = points, factors, radius, share
        self.vote = Vote(
            VoteIndex(rows._replace(points=points), "euclidean", hardware), 1, ["uniform"], np.ones(1)
        )
        self._tree = self.vote.vote_index.index.tree

    @classmethod
    def fit(
        cls, copies: Copies, preparation: Preparation, points: np.ndarray, rows: Rows, hardware: Hardware
    ) -> "RepeatVote | None":
        """`points` are scaled, as queries are."""
        if copies.share < _FEWEST_COPIES:
            return None
        factors = fit_scaling(points, "zscore", np.zeros(points.shape[1], np.bool_)).factors
        factors *= (
            np.where(preparation.kinds == NUMBER, 1, _MUST_BE_EQUAL) * copies.compared[preparation.sources]
        )
        vote = cls(points * factors, factors, max(copies.radius, _ROUNDING), 1.0, rows, hardware)
        # A row that matches by chance has its squared error raised by the square of the share.
        sample = vote.points[:: 1 + len(points) // _SAMPLE_ROWS]
        index, near = vote.vote.vote_index, vote._tree.nearest(sample, 2, max_distance=vote.radius)
        by_chance = np.mean(near.found[:, 1] | (index.unique.sizes[near.ids[:, 0]] > 1)) + 1 / len(points)
        vote.share = min(copies.share / (copies.share + by_chance), (_MOST_HARM / by_chance) ** 0.5)
        return vote if vote.share >= _LEAST_SHARE else None

    def cast(self, queries: np.ndarray) -> CastVote | None:
        """On the queries that repeat a row, if there are any."""
        placed = (queries * self.factors).clip(-1e100, 1e100)
        asked = np.flatnonzero(self._tree.nearest(placed, 1, max_distance=self.radius).found)
        shares = np.full(len(asked), self.share)
        return CastVote(self.vote, asked, shares, placed[asked], None) if len(asked) else None

    def state(self) -> PlainState:
        return {name: getattr(self, name) for name in ("points", "factors", "radius", "share")}

    @classmethod
    def from_state(cls, state: PlainState, rows: Rows, hardware: Hardware) -> "RepeatVote":
        points = np.reshape(state["points"], rows.points.shape)
        factors = np.reshape(state["factors"], rows.points.shape[1])
        radius, share = float(state["radius"]), float(np.clip(state["share"], 0, 1))
        return cls(np.array(points, np.float64), factors, radius, share, rows, hardware)
