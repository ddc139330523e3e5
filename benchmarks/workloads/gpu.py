"""nearwood.cuda against CuPy's KDTree and PyTorch's brute force, with all data on the device."""

from functools import cache, lru_cache, partial
from importlib import import_module

import numpy as np

from benchmarks import data
from benchmarks.measure import Contender, best_time, check, race
from benchmarks.peers import EUCLIDEAN
from benchmarks.races import describe, head, neighbor_distances, short
from benchmarks.registry import Group, Result, Skip, at_most, faster

CHECKED_QUERIES = 10_000


@cache
def on_a_gpu(name):
    """The module of this name, which needs a GPU."""
    try:
        import_module("nearwood.cuda").KDTree([[0.0]])
        return import_module(name)
    except (ImportError, OSError) as error:
        raise Skip(error) from error


def card():
    cupy = on_a_gpu("cupy")
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    return f"{name}, CuPy {cupy.__version__}"


def finished(function, *args):
    output = function(*args)
    on_a_gpu("cupy").cuda.Device().synchronize()
    return output


def ours(points):
    return on_a_gpu("nearwood.cuda").KDTree(points).nearest


def cupy_tree(points):
    return on_a_gpu("cupyx.scipy.spatial").KDTree(points).query


TREES = {"nearwood": ours, "CuPy KDTree": cupy_tree}


@lru_cache(maxsize=1)
def on_device(shape, n, d, m):
    cupy = on_a_gpu("cupy")
    return tuple(map(cupy.asarray, data.synthetic(shape, n, d, m, np.float32)))


def distances_to(points, queries, found):
    """For the first queries, which are in no order, the distances to the ids in `found`."""
    ids = on_a_gpu("cupy").asarray(found[1][:CHECKED_QUERIES])
    return neighbor_distances(points.get(), queries[:CHECKED_QUERIES].get(), EUCLIDEAN, ids.get())


def build(shape, n):
    points, queries = on_device(shape, n, 3, n)

    def contender(name, tree):
        def answer(search):
            return distances_to(points, queries, search(queries[:CHECKED_QUERIES], 5))

        return Contender(name, "", lambda share: partial(finished, tree, head(points, share)), answer)

    mine, peer = (contender(*pair) for pair in TREES.items())
    peer.prepare(0.01)()  # compiles
    return race(describe(points), mine, [peer])


def searcher(name, tree, points, queries, k, setting=""):
    search = tree(points)
    search(queries[:32], k)  # compiles

    def prepare(share):
        return partial(finished, search, head(queries, share), k)

    return Contender(name, setting, prepare, partial(distances_to, points, queries))


def nearest(shape, n, k):
    points, queries = on_device(shape, n, 3, n)
    mine, peer = (searcher(*pair, points, queries, k) for pair in TREES.items())
    return race(describe(points, queries), mine, [peer])


def checked_time(points, queries, k):
    """The time to build and search."""
    run = partial(finished, lambda: ours(points)(queries, k))
    expected = cupy_tree(points)(queries[:CHECKED_QUERIES], k)
    check("CuPy KDTree", distances_to(points, queries, expected), distances_to(points, queries, run()))
    return best_time(run)


def build_and_search(n, k):
    points, queries = on_device(data.uniform, n, 3, n)
    seconds = checked_time(points, queries, k)
    return Result(1000 * seconds, describe(points, queries), seconds)


def identical_points(n, k):
    distinct, _ = on_device(data.uniform, n, 3, n)
    repeated = distinct.copy()
    repeated[::10] = repeated[0]
    searches = [partial(finished, ours(points), points, k) for points in (distinct, repeated)]
    if searches[1]().ids[10].tolist() != list(range(0, 10 * k, 10)):
        raise AssertionError("identical points must come in id order")
    without, seconds = map(best_time, searches)
    return Result(seconds / without, describe(repeated, repeated), seconds)


def torch_scan(rows_at_once, points):
    torch = on_a_gpu("torch")
    points = torch.from_dlpack(points)

    def search(queries, k):
        chunks = torch.from_dlpack(queries).split(rows_at_once)
        found = [torch.cdist(chunk, points).topk(k, largest=False) for chunk in chunks]
        return [torch.cat(parts) for parts in zip(*found, strict=True)]

    return search


def high_dimensions(n, d, m, k):
    points, queries = on_device(data.gaussian, n, d, m)
    peers = [
        searcher("PyTorch", partial(torch_scan, rows), points, queries, k, f"{rows} queries at a time")
        for rows in (256, 1024, 4096)
    ]
    mine = searcher("nearwood", ours, points, queries, k)
    return race(describe(points, queries), mine, peers, trial=1, tolerance=1e-4)


group = Group(
    "gpu",
    "GPU",
    "Points and queries are CuPy arrays, results stay on the device, and a time runs until the device is "
    "idle. Up to 10,000 queries are checked. At 128 dimensions PyTorch ranks in float32, and nearwood's time "
    "leaves out probing and coding the points, which a tree's first search does.",
    order=900,
    packages=("numba-cuda", "torch"),
    device=card,
)
for n in 1_000_000, 10_000_000:
    for shape in data.uniform, data.clustered:
        name, label = f"{shape.__name__}-{short(n)}", shape.__name__.capitalize()
        group.add(f"{name}-build", f"{label}, build", build, shape, n, target=faster(4))
        for k, times in (1, 4), (10, 10), (32, 10):
            group.add(f"{name}-k{k}", f"{label}, k={k}", nearest, shape, n, k, target=faster(times))
group.add("build-and-k30", "Uniform, build and k=30", build_and_search, 10**7, 30, target=at_most(60, "ms"))
group.add(
    "identical",
    "A tenth of the points and queries identical, k=10, over the time without them",
    identical_points,
    10**6,
    10,
    target=at_most(2, "x"),
)
group.add(
    "gaussian-128",
    "Gaussian, k=10, against `cdist` and `topk`",
    high_dimensions,
    10**6,
    128,
    10**4,
    10,
    target=faster(15),
)
