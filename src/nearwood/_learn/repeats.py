"""The vote of the training rows that a new row repeats.

Copies are merged for learning, so that the model suits new rows. But where the training rows repeat each
other, new rows may repeat them too, and then the original is the best guide.
"""

from dataclasses import dataclass, replace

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


@dataclass
class RepeatVote:
    points: np.ndarray  #: the voters' features as a new row would get them, times `factors`
    factors: np.ndarray
    radius: float
    share: float
    index: VoteIndex

    @classmethod
    def fit(
        cls, copies: Copies, preparation: Preparation, points: np.ndarray, rows: Rows, hardware: Hardware
    ) -> "RepeatVote | None":
        """`points` are scaled, as queries are."""
        if copies.share < _FEWEST_COPIES:
            return None
        factors = fit_scaling(points, "zscore").factors
        factors[preparation.kinds != NUMBER] *= _MUST_BE_EQUAL
        factors[~copies.compared[preparation.sources]] = 0
        points, radius = points * factors, max(copies.radius, _ROUNDING)
        index = VoteIndex(rows._replace(points=points), "euclidean", hardware)
        # A row that matches by chance has its squared error raised by the square of the share.
        sample = points[:: 1 + len(points) // _SAMPLE_ROWS]
        near = index.indexes[0].tree.nearest(sample, 2, max_distance=radius)
        by_chance = np.mean(near.found[:, 1] | (index.unique.sizes[near.ids[:, 0]] > 1))
        harmless = (_MOST_HARM / max(by_chance, _MOST_HARM)) ** 0.5
        share = min(copies.share / (copies.share + by_chance + 1 / len(points)), harmless)
        return cls(points, factors, radius, share, index) if share >= _LEAST_SHARE else None

    def extended(self, points: np.ndarray, rows: Rows, hardware: Hardware) -> "RepeatVote":
        index = self.index.extended(placed := points * self.factors, rows, hardware)
        return replace(self, points=np.vstack([self.points, placed]), index=index)

    def cast(self, queries: np.ndarray) -> CastVote | None:
        """On the queries that repeat a row, if there are any."""
        placed = (queries * self.factors).clip(-1e100, 1e100)
        found = [each.tree.nearest(placed, 1, max_distance=self.radius).found for each in self.index.indexes]
        asked = np.flatnonzero(np.any(found, axis=0))
        vote, shares = Vote(self.index, 1, ["uniform"], np.ones(1)), np.full(len(asked), self.share)
        return CastVote(vote, asked, shares, placed[asked], None) if len(asked) else None

    def state(self) -> PlainState:
        return {name: getattr(self, name) for name in ("points", "factors", "radius", "share")}

    @classmethod
    def from_state(cls, state: PlainState, rows: Rows, hardware: Hardware) -> "RepeatVote":
        points = np.array(state["points"], np.float64).reshape(rows.points.shape)
        factors = np.reshape(state["factors"], rows.points.shape[1])
        radius, share = float(state["radius"]), float(np.clip(state["share"], 0, 1))
        index = VoteIndex(rows._replace(points=points), "euclidean", hardware)
        return cls(points, factors, radius, share, index)
