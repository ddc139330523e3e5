"""Results that have yet to be computed. Computing their arrays one by one would repeat the search."""

from typing import Any, NamedTuple

import dask
import dask.array as da

from .._core.results import MISSING, Hits, Neighbors


class LazyNeighbors(NamedTuple):
    """`nearwood.Neighbors` as Dask arrays."""

    distances: da.Array
    ids: da.Array

    @property
    def found(self) -> da.Array:
        return self.ids != MISSING

    def compute(self, **options: Any) -> Neighbors:
        """Search, and bring the whole result to this process."""
        return Neighbors(*dask.compute(*self, **options))

    def persist(self, **options: Any) -> "LazyNeighbors":
        """Search, and keep the result on the cluster."""
        return LazyNeighbors(*dask.persist(*self, **options))


class LazyHits(NamedTuple):
    """`nearwood.Hits` as Dask arrays. The lengths of `distances` and `ids` are not known in advance."""

    distances: da.Array
    ids: da.Array
    offsets: da.Array

    def compute(self, **options: Any) -> Hits:
        """Search, and bring the whole result to this process."""
        return Hits(*dask.compute(*self, **options))

    def persist(self, **options: Any) -> "LazyHits":
        """Search, and keep the result on the cluster."""
        return LazyHits(*dask.persist(*self, **options))


LazyNeighbors.__module__ = LazyHits.__module__ = "nearwood.dask"  # pickles name the public place
