"""The oracle against worked examples and SciPy, and `Checked` against wrong answers."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree as SciPyTree
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from tests.helpers.checked import Checked
from tests.helpers.generators import GENERATORS, places
from tests.helpers.oracle import EARTH_RADIUS_KM, MISSING, Oracle


@pytest.mark.parametrize(
    ("metric", "name", "options"),
    [
        ("euclidean", "euclidean", {}),
        ("manhattan", "cityblock", {}),
        ("chebyshev", "chebyshev", {}),
        ("cosine", "cosine", {}),
        ("minkowski", "minkowski", {"p": 2.5}),
    ],
)
def test_distances_agree_with_scipy(rng, metric, name, options):
    points, queries = rng.standard_normal((2, 30, 4))
    expected = cdist(queries, points, name, **options)
    distances, ids = Oracle(points, metric, **options).nearest(queries, 30)
    assert_array_equal(ids, expected.argsort(axis=1))
    assert_allclose(distances, np.sort(expected, axis=1), rtol=1e-11)


def test_periodic_distances_agree_with_scipy(rng):
    points, queries = rng.uniform(-5, 5, (2, 30, 2))
    expected = SciPyTree(points % [1, 2], boxsize=[1, 2]).query(queries, 5)
    assert_allclose(Oracle(points, period=[1, 2]).nearest(queries, 5), expected, rtol=1e-11)


def test_great_circles_agree_with_scikit_learn(rng):
    points = places(rng, 50)
    expected = haversine_distances(np.radians([[48.9, 2.4]]), np.radians(points))[0] * EARTH_RADIUS_KM
    assert_allclose(Oracle(points, "haversine").measure([48.9, 2.4])[1], expected, rtol=1e-12)


def test_ties_go_to_the_lower_id_and_gaps_are_marked():
    oracle = Oracle([[1.0], [-1.0], [0.0]])
    assert_array_equal(oracle.nearest([0.0], 4), [[[0, 1, 1, np.inf]], [[2, 0, 1, MISSING]]])
    assert_array_equal(oracle.farthest([0.0], 4), [[[1, 1, 0, -np.inf]], [[0, 1, 2, MISSING]]])
    assert oracle.nearest()[1].tolist() == [[2], [2], [0]]


def test_integers_are_exact_while_the_far_corner_fits_64_bits():
    oracle = Oracle([[2**31, 1], [2**31, 0]])
    assert oracle.ranking([0, 0])[1].tolist() == [1, 0]
    assert oracle.ranking([0.0, 0.0])[1].tolist() == [0, 1]
    assert oracle.ranking([-(2**31), 0])[1].tolist() == [0, 1]
    far = oracle.insert([2**32, 0])
    assert oracle.ranking([0, 0], 2)[1].tolist() == [0, 1]
    oracle.remove(far)
    assert oracle.ranking([0, 0])[1].tolist() == [1, 0]


def test_ranges_include_their_boundary():
    oracle = Oracle([[0, 0], [3, 4], [6, 8]])
    assert oracle.count_within([[0, 0], [3, 4]], [5, 4.9]).tolist() == [2, 1]
    assert oracle.pairs_within(5).tolist() == [[0, 1], [1, 2]]
    assert oracle.in_box([3, 0], [np.inf, 8]).tolist() == [1, 2]


@pytest.mark.parametrize("options", [{}, {"metric": "minkowski", "p": 3}])
@pytest.mark.parametrize(
    ("distances", "ids"),
    [
        ([1.0, 3.0], [0, 2]),
        ([2.0, 1.0], [1, 0]),
        ([1.0, 1.0], [0, 0]),
        ([1.0, 2.000001], [0, 1]),
        ([1.0, np.inf], [0, MISSING]),
    ],
)
def test_a_wrong_answer_is_noticed(options, distances, ids):
    answer = SimpleNamespace(distances=np.array(distances), ids=np.array(ids), found=np.isfinite(distances))
    tree = SimpleNamespace(nearest=lambda *_: answer)
    with pytest.raises(AssertionError):
        Checked(lambda *_, **__: tree, [[1.0], [2.0], [3.0]], **options).nearest([0.0], 2)


@pytest.mark.parametrize("name", GENERATORS)
def test_generators_give_finite_points_of_the_shape_asked(rng, name):
    for shape in (0, 2), (1, 1), (33, 5):
        points = GENERATORS[name](rng, *shape)
        assert points.shape == shape
        assert np.isfinite(points).all()
