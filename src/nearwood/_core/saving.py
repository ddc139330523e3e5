"""A tree as an archive. Its points, ids and settings are the lasting part, which every later release reads.

A file also has the built index, marked with its layout. That is free to change, since it can be built again.
"""

from functools import partial
from typing import Any

import numpy as np

from .._runtime.views import Pieces
from .._scan.rows import copy_exactly
from . import archive
from .contents import Contents
from .engines import build_index
from .groups import compacted
from .store import Store

KIND, VERSION = "tree", 4
PART = "index/"  #: starts the names of the index's arrays


def _narrow_points(contents: Contents) -> Pieces:
    """Those that the index keeps as they are stay so, and it shares them when the file is opened."""
    geometry, index = contents.settings.geometry, contents.index
    points = index.given_pieces()
    if geometry.bits:
        points = points.then(lambda rows: rows.astype(np.uint8))
        return points.then(partial(np.packbits, axis=1)) if geometry.bits == geometry.axes else points
    if index.originals is not None or not index.has_boxes:
        return points
    pieces = map(points.read, points.slices())
    halves = contents.dtype.kind == "f" and all(
        copy_exactly(x, np.empty(x.shape, np.float16)) for x in pieces
    )
    return points.then(lambda rows: rows.astype(np.float16 if halves else contents.dtype, copy=False))


def _lasting_part(contents: Contents) -> archive.Archive:
    settings, groups = compacted(contents.settings, contents.groups())
    geometry, index = settings.geometry, contents.index
    fields: dict[str, Any] = {
        "shape": [len(index), geometry.axes],
        "dtype": contents.dtype.name,
        "rounds": settings.dtype is not None,
        "packed": geometry.bits == geometry.axes,
        "metric": geometry.metric,
        "p": geometry.p,
        "period": None if geometry.period is None else geometry.period.tolist(),
        "split": settings.split,
        "algorithm": settings.algorithm,
        "workers": settings.workers,
        "next_id": contents.next_id,
        "columns": settings.columns,
        "longitude_first": settings.longitude_first,
        "row_labels": settings.rows.saved(),
        "missing": settings.missing,
        "groups": None if settings.groups is None else list(settings.groups),
    }
    in_a_run = contents.own_ids is None and not len(contents.id_map.table) and len(index) == index.issued
    arrays = {
        "points": _narrow_points(contents),
        "ids": None if in_a_run else contents.ids(),
        "groups": groups,
    }
    return archive.Archive(
        KIND, VERSION, fields, {key: each for key, each in arrays.items() if each is not None}
    )


def save(store: Store, path: archive.FilePath) -> None:
    with store.reading() as reading:
        contents = reading.contents
        saved, index = _lasting_part(contents), contents.index
        parts = index.parts()
        groups: Any = saved.arrays.get("groups")
        # A tree's roots go by its groups' numbers, which change if a label with no points is left out.
        if parts is None or (index.has_boxes and np.any(groups != contents.groups())):
            points = index.given_points(index.numbers())
            parts = build_index(contents.settings, "tree", points, groups=groups).parts() or {}
        saved.arrays.update((PART + name, part) for name, part in parts.items())
        saved.fields["index"] = {
            "layout": index.layout,
            "uses_points": index.originals is not None or not ("points" in parts or "rows" in parts),
            "magnitude": contents.magnitude,
            "group_share": index.group_share,
        }
        archive.write(path, saved)


def _whole(pieces: Pieces) -> np.ndarray:
    empty = pieces.read(slice(0, 0))
    array = np.empty((pieces.rows, *empty.shape[1:]), empty.dtype)
    for rows in pieces.slices():
        array[rows] = pieces.read(rows)
    return array


def state_of(store: Store) -> dict[str, Any]:
    """For a pickle. A mapped tree hands over the file's own arrays, so only the pickler copies them."""
    with store.reading() as reading:
        saved, file = _lasting_part(reading.contents), reading.contents.file
        points = _whole(saved.arrays["points"]) if file is None else file.points
        return saved._replace(arrays=saved.arrays | {"points": points})._asdict()
