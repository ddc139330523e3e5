"""`KDTree` and `cKDTree` with the interface of `scipy.spatial`."""

from ._kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
