"""`KDTree` over a Dask array or data frame, with the answers of `nearwood.KDTree`."""

from .._extras import missing

try:
    from ._kdtree import KDTree
    from ._results import LazyHits, LazyNeighbors
except ModuleNotFoundError as error:
    raise missing("dask", __name__) from error

__all__ = ["KDTree", "LazyHits", "LazyNeighbors"]
