"""The pairs of a query and a point, counted or weighed by many radii in one search."""

import threading
from collections import defaultdict

import numpy as np

from .._core.queries import Limit
from .._core.search import new_search
from .._core.store import Store
from .._search.histogram import PairWeights, new_histogram
from .radius import plan_counts


def histogram(
    store: Store, queries: np.ndarray, edges: np.ndarray, weights: PairWeights
) -> tuple[np.ndarray, np.ndarray]:
    """The count and the weight of the pairs up to each of these ascending keys and past the one before.

    The store's limits must be keys, and its ids row numbers.
    """
    with store.reading() as reading:
        search = new_search(reading, plan_counts, None, queries, Limit(float(edges[-1])))
        if weights.of_points is not None:
            weights = weights._replace(of_boxes=search.engine.box_sums(weights.of_points))
        by_thread = defaultdict(lambda: new_histogram(edges, weights), {0: new_histogram(edges, weights)})
        search.run(lambda: by_thread[threading.get_ident()])
    bins = by_thread.values()
    return np.sum([each.counts for each in bins], axis=0), np.sum([each.sums for each in bins], axis=0)
