"""Numbers the common kinds of class label without sorting them, which can take longer than the search."""

from typing import Any

import numpy as np


def numbered(y: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The classes, ascending, and each row's class number, if `y` is one column of few integers or strings.

    None for any other `y`, including all that scikit-learn would refuse or warn of.
    """
    if not (isinstance(y, list) or getattr(y, "ndim", 0) == 1) or isinstance(y, np.ma.MaskedArray):
        return None
    if isinstance(y, list) and set(map(type, y)) not in ({int}, {str}):
        return None
    if (labels := np.asarray(y)).dtype.kind in "iu" and len(labels):
        found = _by_table(labels) if isinstance(getattr(y, "dtype", labels.dtype), np.dtype) else None
    else:
        found = _by_name(labels) if labels.dtype.kind in "OU" else None
    return found if found is not None and 0 < len(found[0]) <= len(labels) // 2 else None


def _by_table(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    low, high = int(labels.min()), int(labels.max())
    if high - low > len(labels) or high > np.iinfo(np.intp).max:
        return None
    offsets = labels.astype(np.intp) - low
    present = np.bincount(offsets) > 0
    return (np.flatnonzero(present) + low).astype(labels.dtype), (present.cumsum() - 1)[offsets]


def _by_name(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    names = labels.tolist()
    if set(map(type, names)) != {str}:
        return None
    number_of = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.array(list(number_of), labels.dtype), np.fromiter(
        map(number_of.get, names), np.intp, len(names)
    )
