"""Results that have yet to be computed. Computing their arrays one by one would repeat the search."""

from typing import Any, NamedTuple

import dask
import dask.array as da

from .._core.results import MISSING, Hits, Neighbors
from ._graph import Round


class _Neighbors(NamedTuple):
    distances: da.Array
    ids: da.Array


class _Hits(NamedTuple):
    distances: da.Array
    ids: da.Array
    offsets: da.Array


def _computed(result: "LazyNeighbors | LazyHits", options: dict[str, Any]) -> tuple:
    return result._round.compute(result, **options) if result._round else dask.compute(*result, **options)


class LazyNeighbors(_Neighbors):
    """`nearwood.Neighbors` as Dask arrays: `distances` and `ids`."""

    _round: Round | None = None

    @property
    def found(self) -> da.Array:
        return self.ids != MISSING

    def compute(self, **options: Any) -> Neighbors:
        """Search, and bring the whole result to this process."""
        return Neighbors(*_computed(self, options))

    def persist(self, **options: Any) -> "LazyNeighbors":
        """Search, and keep the result on the cluster."""
        return LazyNeighbors(*dask.persist(*self, **options))


class LazyHits(_Hits):
    """`nearwood.Hits` as Dask arrays: `distances` and `ids`, of lengths not yet known, and `offsets`."""

    _round: Round | None = None

    def compute(self, **options: Any) -> Hits:
        """Search, and bring the whole result to this process."""
        return Hits(*_computed(self, options))

    def persist(self, **options: Any) -> "LazyHits":
        """Search, and keep the result on the cluster."""
        return LazyHits(*dask.persist(*self, **options))


LazyNeighbors.__module__ = LazyHits.__module__ = "nearwood.dask"  # pickles name the public place
