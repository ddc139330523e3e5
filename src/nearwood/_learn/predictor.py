"""From typed columns to predictions: the features, their scaling, and the blend of votes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.archive import PlainState
from .._core.limits import result_arrays
from .._indexes.hardware import Hardware
from .._search.protocol import NOT_STORED
from .blend import Blend
from .checks import as_positive, record_from
from .features import encoding_state, restore_encoding
from .intervals import Residuals, blend_spreads, left_out_residuals
from .options import as_weighting
from .preparation import Preparation
from .scaling import Scaling
from .targets import Amounts, Classes, Rows
from .voters import Voters, list_voters


class Queries(NamedTuple):
    points: np.ndarray  #: scaled features
    own_rows: np.ndarray | None = None  #: the voter that each must not see, or NOT_STORED


class Numbering(NamedTuple):
    """Where the voters are among the rows of the training table."""

    voter_rows: np.ndarray  #: ascending
    other_points: np.ndarray  #: the scaled features of the rows that do not vote

    @property
    def row_count(self) -> int:
        return len(self.voter_rows) + len(self.other_points)


@dataclass
class Predictor:
    preparation: Preparation
    scale: Scaling
    settings: PlainState  #: of plain KNN
    blend: Blend
    coding: Classes | Amounts
    numbering: Numbering
    residuals: Residuals | None  #: None until they are needed, where no fit is needed to find them

    # ---- Queries

    def queries(self, features: np.ndarray | None, k: int | None = None) -> Queries:
        """None stands for the training rows, each left out in turn."""
        voter_rows, other_points = self.numbering
        k, voters = k or self.blend.plain.k, len(voter_rows) - (features is None)
        if k > voters:
            raise ValueError(f"n_neighbors is {k}, but only {voters} rows can vote")
        if features is not None:
            return Queries(self.scale(features))
        own_rows = np.full(self.numbering.row_count, NOT_STORED)
        own_rows[voter_rows] = np.arange(len(voter_rows))
        points = self.blend.rows.points[own_rows]
        points[own_rows == NOT_STORED] = other_points
        return Queries(points, own_rows)

    # ---- Answers

    def predict(self, queries: Queries) -> np.ndarray:
        return self.coding.restored(self.blend.predictions(*queries))

    def probabilities(self, queries: Queries) -> np.ndarray:
        assert isinstance(self.coding, Classes)
        return self.coding.probabilities(*self.blend.class_shares(*queries))

    def intervals(self, queries: Queries, coverage: float) -> np.ndarray:
        self.residuals = self.residuals or left_out_residuals(self.blend)
        widths = self.residuals.half_widths(blend_spreads(self.blend, *queries), coverage)
        means = self.blend.means(*queries)
        return np.stack([self.coding.restored(means - widths), self.coding.restored(means + widths)], axis=-1)

    def voters(self, queries: Queries) -> list[Voters]:
        found = list_voters(self.blend, self.settings["metric"], *queries)
        return [voters._replace(rows=self.numbering.voter_rows[voters.rows]) for voters in found]

    def neighbours(self, queries: Queries, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and the training rows of exactly k, under plain KNN."""
        index, count = self.blend.plain.vote_index, len(queries.points)
        flat = result_arrays(count * k, (np.float64, np.int64), "the neighbours", "lower n_neighbors")
        distances, neighbours = (part.reshape(-1, k) for part in flat)
        for near in index.neighbourhoods(*queries, np.array([k])):
            query, place, rows = index.voters(near, most=k + 1)
            first = query.searchsorted(np.arange(len(near.queries)))[:, None] + np.arange(k)
            distances[near.queries] = near.distances[query[first], place[first]]
            neighbours[near.queries] = self.numbering.voter_rows[rows[first]]
        return distances, neighbours

    def targets_of(self, rows: np.ndarray) -> np.ndarray:
        """Of training rows that vote."""
        return self.coding.restored(self.blend.rows.targets[self.numbering.voter_rows.searchsorted(rows)])

    # ---- Files and pickles

    def state(self) -> PlainState:
        parts = self.blend.rows, self.scale, self.coding, self.numbering
        return {name: value for part in parts for name, value in part._asdict().items()} | {
            "encodings": list(map(encoding_state, self.preparation.encodings)),
            "settings": self.settings,
            "blend": self.blend.state(),
            "residuals": self.residuals and self.residuals._asdict(),
        }

    @classmethod
    def from_state(cls, state: PlainState, hardware: Hardware) -> "Predictor":
        # These are copied, since kernels are compiled for arrays that are not read-only memory maps.
        points, targets, weights = (np.array(state[name]) for name in ("points", "targets", "weights"))
        rows, settings = Rows(points, targets, weights, state["class_count"]), dict(state["settings"])
        scale, numbering = record_from(Scaling, state), record_from(Numbering, state)
        coding = record_from(Classes, state) if rows.class_count else record_from(Amounts, state)
        preparation = Preparation(list(map(restore_encoding, state["encodings"])))
        _check_parts(rows, len(preparation.kinds), scale, coding, numbering, settings)
        blend = Blend.of_plain(rows, settings, hardware)
        if state["blend"] is not None:
            blend = Blend.from_state(state["blend"], rows, blend.plain, hardware)
        residuals = state["residuals"] and Residuals.from_state(state["residuals"], rows)
        return cls(preparation, scale, settings, blend, coding, numbering, residuals)


def _check_parts(
    rows: Rows,
    width: int,
    scale: Scaling,
    coding: Classes | Amounts,
    numbering: Numbering,
    settings: PlainState,
) -> None:
    """A file's checksum does not show that its parts agree, and the kernels check no bounds."""
    (points, targets, weights, classes), voter_rows = rows, numbering.voter_rows
    count = len(voter_rows)
    if isinstance(coding, Classes):
        targets_agree = (
            (targets.shape, targets.dtype) == ((count,), np.int64)
            and 0 <= targets.min() <= targets.max() < classes == len(coding.names)
            and coding.places.dtype.kind == "i"
            and np.array_equal(np.sort(coding.places), np.arange(classes))
        )
    else:
        targets_agree = (targets.shape, targets.dtype) == ((count, len(coding.divisors)), np.float64)
    agree = (
        targets_agree
        and (points.shape, weights.shape) == ((count, width), (count,))
        and points.dtype == weights.dtype == np.float64
        and (weights > 0).all()
        and scale.offsets.shape == scale.factors.shape == numbering.other_points.shape[1:] == (width,)
        and (voter_rows.shape, voter_rows.dtype.kind) == ((count,), "i")
        and (np.diff(voter_rows, prepend=-1, append=numbering.row_count) > 0).all()
        and as_positive(settings["n_neighbors"], "n_neighbors") <= count
    )
    if not agree:
        raise ValueError("its parts do not agree")
    as_weighting(settings["weights"], "weights")
