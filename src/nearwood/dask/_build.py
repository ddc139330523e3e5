"""Samples the points, shuffles them into regions, and builds a tree for each."""

import zlib
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import List

from .._core.geometry import Geometry
from .._core.limits import MAX_POINTS
from .._core.settings import Settings
from .._core.validate import check_coordinates
from ._cuts import Cut, plan_cuts, regions_of
from ._graph import Graph, starts_of
from ._ids import refuse_bad_ids
from ._inputs import CHUNK_BYTES, changed_rows
from ._messages import Message, by_chunk, dealt, joined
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
    checksums: tuple[int, int]  #: of the points and of their ids


def checksum_of(block: np.ndarray | None) -> int:
    return 0 if block is None else zlib.crc32(np.ascontiguousarray(block).data)


def _sample(
    points: np.ndarray, own_ids: np.ndarray | None, start: int, *, geometry: Geometry, share: float
) -> _Sample:
    magnitude = check_coordinates(points, "points", geometry.limit, start)
    geometry.check_accepted(points, "points", start)
    rng = np.random.default_rng(start)
    rows = rng.choice(len(points), min(len(points), int(share * len(points) + rng.random())), replace=False)
    coordinates = geometry.embed(points[rows], 1).astype(np.float64)
    checksums = checksum_of(points), checksum_of(own_ids)
    return _Sample({"points": coordinates, "ids": rows + start}, magnitude, checksums)


def _plan(samples: list[_Sample], *, partitions: int, after: object) -> tuple[Cut | int, float, tuple]:
    """`after` holds checks that must pass in the same pass over the source."""
    messages, magnitudes, checksums = zip(*samples, strict=True)
    sample = joined(messages)
    return plan_cuts(sample["points"], sample["ids"], range(partitions)), max(magnitudes), checksums


def _divide(
    points: np.ndarray, own_ids: np.ndarray | None, start: int, checksums: tuple, *, geometry: Geometry,
    cuts: Cut | int, partitions: int,
) -> list[Message]:  # fmt: skip
    if (checksum_of(points), checksum_of(own_ids)) != checksums:  # this also runs again when a worker is lost
        raise changed_rows("points" if own_ids is None else "points and ids")
    regions = regions_of(cuts, geometry.embed(points, 1), start)
    message = {"points": points, "ids": np.arange(start, start + len(points))}
    return dealt(message if own_ids is None else message | {"own_ids": own_ids}, regions, partitions)


def _build(inbox: list[Message], *, settings: Settings, magnitude: float) -> Partition:
    message = joined(inbox)
    return Partition(settings, message["points"], message["ids"], magnitude, message.get("own_ids"))


def build(
    points: da.Array, own_ids: da.Array | None, settings: Settings, partitions: int
) -> tuple[da.Array, PartitionBoxes, tuple[int, ...]]:
    """An array whose blocks are the partitions, held by the cluster; their boxes; each chunk's checksum."""
    if partitions > MAX_PARTITIONS or len(points) > partitions * MAX_POINTS // 2:
        limits = f"{MAX_PARTITIONS:,}, with up to {MAX_POINTS // 2:,} points in each"
        raise ValueError(f"partitions must be at most {limits}")
    geometry, starts = settings.geometry, starts_of(points)[:-1].tolist()
    sampled = partitions * np.clip(_SAMPLE_COORDINATES // geometry.axes, _LEAST_SAMPLE, _SAMPLE)
    share = sampled / max(1, len(points))
    graph = Graph()
    columns = graph.blocks(points), graph.beside(points, own_ids), starts
    samples = graph.map(_sample, *columns, geometry=geometry, share=share)
    checks = None if own_ids is None else List(*refuse_bad_ids(graph, own_ids))
    cuts, magnitude, checksums = graph.compute(_plan, samples, partitions=partitions, after=checks)
    geometry.check_magnitude(magnitude, "points")

    graph = Graph()
    columns = graph.blocks(points), graph.beside(points, own_ids), starts
    outboxes = graph.map(_divide, *columns, checksums, geometry=geometry, cuts=cuts, partitions=partitions)
    built = graph.map(_build, graph.exchange(outboxes, partitions), settings=settings, magnitude=magnitude)
    held = graph.array(built, [1] * partitions, (), object).persist()

    graph = Graph()
    outlines = graph.compute(list, graph.map(Partition.outline, graph.blocks(held)))
    boxes = PartitionBoxes(settings, points.dtype, magnitude, outlines)
    return held, boxes, tuple(of_points for of_points, _ in checksums)


def _send_stored(partition: Partition, *, column: str, starts: np.ndarray) -> list[Message]:
    contents = partition.store.contents
    values: Any = contents.points() if column == "points" else partition.own_ids
    return by_chunk({"rows": contents.ids(), column: values}, starts)


def stored(held: da.Array, boxes: PartitionBoxes, sizes: tuple[int, ...], column: str) -> da.Array:
    """The "points" or "own_ids" in order, from the trees: their source may have changed or gone."""
    graph, starts = Graph(), np.cumsum([0, *sizes])
    outboxes = graph.map(_send_stored, graph.blocks(held), column=column, starts=starts)
    blocks = graph.placed(outboxes, column, starts)
    if column == "points":
        return graph.array(blocks, sizes, (boxes.geometry.axes,), boxes.dtype)
    return graph.array(blocks, sizes, (), np.int64)
