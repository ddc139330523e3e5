"""Inserts mixed with nearest-point queries (BZOJ 2648).

Standard input: `n m`; n lines `x y`; m lines `t x y`. t = 1 inserts the point, and t = 2 prints the Manhattan
distance to the nearest point.
"""

import sys

import numpy as np

from nearwood import KDTree


def main():
    numbers = np.fromstring(sys.stdin.read(), np.int64, sep=" ")
    n, m = numbers[:2]
    tree = KDTree(numbers[2 : 2 + 2 * n].reshape(n, 2), metric="manhattan")
    steps = numbers[2 + 2 * n :].reshape(m, 3)
    answers = []
    for kind, point in zip(steps[:, 0].tolist(), steps[:, 1:], strict=True):
        if kind == 1:
            tree.insert(point)
        else:
            answers.append(tree.nearest(point).distances.item())
    sys.stdout.write("".join(f"{answer:.0f}\n" for answer in answers))


if __name__ == "__main__":
    main()
