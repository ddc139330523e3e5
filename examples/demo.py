"""Classify handwritten digits, then search a million points."""

from time import perf_counter

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from nearwood import KDTree
from nearwood.sklearn import KNeighborsClassifier


def timed(label, work):
    """Time the second of two runs. In a checkout the first compiles, as an installed package never does."""
    work()
    start = perf_counter()
    result = work()
    print(f"  {label}: {(perf_counter() - start) * 1000:,.1f} ms")
    return result


def classify_digits():
    train, test, train_labels, test_labels = train_test_split(*load_digits(return_X_y=True), random_state=0)
    print(f"Handwritten digits: {len(train):,} images of 8 x 8 to learn from, {len(test)} to read")
    model = KNeighborsClassifier(n_neighbors=3)
    predicted = timed("fit and predict", lambda: model.fit(train, train_labels).predict(test))
    correct = predicted == test_labels
    print(f"  correct: {correct.sum()} of {len(test)} ({correct.mean():.1%})")


def search_points(n=1_000_000, k=10):
    points, queries = np.random.default_rng(0).random((2, n, 3))
    print(f"{n:,} random points in a cube")
    tree = timed("build", lambda: KDTree(points))
    distances, ids = timed(f"the {k} nearest for each of {n:,} queries", lambda: tree.nearest(queries, k))
    print(f"  nearest to {queries[0].round(4)}: point {ids[0, 0]} at distance {distances[0, 0]:.4f}")
    rows = range(0, n, n // 10)
    agree = sum(
        np.array_equal(ids[row], ((points - queries[row]) ** 2).sum(axis=1).argsort()[:k]) for row in rows
    )
    print(f"  the same as brute force: {agree} of {len(rows)} queries checked")


if __name__ == "__main__":
    print("A checkout pauses to compile each kind of search once. An installed package has them ready.")
    classify_digits()
    search_points()
