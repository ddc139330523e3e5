"""LocalOutlierFactor against the paper's formula, by brute force."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import nearwood.sklearn as ours
from nearwood.sklearn import _outliers


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_factors_of_stored_and_new_rows(rng, tmp_path, monkeypatch, metric, dtype):
    monkeypatch.setattr(_outliers, "_CELLS_PER_CALL", 100)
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


@pytest.mark.parametrize("others", [0, 15, 300])
@pytest.mark.parametrize("kind", ["euclidean", "cosine", "braycurtis", "sparse"])
def test_outliers_rank_above_the_neighbours_of_a_pile(rng, others, kind):
    far = [[60, 1], [1, 70], [90, 3]]
    rows = np.vstack([far, np.full((30, 2), 10.0), rng.normal(10, 1, (others, 2))])
    model = ours.LocalOutlierFactor(metric="manhattan" if kind == "sparse" else kind)
    factors = -model.fit(csr_array(rows) if kind == "sparse" else rows).negative_outlier_factor_
    assert factors[3:].max() < factors[:3].min() and factors.max() < 1e5
    assert_allclose(factors[3:33], 1)


def test_only_a_pile_takes_the_distance_to_its_kth_distinct_neighbour(rng):
    distinct = rng.standard_normal((100, 2))
    rows = np.vstack([distinct, distinct[[0] * 7 + [1] * 6]])
    distances = cdist(rows, rows) + np.diag(np.full(len(rows), np.inf))
    near, gaps = distances.argsort(kind="stable")[:, :7], np.sort(distances)[:, :7]
    radii = np.where(gaps[:, -1] > 0, gaps[:, -1], np.sort(distances[0, :100])[6])
    densities = 1 / np.maximum(gaps, radii[near]).mean(axis=1)
    scores = ours.LocalOutlierFactor(7).fit(rows).negative_outlier_factor_
    assert_allclose(scores, -densities[near].mean(axis=1) / densities)
