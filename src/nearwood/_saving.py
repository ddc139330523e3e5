"""A tree as an archive: its points, ids and settings. The layout is not kept, so it is free to change."""

import numpy as np

from ._archive import Archive
from ._contents import Contents, checked_contents, naming_for
from ._limits import MAX_ID

KIND, VERSION = "tree", 1


def to_archive(contents: Contents) -> Archive:
    settings, geometry, labels = contents.settings, contents.settings.geometry, contents.labels()
    fields = {
        "metric": geometry.metric,
        "p": geometry.p,
        "period": None if geometry.period is None else geometry.period.tolist(),
        "split": settings.split,
        "algorithm": settings.algorithm,
        "workers": settings.workers,
        "next_id": contents.next_id,
    }
    points = contents.given_points(labels).astype(contents.dtype, copy=False)
    return Archive(KIND, VERSION, fields, {"points": points, "ids": contents.ids_of(labels)})


def from_archive(archive: Archive, name: str) -> Contents:
    try:
        settings, points, ids = dict(archive.fields), archive.arrays["points"], archive.arrays["ids"]
        next_id = settings.pop("next_id")
        bounded = np.concatenate([[-1], ids, [next_id]], dtype=np.int64)
        if len(ids) != len(points) or next_id > MAX_ID or not (bounded[1:] > bounded[:-1]).all():
            raise ValueError("its ids are not in order")
        return checked_contents(points, **settings, naming=naming_for(bounded[1:-1], int(next_id)))
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{name} is damaged: {error}") from error
