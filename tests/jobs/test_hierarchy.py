"""HDBSCAN's hierarchy, against SciPy's single linkage and scikit-learn's choice of clusters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import HDBSCAN

from nearwood._jobs.hierarchy import Selection, dendrogram_of, flat_clusters


def dendrogram_of_points(points):
    edges = minimum_spanning_tree(squareform(pdist(points))).tocoo()
    order = edges.data.argsort()
    return dendrogram_of(edges.data[order], np.column_stack([edges.row, edges.col])[order])


def by_first_row(labels):
    numbers = {}
    return [label if label < 0 else numbers.setdefault(label, len(numbers)) for label in labels.tolist()]


def test_the_dendrogram_is_single_linkage(rng):
    points = rng.random((80, 2))
    tree = dendrogram_of_points(points)
    assert_allclose(
        np.column_stack([np.sort(tree.children), tree.distances, tree.sizes[80:]]), linkage(points)
    )


def expected_of(points, wanted):
    """With one point to a core, no two edges tie, so there is one right answer."""
    model = HDBSCAN(
        wanted.min_size, 1, wanted.epsilon, wanted.max_size, allow_single_cluster=wanted.allow_single,
        cluster_selection_method="leaf" if wanted.leaves else "eom", copy=True,
    )  # fmt: skip
    try:
        model.fit(points)
    except (TypeError, KeyError):
        assert wanted.epsilon or (wanted.allow_single and wanted.max_size)
        pytest.skip("scikit-learn fails: on an epsilon with new NumPy, or on one cluster of a limited size")
    return by_first_row(model.labels_), model.probabilities_


@pytest.mark.filterwarnings("ignore:Conversion of an array")
@pytest.mark.parametrize("seed", range(150))
def test_clusters_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    count, clumps = rng.choice([2, 3, 12, 60, 200]), rng.integers(1, 6)
    clump = rng.integers(clumps, size=count)
    points = rng.random((clumps, 2))[clump] + rng.standard_normal((count, 2)) * 0.02 * (1 + clump[:, None])
    wanted = Selection(
        min_size=int(rng.choice([2, 3, 5, 15])),
        max_size=rng.choice([None, None, 4, 30]),
        leaves=rng.random() < 0.3,
        epsilon=rng.choice([0, 0, 0.01, 0.04, 0.3]),
        allow_single=rng.random() < 0.4,
    )
    labels, strengths = flat_clusters(dendrogram_of_points(points), wanted)
    expected_labels, expected_strengths = expected_of(points, wanted)
    assert_array_equal(labels, expected_labels)
    assert_allclose(strengths, expected_strengths)


def test_identical_points_are_never_parted():
    """However the edges of no length join them, here as two pairs and then a four."""
    pairs = np.array([[0, 1], [2, 3], [1, 2], [4, 5], [6, 7], [5, 6], [3, 4]])
    labels, strengths = flat_clusters(dendrogram_of(np.array([0.0] * 6 + [1]), pairs), Selection(2))
    assert (labels.tolist(), strengths.tolist()) == ([0] * 4 + [1] * 4, [1] * 8)


@pytest.mark.parametrize("leaves", [False, True])
@pytest.mark.parametrize(
    ("epsilon", "allow_single", "expected"),
    [(5, False, [0, 1, 2, 3]), (15, False, [0, 0, 1, 2]), (30, True, [0, 0, 1, 1]),
     (999, False, [0, 0, 1, 1]), (999, True, [0, 0, 0, 0])],
)  # fmt: skip
def test_splits_at_less_than_epsilon_are_undone(leaves, epsilon, allow_single, expected):
    points = np.add.outer([0, 10, 200, 220], [0, 0.1, 0.3]).reshape(-1, 1)
    labels, _ = flat_clusters(dendrogram_of_points(points), Selection(3, None, leaves, epsilon, allow_single))
    assert_array_equal(labels, np.repeat(expected, 3))
