"""Finds the rows that are copies of another, as a join or a second export makes them.

A copy would vouch for its original in every split. But a table of a few categories also has equal rows by
chance, and each of those is news. So rows count as copies only where chance does not explain them.
"""

import zlib
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from .._kdtree import KDTree
from .._search.unique_rows import find_unique_rows, fingerprints
from .._tables.columns import Columns, Values
from .._tables.spelling import Categories
from .scaling import fit_scaling, unit_for
from .targets import Targets

_FEWEST_RECORDS = 20
_BY_CHANCE = 0.1  # equal rows that independent columns would give a row
_RARE_TARGET = 0.02  # of the records
_SAME_TARGET = 0.02  # standard deviations
_MOST_DISAGREEMENT = 0.2  # among copies, as a share of that among any two rows
_NO_EFFECT = 0.05  # the same, among copies that differ in one column
_FEWEST_ODD = 0.05  # of the rows, the share that are such copies
_FEWEST_SPLIT = 0.01  # of the cells that repeat, the share that has several targets
_DRAWS, _MOST_DRAWN = 300, 5000
_NEAR = 0.05  # standard deviations in each column
_CONTRAST = 0.3  # the most that the distance to a near copy may be of that to the next row
_FAR_APART = 1000.0  # standard deviations between two categories, or from a value to a gap
_MOST_NEAR_COPIES, _SAMPLE_ROWS, _FEWEST_NEAR = 16, 500, 0.03


class Copies(NamedTuple):
    order: np.ndarray  #: of the rows by their contents, so that the order given plays no part
    originals: np.ndarray  #: for each row, the one that stands for it
    compared: np.ndarray  #: marks the columns in which copies agree. The others could be ids or stamps.
    radius: float  #: how far they differ, in standard deviations

    @property
    def share(self) -> float:
        """Of the rows that repeat another."""
        return float(np.mean(self.originals != np.arange(len(self.originals))))


def find_copies(columns: Columns, targets: Targets, times: np.ndarray | None) -> Copies:
    """Rows of different `times` are different events. The first of several copies stands for them."""
    cells, is_number = _cells(columns), np.array([form.notation != "text" for form in columns.forms])
    order, compared = _by_contents(cells, is_number, targets), ~np.array(list(map(_could_be_id, cells.T)))
    if not compared.any():
        return Copies(order, np.arange(len(order)), compared, 0.0)
    compared[compared] = ~_odd_column(cells[:, compared], _Agreement(targets))
    cells, is_number, targets = cells[np.ix_(order, compared)], is_number[compared], targets.take(order)
    events = cells if times is None else np.column_stack([cells, times[order]])
    places, originals, radius = order.argsort(), _exact_copies(events, _Agreement(targets)), 0.0
    firsts = np.flatnonzero(originals == np.arange(len(order)))
    if len(firsts) >= _FEWEST_RECORDS and times is None and is_number.any():
        points = _standardised(cells[firsts], is_number)
        clumps, radius = _near_copies(points, is_number.sum(), _Agreement(targets.take(firsts)))
        earliest = np.full(len(firsts), len(order))
        np.minimum.at(earliest, clumps, order[firsts])
        originals = places[earliest[clumps]][firsts.searchsorted(originals)]
    return Copies(order, order[originals][places], compared, radius)


def _by_contents(cells: np.ndarray, is_number: np.ndarray, targets: Targets) -> np.ndarray:
    """An order of the rows. As far as they can, it leaves out the names of things and the last digits."""
    values = targets.values.reshape(len(cells), -1)
    keys = np.bincount(targets.values)[values] if targets.class_count else values
    with np.errstate(over="ignore"):
        numbers = np.where(is_number, cells.astype(np.float32), 0)
    return np.lexsort((*keys.T, fingerprints(cells), fingerprints(numbers)))


