"""LocalOutlierFactor against the paper's formula, by brute force."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import nearwood.sklearn as ours
from nearwood._jobs import outliers


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_factors_of_stored_and_new_rows(rng, tmp_path, monkeypatch, metric, dtype):
    monkeypatch.setattr(outliers, "_CELLS_PER_CALL", 100)
    rows = rng.standard_normal((230, 3)).astype(dtype)
    distances = cdist(rows, rows[:200], metric)
    np.fill_diagonal(distances, np.inf)
    near, gaps = distances.argsort()[:, :7], np.sort(distances)[:, :7]
    densities = 1 / np.maximum(gaps, gaps[near, -1]).mean(axis=1)
    expected = densities[near].mean(axis=1) / densities

    joblib.dump(ours.LocalOutlierFactor(7, metric=metric, novelty=True).fit(rows[:200]), tmp_path / "model")
    model = joblib.load(tmp_path / "model", mmap_mode="r")
    scores = np.append(model.negative_outlier_factor_, model.score_samples(rows[200:]))
    assert_allclose(scores, -expected.astype(dtype), rtol=1e-6, strict=True)


def test_a_frame_of_float32_gets_scores_of_that_type(rng):
    rows = rng.standard_normal((50, 3), np.float32)
    expected = ours.LocalOutlierFactor(novelty=True).fit(rows).score_samples(rows)
    frame = pd.DataFrame(rows, columns=["a", "b", "c"])
    assert_allclose(
        ours.LocalOutlierFactor(novelty=True).fit(frame).score_samples(frame), expected, strict=True
    )
