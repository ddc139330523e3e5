"""The home of how queries are prepared: checked, embedded, limited, and given their kind of key."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.views import as_kernel_array
from .._search.batch import Batch
from .._search.index import NO_GROUP, Index
from .._search.integers import mark_integer_rows
from .._search.measure import Metric
from .._search.spaces import Integers
from .contents import Contents
from .groups import InGroups, as_labels, grouped
from .limits import require_room
from .plan import Plan
from .row_labels import in_order_of_rows, labels_of
from .settings import Settings
from .validate import MIN_PRODUCT, as_radii, check_coordinates

_BYTES_PER_STORED = 24  # for a stored point as a query, beside its coordinates


class Extent(Protocol):
    """The points that queries are ranked against: a tree's contents, or all the partitions on a cluster."""

    settings: Settings
    dtype: np.dtype
    integer_limit: float

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None: ...


class Limit(NamedTuple):
    """One radius or one for each query, as the caller gave it, and the name of that argument."""

    radius: ArrayLike | None = math.inf
    name: str = "r"


def as_limit(radius: Any, name: str = "r", min_product: Any = None) -> Any:
    """The Limit for a search's arguments. It may be handed on in place of the radius."""
    if min_product is None:
        return radius if isinstance(radius, Limit) else Limit(radius, name)
    if radius is not None:
        raise TypeError(f"pass either {name} or min_product, not both")
    return Limit(min_product, MIN_PRODUCT)


class Queries(NamedTuple):
    batch: Batch
    shape: tuple[int, ...] | None = None  #: in which the caller gave the rows: () for one point
    integer_rows: np.ndarray | None = None  #: marks those that are ranked by integer keys, if any are
    #: For the stored points: the index that they were read from, and what its `order_for` would give.
    order: tuple[Index, np.ndarray] | None = None

    def part(self, rows: slice | np.ndarray) -> "Queries":
        marks = None if self.integer_rows is None else self.integer_rows[rows]
        return Queries(self.batch.part(rows), None, marks)

    def passes(self, metric: Metric) -> list[tuple[Metric, np.ndarray | None]]:
        """For each kind of key, the metric and its rows. None stands for all."""
        marks = self.integer_rows
        if marks is None or not marks.any():
            return [(metric, None)] if len(self.batch.points) else []
        exact = metric._replace(space=Integers())
        if marks.all():
            return [(exact, None)]
        return [(exact, np.flatnonzero(marks)), (metric, np.flatnonzero(~marks))]


def _batch(
    extent: Extent, plan: Plan, points: np.ndarray, shape: tuple[int, ...], limit: Limit,
    own: np.ndarray | None, groups: np.ndarray | None,
) -> Batch:  # fmt: skip
    geometry, (given, name) = extent.settings.geometry, limit
    if (is_product := name == MIN_PRODUCT) and geometry.is_distance:
        raise ValueError(f"min_product goes with metric='inner_product', not with {geometry.metric!r}")
    if not (is_product or geometry.is_distance or (plan.k and np.all(np.asarray(given) == math.inf))):
        raise ValueError(f"{name} is a distance, and the {geometry.metric} metric has none; see min_product")
    radius = as_radii(given, shape or 1, name)
    radius = -radius if is_product else radius  # so that a larger one always reaches more
    radius, radii = (radius, None) if isinstance(radius, float) else (math.inf, radius)
    flat, largest = as_kernel_array(points, np.float64).reshape(-1), geometry.limit
    return Batch(flat, points.shape[1], largest, radius, radii, plan.by_key, own, plan.only_later, groups)


def _integer_rows(extent: Extent, batch: Batch, magnitude: float) -> np.ndarray | None:
    geometry = extent.settings.geometry
    exact = geometry.ranks_integers and extent.dtype.kind != "f"
    if not exact or magnitude <= extent.integer_limit or (bounds := extent.bounds()) is None:
        return None
    marks, (low, high) = np.empty(batch.rows, np.bool_), np.array(bounds, np.float64)
    mark_integer_rows(geometry.norm, low, high, batch.points.reshape(-1, batch.width), marks)
    return marks


def given_queries(
    extent: Extent, plan: Plan, data: ArrayLike, limit: Limit, own: np.ndarray | None = None
) -> Queries:
    """`own` has the point number that each query leaves out."""
    settings, geometry = extent.settings, extent.settings.geometry
    data, groups = data if isinstance(data, InGroups) else (data, None)
    points, shape = settings.batch_of(data, "queries")
    labels = as_labels(settings, groups, data, shape, "queries")
    points, groups = grouped(settings, points, labels, asking=True)
    whole, magnitude = points.dtype.kind != "f", 0.0
    if whole or geometry.embedder is not None:  # otherwise the search checks them as it goes
        magnitude = check_coordinates(points, "queries", geometry.limit)
        geometry.check_accepted(points, "queries")
        points = geometry.embed(points, settings.threads_for(points.size))
    if len(shape) == 1 and type(limit.radius) is not float:
        limit = Limit(in_order_of_rows(labels_of(data), *limit, "queries"), limit.name)
    batch = _batch(extent, plan, points, shape, limit, own, groups)
    return Queries(batch, shape, _integer_rows(extent, batch, magnitude) if whole else None)


def prepared_queries(contents: Contents, plan: Plan, data: ArrayLike | None, limit: Limit) -> Queries:
    """Without `data`, the queries are the stored points, each left out of its own answer."""
    if data is not None:
        return given_queries(contents, plan, data, limit)
    require_room(len(contents.index), _BYTES_PER_STORED + 8 * contents.settings.geometry.embedded_axes)
    own, limit = contents.index.numbers(), Limit(contents.in_order(*limit), limit.name)
    points, order = contents.index.as_queries(own)
    if (groups := contents.groups()) is not None:
        groups[groups < 0] = NO_GROUP
    batch, whole = _batch(contents, plan, points, own.shape, limit, own, groups), contents.dtype.kind != "f"
    integer_rows = _integer_rows(contents, batch, contents.magnitude) if whole else None
    return Queries(batch, None, integer_rows, (contents.index, order))
