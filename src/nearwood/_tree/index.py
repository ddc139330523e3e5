"""The tree as an index: allocates for its kernels, and decides what to run on which threads."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._runtime.threads import in_parallel
from .._runtime.views import as_kernel_array, enlarged
from .._search.answers import Naming
from .._search.batch import NO_LABELS, OUT_OF_RANGE, Batch, OutOfRangeError
from .._search.index import ISSUED, Call, Index, kernel_key
from .._search.measure import HIGH, LOW
from .._search.protocol import FAN, LEAF
from .._search.spaces import Integers
from .build import build_forest, whole_range
from .graft import Graft, Labelled, Plan, gather_members, needs_of, plan_rebuilds
from .join import join_leaves, new_nearby
from .layout import CHILD, CREDIT, MAX_DEPTH, NO_SLOT, OWN, Tree
from .ledger import Ledger, copy_points, list_slots, note_all_slots
from .order import FEW_ROWS, find_homes, sorted_by_home
from .traverse import NO_VISITS, search_rows
from .update import MOST_AT_ONCE, insert_batch, remove_batch

_ROOMY_FILL = 26  # the most points built into a leaf once inserts are expected
_ROOMIEST_FILL = 20  # and where they come singly, so that each rebuild serves many
_MOST_ROOM = 1.9  # places for each point, beyond which the tree is built anew
_MOST_IN_PLACE = 1 << 21  # points in one atomic change, which Ctrl-C cannot interrupt
_COORDINATES_ALONE = 12_000  # block rows that take about as long as waking a thread is worth
_COORDINATES_PER_CALL = 2_000_000  # and that take well under a second
_FEW_TO_JOIN, _MOST_JOINED_AXES = 999, 10  # with more axes, most points are near every box
_REBUILD_OVERHEAD = 4096  # a partial rebuild's fixed cost, in points built
_NONE_FREE, _NO_MARKS = np.zeros(1, np.int32), np.empty((0, 2), np.int32)  # replaced before any change
_NO_PLACES = np.empty(0, np.int64)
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
        self.tree = build_forest(points, labels, whole_range(points), fill, cycle, workers)
        self.tally = np.array([len(points), len(points) if issued is None else issued])
        self.ledger = Ledger(self.tally, NO_LABELS, _NONE_FREE, _NONE_FREE, _NO_MARKS)
        # Runs of equal values leave room in any tree, which building anew would not win back.
        self.most_room = max(_MOST_ROOM, 1.4 * LEAF * (len(self.tree.points) - 1) / max(len(points), 1))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.tree + self.ledger)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.tree = Tree(*(enlarged(array, len(array)) for array in self.tree))
        twin.ledger = Ledger(*(array.copy() for array in self.ledger))
        twin.tally = twin.ledger.tally
        return twin

    # ---- Reading

    def _filled_slots(self, tops: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
        """The filled slots from each of `tops` down, which hold so many points, and where each top starts."""
        found = np.empty(min(len(self.tree.links) * FAN, MAX_DEPTH * points), np.int32)
        starts = np.zeros(len(tops) + 1, np.int64)
        list_slots.keyed(self.dtype, self.tree, tops, found, starts)
        return found[: starts[-1]], starts

    def _slots(self) -> np.ndarray:
        if not len(self.ledger.slots):
            slots = np.full(self.issued + 1, NO_SLOT, np.int32)
            note_all_slots(self.tree, self._filled_slots(_ROOT, len(self))[0], slots)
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
        if not (labels[1:] > labels[:-1]).all():
            wanted = np.zeros(self.issued, np.bool_)
            wanted[labels] = True
            return self.points(np.flatnonzero(wanted)).take(wanted.cumsum()[labels] - 1, axis=0)
        return self._copied_out(labels, NO_VISITS)

    def as_queries(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        visits = np.empty((len(labels), 2), np.int32)
        return self._copied_out(labels, visits), visits

    def _copied_out(self, labels: np.ndarray, visits: np.ndarray) -> np.ndarray:
        """The points of these ascending labels."""
        rows, points = NO_LABELS, np.empty((len(labels) + 1, self.tree.points.shape[1]), self.dtype)
        if len(labels) < self.issued:
            rows = np.full(self.issued, len(labels), np.int32)  # unwanted points go to a spare row
            rows[labels] = np.arange(len(labels), dtype=np.int32)
        filled = self._filled_slots(_ROOT, len(self))[0]
        copy_points.keyed(self.dtype, self.tree, filled, rows, points, visits)
        return points[:-1]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.tree.boxes[0, :, LOW].min(1), self.tree.boxes[0, :, HIGH].max(1)

    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray:
        if rows is None and batch.rows <= FEW_ROWS:
            return NO_VISITS
        visits = find_homes(self.tree, batch.points, batch.width, workers)
        return sorted_by_home(self.tree, visits if rows is None else visits[rows])

    def search(
        self, metric: Any, new_collector: Callable[[], Any], batch: Batch, order: np.ndarray, workers: int
    ) -> None:
        count, axes = len(order) or batch.rows, self.tree.points.shape[1]

        def step(start: int, stop: int, blocks: int = 1 + _COORDINATES_PER_CALL // axes) -> int:
            return self._answer(metric, new_collector(), batch, order, start, stop, blocks)

        def step_by_leaves(start: int, stop: int, blocks: int = 1 + _COORDINATES_PER_CALL // axes) -> int:
            points, bare = batch.points.reshape(count, axes), batch._replace(own=NO_LABELS)
            collector, nearby = new_collector(), new_nearby(metric.space, axes)
            args = bare, self.tree, metric, collector, points, order, nearby, start, stop, blocks
            reached = join_leaves.keyed(kernel_key(metric, collector, self.dtype), *args)
            return reached if reached > start else step(start, stop, blocks // 16 + 1)

        all_pairs = batch.only_later and count == batch.rows == self.issued > _FEW_TO_JOIN
        joins = all_pairs and axes <= _MOST_JOINED_AXES and not isinstance(metric.space, Integers)
        run = step_by_leaves if joins else step
        done = run(0, count, 1 + _COORDINATES_ALONE // axes)
        if done < count:
            in_parallel(run, done, count, workers, grain=done)

    def answer_within(self, metric: Any, collector: Any, batch: Batch, blocks: int) -> int:
        """How many of the batch's first rows this thread answers by measuring about so many blocks."""
        blocks = min(blocks, 10 * _COORDINATES_PER_CALL // self.tree.points.shape[1]) + 1
        return self._answer(metric, collector, batch, NO_VISITS, 0, batch.rows, blocks)

    def short_call(self, metric: Any, collector: Any, batch: Batch, span: np.ndarray) -> Call:
        blocks = 1 + _COORDINATES_ALONE // self.tree.points.shape[1]
        return self._call(batch, metric, collector, NO_VISITS, span, blocks, False)

    def footing(self) -> Any:
        return id(self.tree)  # not reused, since the short calls keep the tree

    def _call(self, batch: Batch, metric: Any, collector: Any, *work: Any) -> Call:
        args = batch, self.tree, metric, collector, *work
        return search_rows.specialise(*args, key=kernel_key(metric, collector, self.dtype)), args, batch.rows

    def _answer(
        self, metric: Any, collector: Any, batch: Batch, order: np.ndarray, start: int, stop: int, blocks: int
    ) -> int:
        kernel, args, _ = self._call(batch, metric, collector, order, np.array((start, stop)), blocks, True)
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
        if len(self.ledger.marks) < FAN * len(tree.links) or 0 < len(self.ledger.slots) < self.issued + count:
            self._reserve(0, 0, count)
        visits = find_homes(tree, points.reshape(-1).astype(np.float64, copy=False), points.shape[1], workers)
        visits = sorted_by_home(tree, visits)
        graft = self._graft_for(points, visits, workers)
        if graft is None:
            return False
        insert_batch.keyed(self.dtype, self.tree, self.ledger, points, visits, graft)
        return True

    def _graft_for(self, points: np.ndarray, visits: np.ndarray, workers: int) -> Graft | None:
        """Rebuild the subtrees that these points overfill, and make room. None if that is no saving."""
        tree, dtype, count = self.tree, self.dtype, len(points)
        tops, places = np.empty((2, count), np.int32)
        plan = Plan(tops, np.empty((count, 4), np.int64), _NO_PLACES, places)
        subtrees, rows = plan_rebuilds.keyed(dtype, tree, self.ledger.marks, visits, plan)
        if not subtrees:
            return Graft(tree, plan, NO_LABELS, _NO_PLACES)
        if rows - count > min(len(self) // 2, _MOST_IN_PLACE):
            return None
        replaced, starts = self._filled_slots(tops[:subtrees], rows)
        plan = Plan(tops[:subtrees], plan.ranges[:subtrees], starts, places)
        new = Labelled(points, np.arange(self.issued, self.issued + count, dtype=np.int32))
        members = Labelled(np.empty((rows, points.shape[1]), dtype), np.empty(rows, np.int32))
        gather_members.keyed(dtype, tree, plan, replaced, visits, new, members)
        fill = _ROOMY_FILL if count > MOST_AT_ONCE else _ROOMIEST_FILL
        forest = build_forest(*members, plan.ranges, fill, self.cycle, workers)
        graft = Graft(forest, plan, replaced, np.empty(len(forest.links), np.int64))
        leaves, nodes, depth = needs_of.keyed(dtype, tree, graft)
        if depth + 1 >= MAX_DEPTH:
            return None
        if leaves > self.ledger.free_leaves[0] or nodes > self.ledger.free_nodes[0]:
            self._reserve(leaves, nodes, 0)
        return graft

    def _reserve(self, leaves: int, nodes: int, labels: int) -> None:
        """Make room for so many more, and let the free lists hold every leaf and node."""
        tree, ledger = self.tree, self.ledger
        leaves, free_leaves = _with_free(len(tree.points), ledger.free_leaves, leaves)
        nodes, free_nodes = _with_free(len(tree.links), ledger.free_nodes, nodes)
        slots, wanted = ledger.slots, self.tally[ISSUED] + labels
        if 0 < len(slots) < wanted:
            slots = enlarged(slots, wanted + wanted // 8 + LEAF)
        if (leaves, nodes) != (len(tree.points), len(tree.links)):
            # All are copied, so that a shortcut still holding the old arrays sees a whole tree.
            tree = Tree(*map(enlarged, tree, (leaves, leaves, nodes, nodes, nodes)))
        marks = ledger.marks if len(ledger.marks) == FAN * nodes else np.zeros((FAN * nodes, 2), np.int32)
        # Together, so that no interrupt leaves new room off the free lists.
        self.tree, self.ledger = tree, Ledger(self.tally, slots, free_leaves, free_nodes, marks)

    def remove(self, ids: np.ndarray, naming: Naming) -> bool:
        leaves, count = len(self.tree.points), len(ids)
        if count > _MOST_IN_PLACE or leaves * LEAF > self.most_room * (len(self) - count) + 64 * LEAF:
            return False
        if not len(self.ledger.slots) or len(self.ledger.marks) < FAN * len(self.tree.links):
            self._slots()
            self._reserve(0, 0, 0)
        found = np.empty((count, 2), np.int32)
        return remove_batch.keyed(self.dtype, self.tree, self.ledger, ids, naming, found)


def _with_free(size: int, free: np.ndarray, wanted: int) -> tuple[int, np.ndarray]:
    """A number of rows, from `size` up, of which at least `wanted` are free, and their free list."""
    lacking = wanted - int(free[0])
    added = lacking + size // 12 + FAN if lacking > 0 else 0
    if len(free) <= size + added:
        unused = np.concatenate([np.arange(size + added - 1, size - 1, -1), free[1 : 1 + free[0]]])
        free = np.empty(size + added + 1, np.int32)
        free[0], free[1 : 1 + len(unused)] = len(unused), unused
    return size + added, free
