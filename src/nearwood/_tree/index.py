"""The tree as an index: allocates for its kernels, and decides what to run on which threads."""

import copy
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from .._runtime.kernel import Kernel
from .._runtime.threads import in_parallel
from .._runtime.views import Pieces, as_kernel_array, enlarged
from .._search.answers import IdMap
from .._search.batch import Batch, checked_row
from .._search.index import ISSUED, LIVE, REPLACED, Index, copied, fitting, group_order, in_one_step
from .._search.measure import HIGH, LOW, Metric
from .._search.protocol import FAN, LEAF, Collector
from .._search.ranges import Within
from .._search.spaces import Integers, space_of_boxes
from .bookkeeping import Bookkeeping, copy_points, list_slots, note_all_slots
from .build import build_forest, credit_for
from .graft import Graft, Numbered, Rebuilds, gather_members, needs_of, plan_rebuilds
from .join import join_leaves
from .layout import CHILD, COUNT, CREDIT, MAX_DEPTH, NO_SLOT, OWN, PARENT, Tree
from .lockstep import search_in_lockstep, suits_lockstep
from .order import FEW_ROWS, HOME, find_homes, sorted_by_home
from .soundness import has_sound_leaves, has_sound_nodes
from .split import ROWS_PER_CUT
from .traverse import COORDINATES_ALONE, search_rows
from .update import MOST_AT_ONCE, hand_over, insert_batch, insert_few, remove_batch

_ROOMY_FILL = 26  # the most points built into a leaf once inserts are expected
_ROOMIEST_FILL = 20  # and where they come singly, so that each rebuild serves many
_MOST_ROOM = 1.9  # places for each point, beyond which the tree is built anew
_MOST_IN_PLACE = 1 << 21  # points in one atomic change, which Ctrl-C cannot interrupt
_COORDINATES_PER_CALL = 2_000_000  # rows of blocks that take well under a second
_FEW_TO_JOIN, _MOST_JOINED_AXES = 999, 10  # with more axes, most points are near every box
_MOST_NEARBY = 8192  # points around a leaf, beyond which its points search singly
_REBUILD_OVERHEAD = 4096  # a partial rebuild's fixed cost, in points built
_NONE_FREE, _NO_MARKS = np.zeros(1, np.int32), np.empty((0, 2), np.int32)  # replaced before any change
_NO_PLACES, _NO_SLOTS = np.empty(0, np.int64), np.empty(0, np.int32)
_POINTS_PER_SPARE_ROOT = 1024
_ONE_BY_ONE = 16  # points are looked up singly if the tree has so many times more, and else in one pass


def _roots_in(tree: Tree) -> np.ndarray:
    return np.flatnonzero(tree.links[:, OWN, PARENT] == NO_SLOT).astype(np.int32)


