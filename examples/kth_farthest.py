"""The k-th farthest point (Luogu P2093).

Standard input: n; n lines `x y`; m; m lines `x y k`. For each query, print the 1-based id of the k-th
farthest point. At equal distance the smaller id counts as farther. Integer coordinates are ranked exactly.
"""

import sys

import numpy as np

from nearwood import KDTree


def main():
    numbers = np.fromstring(sys.stdin.read(), np.int64, sep=" ")
    n = numbers[0]
    points, queries = numbers[1 : 1 + 2 * n].reshape(n, 2), numbers[2 + 2 * n :].reshape(-1, 3)
    ranks = queries[:, 2]
    if not ((ranks >= 1) & (ranks <= n)).all():
        sys.exit(f"k must be from 1 to {n}")
    _, ids = KDTree(points).farthest(queries[:, :2], k=ranks.max(initial=1))
    sys.stdout.writelines(f"{id_ + 1}\n" for id_ in ids[np.arange(len(ids)), ranks - 1])


if __name__ == "__main__":
    main()
