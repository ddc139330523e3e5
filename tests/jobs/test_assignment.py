"""The nearest of a few centres for many rows."""

import numpy as np
import pytest

from nearwood import KDTree
from nearwood._jobs.assignment import suits_assignment
from tests.helpers.checked import Checked


@pytest.mark.parametrize("axes", [1, 3, 70])
@pytest.mark.parametrize("centres", [1, 5, 130])
@pytest.mark.parametrize("types", ["ff", "fd", "df", "dd", "ie"])
def test_agrees_with_brute_force(axes, centres, types, rng):
    points = (10 * rng.normal(size=(centres + 2, axes))).astype(types[0])
    index = Checked(KDTree, points, ids=np.arange(centres + 2)[::-1] * 3, sample=300)
    index.remove([0, 3])
    index.nearest((10 * rng.normal(size=(2100, axes))).astype(types[1]))


@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1, 1e14, 1e19, 1e30])
@pytest.mark.parametrize("offset", [0, 1000])
def test_ties_and_near_ties_at_any_scale(scale, offset, rng):
    centres = (rng.normal(size=(9, 200)) + offset) * scale
    index = Checked(KDTree, np.float32([*centres, centres[0]]), sample=400)
    halfway = centres[rng.integers(9, size=(2, 2100))].mean(axis=0)
    index.nearest(
        np.float32(halfway + scale * rng.normal(size=halfway.shape) * rng.choice([0, 1e-6, 1e-4], (2100, 1)))
    )


def test_rows_keep_their_shape(rng):
    tree, image = KDTree(rng.random((8, 3))), rng.random((50, 50, 3))
    assert np.array_equal(tree.nearest(image).ids, tree.nearest(image, 2).ids[..., :1])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e151])
def test_a_bad_row_is_named(value, rng):
    rows = rng.random((3000, 4))
    rows[2500, 2] = value
    with pytest.raises(ValueError, match="row 2500, column 2 of queries"):
        KDTree(rows[:6]).nearest(rows)


@pytest.mark.parametrize(("shape", "suits"), [((512, 32), True), ((64, 2048), True), ((512, 1024), False)])
def test_many_wide_centres_are_left_to_the_scan(shape, suits, rng):
    assert suits_assignment(KDTree(rng.random(shape))._store.contents) == suits
