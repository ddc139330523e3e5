"""A sliding-window LiDAR map: match each scan against the last few, add it, and forget the oldest.

The scans are simulated: a vehicle drives down a street, and an obstacle appears in the seventh.
"""

from collections import deque

import numpy as np

from nearwood import KDTree


def unseen_points(scans, window=4, tolerance=0.5):
    """For each scan, yield the mask of its points with nothing within `tolerance` in the last few scans."""
    tree = KDTree(np.empty((0, 3), np.float32))
    ids_by_scan = deque()
    for scan in scans:
        yield ~tree.nearest(scan, max_distance=tolerance).found[:, 0]
        ids_by_scan.append(tree.insert(scan))
        if len(ids_by_scan) > window:
            tree.remove(ids_by_scan.popleft())


def simulated_scans(count=10, size=50_000):
    rng = np.random.default_rng(0)
    for position in range(count):
        scan = rng.uniform([position - 30, -12, 0], [position + 30, 12, 6], (size, 3))
        scan[np.abs(scan[:, 1]) < 8, 2] = 0  # the road
        scan[:, 1] = scan[:, 1].clip(-8, 8)  # the house fronts
        if position >= 6:
            scan[: size // 20] = rng.uniform([20, -1, 0.6], [24, 1, 2], (size // 20, 3))
        yield scan.astype(np.float32)


if __name__ == "__main__":
    for number, unseen in enumerate(unseen_points(simulated_scans()), start=1):
        print(f"scan {number}: {unseen.sum():,} of {len(unseen):,} points are new")
