"""A tree from an archive of any version. What was saved must load, so it is only checked to be safe."""

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from .._scan.index import ScanIndex
from .._search.answers import ROW_NUMBERS, IdMap
from .._search.index import Index, copied, fitting
from .._tree.index import TreeIndex
from . import archive
from .archive import Archive, FilePath, check_parts
from .columns import angles_among
from .contents import Contents, MappedFile
from .groups import numbered
from .ids import OwnIds, mapped
from .limits import MAX_ID
from .rounding import as_dtype, spare_rows
from .row_labels import RowLabels
from .saving import KIND, PART, VERSION
from .settings import Settings, settings_for
from .store import Store
from .validate import as_numbers, as_own_ids, check_coordinates, check_table_shape

_ENGINES = {TreeIndex.layout: "tree", ScanIndex.layout: "scan"}
_LARGEST_MEASURED = 1e150  # far above any coordinate that an embedding gives, and safe to square


@contextmanager
def _or_damaged(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise ValueError(f"{name} is damaged: {error}") from error


def _upgraded(saved: Archive) -> Archive:
    """Up to version 3, the points were as they came, and had no groups. Version 1 had no column names."""
    if saved.version >= 4:
        return saved
    points = as_numbers(saved.arrays["points"], "points")
    fields: dict[str, Any] = {"columns": None, "longitude_first": False, "row_labels": ()} | saved.fields
    fields |= {"shape": points.shape, "dtype": points.dtype, "rounds": False, "packed": False}
    fields |= {"missing": "raise", "groups": None}
    geographic = fields["metric"] == "haversine"
    swapped = geographic and bool(fields["longitude_first"])
    if geographic and not swapped and angles_among(fields["columns"] or ()) == (1, 0):
        # Release 0.2.0 took names such as ra and dec by position. They stand if they can be right.
        swapped = bool((abs(points[:, 1]) <= 90).all())
        fields["columns"] = fields["columns"] if swapped else None
    fields["longitude_first"] = swapped
    arrays = {"points": points[:, ::-1] if swapped else points, "ids": saved.arrays["ids"]}
    return Archive(KIND, VERSION, fields, arrays)


def _settings_of(fields: dict[str, Any], axes: int) -> Settings:
    chosen = (fields[option] for option in ("metric", "p", "period", "split", "algorithm", "workers"))
    settings = settings_for(None, axes, *chosen).with_groups(labels := fields["groups"], fields["missing"])
    columns = None if fields["columns"] is None else tuple(map(str, fields["columns"]))
    check_parts(columns is None or len(columns) == axes)
    if settings.groups is not None:
        numbered(settings.groups, np.array(labels, object).reshape(len(labels)), adding=True)
    return settings._replace(
        columns=columns,
        longitude_first=settings.geometry.geographic and bool(fields["longitude_first"]),
        rows=RowLabels(*fields["row_labels"][:2]),
        dtype=as_dtype(fields["dtype"], settings.missing) if fields["rounds"] else None,
    )


class _Saved:
    """An archive whose small parts have been checked."""

    def __init__(self, saved: Archive) -> None:
        _, _, self.fields, self.arrays = _upgraded(saved)
        self.count, self.axes = map(operator.index, self.fields["shape"])
        check_table_shape((self.count, self.axes))
        check_parts("points" not in self.arrays or len(self.arrays["points"]) == self.count)
        self.settings = _settings_of(self.fields, self.axes)
        self.dtype, self.groups = as_dtype(self.fields["dtype"], "raise"), None
        if self.settings.is_grouped:
            self.groups = fitting(self.arrays["groups"], np.empty(0, np.int32), self.count)
            labels = 1 if self.settings.groups is None else len(self.settings.groups)
            low, high = self.groups.min(initial=0), self.groups.max(initial=0)
            check_parts(-labels <= low and high <= labels and self.groups.all())

    def numbering(self) -> tuple[IdMap, OwnIds | None]:
        next_id = self.fields["next_id"]
        check_parts(next_id is None or (type(next_id) is int and 0 <= self.count <= next_id <= MAX_ID))
        if next_id is not None and "ids" not in self.arrays:
            return IdMap(ROW_NUMBERS.table, next_id - self.count), None
        return mapped(fitting(self.arrays["ids"], ROW_NUMBERS.table, self.count), next_id)

    def check_ids(self) -> None:
        if "ids" in self.arrays:
            ids, next_id = as_own_ids(self.arrays["ids"], self.count), self.fields["next_id"]
            check_parts(next_id is None or 0 <= ids.min(initial=0) <= ids.max(initial=-1) + 1 <= next_id)

    def unpacked(self, rows: np.ndarray) -> np.ndarray:
        """Some of the points, with any padding."""
        rows = np.unpackbits(rows, axis=1) if self.fields["packed"] else rows
        check_parts(rows.ndim == 2 and rows.shape[1] >= self.axes)
        return as_numbers(rows, "points", np.float16)

    def check(self, points: np.ndarray) -> float:
        """Gives their greatest size."""
        geometry, threads = self.settings.geometry, self.settings.threads_for(points.size)
        magnitude = check_coordinates(points, "points", geometry.limit, 0, threads)
        if not geometry.geographic:  # version 1 took any longitude
            geometry.check_accepted(points, "points")
        return magnitude

    def given_points(self, numbers: np.ndarray) -> np.ndarray:
        self.check(points := self.unpacked(self.arrays["points"][numbers])[:, : self.axes])
        return np.ascontiguousarray(points)

    def built_anew(self, own: bool) -> Contents:
        """If the arrays are our `own`, they may be kept."""
        self.check_ids()
        table, (id_map, own_ids) = self.unpacked(self.arrays["points"]), self.numbering()
        points = spare_rows(table, self.axes) if own else table[:, : self.axes]
        id_map, groups = id_map._replace(table=id_map.table.copy()), copied(self.groups)
        return Contents(self.settings, points, self.dtype, self.check(points), id_map, own_ids, groups=groups)

    def with_its_index(self) -> Contents:
        about, geometry = self.fields["index"], self.settings.geometry
        check_parts(0 <= (magnitude := float(about["magnitude"])) <= geometry.limit)
        settings = self.settings._replace(algorithm=_ENGINES[about["layout"]])
        empty = np.empty((0, geometry.axes), self.dtype)
        groups = None if self.groups is None else self.groups[:0]
        contents = Contents(settings, empty, self.dtype, magnitude, *self.numbering(), groups=groups)
        contents.settings, contents.built, index = self.settings, self.count, contents.index
        parts = {name.removeprefix(PART): part for name, part in self.arrays.items() if name.startswith(PART)}
        if "points" in self.arrays:
            parts.setdefault("rows", self.arrays["points"])  # a scan's are saved once
        index.adopt(parts, self.count, geometry.limit if geometry.embedder is None else _LARGEST_MEASURED)
        index.groups, index.group_share = self.groups, min(max(0.0, float(about["group_share"])), 1.0)
        if index.originals is not None:
            index.originals = fitting(self.arrays["points"], index.originals, self.count)
        return contents

    def check_whole(self, index: Index) -> None:
        self.check_ids()
        index.check_points()
        if "points" in self.arrays and not self.settings.geometry.bits:
            self.check(self.unpacked(self.arrays["points"]))


def _has_usable_index(saved: Archive) -> bool:
    about = saved.fields.get("index")
    return isinstance(about, dict) and str(about.get("layout")) in _ENGINES


def _is_wanted(saved: Archive, array: str) -> bool:
    if _has_usable_index(saved):
        return array != "points" or bool(saved.fields["index"].get("uses_points"))
    return not array.startswith(PART)


def load(path: FilePath) -> Store:
    whole = archive.read(path, KIND, VERSION, _is_wanted)
    with _or_damaged(os.fspath(path)):
        saved = _Saved(whole)
        if not _has_usable_index(whole):
            return Store(saved.built_anew(own=True))
        saved.check_whole((contents := saved.with_its_index()).index)
        return Store(contents)


def load_mapped(path: FilePath) -> Store:
    name, (whole, check_bytes) = os.fspath(path), archive.mapped(path, KIND, VERSION)
    if not _has_usable_index(whole):
        return load(path)

    @cache
    def check() -> None:
        check_bytes()
        with _or_damaged(name):
            saved.check_whole(index)

    with _or_damaged(name):
        saved = _Saved(whole)
        index = (contents := saved.with_its_index()).index
        contents.file = MappedFile(saved.arrays["points"], _or_damaged(name)(saved.given_points), check)
    return Store(contents)


def from_state(state: dict[str, Any]) -> Store:
    archive.check_version(saved := Archive(**state), KIND, VERSION, "the pickle")
    with _or_damaged("the pickle"):
        return Store(_Saved(saved).built_anew(own=False))
