"""The tree as an index: allocates for its kernels, and decides what to run on which threads."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._runtime.threads import in_parallel
from .._runtime.views import as_kernel_array, enlarged
from .._search.batch import NO_LABELS, OUT_OF_RANGE, Batch, OutOfRangeError
from .._search.index import ISSUED, Call, Index, kernel_key
from .._search.measure import HIGH, LOW
from .._search.protocol import FAN, LEAF
from . import update
from .build import build_forest
from .layout import CHILD, COUNT, CREDIT, DEPTH, MAX_DEPTH, NO_SLOT, OWN, PARENT, Tree
from .order import HOME, ROW, find_homes, sorted_by_home
from .traverse import NO_VISITS, search_rows

_FEW_ROWS = 200  #: up to here, sorting a batch costs more than it saves

_ROOMY_FILL = 26  # the most points built into a leaf once inserts are expected
_ROOMIEST_FILL = 20  # and where they come singly, so that each rebuild serves many
_MOST_ROOM = 1.9  # places for each point, beyond which the tree is built anew
_MOST_IN_PLACE = 1 << 21  # points in one atomic change, which Ctrl-C cannot interrupt
_COORDINATES_ALONE = 12_000  # block rows that take about as long as waking a thread is worth
_COORDINATES_PER_CALL = 2_000_000  # and that take well under a second
_REBUILD_OVERHEAD = 4096  # a partial rebuild's fixed cost, in points built
_ROOT = np.array([NO_SLOT], np.int32)


class TreeIndex(Index):
    def __init__(
        self,
        points: np.ndarray,
        cycle: bool,
        workers: int,
        roomy: bool = False,
        labels: np.ndarray = NO_LABELS,
        issued: int | None = None,
    ) -> None:
        """Without `labels`, rows are their own. With them, `issued` is needed for more than searching."""
        self.cycle, self.roomy, self.dtype = cycle, roomy, points.dtype
        fill = _ROOMY_FILL if roomy else LEAF
        self.tree = build_forest(points, labels, np.array([len(points)]), fill, cycle, workers)
        self.tally = np.array([len(points), len(points) if issued is None else issued])
        self.ledger = update.Ledger(self.tally, NO_LABELS, *np.zeros((2, 1), np.int32))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.tree + self.ledger)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.tree = Tree(*(enlarged(array, len(array)) for array in self.tree))
        twin.ledger = update.Ledger(*(array.copy() for array in self.ledger))
        twin.tally = twin.ledger.tally
        return twin

    # ---- Reading

    def _filled_slots(self, tops: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
        """The filled slots from each of `tops` down, which hold so many points, and where each top starts."""
        found = np.empty(min(len(self.tree.links) * FAN, MAX_DEPTH * points), np.int32)
        starts = np.zeros(len(tops) + 1, np.int64)
        update.list_slots(self.tree, tops, found, starts)
        return found[: starts[-1]], starts

    def _slots(self) -> np.ndarray:
        if not len(self.ledger.slots):
            slots = np.full(self.issued + 1, NO_SLOT, np.int32)
            update.note_all_slots(self.tree, self._filled_slots(_ROOT, len(self))[0], slots)
            self.ledger = self.ledger._replace(slots=slots)
        return self.ledger.slots

    def live(self, labels: np.ndarray | slice) -> np.ndarray:
        return self._slots()[: self.issued][labels] != NO_SLOT

    def points(self, labels: np.ndarray) -> np.ndarray:
        tree = self.tree
        if len(labels) * 16 < len(self):
            slots = self._slots()[labels]
            leaves = ~tree.links[slots >> 3, CHILD, slots & 7]
            return tree.points[leaves, :, (tree.labels[leaves] == labels[:, None]).argmax(1)]
        rows = np.full(self.issued, len(labels), np.int32)  # unwanted points go to a spare row
        rows[labels] = np.arange(len(labels), dtype=np.int32)
        points = np.empty((len(labels) + 1, tree.points.shape[1]), self.dtype)
        update.copy_points(tree, self._filled_slots(_ROOT, len(self))[0], rows, points, NO_LABELS)
        return points[:-1] if (labels[1:] > labels[:-1]).all() else points[rows[labels]]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.tree.boxes[0, :, LOW].min(1), self.tree.boxes[0, :, HIGH].max(1)

    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray:
        if rows is None and batch.rows <= _FEW_ROWS:
            return NO_VISITS
        visits = find_homes(self.tree, batch.points, batch.width, workers)
        return sorted_by_home(self.tree, visits if rows is None else visits[rows])

    def search(
        self, metric: Any, new_collector: Callable[[], Any], batch: Batch, order: np.ndarray, workers: int
    ) -> None:
        count, axes = len(order) or batch.rows, self.tree.points.shape[1]

        def step(start: int, stop: int, blocks: int = 1 + _COORDINATES_PER_CALL // axes) -> int:
            return self._answer(metric, new_collector(), batch, order, start, stop, blocks)

        done = step(0, count, 1 + _COORDINATES_ALONE // axes)
        if done < count:
            in_parallel(step, done, count, workers, grain=done)

    def answer_within(self, metric: Any, collector: Any, batch: Batch, blocks: int) -> int:
        """How many of the batch's first rows this thread answers by measuring about so many blocks."""
        blocks = min(blocks, 10 * _COORDINATES_PER_CALL // self.tree.points.shape[1]) + 1
        return self._answer(metric, collector, batch, NO_VISITS, 0, batch.rows, blocks)

    def one_row_call(self, metric: Any, collector: Any, batch: Batch) -> Call:
        blocks = 1 + _COORDINATES_ALONE // self.tree.points.shape[1]
        return self._call(metric, collector, batch, NO_VISITS, 0, 1, blocks, False)

    def _call(self, metric: Any, collector: Any, *work: Any) -> Call:
        args = self.tree, metric, collector, *work
        return search_rows.specialise(*args, key=kernel_key(metric, collector, self.dtype)), args

    def _answer(self, metric: Any, collector: Any, *work: Any) -> int:
        kernel, args = self._call(metric, collector, *work, True)
        reached = kernel(*args)
        if reached == OUT_OF_RANGE:
            raise OutOfRangeError
        return reached

    # ---- Changing

    def insert(self, given: np.ndarray, measured: np.ndarray, workers: int) -> bool:
        tree, points, count = self.tree, as_kernel_array(measured, self.dtype), len(measured)
        if not self.roomy:  # many small rebuilds cost more than making room everywhere
            tree.links[0, OWN, CREDIT] -= _REBUILD_OVERHEAD
        if count > min(tree.links[0, OWN, CREDIT], len(self) // 4, _MOST_IN_PLACE):
            return False
        visits = find_homes(tree, points.reshape(-1).astype(np.float64, copy=False), points.shape[1], workers)
        visits = sorted_by_home(tree, visits)
        homes, counts = np.unique(visits[:, HOME], return_counts=True)
        slot_count, rebuilt = len(tree.links) * FAN, np.empty(len(homes), np.int32)
        arrivals = np.zeros(slot_count, np.int32)
        update.choose_rebuilds(tree, homes, counts, arrivals, np.zeros(slot_count, np.bool_), rebuilt)
        no_graft = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64)
        graft, room = update.Graft(tree, *no_graft), (0, 0)
        if rebuilt.max() != NO_SLOT:
            destination = np.empty(slot_count, np.int32)
            destination[homes] = rebuilt
            tops = destination[visits[:, HOME]]
            moving = tops != NO_SLOT
            planned = self._plan_graft(points, visits[:, ROW][moving], tops[moving], workers)
            if planned is None:
                return False
            (graft, room), visits = planned, visits.compress(~moving, axis=0)
        self._reserve(*room, count)
        update.insert_batch(self.tree, self.ledger, points, visits, graft)
        return True

    def _plan_graft(
        self, points: np.ndarray, rows: np.ndarray, destinations: np.ndarray, workers: int
    ) -> tuple[update.Graft, tuple[int, int]] | None:
        """Rebuild subtrees with these rows added. Also gives the free leaves and nodes that it needs."""
        tree, rows = self.tree, rows[destinations.argsort(kind="stable")]
        tops, new_sizes = np.unique(destinations, return_counts=True)
        old_sizes = tree.links[tops >> 3, COUNT, tops & 7].astype(np.int64)
        old_total = int(old_sizes.sum())
        if old_total > min(len(self) // 2, _MOST_IN_PLACE):
            return None
        # Each subtree's old points, then its new ones.
        old_rows = np.arange(old_total, dtype=np.int32)
        old_rows += (new_sizes.cumsum() - new_sizes).astype(np.int32).repeat(old_sizes)
        new_rows = np.arange(len(rows)) + old_sizes.cumsum().repeat(new_sizes)
        members = np.empty((old_total + len(rows), points.shape[1]), self.dtype)
        labels = np.empty(len(members), np.int32)
        replaced, starts = self._filled_slots(tops, old_total)
        update.copy_points(tree, replaced, old_rows, members, labels)
        members[new_rows], labels[new_rows] = points.take(rows, axis=0), rows + self.issued
        sizes, fill = old_sizes + new_sizes, _ROOMY_FILL if len(points) > 1 else _ROOMIEST_FILL
        forest = build_forest(members, labels, sizes, fill, self.cycle, workers)
        if tree.links[tops >> 3, OWN, DEPTH].max() + forest.links[:, OWN, DEPTH].max() + 2 >= MAX_DEPTH:
            return None

        children = tree.links[replaced >> 3, CHILD, replaced & 7]
        old_leaves = np.diff(np.concatenate([[0], (children < 0).cumsum()])[starts])
        new_nodes = np.diff(np.flatnonzero(forest.links[:, OWN, PARENT] == NO_SLOT), append=len(forest.links))
        gained = -(-sizes // fill) - old_leaves, new_nodes - (np.diff(starts) - old_leaves)
        leaves, nodes = (int(np.maximum(gain, 0).sum()) for gain in gained)
        return update.Graft(forest, tops, children, starts, np.empty(len(forest.links), np.int64)), (
            leaves,
            nodes,
        )

    def _reserve(self, leaves: int, nodes: int, labels: int) -> None:
        """Make room for so many more, and let the free lists hold every leaf and node."""
        tree, ledger = self.tree, self.ledger
        leaves, free_leaves = _with_free(len(tree.points), ledger.free_leaves, leaves)
        nodes, free_nodes = _with_free(len(tree.links), ledger.free_nodes, nodes)
        slots, wanted = ledger.slots, self.tally[ISSUED] + labels
        if 0 < len(slots) < wanted:
            slots = enlarged(slots, wanted + wanted // 8 + LEAF)
        # In this order, an interrupt in between only wastes the new room.
        if (leaves, nodes) != (len(tree.points), len(tree.links)):
            # All are copied, so that a shortcut still holding the old arrays sees a whole tree.
            self.tree = Tree(*map(enlarged, tree, (leaves, leaves, nodes, nodes, nodes)))
        self.ledger = update.Ledger(self.tally, slots, free_leaves, free_nodes)

    def remove(self, labels: np.ndarray) -> bool:
        room = len(self.tree.points) * LEAF
        if len(labels) > _MOST_IN_PLACE or room > _MOST_ROOM * (len(self) - len(labels)) + 64 * LEAF:
            return False
        self._slots()
        if len(self.ledger.free_leaves) <= len(self.tree.points):
            self._reserve(0, 0, 0)
        args = self.tree, self.ledger, labels
        update.remove_batch.specialise(*args, key=self.dtype)(*args)
        return True


def _with_free(size: int, free: np.ndarray, wanted: int) -> tuple[int, np.ndarray]:
    """A number of rows, from `size` up, of which at least `wanted` are free, and their free list."""
    lacking = wanted - int(free[0])
    added = lacking + size // 12 + FAN if lacking > 0 else 0
    if len(free) <= size + added:
        unused = np.concatenate([np.arange(size + added - 1, size - 1, -1), free[1 : 1 + free[0]]])
        free = np.empty(size + added + 1, np.int32)
        free[0], free[1 : 1 + len(unused)] = len(unused), unused
    return size + added, free
