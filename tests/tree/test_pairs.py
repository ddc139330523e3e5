"""Large trees find their pairs a leaf at a time."""

import numpy as np
import pytest

from nearwood import KDTree
from nearwood._tree import index
from tests.helpers.checked import Checked
from tests.helpers.generators import GENERATORS
from tests.helpers.private import running


@pytest.fixture(autouse=True)
def by_leaves():
    with running(index, "join_leaves"):
        yield


@pytest.mark.parametrize("name", GENERATORS)
def test_hostile_data_with_a_radius_on_the_boundary(name, rng):
    both = Checked(KDTree, GENERATORS[name](rng, 1100, 3).astype(float), algorithm="tree")
    both.pairs_within(float(both.tree.nearest(both.tree.points(7), 9).distances[-1]))


def test_pairs_across_periodic_edges(rng):
    both = Checked(KDTree, rng.integers(30, size=(1200, 3)) / 10, period=[3.0, 2.0, np.inf])
    for r in 0.0, 0.3, 1.2:
        both.pairs_within(r)


def test_leaves_with_more_points_nearby_than_their_list_holds(rng, monkeypatch):
    monkeypatch.setattr(index, "_MOST_NEARBY", 64)
    Checked(KDTree, rng.random((3000, 2)) ** 2).pairs_within(0.01)
