"""What tasks send each other. A *parcel* is a table: named arrays of one length."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

Parcel = dict[str, np.ndarray]


def taken(parcel: Parcel, rows: np.ndarray) -> Parcel:
    return {name: column.take(rows, axis=0) for name, column in parcel.items()}


def joined(parcels: Sequence[Parcel]) -> Parcel:
    return {name: np.concatenate([parcel[name] for parcel in parcels]) for name in parcels[0]}


def _cut(parcel: Parcel, ends: np.ndarray) -> list[Parcel]:
    return [{name: column[a:b] for name, column in parcel.items()} for a, b in pairwise(ends.tolist())]


def dealt(parcel: Parcel, receivers: np.ndarray, count: int) -> list[Parcel]:
    """A parcel for each of `count` receivers, with its rows in their old order."""
    order = receivers.astype(np.min_scalar_type(count)).argsort(kind="stable")  # a radix sort
    return _cut(taken(parcel, order), np.append(0, np.bincount(receivers, minlength=count).cumsum()))


def by_chunk(parcel: Parcel, starts: np.ndarray) -> list[Parcel]:
    """A parcel for each chunk between these row numbers. The column "rows" must ascend."""
    return _cut(parcel, parcel["rows"].searchsorted(starts))


def placed(parcels: Sequence[Parcel], name: str, start: int) -> np.ndarray:
    """One column of parcels that together hold each row from `start` on once, in the order of the rows."""
    example = parcels[0][name]
    column = np.empty((sum(len(parcel[name]) for parcel in parcels), *example.shape[1:]), example.dtype)
    # NumPy moves a row several times faster as one item.
    row = np.dtype((np.void, column[:1].nbytes))
    for parcel in parcels:
        if parcel[name].size:
            source, target = (a.reshape(len(a), -1).view(row) for a in (parcel[name], column))
            target[:, 0][parcel["rows"] - start] = source[:, 0]
    return column
