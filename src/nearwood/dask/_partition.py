"""One region's ordinary tree, and all regions' boxes, which tell a query where to ask."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from .._contents import Contents, Settings
from .._limits import result_arrays
from .._queries import Search
from .._search.answers import NO_KEYS, Answers, Naming
from .._search.batch import Batch
from .._search.index import Index
from .._search.measure import HIGH, LOW, Far, Near
from .._search.protocol import FAN
from .._search.regions import Regions, Survey, survey_rows

Direction = type[Near] | type[Far]

_NO_IDS = np.empty(0, np.int64)


class Outline(NamedTuple):
    """What the client knows of a partition."""

    size: int
    first_id: int
    low: np.ndarray | float
    high: np.ndarray | float
    nbytes: int


class Partition:
    """Its points are in the order of their ids, so its ties go as they would in one tree."""

    def __init__(self, settings: Settings, points: np.ndarray, ids: np.ndarray, magnitude: float) -> None:
        self.contents = Contents(settings, points, points.dtype, magnitude, Naming(ids, 0))

    def __sizeof__(self) -> int:
        """Dask reads this to decide what to spill to disk, and what to move between workers."""
        return self.contents.nbytes

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unlike a KDTree, a partition is pickled as built. The copy puts its arrays back on cache lines.
        self.contents = state["contents"].copy()

    def outline(self) -> Outline:
        index = self.contents.index
        if not len(index):
            return Outline(0, 0, math.inf, -math.inf, self.contents.nbytes)
        low, high = index.bounds()
        return Outline(len(index), int(self.contents.naming.table[0]), low, high, self.contents.nbytes)


class _RegionIndex:
    """As much of an index as a search needs. Its collector notes where each query must be sent."""

    def __init__(self, outlines: Sequence[Outline], axes: int) -> None:
        blocks = -(-len(outlines) // FAN)
        boxes = np.empty((blocks, axes, 2, FAN))
        boxes[:, :, LOW], boxes[:, :, HIGH] = math.inf, -math.inf
        counts, first_ids = np.zeros((blocks, FAN), np.int32), np.zeros((blocks, FAN), np.int64)
        for region, outline in enumerate(outlines):
            block, lane = divmod(region, FAN)
            boxes[block, :, LOW, lane], boxes[block, :, HIGH, lane] = outline.low, outline.high
            counts[block, lane], first_ids[block, lane] = outline.size, outline.first_id
        self.regions, self.size = Regions(boxes, counts, first_ids), sum(outline.size for outline in outlines)

    def __len__(self) -> int:
        return self.size

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        boxes = self.regions.boxes
        return boxes[:, :, LOW].min(axis=(0, 2)), boxes[:, :, HIGH].max(axis=(0, 2))

    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray:
        return np.arange(batch.rows) if rows is None else rows

    def search(
        self, metric: Any, new_routing: Callable[[], Survey], batch: Batch, rows: np.ndarray | None, *_: Any
    ) -> bool:
        survey_rows(
            self.regions, metric, batch, np.arange(batch.rows) if rows is None else rows, new_routing()
        )
        return True


class PartitionBoxes:
    def __init__(
        self, settings: Settings, dtype: np.dtype, magnitude: float, outlines: list[Outline]
    ) -> None:
        geometry = self.geometry = settings.geometry
        self.partitions, self.nbytes = len(outlines), sum(outline.nbytes for outline in outlines)
        self.sizes = tuple(outline.size for outline in outlines)
        self.regions = cast(Index, _RegionIndex(outlines, geometry.embedded_axes))
        #: Contents whose index is the regions, so that a search of them prepares queries as any other does.
        self.contents = Partition(settings, np.empty((0, geometry.axes), dtype), _NO_IDS, magnitude).contents
        self.contents.index = self.regions

    def route(
        self,
        search: Search,
        direction: Direction,
        last_keys: np.ndarray = NO_KEYS,
        last_ids: np.ndarray = _NO_IDS,
    ) -> Survey:
        """Where the queries of a search, of the boxes or of a partition, may find a better point."""
        touched = np.empty((search.rows, -(-self.partitions // FAN)), np.uint8)
        routing = Survey(last_keys, last_ids, np.empty(search.rows, np.int64), touched)
        own_index, search.index = search.index, self.regions
        search.run(lambda _: routing, direction)
        search.index = own_index
        return routing


def visits(touched: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ascending rows, and the regions, of the bits that routing has set."""
    cells = np.flatnonzero(touched)
    which, lanes = np.divmod(np.flatnonzero(np.unpackbits(touched.take(cells), bitorder="little")), FAN)
    rows, blocks = np.divmod(cells[which], touched.shape[1])
    return rows, blocks * FAN + lanes


class PartitionSearch(Search):
    """A search of one partition that ranks as a search of all the points would."""

    def __init__(self, partition: Partition, boxes: PartitionBoxes, queries: np.ndarray) -> None:
        self.boxes = boxes
        super().__init__(partition.contents, queries)

    def _integer_rows(self) -> np.ndarray | None:
        # The box around all points decides, so that every partition gives a row the same kind of key.
        return Search(self.boxes.contents, self.given).integer_rows


class KeyedSearch(PartitionSearch):
    """One whose answers can be merged with those of other partitions."""

    #: The bits of the last answers' keys, which order as the keys do. Unset for a missing neighbour.
    keys: np.ndarray
    copies = False

    def new_answers(self, size: int, what: str, way_out: str, ranked: bool = True) -> Answers:
        (self.keys,) = result_arrays(size, (np.uint64,), what, way_out)
        return super().new_answers(size, what, way_out)._replace(keys=self.keys)
