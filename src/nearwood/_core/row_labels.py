"""Matches a series to rows or to ids by its index, so that a changed order never gives a wrong answer.

*Labels* are a pandas index. The default one, 0 to n - 1, may name the rows or may only count them, so where
the two readings differ, a series is refused.
"""

import sys
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .vectors import is_from


class RowLabels(NamedTuple):
    """What a tree knows of the table that its points came in."""

    are_ids: bool = False  #: whether that table's labels are the ids
    digest: int | None = None  #: of other labels, which is all that a saved tree keeps of them
    labels: Any = None  #: or those labels

    def saved(self) -> tuple[bool, int | None]:
        return bool(self.are_ids), self.digest if self.labels is None else _digest(self.labels)


NO_LABELS = RowLabels()


def labels_of(data: Any) -> Any:
    """Of a pandas series or frame, or of an xarray's first dimension. Otherwise None."""
    if type(data) is float or type(data) is np.ndarray:
        return None
    if is_from(data, "pandas", "Series", "DataFrame"):
        return data.index
    return data.indexes.get(data.dims[0]) if is_from(data, "xarray", "DataArray") and data.ndim else None


def _digest(labels: Any) -> int:
    return zlib.crc32(sys.modules["pandas"].util.hash_pandas_object(labels).to_numpy())


def _are_default(labels: Any) -> bool:
    counting = labels.dtype.kind in "iu" and labels.is_monotonic_increasing and labels.is_unique
    return not len(labels) or (counting and labels[0] == 0 and labels[-1] == len(labels) - 1)


def row_labels_for(points: Any, given_ids: Any = None, ids: Any = None) -> RowLabels:
    """From the arguments that a tree is built with, and the `ids` that were read from them."""
    labels = labels_of(given_ids) if labels_of(points) is None else labels_of(points)
    if labels is None:
        return NO_LABELS
    are_ids = _are_default(labels) if ids is None else np.array_equal(labels, ids)
    return RowLabels(are_ids, None, None if are_ids else labels)


def _unclear(name: str, target: str, cure: str) -> ValueError:
    return ValueError(
        f"{name} has an index that does not tell which entry goes with each of {target}; pass "
        f"`{name}.loc[{cure}].to_numpy()` to go by its index, or `{name}.to_numpy()` to go by position"
    )


def _taken(values: Any, places: np.ndarray) -> Any:
    return getattr(values, "iloc", values)[places]


def _are_from(table: Any, labels: Any, wholly: bool) -> bool:
    shared = labels.isin(table)
    return labels.name == table.name and (shared.all() if wholly else shared.any())


def _name_any(labels: Any, ids: np.ndarray) -> bool:
    """Ids that a file gave as text count too."""
    return labels.isin(ids).any() or (labels.dtype.kind in "OU" and labels.isin(ids[:1].astype(str)).any())


def in_order_of_rows(rows: Any, values: Any, name: str, rows_name: str) -> Any:
    """`values`, one for each of the rows with these labels. A wrong length is left to the caller.

    With no labels, or wholly different ones, they go by position.
    """
    labels = None if rows is None else labels_of(values)
    if labels is None or len(labels) != len(rows) or labels.equals(rows):
        return values
    shared, either_default = labels.isin(rows), _are_default(labels) or _are_default(rows)
    if shared.all() and labels.is_unique and not either_default:
        return _taken(values, labels.get_indexer(rows))
    if not shared.any() or (either_default and not (shared.all() and labels.is_unique and rows.is_unique)):
        return values
    raise _unclear(name, f"the rows of {rows_name}", f"{rows_name}.index")


def in_order_of_ids(
    values: Any, name: str, built: RowLabels, count: int, next_id: int | None, ids: Callable[[], np.ndarray]
) -> Any:
    """`values`, one for each of so many stored points. `next_id` is None where the ids are the caller's."""
    if (labels := labels_of(values)) is None:
        return values
    default, as_many, own = _are_default(labels), len(labels) == count, next_id is None
    if default and as_many and next_id == count and built.labels is built.digest is None:
        return values
    stored = ids()
    places = labels.get_indexer(stored) if labels.is_unique else np.array([-1])
    holds_ids = -1 not in places and (own or (labels.dtype.kind in "iu" and labels.max() < next_id))
    agree = holds_ids and as_many and (places == np.arange(count)).all()
    table = labels if built.digest is not None and built.digest == _digest(labels) else built.labels
    if table is None and built.digest is not None:  # these may be the table's labels, in another order
        if own and holds_ids and (agree or labels.name is not None or labels.max() >= len(labels)):
            return _taken(values, places)
    elif table is not None and _are_from(table, labels, wholly=default or (own and holds_ids)):
        if as_many and (agree or not (own and holds_ids)):
            if len(table) == count:
                return in_order_of_rows(table, values, name, "points")
            if labels[: len(table)].equals(table):  # the later rows were inserted
                return values
    elif holds_ids:
        # Any frame's labels may look like row numbers, so those take more to be believed.
        if own:
            believed = not default or labels.name is not None or (built.are_ids and not as_many)
        else:
            believed = built.are_ids or table is not None or labels.is_monotonic_increasing
        if agree or believed:
            return _taken(values, places)
    elif as_many and (default or not ((own or built.are_ids) and _name_any(labels, stored))):
        return values
    raise _unclear(name, f"the {count:,} ids", "tree.ids")
