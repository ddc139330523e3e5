"""Normals, samples and means of neighbours, from arrays to the result."""

from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.measure import Contender, race
from benchmarks.races import describe, head, short
from benchmarks.registry import THREADS, Group, faster, scaled
from benchmarks.workloads.whole_jobs import SCANS, radius_for
from nearwood import KDTree


def _contender(name, job, rows, answer=np.asarray, setting=""):
    return Contender(name, setting, lambda share: partial(job, head(rows, share)), answer)


def normals(source, by_radius):
    points = source()
    reach = {"r": radius_for(points, 30)} if by_radius else {"k": 20}
    variances = KDTree(points).normals(**reach).variances
    # The peers make up a vector where the points fix none, and break ties among neighbours in their own ways.
    flat = variances[:, 1] > 10 * variances[:, 0] + 1e-3 * variances[:, 2]

    def steepness(vectors):
        return np.abs(vectors[flat, 2]).mean()

    def open3d(rows):
        from open3d import geometry, utility

        cloud = geometry.PointCloud(utility.Vector3dVector(rows))
        search = geometry.KDTreeSearchParamRadius if by_radius else geometry.KDTreeSearchParamKNN
        cloud.estimate_normals(search(*reach.values()))
        return np.asarray(cloud.normals)

    def small_gicp(rows):
        import small_gicp

        cloud = small_gicp.PointCloud(rows)
        small_gicp.estimate_normals(cloud, small_gicp.KdTree(cloud, THREADS), reach["k"], THREADS)
        return cloud.normals()

    ours = _contender("nearwood", lambda rows: KDTree(rows).normals(**reach).vectors, points, steepness)
    peers = {"Open3D": open3d} | ({} if by_radius else {"small_gicp": small_gicp})  # which has no radius
    theirs = [_contender(name, job, points, steepness) for name, job in peers.items()]
    return race(describe(points), ours, theirs, trial=1, tolerance=0.01)


def sampling(count, size, clouds, heights):
    size = scaled(size, least=2000)
    count, rng = min(count, size // 4), np.random.default_rng(0)
    points = data.uniform(rng, clouds * size, 3).astype(np.float32).reshape(clouds, size, 3)
    flat = points.reshape(-1, 3)

    def ours(batch):
        groups = {"groups": np.arange(clouds).repeat(size)} if clouds > 1 else {}
        return KDTree(batch.reshape(-1, 3), **groups).sample(count).reshape(clouds, count)

    def fpsample(height, batch):
        from fpsample import bucket_fps_kdline_sampling as sample

        return [sample(cloud, count, height, 0).astype(int) + size * i for i, cloud in enumerate(batch)]

    def widest_gap(ids):
        """fpsample starts from another point, so only the quality of the samples can agree."""
        return np.mean([KDTree(flat[some]).nearest(points[i]).distances.max() for i, some in enumerate(ids)])

    def contender(name, job, setting=""):
        return Contender(name, setting, lambda share: partial(job, points), widest_gap)

    theirs = [contender("fpsample", partial(fpsample, height), f"h={height}") for height in heights]
    label = f"{short(count)} of {short(size)}" + (f", {clouds} times" if clouds > 1 else "")
    return race(label, contender("nearwood", ours), theirs, trial=1, tolerance=0.03)


def mean_of_eight():
    points, queries = data.synthetic(data.uniform, 1_000_000, 3, 1_000_000)
    values = points.sum(axis=1)

    def pykdtree(leaf, rows):
        from pykdtree.kdtree import KDTree

        return values[KDTree(points, leaf).query(rows, 8, sqr_dists=True)[1]].mean(axis=1)

    ours = _contender("nearwood", lambda rows: KDTree(points).aggregate(rows, values, k=8), queries)
    theirs = [
        _contender("pykdtree", partial(pykdtree, leaf), queries, setting=f"leafsize={leaf}")
        for leaf in (16, 32)
    ]
    return race(describe(points, queries), ours, theirs, trial=1 / 4)


def swath():
    """A slanting strip of pixels about 1 km apart, onto a grid of degrees of which it covers about half."""
    along, across = np.meshgrid(np.linspace(0, 1, scaled(2000)), np.linspace(0, 1, 500), indexing="ij")
    latitudes, longitudes = 35 + 18 * along + across, 5 + 5 * along + 7 * across
    values = 280 + np.sin(latitudes) * np.cos(longitudes)
    grid = np.meshgrid(np.linspace(35, 54, scaled(1000)), np.linspace(5, 17, 1000), indexing="ij")

    def ours():
        tree = KDTree(np.stack([latitudes, longitudes], -1).reshape(-1, 2), "haversine")
        weighting = {"weights": "gaussian", "bandwidth": 2.5 / 2**0.5}  # pyresample's has no factor of 2
        return tree.aggregate(np.stack(grid, -1), values.ravel(), k=8, r=5.0, **weighting)

    def pyresample():
        from pyresample import geometry, kd_tree

        source, target = geometry.SwathDefinition(longitudes, latitudes), geometry.GridDefinition(*grid[::-1])
        return kd_tree.resample_gauss(source, values, target, 5000, 2500, neighbours=8, fill_value=np.nan)

    def answer(image):
        return np.array([np.nanmean(image), np.nanstd(image), np.isnan(image).mean()])

    size = f"{short(values.size)} pixels, {short(grid[0].size)} cells"
    theirs = Contender("pyresample", "", lambda share: pyresample, answer)
    return race(size, Contender("nearwood", "", lambda share: ours, answer), [theirs], tolerance=1e-4)


group = Group(
    "neighbourhoods",
    "Normals, samples and means",
    "From arrays to the result, so building the tree counts. fpsample uses one thread, at its best height.",
    order=36,
    packages=("open3d", "small_gicp", "fpsample", "pyresample"),
)
for name in "lidar", "autzen", "bunny":
    label, source = SCANS[name]
    group.add(f"normals-{name}-k", f"Normals, {label}, k=20", normals, source, False, target=faster(2.5))
    group.add(
        f"normals-{name}-r", f"Normals, {label}, about 30 in reach", normals, source, True, target=faster(2.5)
    )
group.add("sample", "Farthest-point sample", sampling, 10_000, 500_000, 1, range(6, 12), target=faster(2))
group.add("sample-clouds", "Samples of 32 clouds", sampling, 1024, 4096, 32, range(3, 9), target=faster(2))
group.add("mean", "Mean of 8 neighbours", mean_of_eight, target=faster(4))
group.add("swath", "Gaussian resampling of a swath", swath, target=faster(4))
