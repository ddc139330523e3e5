"""Farthest-point sampling (Gonzalez, 1985), which visits only the boxes in which a gap may narrow.

A point's *gap* is its key to the nearest of the sample. Each box has its widest, and that one's owner.
"""

import math
from typing import Any

import numpy as np

from .._core.ids import ids_of
from .._core.limits import require_room
from .._core.store import Store
from .._core.validate import as_count, as_ids, as_size
from .._runtime.kernel import Kernel, inline
from .._runtime.lanes import Vector, bits, largest, load, lowest_bit, select, smallest, store
from .._runtime.threads import in_parallel
from .._runtime.views import row_of
from .._search.index import rows_by_group
from .._search.measure import Boxes, Metric, Points, least_keys, point_keys
from .._search.protocol import FAN, LEAF, NO_POINT, NOT_STORED, Query
from .._search.ranges import reach_within
from .._tree.layout import COUNT, Tree, child_at
from .all_points import require_distances

_TAKEN = -1.0  # the gap of a point in the sample, and of an empty lane
_COORDINATES_PER_CALL, _BYTES_PER_POINT = 2_000_000, 32


@inline
def _widest(gaps: Vector, numbers: Vector) -> tuple[float, int]:
    return largest(gaps), smallest(select(gaps == largest(gaps), numbers, NO_POINT))


@Kernel
def extend_sample(
    tree: Tree, metric: Metric, points: np.ndarray, gaps: np.ndarray, widest: np.ndarray, owners: np.ndarray,
    reach: float, root: int, slots: np.ndarray, sample: np.ndarray, size: int,
) -> int:  # fmt: skip
    """Follow the last point with those whose gaps are above `reach`, for a budget of work. Gives the size."""
    budget = _COORDINATES_PER_CALL // points.shape[1]
    while size < len(sample) and budget >= 0:
        query, count, at = Query(0, row_of(points, sample[size - 1]), math.inf, NOT_STORED), 0, -1
        while at < count:  # list the slots that change, from the root down
            node, at = root if at < 0 else child_at(tree, slots[at]), at + 1
            if node >= 0:
                boxes = Boxes(tree.boxes, node, load(tree.links, (node, COUNT, 0), FAN))
                lanes = bits(least_keys(metric, boxes, query) < load(widest, (node, 0), FAN))
                lanes |= bits(load(owners, (node, 0), FAN) == sample[size - 1])
                while lanes:
                    slots[count], count, lanes = node * FAN + lowest_bit(lanes), count + 1, lanes & lanes - 1
        for at in range(count - 1, -1, -1):
            slot, child = slots[at], child_at(tree, slots[at])
            if child < 0:
                keys = point_keys(metric, Points(tree.points, ~child), query)
                numbers, old = load(tree.numbers, (~child, 0), LEAF), load(gaps, (~child, 0), LEAF)
                store(gaps, (~child, 0), select(numbers == sample[size - 1], _TAKEN, min(old, keys)))
                gap, owner = _widest(load(gaps, (~child, 0), LEAF), numbers)
            else:
                gap, owner = _widest(load(widest, (child, 0), FAN), load(owners, (child, 0), FAN))
            widest[slot >> 3, slot & 7], owners[slot >> 3, slot & 7] = gap, owner
        gap, owner = _widest(load(widest, (root, 0), FAN), load(owners, (root, 0), FAN))
        if gap <= reach:
            break
        sample[size], size, budget = owner, size + 1, budget - count
    return size


def sample(store: Store, count: Any, spacing: Any, first: Any) -> np.ndarray:
    with store.reading() as reading:
        require_distances(reading, "sample")
        contents, geometry = reading.contents, reading.contents.settings.geometry
        require_room(len(contents.index), _BYTES_PER_POINT + 16 * geometry.embedded_axes)
        index: Any = contents.index_with_boxes()
        numbers, count = index.numbers(), len(index) if count is None else as_count(count, "n")
        reach = _TAKEN if spacing is None else reach_within(geometry.norm, as_size(spacing, "spacing"), False)
        groups = np.zeros(index.issued, np.int32) if index.groups is None else index.groups
        firsts = contents.numbers_of(as_ids([] if first is None else first, "first").ravel(), "first")
        if len(set(groups[firsts][groups[firsts] >= 0])) < len(firsts):
            raise ValueError("first must be the id of a point that is not missing, or one for each group")
        starts = np.concatenate([firsts, numbers[groups[numbers] >= 0]])
        samples = sorted(rows_by_group(starts, groups[starts]).values(), key=lambda members: members[0])
        tree, sizes = index.leaves(geometry.nearness, 1).tree, [1] * len(samples)
        points = np.empty((index.issued, geometry.embedded_axes))
        points[numbers] = index.points(numbers)
        gaps = np.where(tree.numbers == NO_POINT, _TAKEN, math.inf)
        widest = np.where(tree.links[:, COUNT], math.inf, _TAKEN)
        state = tree, geometry.nearness, points, gaps, widest, np.full(widest.shape, NO_POINT), reach

        def extend(turn: int, _: int) -> int:
            chosen, size, slots = samples[turn][:count], sizes[turn], np.empty(widest.size, np.int32)
            sizes[turn] = extend_sample(*state, index.group_arrays(groups[chosen[0]])[1], slots, chosen, size)
            return turn + (sizes[turn] == size)

        in_parallel(extend, 0, len(samples), contents.settings.threads_for(points.size))
        found = (chosen[:size] for chosen, size in zip(samples, sizes, strict=True))
        return ids_of(contents.id_map, np.concatenate([numbers[:0], *found]))
