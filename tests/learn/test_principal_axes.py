"""The learned spaces need no limit on BLAS's threads."""

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

from nearwood._learn.space.principal_axes import principal_axes
from nearwood.sklearn import KNeighborsRegressorCV


@pytest.mark.parametrize(
    ("columns", "rank", "scale"), [(2, 2, 1), (17, 17, 1e-60), (100, 100, 1e60), (40, 3, 1), (16, 0, 1)]
)
def test_they_are_lapacks(rng, columns, rank, scale):
    points = (5 + rng.normal(size=(700, rank)) @ rng.normal(size=(rank, columns))) * scale
    covariance = np.cov(points, rowvar=False)
    variances, axes = principal_axes(points)
    tolerance = 1e-12 * covariance.trace()
    assert_allclose(variances, np.linalg.eigvalsh(covariance), rtol=0, atol=tolerance)
    assert_allclose(axes.T @ axes, np.eye(columns), atol=1e-12)
    assert_allclose(axes.T @ covariance @ axes, np.diag(variances), rtol=0, atol=tolerance)


def test_they_do_not_depend_on_the_number_of_threads(rng):
    points = rng.normal(size=(3000, 100))
    with threadpoolctl.threadpool_limits(1):
        alone = np.vstack(principal_axes(points))
    with threadpoolctl.threadpool_limits(4):
        assert np.array_equal(np.vstack(principal_axes(points)), alone)


def test_a_fit_sets_no_thread_limit(rng, monkeypatch):
    """Limits belong to the whole process, so fits that overlap in threads could not restore them."""
    for library in threadpoolctl.ThreadpoolController().lib_controllers:
        monkeypatch.setattr(type(library), "set_num_threads", lambda *_: pytest.fail("a limit was set"))
    points = rng.random((200, 4))
    assert KNeighborsRegressorCV().fit(points, points[:, 0]).score(points, points[:, 0]) > 0.9
