"""Exact searches on an NVIDIA GPU, with the CPU's ids and distances bit for bit."""

try:
    from ._kdtree import KDTree
except ModuleNotFoundError as error:
    raise ImportError(
        "nearwood.cuda needs CuPy and numba-cuda; in nearwood's folder, run: pip install '.[cuda]'"
    ) from error

__all__ = ["KDTree"]
