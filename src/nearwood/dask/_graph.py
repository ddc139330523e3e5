"""Writes task graphs, in which many tasks can each send something to each of many others."""

import itertools
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef
from numpy.typing import DTypeLike

from ._messages import placed

Inboxes = Sequence[List | TaskRef]

#: Up to here each message is a task of its own and is never copied. Beyond, Dask's shuffle needs fewer tasks.
MOST_DIRECT_MESSAGES = 256


def _new_name(prefix: str) -> str:
    return f"nearwood-{prefix.strip('_')}-{uuid.uuid4().hex}"


def _as_frame(outbox: Sequence[Any], sender: int) -> Any:
    import pandas as pd
    import pyarrow as pa

    pickles = [pickle.dumps(message, pickle.HIGHEST_PROTOCOL) for message in outbox]
    messages = pd.arrays.ArrowExtensionArray(pa.array(pickles, pa.large_binary()))
    return pd.DataFrame({"receiver": np.arange(len(outbox)), "sender": sender, "message": messages})


def _as_inbox(frame: Any) -> list[Any]:
    messages = frame["message"].array
    return [pickle.loads(messages[row]) for row in frame["sender"].to_numpy().argsort()]


def blocks_in_memory(array: da.Array) -> list[np.ndarray] | None:
    """Those of an array that was made from NumPy's, and whose graph therefore holds them as declared."""
    if len(array.dask.layers) > 1 or not (layer := array.dask.layers[array.name]).is_materialized():
        return None
    blocks = [layer[key] for key in flatten(array.__dask_keys__())]
    blocks = [block.value if isinstance(block, DataNode) else block for block in blocks]
    declared = zip(blocks, itertools.product(*array.chunks), strict=True)
    plain = all(type(b) is np.ndarray and (b.dtype, b.shape) == (array.dtype, shape) for b, shape in declared)
    return blocks if plain else None


class Round(NamedTuple):
    """The only tasks of a result that need the cluster. Running the rest here is up to 1.6x as fast."""

    keys: list[Any]
    outputs: da.Array  #: has a block for each
    names: list[str]  #: of the result's arrays, which change if they are assigned to

    def compute(self, arrays: Sequence[da.Array], **options: Any) -> tuple:
        if [array.name for array in arrays] != self.names:
            return dask.compute(*arrays, **options)
        outputs = dask.compute(*self.outputs.to_delayed(), **options)
        known = {key: DataNode(key, output) for key, output in zip(self.keys, outputs, strict=True)}
        graph = dict(HighLevelGraph.merge(*(array.dask for array in arrays))) | known
        keys: Any = [array.__dask_keys__() for array in arrays]
        steps = zip((array.__dask_postcompute__() for array in arrays), dask.get(graph, keys), strict=True)
        return tuple(finish(blocks, *arguments) for (finish, arguments), blocks in steps)


