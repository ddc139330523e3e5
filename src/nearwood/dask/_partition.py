"""One region's ordinary tree, and all regions' boxes, which tell a query where to ask."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core.contents import Contents
from .._core.ids import ids_of, mapped
from .._core.plan import Plan
from .._core.queries import Queries
from .._core.results import MISSING
from .._core.settings import Settings
from .._core.store import Store
from .._runtime.views import as_kernel_array
from .._search.measure import HIGH, LOW
from .._search.protocol import FAN
from .._search.regions import Regions, Routing, route_rows


class Outline(NamedTuple):
    """What the client knows of a partition."""

    size: int
    first_id: int
    low: np.ndarray | float
    high: np.ndarray | float
    nbytes: int


class Partition:
    """Its tree's ids are row numbers, in their order, so its ties go as they would in one tree."""

    def __init__(
        self, settings: Settings, points: np.ndarray, ids: np.ndarray, magnitude: float,
        own_ids: np.ndarray | None,
    ) -> None:  # fmt: skip
        self.own_ids = own_ids  #: the caller's, if any, by point number
        id_map, _ = mapped(as_kernel_array(ids, np.int64), int(ids[-1]) + 1 if len(ids) else 0)
        self.store = Store(Contents(settings, points, points.dtype, magnitude, id_map))

    def __sizeof__(self) -> int:
        """Dask reads this to decide what to spill to disk, and what to move between workers."""
        return self.store.contents.nbytes + (0 if self.own_ids is None else self.own_ids.nbytes)

    def __getstate__(self) -> dict[str, Any]:
        return {"contents": self.store.contents, "own_ids": self.own_ids}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unlike a KDTree, a partition is pickled as built. The copy puts its arrays back on cache lines.
        contents, self.own_ids = state["contents"], state.get("own_ids")
        if isinstance(contents, Contents):
            self.store = Store(contents.with_index(contents.index.copy()))
        else:  # from a pickle of release 0.1.0, whose tree is then built anew
            self.contents = contents

    def outline(self) -> Outline:
        contents = self.store.contents
        if (bounds := contents.bounds()) is None:
            return Outline(0, 0, math.inf, -math.inf, self.__sizeof__())
        return Outline(len(contents.index), int(contents.ids()[0]), *bounds, self.__sizeof__())

    def own_ids_of(self, numbers: np.ndarray) -> np.ndarray:
        """Of what a search `by_numbers` found, which may be MISSING."""
        assert self.own_ids is not None
        if not len(self.own_ids):
            return numbers
        return np.where(numbers == MISSING, MISSING, self.own_ids.take(numbers, mode="clip"))

    def rows_of(self, numbers: np.ndarray) -> np.ndarray:
        """Likewise."""
        missing = numbers == MISSING
        rows = ids_of(self.store.contents.id_map, np.where(missing, 0, numbers).astype(np.int32))
        return np.where(missing, MISSING, rows)


class PartitionBoxes:
    """It is the `Extent` of all the points, so every partition gives a query the same kind of key."""

    def __init__(
        self, settings: Settings, dtype: np.dtype, magnitude: float, outlines: list[Outline]
    ) -> None:
        self.settings, self.geometry, self.dtype = settings, settings.geometry, dtype
        self.integer_limit = self.geometry.integer_limit(dtype, magnitude)
        self.partitions, self.nbytes = len(outlines), sum(outline.nbytes for outline in outlines)
        self.sizes = tuple(outline.size for outline in outlines)
        blocks = -(-len(outlines) // FAN)
        boxes = np.empty((blocks, self.geometry.embedded_axes, 2, FAN))
        boxes[:, :, LOW], boxes[:, :, HIGH] = math.inf, -math.inf
        counts, first_ids = np.zeros((blocks, FAN), np.int32), np.zeros((blocks, FAN), np.int64)
        for region, outline in enumerate(outlines):
            block, lane = divmod(region, FAN)
            boxes[block, :, LOW, lane], boxes[block, :, HIGH, lane] = outline.low, outline.high
            counts[block, lane], first_ids[block, lane] = outline.size, outline.first_id
        self.regions = Regions(boxes, counts, first_ids)

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        lows, highs = self.regions.boxes[:, :, LOW], self.regions.boxes[:, :, HIGH]
        return (lows.min(axis=(0, 2)), highs.max(axis=(0, 2))) if any(self.sizes) else None

    def route(self, plan: Plan, queries: Queries, last: tuple[Any, Any] = (None, None)) -> Routing:
        """Where these queries may find a point, or one that is better than their `last` key and id."""
        count = queries.batch.rows
        touched = np.empty((count, len(self.regions.counts)), np.uint8)
        routing = Routing(*last, np.empty(count, np.int64), touched)
        for metric, rows in queries.passes(plan.metric):
            rows = np.arange(count) if rows is None else rows
            route_rows(self.regions, metric, queries.batch, rows, routing)
        return routing


def visits(touched: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ascending rows, and the regions, of the bits that routing has set."""
    cells = np.flatnonzero(touched)
    which, lanes = np.divmod(np.flatnonzero(np.unpackbits(touched.take(cells), bitorder="little")), FAN)
    rows, blocks = np.divmod(cells[which], touched.shape[1])
    return rows, blocks * FAN + lanes
