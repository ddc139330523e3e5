"""The Dask tree as an engine of the contract suite: three partitions, computed at once in this process."""

from unittest import mock

import dask
from numpy.testing import assert_array_equal

import nearwood.dask
from nearwood.dask import _searches

SEARCHES = "nearest", "farthest", "within", "count_within"


class Eager:
    def __init__(self, points, *metric, partitions=3, **options):
        with dask.config.set(scheduler="synchronous"):
            self.tree = nearwood.dask.KDTree(points, *metric, partitions=partitions, **options)

    def __len__(self):
        return len(self.tree)

    def __contains__(self, id_):
        with dask.config.set(scheduler="synchronous"):
            return id_ in self.tree

    def __getattr__(self, name):
        member = getattr(self.tree, name)
        if name in SEARCHES:
            return lambda *args, **options: by_both_routes(member, args, options)
        return (
            (lambda *args, **options: call(member, args, options)) if callable(member) else computed(member)
        )


def always_routed():
    """Even small batches, which would go to every partition."""
    return mock.patch.object(_searches, "_MOST_UNROUTED_CELLS", -1)


def by_both_routes(search, args, options):
    found = call(search, args, options)
    with always_routed():
        assert_same(call(search, args, options), found)
    return found


def assert_same(lazy, expected):
    found = computed(lazy)
    if isinstance(expected, nearwood.Hits):
        found, expected = vars(found).values(), vars(expected).values()
    elif not isinstance(expected, tuple):
        found, expected = [found], [expected]
    for ours, right in zip(found, expected, strict=True):
        assert_array_equal(ours, right, strict=True)


def call(method, args, options):
    return computed(method(*args, **{name: value for name, value in options.items() if value is not None}))


def computed(result):
    return result.compute(scheduler="synchronous") if hasattr(result, "compute") else result