class Graph:
    """Its methods take and give references to tasks."""

    def __init__(self) -> None:
        self._tasks: dict[Any, Task] = {}
        self._inputs: list[Any] = []
        self._name = _new_name("tasks")

    def blocks(self, array: da.Array, inline: bool = False) -> Sequence[Any]:
        """With `inline`, blocks in memory go inside each task that reads them, which gains up to 1.4x."""
        if inline and (blocks := blocks_in_memory(array)) is not None:
            return blocks
        self._inputs.append(array)
        tasks = [TaskRef(key) for key in flatten(array.__dask_keys__())]
        if len(array.dask.layers) == 1:
            return tasks
        # Dask fuses a chain of tasks under the key of its last. Were that the caller's key, it would stand
        # for different work in different graphs, which can deadlock a scheduler.
        return self.map(_part_of, tasks, item=None)

    def beside(self, rows: da.Array, values: da.Array | None, inline: bool = False) -> Sequence[Any]:
        """The blocks of optional values that are in the chunks of these rows."""
        return [None] * rows.numblocks[0] if values is None else self.blocks(values, inline)

    def map(self, function: Callable[..., Any], *columns: Iterable[Any], **constants: Any) -> list[TaskRef]:
        """A task for each row of arguments."""
        name, rows = _new_name(function.__name__), enumerate(zip(*columns, strict=True))
        tasks = {(name, i): Task((name, i), function, *row, **constants) for i, row in rows}
        self._tasks.update(tasks)
        return [TaskRef(key) for key in tasks]

    def items(self, tasks: Sequence[TaskRef], item: int) -> list[TaskRef]:
        return self.map(_part_of, tasks, item=item)

    def exchange(self, outboxes: Sequence[TaskRef], receivers: int) -> Inboxes:
        """An outbox lists a message for each receiver. An inbox has one from each sender, in order."""
        if len(outboxes) * receivers > MOST_DIRECT_MESSAGES:
            return self._shuffle(outboxes, receivers)
        return [List(*self.items(outboxes, receiver)) for receiver in range(receivers)]

    def placed(self, outboxes: Sequence[TaskRef], column: str, starts: np.ndarray) -> list[TaskRef]:
        """For each chunk between these row numbers, one column of its messages in the order of the rows."""
        inboxes = self.exchange(outboxes, len(starts) - 1)
        return self.map(placed, inboxes, [column] * len(inboxes), starts[:-1].tolist())

    def _shuffle(self, outboxes: Sequence[TaskRef], receivers: int) -> list[TaskRef]:
        import dask.dataframe as dd  # slow to import

        keys = [frame.key for frame in self.map(_as_frame, outboxes, range(len(outboxes)))]
        frames = dd.from_graph({}, _as_frame([], 0), (None,) * (len(keys) + 1), keys, "nearwood-messages")
        shuffled = frames.set_index("receiver", divisions=list(range(receivers + 1))).optimize()
        self._tasks.update(shuffled.__dask_graph__())
        return self.map(_as_inbox, map(TaskRef, shuffled.__dask_keys__()))

    # ---- Results. No task may be added after these.

    def _layers(self) -> HighLevelGraph:
        return HighLevelGraph.from_collections(self._name, self._tasks, self._inputs)

    def array(
        self,
        tasks: Sequence[TaskRef],
        sizes: Sequence[float],
        rest: tuple,
        dtype: DTypeLike,
        item: int | None = None,
    ) -> da.Array:
        """An array with a block of shape (size, *rest) from each task, or from that item of each."""
        name = _new_name("result")
        keys: list[Any] = [(name, i, *(0 for _ in rest)) for i in range(len(tasks))]
        layer = {key: Task(key, _part_of, task, item) for key, task in zip(keys, tasks, strict=True)}
        below: Any = Delayed(self._name, self._layers())
        chunks = tuple(sizes), *((length,) for length in rest)
        meta = np.empty((0,) * len(chunks), dtype)
        return da.Array(HighLevelGraph.from_collections(name, layer, [below]), name, chunks, meta=meta)

    def frame(self, tasks: Sequence[TaskRef], like: Any) -> Any:
        """A frame or series with the columns of `like`, and a partition from each task."""
        import dask.dataframe as dd

        keys, divisions = [task.key for task in tasks], (None,) * (len(tasks) + 1)
        meta = dd.utils.make_meta(like)
        return dd.from_graph(dict(self._layers()), meta, divisions, keys, _new_name("frame"))

    def round(self, tasks: Sequence[TaskRef], result: Iterable[da.Array]) -> Round:
        outputs = self.array(tasks, [1] * len(tasks), (), object)
        return Round([task.key for task in tasks], outputs, [array.name for array in result])

    def compute(self, function: Callable[..., Any], tasks: Sequence[TaskRef], **constants: Any) -> Any:
        """Run `function` on a list of these tasks' results, and wait for what it gives."""
        (task,) = self.map(function, [List(*tasks)], **constants)
        # As an array, so that it is fused as every other graph that reads these inputs is.
        return self.array([task], [1], (), object).to_delayed()[0].compute()


def _part_of(value: Any, item: int | None) -> Any:
    return value if item is None else value[item]


def starts_of(array: da.Array) -> np.ndarray:
    """The first row of each chunk, and then the number of rows."""
    return np.cumsum([0, *array.chunks[0]])


def waves(chunks: int, receivers: int) -> list[slice]:
    """Chunks are sent in groups, so that what a receiver gets at a time is about one chunk's worth."""
    return [slice(start, min(start + receivers, chunks)) for start in range(0, chunks, receivers)]


def starts_in(starts: np.ndarray, wave: slice) -> np.ndarray:
    return starts[wave.start : wave.stop + 1]
