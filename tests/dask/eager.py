"""The Dask tree as an engine of the contract suite: three partitions, computed at once in this process."""

import dask

import nearwood.dask


class Eager:
    def __init__(self, points, *metric, partitions=3, **options):
        with dask.config.set(scheduler="synchronous"):
            self.tree = nearwood.dask.KDTree(points, *metric, partitions=partitions, **options)

    def __len__(self):
        return len(self.tree)

    def __getattr__(self, name):
        member = getattr(self.tree, name)
        return (
            (lambda *args, **options: call(member, args, options)) if callable(member) else computed(member)
        )


def call(method, args, options):
    return computed(method(*args, **{name: value for name, value in options.items() if value is not None}))


def computed(result):
    return result.compute(scheduler="synchronous") if hasattr(result, "compute") else result
