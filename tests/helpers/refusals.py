"""The check that a class with only a part of `nearwood.KDTree` explains what it lacks."""

import numpy as np
import pytest


def assert_refuses_the_rest(tree_class, **own_gaps):
    points, name = np.eye(3), tree_class.__module__
    for keyword, value in ({"groups": np.arange(3), "missing": "skip"} | own_gaps).items():
        with pytest.raises(TypeError, match=f"{name}.KDTree does not take {keyword}=; that needs a nearwood"):
            tree_class(points, **{keyword: value})
    tree = tree_class(points, ids=None, groups=None, missing="raise")
    for search in tree.nearest, tree.farthest, tree.within, tree.count_within:
        with pytest.raises(TypeError, match="does not take groups="):
            search(points, 1, groups=0)
    assert np.asarray(tree.nearest(points, groups=None).ids).tolist() == [[0], [1], [2]]
    for lacking in "aggregate", "normals", "sample", "insert", "groups":
        with pytest.raises(AttributeError, match=f"{name}.KDTree has no {lacking}; that needs a nearwood"):
            getattr(tree, lacking)
    with pytest.raises(AttributeError, match="has no attribute 'closest'"):
        tree.closest(points)
    with pytest.raises(TypeError, match="unexpected keyword argument 'group'"):
        tree.nearest(points, group=0)
