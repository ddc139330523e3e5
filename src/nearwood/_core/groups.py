"""Between the labels that users give their groups and the int32 groups that an index holds.

`Settings.groups` numbers the labels from 1. An insert only appends to that table, so versions share it.
A tree that skips missing rows has groups too, if only the one. A skipped row is stored at a harmless place,
under its group negated, and a query with a gap searches NO_GROUP.
"""

from itertools import compress, count, repeat
from typing import Any, NamedTuple

import numpy as np

from .._search.index import NO_GROUP
from .row_labels import in_order_of_rows, labels_of
from .settings import Settings
from .validate import is_missing, plain_array
from .vectors import unwrapped

INTEGERS = int, np.integer


class InGroups(NamedTuple):
    """Queries with their `groups` argument, which jobs hand on unopened."""

    queries: Any
    groups: Any


def in_groups(queries: Any, groups: Any) -> Any:
    if queries is None and groups is not None:
        raise ValueError("without queries, each point searches its own group; leave out groups")
    return queries if groups is None else InGroups(queries, groups)


def as_labels(settings: Settings, groups: Any, data: Any, shape: tuple[int, ...], name: str) -> Any:
    """From a caller's argument, for `data` whose rows came in this shape: a flat array, or None."""
    if settings.groups is groups is None:
        return None
    if groups is None:
        raise ValueError(f"this tree has groups, so say which the {name} are in: pass groups=")
    if settings.groups is None:
        raise ValueError("this tree has no groups; build it with groups=, or leave them out here")
    groups = unwrapped(in_order_of_rows(labels_of(data), groups, "groups", name), "groups")
    # NumPy would make text of the integers in a mixed list.
    labels = np.array(groups, object) if isinstance(groups, list | tuple) else plain_array(groups, "groups")
    spreads = labels.ndim == len(shape) > 1 and all(map(lambda a, b: a in (1, b), labels.shape, shape))
    if labels.ndim and not spreads and labels.shape != (shape or (1,)):
        each = f"one for each of the {name}, as shape {shape}"
        raise ValueError(f"groups must be one label or {each}, not {labels.shape}")
    labels = np.broadcast_to(labels, shape or 1).reshape(-1)
    if labels.size and labels.dtype.kind not in "iubUOT":
        raise _bad_label(labels, int(np.argmax(labels != labels)))
    return labels


def _bad_label(labels: np.ndarray, row: int) -> Exception:
    if is_missing(label := labels[row]) or label != label:
        return ValueError(f"entry {row} of groups is missing; give that row a group")
    cure = "a tree's are all integers that fit int64 or all text, so use `.astype(int)` or `.astype(str)`"
    return TypeError(f"entry {row} of groups is {label!r:.60}; {cure}")


def numbered(table: dict[Any, int], labels: np.ndarray, adding: bool) -> np.ndarray:
    """A run of one label is looked up once."""
    starts = np.arange(len(labels))
    if labels.dtype.kind != "O":
        starts = starts[np.append(True, labels[1:] != labels[:-1])[: len(labels)]]
    heads = labels[starts].tolist()
    new = [label for label in dict.fromkeys(heads) if label not in table]
    kind: Any = str if isinstance(next(iter(table or new), 0), str) else INTEGERS
    for label in new:
        if not isinstance(label, kind) or not (kind is str or -(2**63) <= label < 2**63):
            raise _bad_label(labels, starts[[head is label for head in heads].index(True)])
    if adding:
        table.update(zip(list(map(str if kind is str else int, new)), count(len(table) + 1)))
    found = np.fromiter(map(table.get, heads, repeat(NO_GROUP)), np.int32, len(heads))
    return found.repeat(np.diff(starts, append=len(labels)))


def grouped(
    settings: Settings, points: np.ndarray, labels: Any, asking: bool = False
) -> tuple[np.ndarray, Any]:
    """The points or queries with no gaps, and the group of each, if the tree has any."""
    if not settings.is_grouped:
        return points, None
    table = settings.groups
    groups = np.ones(len(points), np.int32) if table is None else numbered(table, labels, not asking)
    if settings.missing == "skip" and len(rows := np.flatnonzero(np.isnan(points)) // points.shape[1]):
        points = points.copy()
        points[rows] = settings.geometry.refuses_some  # cosine takes no zeros, and 1 would hide tiny data
        groups[rows] = NO_GROUP if asking else -groups[rows]
    return points, groups


def compacted(settings: Settings, groups: Any) -> tuple[Settings, Any]:
    """Without the labels that have no points, so that a tree does not keep all that it has ever had."""
    if settings.groups is None:
        return settings, groups
    used = np.bincount(np.abs(groups), minlength=1) > 0
    table = dict(zip(compress(list(settings.groups), used[1:]), count(1)))
    return settings._replace(groups=table), used.cumsum(dtype=np.int32)[np.abs(groups)] * np.sign(groups)


def labels_for(table: dict[Any, int] | None, groups: Any) -> np.ndarray | None:
    kind = object if table and isinstance(next(iter(table)), str) else np.int64
    return None if table is None else np.array(list(table), kind)[np.abs(groups) - 1]
