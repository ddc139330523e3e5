"""Samples the points, shuffles them into regions, and builds a tree for each."""

import zlib
from typing import NamedTuple

import dask.array as da
import numpy as np

from .._core.geometry import Geometry
from .._core.limits import MAX_POINTS
from .._core.settings import Settings
from .._core.validate import check_coordinates
from ._cuts import Cut, plan_cuts, regions_of
from ._graph import Graph, starts_of
from ._inputs import CHUNK_BYTES, changed_rows
from ._messages import Message, by_chunk, dealt, joined, placed
from ._partition import Partition, PartitionBoxes

MAX_PARTITIONS = 4096

_SAMPLE = 2048  # points for each partition, which evens their sizes to a few percent
_LEAST_SAMPLE, _SAMPLE_COORDINATES = 128, 1 << 15  # fewer points where they are wide
_LEAST_WORTH_DIVIDING = 100_000


def default_partitions(points: da.Array) -> int:
    """One for each chunk, unless they would be too small to be worth a task or too large to move."""
    wanted = min(points.numblocks[0], len(points) // _LEAST_WORTH_DIVIDING)
    return min(max(1, wanted, -(-int(points.nbytes) // CHUNK_BYTES)), MAX_PARTITIONS)


class _Sample(NamedTuple):
    rows: Message
    magnitude: float
    checksum: int


def _checksum(points: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(points).data)


def _sample(points: np.ndarray, start: int, *, geometry: Geometry, share: float) -> _Sample:
    magnitude = check_coordinates(points, "points", geometry.limit, start)
    geometry.check_accepted(points, "points", start)
    rng = np.random.default_rng(start)
    rows = rng.choice(len(points), min(len(points), int(share * len(points) + rng.random())), replace=False)
    coordinates = geometry.embed(points[rows], 1).astype(np.float64)
    return _Sample({"points": coordinates, "ids": rows + start}, magnitude, _checksum(points))


def _plan(samples: list[_Sample], *, partitions: int) -> tuple[Cut | int, float, tuple[int, ...]]:
    messages, magnitudes, checksums = zip(*samples, strict=True)
    sample = joined(messages)
    return plan_cuts(sample["points"], sample["ids"], range(partitions)), max(magnitudes), checksums


def _divide(
    points: np.ndarray, start: int, checksum: int, *, geometry: Geometry, cuts: Cut | int, partitions: int
) -> list[Message]:
    if _checksum(points) != checksum:  # this also runs again when a worker is lost
        raise changed_rows("points")
    regions = regions_of(cuts, geometry.embed(points, 1), start)
    return dealt({"points": points, "ids": np.arange(start, start + len(points))}, regions, partitions)


def _build(inbox: list[Message], *, settings: Settings, magnitude: float) -> Partition:
    message = joined(inbox)
    return Partition(settings, message["points"], message["ids"], magnitude)


def build(points: da.Array, settings: Settings, partitions: int) -> tuple[da.Array, PartitionBoxes]:
    """An array whose blocks are the partitions, held by the cluster, and their boxes."""
    if partitions > MAX_PARTITIONS or len(points) > partitions * MAX_POINTS // 2:
        raise ValueError(
            f"partitions must be at most {MAX_PARTITIONS:,}, with up to {MAX_POINTS // 2:,} points in each"
        )
    geometry, starts = settings.geometry, starts_of(points)[:-1].tolist()
    share = (
        partitions
        * np.clip(_SAMPLE_COORDINATES // geometry.axes, _LEAST_SAMPLE, _SAMPLE)
        / max(1, len(points))
    )
    graph = Graph()
    samples = graph.map(_sample, graph.blocks(points), starts, geometry=geometry, share=share)
    cuts, magnitude, checksums = graph.compute(_plan, samples, partitions=partitions)
    geometry.check_magnitude(magnitude, "points")

    graph = Graph()
    outboxes = graph.map(
        _divide, graph.blocks(points), starts, checksums, geometry=geometry, cuts=cuts, partitions=partitions
    )
    built = graph.map(_build, graph.exchange(outboxes, partitions), settings=settings, magnitude=magnitude)
    held = graph.array(built, [1] * partitions, (), object).persist()

    graph = Graph()
    outlines = graph.compute(list, graph.map(Partition.outline, graph.blocks(held)))
    return held, PartitionBoxes(settings, points.dtype, magnitude, outlines)


def _send_points(partition: Partition, *, starts: np.ndarray) -> list[Message]:
    contents = partition.store.contents
    return by_chunk({"rows": contents.ids(), "points": contents.points()}, starts)


def stored_points(held: da.Array, boxes: PartitionBoxes, sizes: tuple[int, ...]) -> da.Array:
    """The points in the order of their ids, from the trees: their source may have changed or gone."""
    graph, starts = Graph(), np.cumsum([0, *sizes])
    inboxes = graph.exchange(graph.map(_send_points, graph.blocks(held), starts=starts), len(sizes))
    blocks = graph.map(placed, inboxes, ["points"] * len(sizes), starts[:-1].tolist())
    return graph.array(blocks, sizes, (boxes.geometry.axes,), boxes.dtype)
