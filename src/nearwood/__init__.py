"""Exact nearest-neighbour search and KNN learning."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._runtime import checkout as _checkout
from ._runtime import machine as _machine  # noqa: F401 (thread limits must be known from here on)

if "t" in getattr(sys, "abiflags", "") or not getattr(sys, "_is_gil_enabled", lambda: True)():
    raise ImportError("nearwood does not support the free-threaded builds of Python; use an ordinary build")

from ._migrate import answer_for_old_modules as _answer_for_old_modules

if TYPE_CHECKING:
    from ._core.results import MISSING, Hits, Neighbors, Normals, SpanningTree
    from ._kdtree import KDTree

__all__ = ["MISSING", "Hits", "KDTree", "Neighbors", "Normals", "SpanningTree"]
__version__ = "0.3.0"

_SUBMODULES = "cuda", "dask", "numba", "scipy", "sklearn"


def _compile_on_demand() -> _checkout.Library:
    from ._compiler.on_demand import OnDemand

    return OnDemand()


_checkout.open_library = _compile_on_demand
_answer_for_old_modules()


def __getattr__(name: str) -> Any:
    # Importing NumPy takes longer than `nearwood --help` may, so names are loaded on first use.
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "._kdtree" if name == "KDTree" else "._core.results"
    globals()[name] = getattr(import_module(home, __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
