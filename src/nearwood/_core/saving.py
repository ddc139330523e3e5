"""A tree as an archive: its points, ids and settings. The layout is not kept, so it is free to change."""

import os
from typing import Any

import numpy as np

from .archive import Archive, FilePath, check_version, read
from .columns import angles_among
from .contents import Contents
from .groups import compacted, grouped
from .ids import mapped
from .limits import MAX_ID
from .row_labels import RowLabels
from .settings import settings_for
from .store import Store
from .validate import as_numbers, as_own_ids, check_coordinates, check_table_shape

KIND, VERSION = "tree", 4
_WITHOUT_GROUPS = 3  # the version of a tree that has no groups and skips no rows, which older releases open
_NOT_IN_VERSION_1: dict[str, Any] = {"columns": None, "longitude_first": False}


def to_archive(store: Store) -> Archive:
    with store.reading() as reading:
        contents = reading.contents
        arrays, next_id = {"points": contents.points(), "ids": contents.ids()}, contents.next_id
        settings, groups = compacted(contents.settings, contents.groups())
    geometry = settings.geometry
    fields: dict[str, Any] = {
        "metric": geometry.metric,
        "p": geometry.p,
        "period": None if geometry.period is None else geometry.period.tolist(),
        "split": settings.split,
        "algorithm": settings.algorithm,
        "workers": settings.workers,
        "next_id": next_id,
        "columns": settings.columns,
        "longitude_first": settings.longitude_first,
        "row_labels": settings.rows.saved(),
    }
    if not settings.is_grouped:
        return Archive(KIND, _WITHOUT_GROUPS, fields, arrays)
    fields |= {"missing": settings.missing, "groups": None}
    if settings.groups is not None:
        fields["groups"], arrays["groups"] = list(settings.groups), (np.abs(groups) - 1).astype(np.uint32)
    return Archive(KIND, VERSION, fields, arrays)


def _contents_of(archive: Archive, name: str) -> Contents:
    """What was saved must load, so of the checks on new points only those that keep kernels safe apply."""
    try:
        fields = _NOT_IN_VERSION_1 | archive.fields if archive.version == 1 else archive.fields
        points = as_numbers(archive.arrays["points"], "points")
        check_table_shape(points.shape)
        ids, next_id = as_own_ids(archive.arrays["ids"], len(points)), fields["next_id"]
        counted = type(next_id) is int and ids.min(initial=0) >= 0 and ids.max(initial=-1) < next_id <= MAX_ID
        if next_id is not None and not counted:
            raise ValueError("its next id does not fit its ids")
        columns = None if fields["columns"] is None else tuple(map(str, fields["columns"]))
        if columns is not None and len(columns) != points.shape[1]:
            raise ValueError("its column names do not fit its points")
        chosen = (fields[option] for option in ("metric", "p", "period", "split", "algorithm", "workers"))
        settings = settings_for(points, points.shape[1], *chosen)
        geometry = settings.geometry
        swapped = geometry.geographic and bool(fields["longitude_first"])
        if geometry.geographic and not swapped and angles_among(columns or ()) == (1, 0):
            # Release 0.2.0 took names such as ra and dec by position. They stand if they can be right.
            swapped = bool((abs(points[:, 1]) <= 90).all())
            columns = columns if swapped else None
        rows = RowLabels(*fields.get("row_labels", ())[:2])
        settings = settings._replace(columns=columns, longitude_first=swapped, rows=rows)
        settings = settings.with_groups(labels := fields.get("groups"), fields.get("missing", "raise"))
        if labels is not None:
            labels = np.array(labels, object)[archive.arrays["groups"]].reshape(len(points))
        points, groups = grouped(settings, points, labels)
        magnitude = check_coordinates(points, "points", geometry.limit)
        if not geometry.geographic:  # version 1 took any longitude
            geometry.check_accepted(points, "points")
        points = points[:, ::-1] if settings.longitude_first else points
        return Contents(settings, points, points.dtype, magnitude, *mapped(ids, next_id), groups=groups)
    except (ValueError, TypeError, LookupError) as error:
        raise ValueError(f"{name} is damaged: {error}") from error


def load(path: FilePath) -> Store:
    return Store(_contents_of(read(path, KIND, VERSION), os.fspath(path)))


def from_state(state: dict[str, Any]) -> Store:
    check_version(archive := Archive(**state), KIND, VERSION, "the pickle")
    return Store(_contents_of(archive, "the pickle"))
