"""From typed columns to predictions: the features, their scaling, and the blend of votes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.archive import PlainState, check_parts
from .._core.limits import result_arrays
from .._indexes.hardware import Hardware
from .._search.protocol import NOT_STORED
from .._tables.columns import Columns
from .._tables.wording import TooFew
from .blend import Blend
from .checks import as_positive, record_from
from .features import encoding_state, restore_encoding
from .folds import Split
from .intervals import VOTER_SHARE, Calibration, outline_of, possible_range, widened
from .later_rows import LaterRows
from .options import as_weighting
from .preparation import Preparation
from .scaling import Scaling
from .targets import Amounts, Classes, Rows
from .voters import Voters, list_voters

_LEFT_OUT_ROWS = 3000
REMOVED = NOT_STORED - 1  #: the voter of a row that is gone


class Queries(NamedTuple):
    points: np.ndarray  #: scaled features
    own_rows: np.ndarray | None = None  #: the voter that each must not see, or NOT_STORED


class Numbering(NamedTuple):
    """Where the voters are among the rows of the training table."""

    voter_rows: np.ndarray  #: the row of each voter
    voter_of_row: np.ndarray  #: a copy has its original's. A row of weight 0 has NOT_STORED.
    other_points: np.ndarray  #: the scaled features of the rows of weight 0

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.voter_of_row != REMOVED)


@dataclass
class Predictor:
    preparation: Preparation
    scale: Scaling
    settings: PlainState  #: of plain KNN
    blend: Blend
    coding: Classes | Amounts
    numbering: Numbering
    calibration: Calibration | None  #: None for classes, and where it can wait until it is needed
    holdout: Split | None  #: where rows are related, some voters and others that are related to none of them
    time_feature: int | None
    weight_units: np.ndarray  #: for rows that are added
    voter_share: float = VOTER_SHARE  #: of the outlines of intervals; 0 in the models of nearwood 0.2

    # ---- Queries

    def queries(self, rows: Columns | None, k: int | None = None) -> Queries:
        """None stands for the training rows, each left out in turn."""
        voter_rows, own_rows, other_points = self.numbering
        k, voters = k or self.blend.plain.k, len(voter_rows) - (rows is None)
        if k > voters:
            raise ValueError(f"n_neighbors is {k}, but only {voters} rows can vote")
        if rows is not None:
            return Queries(self.scale(self.preparation.encode(rows)))
        points = self.blend.rows.points[own_rows := own_rows[self.numbering.rows]]
        points[own_rows == NOT_STORED] = other_points
        return Queries(points, own_rows)

    # ---- Answers

    def predict(self, queries: Queries) -> np.ndarray:
        return self.coding.restored(self.blend.predictions(*queries))

    def probabilities(self, queries: Queries) -> np.ndarray:
        assert isinstance(self.coding, Classes)
        return self.coding.probabilities(*self.blend.class_shares(*queries))

    def quantiles(
        self, queries: Queries, levels: np.ndarray, is_far: np.ndarray, keeps_sign: bool
    ) -> np.ndarray:
        """With a last axis of levels. `is_far` marks the queries with a value far outside training's."""
        blend, targets, (points, own_rows) = self.blend, self.blend.rows.targets, queries
        calibration = self.calibration or self._left_out_calibration
        found = calibration.values(outline_of(blend, *queries), calibration.scores_at(levels))
        if self.voter_share:  # older models keep the intervals that they gave
            if own_rows is None and self.time_feature is not None:
                ahead = points[:, self.time_feature] - blend.rows.points[:, self.time_feature].max()
                if (is_later := ahead > 0).any() and self._later_rows:
                    found[is_later] = self._later_rows.quantiles(points[is_later], ahead[is_later], levels)
            found[is_far] = widened(found[is_far], levels, targets)
            found = found.clip(*possible_range(targets, keeps_sign))
        if own_rows is None and blend.repeats and (cast := blend.repeats.cast(points)):
            repeated = cast.vote.means(cast.queries, None)[..., None]
            found[cast.asked] = blend.repeats.share * repeated + (1 - blend.repeats.share) * found[cast.asked]
        return np.stack([self.coding.restored(level) for level in np.moveaxis(found, -1, 0)], axis=-1)

    @cached_property
    def _left_out_calibration(self) -> Calibration:
        """Textbook KNN on independent rows needs nothing from the fit: any row can be left out."""
        rows = self.blend.rows
        if self.blend.plain.k >= len(rows.points):
            raise TooFew("intervals need more training rows than n_neighbors; add rows, or lower it")
        own = np.random.default_rng(0).permutation(len(rows.points))[:_LEFT_OUT_ROWS]
        outline = outline_of(self.blend, rows.points[own], own)
        return Calibration.fit(outline, rows.targets[own], rows.weights[own], self.voter_share)

    @cached_property
    def _later_rows(self) -> LaterRows | None:
        return LaterRows.fit(self.blend, self.blend.rows.points[:, self.time_feature], seed=0)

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
        return self.coding.restored(self.blend.rows.targets[self.numbering.voter_of_row[rows]])

    # ---- Files and pickles

    def state(self) -> PlainState:
        parts = self.blend.rows, self.scale, self.coding, self.numbering
        return {name: value for part in parts for name, value in part._asdict().items()} | {
            "encodings": list(map(encoding_state, self.preparation.encodings)),
            "settings": self.settings,
            "blend": self.blend.state(),
            "calibration": self.calibration and self.calibration._asdict(),
            "voter_share": self.voter_share,
            "holdout": self.holdout,
            "time_feature": self.time_feature,
            "weight_units": self.weight_units,
        }

    @classmethod
    def from_state(cls, state: PlainState, hardware: Hardware) -> "Predictor":
        # These are copied, since kernels are compiled for arrays that are not read-only memory maps.
        points, targets, weights = (np.array(state[name]) for name in ("points", "targets", "weights"))
        rows, settings = Rows(points, targets, weights, state["class_count"]), dict(state["settings"])
        scale, numbering = record_from(Scaling, state), record_from(Numbering, state)
        coding = record_from(Classes, state) if rows.class_count else record_from(Amounts, state)
        preparation = Preparation(list(map(restore_encoding, state["encodings"])))
        _check_state(rows, len(preparation.kinds), scale, coding, numbering, settings["n_neighbors"])
        as_weighting(settings["weights"], "weights")
        blend = Blend.of_plain(rows, settings, hardware)
        if state["blend"] is not None:
            blend = Blend.from_state(state["blend"], rows, blend.plain, hardware)
        calibration = state["calibration"] and Calibration.from_state(state["calibration"], rows)
        holdout = state["holdout"] and tuple(np.arange(len(points))[part] for part in state["holdout"])
        time_feature = state["time_feature"] and range(points.shape[1])[state["time_feature"]]
        parts = preparation, scale, settings, blend, coding, numbering
        units = np.asarray(state.get("weight_units", rows.weight_units()), np.float64)
        return cls(*parts, calibration, holdout, time_feature, units, float(state["voter_share"]))


def _check_state(
    rows: Rows, width: int, scale: Scaling, coding: Classes | Amounts, numbering: Numbering, k: object
) -> None:
    (points, targets, weights, classes), (voter_rows, voter_of_row, other_points) = rows, numbering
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
    check_parts(
        targets_agree
        and (points.shape, weights.shape) == ((count, width), (count,))
        and points.dtype == weights.dtype == np.float64
        and (weights > 0).all()
        and scale.offsets.shape == scale.factors.shape == other_points.shape[1:] == (width,)
        and (voter_rows.shape, voter_rows.dtype.kind) == ((count,), "i")
        and voter_of_row.dtype == np.int64
        and np.array_equal(voter_of_row[voter_rows], np.arange(count))
        and REMOVED <= voter_of_row.min() <= voter_of_row.max() < count
        and len(other_points) == np.count_nonzero(voter_of_row == NOT_STORED)
        and as_positive(k, "n_neighbors") <= count
    )
