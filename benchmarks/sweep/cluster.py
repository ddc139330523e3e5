"""The sweep on a Dask cluster."""

import dask.array as da
import numpy as np
from distributed import get_client

import nearwood.dask
from benchmarks.peers import SciPy
from benchmarks.sweep.race import race_cell
from benchmarks.workloads.cluster import WORKERS, cluster


def _in_chunks(rows):
    return da.from_array(rows, (max(-(-len(rows) // WORKERS), 1000), -1), name=False)


class NearwoodDask:
    name = "nearwood"

    def __init__(self, points, metric):
        self.tree = nearwood.dask.KDTree(_in_chunks(points), **metric._asdict())

    def nearest(self, queries, k):
        return self.tree.nearest(_in_chunks(queries), k).compute().ids

    def count_within(self, queries, r):
        return self.tree.count_within(_in_chunks(queries), r).compute()


def _nearest(queries, tree, k, p):
    return tree.query(queries, k, p=p)[1].reshape(-1, k)


def _count(queries, tree, r, p):
    return tree.query_ball_point(queries, r, p, return_length=True)


class CopiedSciPy(SciPy):
    """A whole tree on every worker, which is possible as long as one machine holds the points."""

    name, settings = "SciPy on each worker", SciPy.settings[:1]

    def __init__(self, points, metric, **setting):
        super().__init__(points, metric, **setting)
        self.tree = get_client().scatter(self.tree, broadcast=True, hash=False)

    def nearest(self, queries, k):
        empty = np.empty((0, k), int)
        return _in_chunks(queries).map_blocks(_nearest, self.tree, k, self.p, meta=empty).compute()

    def count_within(self, queries, r):
        empty = np.empty(0, int)
        return _in_chunks(queries).map_blocks(_count, self.tree, r, self.p, drop_axis=1, meta=empty).compute()


def through_dask(cell):
    with cluster():
        return race_cell(cell, NearwoodDask, [CopiedSciPy], most_calls=1)
