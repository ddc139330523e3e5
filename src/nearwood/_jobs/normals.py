"""The direction in which each neighbourhood varies least, and its variances along its principal axes."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core.contents import Contents
from .._core.groups import InGroups
from .._core.limits import require_room
from .._core.results import Normals
from .._core.row_labels import in_order_of_rows, labels_of
from .._core.search import Search
from .._core.store import Store
from .._core.validate import check_coordinates
from .._runtime.kernel import Kernel, inline
from .._runtime.lanes import gather, lane, load, load_up_to, positions, select, splat, square_root, store
from .._runtime.threads import in_slices
from .._runtime.views import on_stack, reshaped
from .._search.index import NO_GROUP
from .neighbourhoods import fold_all, search_around

_SWEEPS = 5  # each about squares the error
_NEGLIGIBLE = 1e-40  # smaller products would end as subnormal numbers, which are slow
_LEAST_BREADTH = 1e-12  # of the total variance, below which a second axis may be nothing but rounding
_LANES, _ROOM = 16, 3 * 6 * 16


class Covariance(NamedTuple):
    results: np.ndarray  #: a flat 3 x 4 matrix for each row, padded with zeros
    table: np.ndarray  #: of the points
    sizes: np.ndarray | None  #: how many copies each stands for

    def fold_row(self, row: int, places: np.ndarray, distances: np.ndarray) -> None:
        axes, count = self.table.shape[1], 0.0
        sums = by_x = by_y = by_z = splat(0.0, 4)
        for i in range(len(places)):  # offsets from the nearest, so that large coordinates cost no accuracy
            offset = load_up_to(self.table, axes * places[i], 4) - load_up_to(self.table, axes * places[0], 4)
            offset = select(positions(offset) < axes, offset, 0)
            size = 1 if self.sizes is None else self.sizes[places[i]]
            sums, count, by_x = sums + offset * size, count + size, by_x + offset * (lane(offset, 0) * size)
            by_y, by_z = by_y + offset * (lane(offset, 1) * size), by_z + offset * (lane(offset, 2) * size)
        for axis, products in enumerate((by_x, by_y, by_z)):
            store(self.results, (row, 4 * axis), (products - sums * (lane(sums, axis) / count)) / count)


@inline
def _dot(rows: np.ndarray, p: int, q: int) -> Any:
    total = splat(0.0, _LANES)
    for axis in range(3):
        total += load(rows, (p, axis, 0), _LANES) * load(rows, (q, axis, 0), _LANES)
    return select(abs(total) < _NEGLIGIBLE, 0, total)


@inline
def _rotate(rows: np.ndarray, p: int, q: int) -> None:
    """Hestenes' rotation: in each lane, make two rows orthogonal, with the longer second."""
    gap, product = (_dot(rows, q, q) - _dot(rows, p, p)) / 2, _dot(rows, p, q)
    longer = max(abs(gap) + square_root(gap * gap + product * product), _NEGLIGIBLE)
    scale = 1 / square_root(longer * longer + product * product)
    cosine, sine = select(gap < 0, product, longer) * scale, select(gap < 0, longer, product) * scale
    for column in range(6):
        one, other = load(rows, (p, column, 0), _LANES), load(rows, (q, column, 0), _LANES)
        store(rows, (p, column, 0), one * cosine - other * sine)
        store(rows, (q, column, 0), other * cosine + one * sine)


@Kernel
def principal_axes(covariances: np.ndarray, vectors: np.ndarray, variances: np.ndarray) -> None:
    """Each lane has a covariance beside an identity matrix, whose rows the rotations turn into the axes."""
    axes, rows = vectors.shape[1], reshaped(on_stack(0.0, _ROOM), (3, 6, _LANES))
    for start in range(0, len(vectors), _LANES):
        some = min(positions(splat(0.0, _LANES)) + start, len(vectors) - 1)
        total = gather(covariances, some, 0) + gather(covariances, some, 5) + gather(covariances, some, 10)
        for entry in range(9):
            p, q = divmod(entry, 3)
            store(rows, (p, q, 0), gather(covariances, some, 4 * p + q) / max(total, 5e-324))
            store(rows, (p, 3 + q, 0), splat(np.float64(p == q), _LANES))
        for turn in range(3 * _SWEEPS if axes == 3 else 1):
            _rotate(rows, turn % 3 // 2, min(turn % 3 + 1, 2))
        for i in range(min(_LANES, len(vectors) - start)):
            sign = 1.0 if lane(_dot(rows, 1, 1), i) > _LEAST_BREADTH**2 else math.nan
            for axis in range(axes):
                variances[start + i, axis] = math.sqrt(lane(_dot(rows, axis, axis), i)) * lane(total, i)
                sign = math.copysign(sign, rows[0, 3 + axis, i]) if rows[0, 3 + axis, i] else sign
            for axis in range(axes):
                vectors[start + i, axis] = rows[0, 3 + axis, i] * sign


def _viewpoints(contents: Contents, toward: Any, queries: Any, search: Search) -> np.ndarray:
    """One, or one for each query. A frame of them is matched by its index."""
    if getattr(toward, "ndim", 0) == 2 and queries is None:
        toward = contents.in_order(toward, "toward")
    elif getattr(toward, "ndim", 0) == 2:
        rows = labels_of(queries.queries if isinstance(queries, InGroups) else queries)
        toward = in_order_of_rows(rows, toward, "toward", "queries")
    viewpoints, shape = contents.settings.batch_of(toward, "toward")
    if shape not in ((), search.shape):
        raise ValueError(f"toward must be one point or one for each query, not shape {np.shape(toward)}")
    if shape and (groups := search.queries.batch.groups) is not None:  # a skipped row needs none
        viewpoints = np.where(groups[:, None] == NO_GROUP, 0, viewpoints)
    check_coordinates(viewpoints, "toward", contents.settings.geometry.limit)
    return viewpoints


def normals(store: Store, queries: Any, k: Any, r: Any, toward: Any) -> Normals:
    with store.reading() as reading:
        contents, geometry = reading.contents, reading.contents.settings.geometry
        if (axes := geometry.axes) not in (2, 3) or geometry.embedder is not None or not geometry.is_distance:
            raise ValueError("normals need 2 or 3 columns of plain coordinates, such as x, y, z; no period")
        search, piles = search_around(reading, queries, k, r)
        viewpoints = None if toward is None else _viewpoints(contents, toward, queries, search)
        require_room(search.rows, 96 + 32 * axes)
        points = asked = search.queries.batch.points.reshape(-1, axes)
        if queries is not None:
            require_room(len(contents.index), 16 * axes)
            points = contents.kept("points", lambda: contents.points().astype(np.float64))
        points, sizes = (points[piles.first_rows], piles.sizes) if piles else (points, None)
        covariances, vectors, variances = tables = [np.empty((search.rows, n)) for n in (12, axes, axes)]
        fold_all(Covariance(covariances, points, sizes), search.with_own_points())
    in_slices(lambda rows: principal_axes(*(t[rows] for t in tables)), len(asked), search.threads, 1 << 13)
    if viewpoints is not None:
        vectors *= np.where((vectors * (viewpoints - asked)).sum(axis=1, keepdims=True) < 0, -1, 1)
    return Normals(vectors.reshape(*search.shape, axes), variances.reshape(*search.shape, axes))
