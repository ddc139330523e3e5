"""Intervals for rows that are later than all training rows.

Voters cannot know what has changed since. So these come from a blend that learnt, and was calibrated, only
forward in time, and they grow with the time ahead as its errors did.
"""

from typing import NamedTuple

import numpy as np

from .._tables.wording import TooFew
from .blend import Blend
from .blending import Blender
from .folds import Fold, RowGroups, default_splits
from .intervals import Calibration, outline_of

_FEWEST_ROWS = 30
_NEAREST_HORIZON = 0.1  # of the longest that was tested


class LaterRows(NamedTuple):
    blend: Blend
    calibration: Calibration
    longest: float  #: the time ahead, up to which it was tested
    growth: np.ndarray  #: for each output, the power of the time ahead by which errors grow

    @classmethod
    def fit(cls, blend: Blend, times: np.ndarray, seed: int) -> "LaterRows | None":
        """None where there are too few rows or times to tell."""
        row_groups = RowGroups(times=times)
        try:
            folds = [Fold(*split) for split in default_splits(row_groups, seed) or ()]
        except TooFew:
            return None
        if len(times) < _FEWEST_ROWS:
            return None
        blender = Blender(Blend(blend.rows, blend.plain, blend.hardware), folds, row_groups, seed)
        forward, calibration = blender.blend(learns_spaces=bool(blend.spaces))
        assert calibration is not None
        ahead = np.concatenate([times[fold.test] - times[fold.train].max() for fold in blender.folds])
        horizons = _NEAREST_HORIZON + ahead[:, None] / ahead.max()
        growth = _growth(np.abs(calibration.scores) + 1e-9, horizons)
        # A drift may turn, so the errors on either side count for both.
        calibration = calibration._replace(scores=calibration.scores / horizons**growth, is_signed=False)
        return cls(forward, calibration, float(ahead.max()), growth)

    def quantiles(self, queries: np.ndarray, ahead: np.ndarray, levels: np.ndarray) -> np.ndarray:
        stretches = (_NEAREST_HORIZON + ahead[:, None] / self.longest) ** self.growth
        scores = self.calibration.scores_at(levels) * stretches[..., None]
        return self.calibration.values(outline_of(self.blend, queries, None), scores)


def _growth(errors: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """The slope of a log-log line from the nearer half of the rows to the farther."""
    if not (is_far := horizons[:, 0] > np.median(horizons)).any():
        return np.zeros(1)
    rises = (np.log(each[is_far].mean(axis=0) / each[~is_far].mean(axis=0)) for each in (errors, horizons))
    return np.divide(*rises).clip(0, 1)
