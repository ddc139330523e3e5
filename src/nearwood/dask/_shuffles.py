"""Finds the shuffles and merges in a graph, so that rows from different passes over them are not paired."""

import sys
from functools import cache
from typing import Any

import dask.array as da
from dask.utils import key_split

from ._inputs import is_frame


def tasks_of(data: Any) -> set[Any]:
    """Their keys. Our own exchanges are left out, since they keep their order."""
    if is_frame(data):
        return set(data.__dask_graph__())
    layers = data.dask.layers if isinstance(data, da.Array) else {}
    others = (layer for name, layer in layers.items() if not name.startswith("nearwood-"))
    return {key for layer in others for key in layer.get_output_keys()}


@cache
def _shuffling_steps(distributed: bool) -> set[str]:
    """What this version of Dask calls them, found by having it plan each kind."""
    import dask.dataframe as dd

    def steps(data: Any) -> set[str]:
        return set(map(key_split, tasks_of(data)))

    frame, methods = dd.from_dict({"key": range(4)}, 2), ["disk", "tasks", *["p2p"] * distributed]
    shuffles = [steps(frame.shuffle("key", shuffle_method=method)) for method in methods]
    ways = ({"shuffle_method": method, "broadcast": each} for method in methods for each in (False, True))
    merges = [steps(frame.merge(frame, on="key", **way)) for way in ways]
    # What all methods share only prepares the rows. An array keeps its order, however its chunks are moved.
    rechunked = da.ones((2, 2), chunks=(1, 2)).rechunk((2, 1), method=methods[-1])
    return set().union(*shuffles, *merges) - set.intersection(*shuffles) - steps(rechunked)


def shuffles_in(data: Any) -> set[Any]:
    if "dask.dataframe" not in sys.modules or not (tasks := tasks_of(data)):
        return set()
    steps = _shuffling_steps("distributed" in sys.modules)
    return {key for key in tasks if key_split(key) in steps}
