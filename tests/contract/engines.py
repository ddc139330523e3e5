"""Every way to run the contract. To put a new engine under the whole suite, add a line to ENGINES."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import nearwood
from nearwood import KDTree
from tests.cuda.devices import has_gpu
from tests.dask.eager import Eager

# What a test may ask for with `@pytest.mark.needs(...)`, beyond Euclidean `nearest` on floats.
CAPABILITIES = frozenset(
    {
        "allowed",
        "any_shape",  # of points and queries
        "bits",  # Hamming and Jaccard
        "chebyshev",
        "cosine",
        "farthest",
        "groups",  # and skipped rows
        "haversine",
        "inner_product",
        "integers",  # exact ranking
        "listings",  # pairs_within, in_box and iter_within
        "manhattan",
        "minkowski",
        "numba",
        "own_ids",
        "own_points",  # the forms without queries
        "period",
        "processes",  # fork and Ctrl-C
        "ranges",
        "saving",
        "subtree_counts",  # counts without looking at each point
        "updates",
        "whole_jobs",  # clusters, spanning_tree and density
        "workers",
    }
)


@dataclass(frozen=True)
class Engine:
    """`build` takes the arguments of `KDTree`. Tests that need what the engine lacks are not collected."""

    build: Callable
    has: frozenset = CAPABILITIES


def through_a_history(points, *metric, **options):
    """The content and ids of `KDTree(points)`, reached by inserts and removals."""
    whole, is_frame = KDTree(points, *metric, **options), hasattr(points, "columns")
    points = whole.points()
    rng = np.random.default_rng(0)
    start = len(points) if is_frame else len(points) // 4  # a tree learns a frame's index when it is built
    tree = whole if is_frame else KDTree(points[:start], *metric, **options)
    for batch in np.split(points[start:], np.sort(rng.integers(len(points) - start + 1, size=6))):
        for point in batch[:3]:
            tree.insert(point)
        tree.insert(batch[3:])
    mixed = rng.permuted(points, axis=0)
    decoys = tree.insert(np.concatenate([points[::3], mixed[mixed.any(axis=1)]]))
    for batch in np.array_split(rng.permutation(decoys), 3):
        tree.remove(batch)
    return tree


def from_a_mapped_file(points, *metric, **options):
    """On either engine, by the count of points. A file keeps too little of a frame's index for all tests."""
    tree = KDTree(points, *metric, **options)
    if hasattr(points, "columns"):
        return tree
    if "algorithm" not in options:
        tree = KDTree(points, *metric, algorithm="scan" if len(tree) % 3 else "tree", **options)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tree.save(f"{folder}/tree")
        return KDTree.load(f"{folder}/tree", mmap=True)


def on_a_gpu(points, *metric, **options):
    return nearwood.cuda.KDTree(points, *metric, **{k: v for k, v in options.items() if v is not None})


ENGINES = {
    "variance": Engine(partial(KDTree, algorithm="tree", split="variance")),
    "cycle": Engine(partial(KDTree, algorithm="tree", split="cycle"), CAPABILITIES - {"groups", "processes"}),
    "scan": Engine(partial(KDTree, algorithm="scan"), CAPABILITIES - {"subtree_counts"}),
    "auto": Engine(KDTree, CAPABILITIES - {"processes"}),
    # Its decoys have used up ids, so further inserts would not match the oracle's.
    "history": Engine(through_a_history, CAPABILITIES - {"groups", "own_ids", "updates", "processes"}),
    "mapped": Engine(from_a_mapped_file, CAPABILITIES - {"processes", "subtree_counts"}),
    "dask": Engine(
        Eager,
        CAPABILITIES
        - {
            "allowed",
            "any_shape",
            "groups",
            "listings",
            "numba",
            "processes",
            "saving",
            "updates",
            "whole_jobs",
            "workers",
        },
    ),
}
if has_gpu():
    searches = {"allowed", "farthest", "integers", "own_points", "ranges", "subtree_counts"}
    ENGINES["cuda"] = Engine(on_a_gpu, frozenset({*searches, "chebyshev", "cosine", "manhattan"}))
