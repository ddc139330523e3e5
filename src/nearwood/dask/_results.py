"""Results that have yet to be computed. Computing their arrays one by one would repeat the search."""

from typing import Any, NamedTuple, Self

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


class _Lazy(tuple[da.Array, ...]):
    _round: Round | None = None

    def _computed(self, options: dict[str, Any]) -> tuple:
        return self._round.compute(self, **options) if self._round else dask.compute(*self, **options)

    def persist(self, **options: Any) -> Self:
        """Search, and keep the result on the cluster."""
        return type(self)(*dask.persist(*self, **options))


class LazyNeighbors(_Neighbors, _Lazy):
    """`nearwood.Neighbors` as Dask arrays: `distances` and `ids`."""

    @property
    def found(self) -> da.Array:
        return self.ids != MISSING

    def compute(self, **options: Any) -> Neighbors:
        """Search, and bring the whole result to this process."""
        return Neighbors(*self._computed(options))


class LazyHits(_Hits, _Lazy):
    """`nearwood.Hits` as Dask arrays: `distances` and `ids`, of lengths not yet known, and `offsets`."""

    def compute(self, **options: Any) -> Hits:
        """Search, and bring the whole result to this process."""
        return Hits(*self._computed(options))


LazyNeighbors.__module__ = LazyHits.__module__ = "nearwood.dask"  # pickles name the public place