def _as_numbers(values: Values) -> np.ndarray:
    if not isinstance(values, Categories):
        return values
    return np.array([zlib.crc32(ascii(key).encode()) for key in values.keys], np.float64)[values.codes]


def _cells(columns: Columns) -> np.ndarray:
    """Equal where the cells are, with infinity for a gap."""
    if (cells := columns.matrix) is None:
        cells = np.column_stack(list(map(_as_numbers, columns.values)))
    return np.where(np.isnan(cells), np.inf, cells)


def _could_be_id(cells: np.ndarray) -> bool:
    """A column in which no value repeats has no part in copies, if it holds whole numbers or seconds."""
    seconds = cells[:100] * 86_400
    if not np.isfinite(seconds).all() or not np.allclose(seconds, seconds.round(), rtol=0, atol=1e-4):
        return False
    is_time_or_whole = cells[:100].min() > 1000 or not (cells[:100] % 1).any()
    return is_time_or_whole and len(np.unique(cells)) == len(cells)


class _Agreement:
    def __init__(self, targets: Targets) -> None:
        self.targets = targets.values.reshape(len(targets.values), -1)
        unit = unit_for(np.abs(self.targets).max(axis=0))
        spreads = (self.targets / unit).std(axis=0) * unit
        self._tolerance = 0 if targets.class_count else _SAME_TARGET * spreads

    def of(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the two rows of each pair have the same target, but for rounding."""
        return np.asarray((np.abs(self.targets[first] - self.targets[second]) <= self._tolerance).all(axis=1))

    def shows_copies(self, first: np.ndarray, second: np.ndarray, most: float = _MOST_DISAGREEMENT) -> bool:
        rows = np.arange(len(self.targets))
        by_chance = 1 - self.of(rows, np.random.default_rng(0).permutation(rows)).mean()
        return len(first) > 0 and 1 - self.of(first, second).mean() <= most * by_chance


def _odd_column(cells: np.ndarray, agreement: _Agreement) -> np.ndarray:
    """Marks a column in which copies differ, if there is one: a time of export, or what a join has added."""
    hashes = [fingerprints(cells[:, [at]]) * np.uint64(2 * at + 1) for at in range(cells.shape[1])]
    whole = sum(hashes)  # less one column's, it is the hash of the others
    repeats = np.array([np.count_nonzero(np.diff(np.sort(whole - each)) == 0) for each in hashes])
    is_odd, fewest = np.arange(len(hashes)) == repeats.argmax(), _FEWEST_ODD * len(cells)
    if len(hashes) == 1 or repeats.max() < fewest:
        return np.zeros_like(is_odd)
    twins = find_unique_rows(cells.compress(~is_odd, axis=1)).first_copies
    differ = np.flatnonzero(cells[:, is_odd] != cells[:, is_odd][twins])
    return is_odd & (len(differ) >= fewest and agreement.shows_copies(differ, twins[differ], _NO_EFFECT))


def _shares(values: np.ndarray) -> np.ndarray:
    """Of the rows that have each row's value."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[places] / len(values)


def _exact_copies(cells: np.ndarray, agreement: _Agreement) -> np.ndarray:
    """For each row, the one that stands for it."""
    rows, records = np.arange(len(cells)), find_unique_rows(np.column_stack([cells, agreement.targets]))
    firsts, sizes = records.first_rows, records.sizes
    if not _FEWEST_RECORDS <= len(firsts) < len(rows):
        return rows
    by_cells = len(firsts) * np.exp(sum(np.log(_shares(column)) for column in cells[firsts].T))
    by_target = np.prod([_shares(output) for output in agreement.targets[firsts].T], axis=0)
    # Rare cells that repeat must agree in their targets. A rare target that repeats speaks for itself.
    twins = find_unique_rows(cells).first_copies
    repeats = np.flatnonzero((twins != rows) & (by_cells < _BY_CHANCE)[records.of_row])
    by_chance = by_cells * by_target
    is_telling = agreement.shows_copies(repeats, twins[repeats]) | (by_target < _RARE_TARGET)
    is_copied = (by_chance < _BY_CHANCE) & is_telling
    is_copied &= np.count_nonzero(sizes[is_copied] > 1) > 2 * by_chance[is_copied].sum()
    if _are_observations(twins[firsts][is_copied], sizes[is_copied]):
        is_copied[:] = False
    # Where every row is there twice, so are those that are also equal by chance.
    copies_of_each = np.where(is_copied, sizes, np.gcd.reduce(sizes))
    grouped = records.of_row.argsort(kind="stable")
    repeat = rows - (sizes.cumsum() - sizes).repeat(sizes)
    rows[grouped] = grouped[np.arange(len(rows)) - repeat % copies_of_each.repeat(sizes)]
    return rows


def _are_observations(cells: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether repeats count how often a target occurs, as where a product mostly sells at its list price.

    Each record has a number for its cells, and a count of rows. A join copies records whatever their
    targets, so those that share their cells would have counts no smaller or more uneven than random ones.
    """
    order = cells.argsort()
    _, starts, records = np.unique(cells[order], return_index=True, return_counts=True)
    is_split, logs = records > 1, np.log(sizes[order])
    if is_split.sum() <= _FEWEST_SPLIT * np.count_nonzero(np.add.reduceat(sizes[order], starts) > 1):
        return False
    found, records = logs[is_split.repeat(records)][:_MOST_DRAWN], records[is_split]
    starts = np.append(0, records.cumsum()[records.cumsum() < len(found)])
    drawn = np.vstack([found, np.random.default_rng(0).choice(logs, (_DRAWS, len(found)))])
    largest, smallest = (pick.reduceat(drawn, starts, 1).sum(axis=1) for pick in (np.maximum, np.minimum))
    return any(sums[0] > sums[1:].max() + 1e-9 for sums in (largest - smallest, -smallest))


def _standardised(cells: np.ndarray, is_number: np.ndarray) -> np.ndarray:
    gaps = np.isinf(cells)
    filled = np.where(gaps, np.where(gaps.all(axis=0), 0, cells.min(axis=0)), cells)
    points = np.where(gaps, _FAR_APART, fit_scaling(filled, "zscore")(filled))
    for column in np.flatnonzero(~is_number):
        points[:, column] = _FAR_APART * np.unique(cells[:, column], return_inverse=True)[1]
    return points


def _near_copies(points: np.ndarray, numbers: int, agreement: _Agreement) -> tuple[np.ndarray, float]:
    """A number shared by rows that lie far closer to each other than to the next; and how close."""
    tree, rows = KDTree(points), np.arange(len(points))
    contrast = min(_CONTRAST, 0.01 ** (1 / numbers))  # chance gives such a gap to one row in a hundred

    def links(asked: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        distances, near = tree.nearest(points[asked], _MOST_NEAR_COPIES + 1, max_distance=reach)
        inner, outer = distances[:, :-1], distances[:, 1:]
        is_gap = (inner < contrast * outer) & (inner <= _NEAR * numbers**0.5)
        is_inside = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1] & (inner > 0)
        return asked[is_inside.nonzero()[0]], near[:, :-1][is_inside], inner[is_inside]

    sample = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
    first, second, distances = links(sample, np.inf)
    _, nearest = np.unique(first, return_index=True)
    is_common = len(nearest) >= max(_FEWEST_NEAR * len(sample), 5)
    if not (is_common and agreement.shows_copies(first[nearest], second[nearest])):
        return rows, 0.0
    radius = 1.5 * float(np.quantile(distances[agreement.of(first, second)], 0.9))
    first, second, _ = links(rows, 2 * radius / contrast)
    agrees = agreement.of(first, second)
    graph = csr_array((np.ones(agrees.sum()), (first[agrees], second[agrees])), (len(rows), len(rows)))
    return connected_components(graph, directed=False)[1], radius
