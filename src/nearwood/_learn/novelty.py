"""How unlike the training rows a row is: its distance to the nearest few, beside that of rows held out.

Learned spaces draw wild values in, and plain KNN may mute a column. So here all features count alike.
"""

import numpy as np

from .features import TermEncoding
from .predictor import Predictor, Queries
from .scaling import fit_scaling
from .votes.counting import TIE
from .votes.index import VoteIndex

_NEIGHBOURS, _HELD_OUT_ROWS, _FARTHEST = 5, 2000, 1e9


class Novelty:
    def __init__(self, predictor: Predictor) -> None:
        rows, hardware, preparation = predictor.blend.rows, predictor.blend.hardware, predictor.preparation
        self._scale = fit_scaling(rows.points, "zscore")
        spans, is_flag = np.ptp(rows.points, axis=0), preparation.unscaled
        np.divide(1, spans, self._scale.factors, where=is_flag & (spans > 0))  # rare flags are not stretched
        for encoding, span in zip(preparation.encodings, preparation.spans, strict=True):
            if isinstance(encoding, TermEncoding):  # topics fit the training texts, so new ones seem central
                self._scale.factors[span][: encoding.topics] = 0
        rows = rows._replace(points=self._scale(rows.points))
        self._index = VoteIndex(rows, "euclidean", hardware)
        train, test = predictor.holdout or (None, np.arange(len(rows.points)))
        unrelated = self._index if train is None else VoteIndex(rows.take(train), "euclidean", hardware)
        self._ks = 1 + np.arange(np.clip(len(unrelated.unique.of_row) - 1, 1, _NEIGHBOURS))
        test = np.random.default_rng(0).permutation(test)[:_HELD_OUT_ROWS]
        self._usual = np.sort(self._distances(unrelated, rows.points[test], test if train is None else None))

    def _distances(self, index: VoteIndex, points: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
        found = np.empty(len(points))
        for near in index.neighbourhoods(points, own_rows, self._ks):
            found[near.queries] = np.take_along_axis(near.distances, near.ends - 1, axis=1).mean(axis=1)
        return found

    def of(self, queries: Queries) -> np.ndarray:
        points = self._scale(queries.points).clip(-_FARTHEST, _FARTHEST)
        distances = self._distances(self._index, points, queries.own_rows)
        return self._usual.searchsorted(distances * (1 - TIE)) / len(self._usual)
