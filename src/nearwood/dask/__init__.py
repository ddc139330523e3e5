"""`KDTree` over a Dask array or data frame, with the answers of `nearwood.KDTree`."""

try:
    from ._kdtree import KDTree
    from ._results import LazyHits, LazyNeighbors
except ModuleNotFoundError as error:
    raise ImportError("nearwood.dask needs Dask; in nearwood's folder, run: pip install '.[dask]'") from error

__all__ = ["KDTree", "LazyHits", "LazyNeighbors"]
