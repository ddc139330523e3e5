"""Exact nearest-neighbour search and KNN learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._kdtree import KDTree
    from ._results import MISSING, Hits, Neighbors

__all__ = ["MISSING", "Hits", "KDTree", "Neighbors"]
__version__ = "0.1.0"

_SUBMODULES = "cuda", "dask", "numba", "scipy", "sklearn"


def __getattr__(name: str) -> Any:
    # Importing Numba takes longer than `nearwood --help` may, so names are loaded on first use.
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module("._kdtree" if name == "KDTree" else "._results", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
