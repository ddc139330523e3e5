"""Exact searches on an NVIDIA GPU, with the CPU's ids and distances bit for bit."""

from .._extras import missing

try:
    from ._kdtree import KDTree
except ModuleNotFoundError as error:
    raise missing("cuda", __name__) from error

__all__ = ["KDTree"]