class TreeIndex(Index):
    has_boxes, layout = True, "tree 1"
    #: The node of each group. The first has the skipped rows, and the last stays empty.
    roots = np.zeros(1, np.int32)

    def __init__(
        self, points: np.ndarray, cycle: bool, workers: int, roomy: bool = False,
        numbers: np.ndarray | None = None, issued: int | None = None, groups: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        """Without `numbers`, rows are their own. With them, `issued` is needed for more than searching."""
        self.cycle, self.roomy, self.dtype, self.groups = cycle, roomy, points.dtype, groups
        fill = _ROOMY_FILL if roomy else LEAF
        if groups is None:
            self.tree = build_forest(points, numbers, None, fill, cycle, workers)
        else:
            by_row = groups[: len(points)] if numbers is None else groups[numbers]
            self._build_groups(points, numbers, by_row, fill, workers)
        count, self.tally = len(points), np.zeros(3, np.int64)
        self.tally[LIVE], self.tally[ISSUED] = count, count if issued is None else issued
        self.books = Bookkeeping(self.tally, None, _NONE_FREE, _NONE_FREE, _NO_MARKS)
        self.built = len(self.tree.points), count  #: leaves and points

    def _build_groups(
        self, points: np.ndarray, numbers: np.ndarray | None, groups: np.ndarray, fill: int, workers: int
    ) -> None:
        """A tree for each group. With room, there are empty ones for groups to come."""
        sizes = np.bincount(groups := np.maximum(groups, 0), minlength=2)
        spare = len(sizes) // 2 + len(points) // _POINTS_PER_SPARE_ROOT + FAN if self.roomy else 0
        sizes = np.append(sizes, np.zeros(spare + 1, np.int64))
        starts, order = sizes.cumsum() - sizes, group_order(groups).astype(np.int32)
        ranges = np.column_stack([starts, sizes, starts // ROWS_PER_CUT, np.zeros_like(sizes)])
        self.tree = build_forest(points, numbers, ranges, fill, self.cycle, workers, order)
        self.roots = _roots_in(self.tree)
        self.tree.links[self.roots, OWN, CREDIT] = credit_for(len(points))  # they are only rebuilt together

    def _roots_of(self, groups: np.ndarray | None) -> np.ndarray | None:
        return None if groups is None else self.roots.take(groups, mode="clip")

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.tree + self.books if array is not None)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.tree, twin.originals = Tree(*map(copied, self.tree)), copied(self.originals)
        twin.books, twin.groups = copy.deepcopy(self.books), copied(self.groups)
        twin.tally = twin.books.tally
        return twin

    # ---- Files

    def given_pieces(self) -> Pieces:
        return super().given_pieces()._replace(least_rows=len(self) // (_ONE_BY_ONE - 1) + 1)

    def parts(self) -> dict[str, Any] | None:
        as_built = not self.roomy and self.version == [self.built[1], self.built[1], 0]
        has_spares = self.books.free_leaves[0] or self.books.free_nodes[0]  # for an insert that has not ended
        return self.tree._asdict() if as_built and not has_spares else None

    def adopt(self, parts: dict[str, np.ndarray], count: int, limit: float) -> None:
        leaves, nodes = len(parts["points"]), len(parts["links"])
        arrays = (parts[name] for name in Tree._fields)
        self.tree = tree = Tree(*map(fitting, arrays, self.tree, (leaves, leaves, nodes, nodes, nodes)))
        self.roots, self.tally[:REPLACED], self.built = _roots_in(tree), count, (leaves, count)
        counted = tree.links[self.roots, COUNT].sum(axis=1)
        roots_fit = len(counted) == 1 if self.groups is None else len(counted) > 2 and not counted[-1]
        if not roots_fit or counted.sum() != count or not has_sound_nodes(tree, limit):
            raise ValueError("the nodes of its index do not fit together")

    def check_points(self) -> None:
        if not has_sound_leaves(self.tree, np.zeros(len(self), np.uint8)):
            raise ValueError("the leaves of its index do not fit its nodes")

    # ---- Reading

    def _slots_under(self, tops: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
        """The filled slots from each of `tops` down, which hold so many points, and where each top starts."""
        found = np.empty(min(len(self.tree.links) * FAN, MAX_DEPTH * points), np.int32)
        starts = np.zeros(len(tops) + 1, np.int64)
        list_slots(self.tree, tops, found, starts)
        return found[: starts[-1]], starts

    def filled_slots(self) -> np.ndarray:
        """Each comes before those under it."""
        return self._slots_under(~self.roots, len(self))[0]

    def _slots(self) -> np.ndarray:
        if (slots := self.books.slots) is None:
            slots = np.full(self.issued + 1, NO_SLOT, np.int32)
            note_all_slots(self.tree, self.filled_slots(), slots)
            self.books = self.books._replace(slots=slots)
        return slots

    def live(self, numbers: np.ndarray | slice) -> np.ndarray:
        return self._slots()[: self.issued][numbers] != NO_SLOT

    def points(self, numbers: np.ndarray) -> np.ndarray:
        tree = self.tree
        if 0 < len(numbers) * _ONE_BY_ONE < len(self):
            slots = self._slots()[numbers]
            leaves = ~tree.links[slots >> 3, CHILD, slots & 7]
            return tree.points[leaves, :, (tree.numbers[leaves] == numbers[:, None]).argmax(1)]
        if not (numbers[1:] > numbers[:-1]).all():
            wanted = np.zeros(self.issued, np.bool_)
            wanted[numbers] = True
            return self.points(np.flatnonzero(wanted)).take(wanted.cumsum()[numbers] - 1, axis=0)
        return self._copied_out(numbers, None)

    def as_queries(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        visits = np.empty((len(numbers), 2), np.int32)
        points = self._copied_out(numbers, visits)
        if self.groups is not None:  # the skipped rows come first, and must not find each other
            visits[: self.tree.links[0, COUNT].sum(), HOME] = self.roots[-1] * FAN
        return points, visits

    def _copied_out(self, numbers: np.ndarray, visits: np.ndarray | None) -> np.ndarray:
        """The points of these ascending numbers."""
        rows, points = None, np.empty((len(numbers) + 1, self.tree.points.shape[1]), self.dtype)
        if not len(numbers):
            return points[:-1]
        if len(numbers) < (span := numbers.item(-1) + 1 - numbers.item(0)):
            rows = np.full(span, len(numbers), np.int32)  # unwanted points go to a spare row
            rows[numbers - numbers[0]] = np.arange(len(numbers), dtype=np.int32)
        copy_points(self.tree, self.filled_slots(), numbers.item(0), rows, points, visits)
        return points[:-1]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        boxes = self.tree.boxes[self.roots]
        return boxes[:, :, LOW].min((0, 2)), boxes[:, :, HIGH].max((0, 2))

    def leaves(self, metric: Metric, threads: int) -> Any:
        from .leafwise import Leaves  # on demand, so that a plain search does not wait for it

        return Leaves(self.tree, self.filled_slots(), metric, threads)

    def box_sums(self, weights: np.ndarray) -> np.ndarray:
        tree = self.tree
        of_leaves = np.append(weights, 0).take(tree.numbers, mode="clip").sum(axis=1)  # NO_POINT gets 0
        sums, filled = np.zeros(tree.planes.size), self.filled_slots()[::-1]  # from the leaves up
        children = tree.links[filled >> 3, CHILD, filled & 7]
        sums[filled[children < 0]] = of_leaves[~children[children < 0]]
        for slot, node in zip(filled[children > 0].tolist(), children[children > 0].tolist(), strict=True):
            sums[slot] = sums[node * FAN : (node + 1) * FAN].sum()
        return sums

    def arrays(self) -> Tree:
        return self.tree

    def group_arrays(self, group: int) -> tuple[Tree, int]:
        return self.tree, self.roots.item(min(group, len(self.roots) - 1))

    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray | None:
        if rows is None and batch.rows <= FEW_ROWS and batch.groups is None:
            return None
        visits = find_homes(self.tree, batch.points, batch.width, self._roots_of(batch.groups), workers)
        return sorted_by_home(self.tree, visits if rows is None else visits.take(rows, axis=0))

    def search(
        self, metric: Metric, new_collector: Callable[[], Collector], batch: Batch, order: np.ndarray | None,
        workers: int,
    ) -> None:  # fmt: skip
        count, axes = batch.rows if order is None else len(order), self.tree.points.shape[1]
        together = order is not None and suits_lockstep(metric, new_collector(), batch)
        kernel = search_in_lockstep if together else search_rows

        def step(start: int, stop: int, blocks: int = 1 + _COORDINATES_PER_CALL // axes) -> int:
            return checked_row(kernel(self.tree, metric, new_collector(), batch, order, start, stop, blocks))

        def step_by_leaves(start: int, stop: int, blocks: int = 1 + _COORDINATES_PER_CALL // axes) -> int:
            points, box_space = batch.points.reshape(count, axes), space_of_boxes(metric.space)
            search = self.tree, metric, new_collector(), batch._replace(own=None), points
            reached = join_leaves(*search, order, box_space, _MOST_NEARBY, start, stop, blocks)
            return reached if reached > start else step(start, stop, blocks // 16 + 1)

        all_pairs = (
            batch.only_later and metric.is_distance and count == batch.rows == self.issued > _FEW_TO_JOIN
        )
        joins = all_pairs and axes <= _MOST_JOINED_AXES and not isinstance(metric.space, Integers)
        run = step_by_leaves if joins and isinstance(new_collector(), Within) else step
        done = run(0, count, 1 + COORDINATES_ALONE // axes)
        if done < count:
            in_parallel(run, done, count, workers, grain=done)

    def answer_within(self, metric: Metric, collector: Collector, batch: Batch, blocks: int) -> int:
        blocks = min(blocks, 10 * _COORDINATES_PER_CALL // self.tree.points.shape[1]) + 1
        roots = self._roots_of(batch.groups)
        homes = None if roots is None else find_homes(self.tree, batch.points, batch.width, roots, 1)
        return checked_row(search_rows(self.tree, metric, collector, batch, homes, 0, batch.rows, blocks))

    # ---- Changing

    def insert(
        self, given: np.ndarray, measured: np.ndarray, workers: int, replaced: np.ndarray | None = None
    ) -> bool:
        commit: Any = operator.call
        if replaced is not None:
            if not self._ready_to_remove(len(replaced)):
                return False
            commit = partial(self._replacing, replaced, len(measured))
        tree, points, count = self.tree, as_kernel_array(measured, self.dtype), len(measured)
        roots, root = None, 0
        if self.groups is not None:
            roots = self.roots.take(self.groups[self.issued : self.issued + count], mode="clip")
            if (root := roots.item(roots.argmax())) == self.roots[-1]:  # no spare root is left
                return False
            tree.links[0, OWN, CREDIT] -= count  # this one's credit is that of them all
        one_root = roots is None or (roots == root).all()
        if count <= MOST_AT_ONCE and one_root and commit(insert_few, tree, self.books, points, root):
            return True
        if not self.roomy:  # many small rebuilds cost more than making room everywhere
            tree.links[0, OWN, CREDIT] -= _REBUILD_OVERHEAD
        if count > min(tree.links[0, OWN, CREDIT], len(self) // 4, _MOST_IN_PLACE):
            return False
        lacks_slots = self.books.slots is not None and len(self.books.slots) < self.issued + count
        if lacks_slots or len(self.books.marks) < FAN * len(tree.links):
            self._reserve(0, 0, count)
        flat = points.reshape(-1).astype(np.float64, copy=False)
        visits = sorted_by_home(tree, find_homes(tree, flat, points.shape[1], roots, workers))
        graft = self._graft_for(points, visits, workers)
        if graft is None:
            return False
        commit(insert_batch, self.tree, self.books, points, visits, graft)
        return True

    def _replacing(self, numbers: np.ndarray, count: int, insert: Kernel, *args: Any) -> bool:
        """Run a kernel that inserts so many points. Unless it gives False, the last take these numbers."""
        handing = hand_over, self.tree, self.books, self._slots(), numbers
        return in_one_step((insert, *args), handing, *self._moves(count, numbers))

    def _graft_for(self, points: np.ndarray, visits: np.ndarray, workers: int) -> Graft | None:
        """Rebuild the subtrees that these points overfill, and make room. None if that is no saving."""
        tree, dtype, count = self.tree, self.dtype, len(points)
        tops, places = np.empty((2, count), np.int32)
        rebuilds = Rebuilds(tops, np.empty((count, 4), np.int64), _NO_PLACES, places)
        subtrees, rows = plan_rebuilds(tree, self.books.marks, visits, rebuilds)
        if not subtrees:
            return Graft(tree, rebuilds, _NO_SLOTS, _NO_PLACES)
        if rows - count > min(len(self) // 2, _MOST_IN_PLACE):
            return None
        replaced, starts = self._slots_under(tops[:subtrees], rows)
        rebuilds = Rebuilds(tops[:subtrees], rebuilds.ranges[:subtrees], starts, places)
        new = Numbered(points, np.arange(self.issued, self.issued + count, dtype=np.int32))
        members = Numbered(np.empty((rows, points.shape[1]), dtype), np.empty(rows, np.int32))
        gather_members(tree, rebuilds, replaced, visits, new, members)
        fill = _ROOMY_FILL if count > MOST_AT_ONCE else _ROOMIEST_FILL
        forest = build_forest(*members, rebuilds.ranges, fill, self.cycle, workers)
        graft = Graft(forest, rebuilds, replaced, np.empty(len(forest.links), np.int64))
        leaves, nodes, depth = needs_of(tree, graft)
        if depth + 1 >= MAX_DEPTH:
            return None
        if leaves > self.books.free_leaves[0] or nodes > self.books.free_nodes[0]:
            self._reserve(leaves, nodes, 0)
        return graft

    def _reserve(self, leaves: int, nodes: int, numbers: int) -> None:
        """Make room for so many more, and let the free lists hold every leaf and node."""
        tree, books = self.tree, self.books
        leaves, free_leaves = _with_free(len(tree.points), books.free_leaves, leaves)
        nodes, free_nodes = _with_free(len(tree.links), books.free_nodes, nodes)
        slots, wanted = books.slots, self.tally[ISSUED] + numbers
        if slots is not None and len(slots) < wanted:
            slots = enlarged(slots, wanted + wanted // 8 + LEAF)
        if (leaves, nodes) != (len(tree.points), len(tree.links)):
            # All are copied, so that a search still holding the old arrays sees a whole tree.
            tree = Tree(*map(enlarged, tree, (leaves, leaves, nodes, nodes, nodes)))
        marks = books.marks if len(books.marks) == FAN * nodes else np.zeros((FAN * nodes, 2), np.int32)
        # Together, so that no interrupt leaves new room off the free lists.
        self.tree, self.books = tree, Bookkeeping(self.tally, slots, free_leaves, free_nodes, marks)

    def remove(self, ids: np.ndarray, id_map: IdMap) -> bool:
        if not self._ready_to_remove(len(ids)):
            return False
        found = np.empty((len(ids), 2), np.int32)
        return remove_batch(self.tree, self.books, self._slots(), ids, id_map, found)

    def _ready_to_remove(self, count: int) -> bool:
        """Make the books that a removal needs. False if it would leave the tree too empty."""
        leaves = len(self.tree.points)
        # Runs of equal values leave room in any tree, which building anew would not win back.
        most_room = max(_MOST_ROOM, 1.4 * LEAF * (self.built[0] - 1) / (self.built[1] or 1))
        if count > _MOST_IN_PLACE or leaves * LEAF > most_room * (len(self) - count) + 64 * LEAF:
            return False
        if len(self.books.marks) < FAN * len(self.tree.links):
            self._reserve(0, 0, 0)
        self._slots()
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
