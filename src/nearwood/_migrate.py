"""Keeps the pickles of release 0.1.0 loading. They name private classes, which are free to move or go.

An import hook answers for each name that is gone, with the public class or with a stand-in that only holds
the pickled data. The functions below turn that data into versioned plain state. A class that keeps an old
name must still accept its old fields, so rename one that cannot. tests/released holds such pickles.

The package imports this module first, so NumPy is imported only where it is needed.
"""

import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

State = dict[str, Any]

#: What a name stood for: a named tuple, an object with attributes, or a class that is public in a package.
_TUPLE, _OBJECT = "tuple", "object"
_OLD_NAMES = {
    "_contents": {_OBJECT: "Contents"},
    "_engines": {_TUPLE: "Settings", _OBJECT: "Chooser"},
    "_geometry": {_OBJECT: "Geometry"},
    "_results": {"nearwood": "Hits Neighbors"},
    "_scan.codes": {_TUPLE: "Codes Differences Products Unfiltered"},
    "_scan.index": {_OBJECT: "ScanIndex"},
    "_scan.rows": {_TUPLE: "Rows"},
    "_search.answers": {_TUPLE: "Naming"},
    "_search.metrics": {_TUPLE: "AnyPower Chebyshev Cosine Euclidean Haversine Manhattan WholePower"},
    "_search.regions": {_TUPLE: "Regions"},
    "_search.sites": {_TUPLE: "Sites"},
    "_search.spaces": {_TUPLE: "Flat Periodic"},
    "_tree.index": {_OBJECT: "TreeIndex"},
    "_tree.layout": {_TUPLE: "Tree"},
    "_tree.ledger": {_TUPLE: "Ledger"},
    "_tree.snapshot": {_TUPLE: "Snapshot"},
    "_votes.counting": {_TUPLE: "ClassVotes TargetVotes"},
    "dask._kdtree": {"nearwood.dask": "KDTree"},
    "dask._partition": {_OBJECT: "Atlas Partition _RegionIndex"},
    "dask._results": {"nearwood.dask": "LazyHits LazyNeighbors"},
    "sklearn._electorate": {_TUPLE: "Rows", _OBJECT: "Electorate"},
    "sklearn._index": {_OBJECT: "Index"},
    "sklearn._nearest": {"nearwood.sklearn": "KNeighborsClassifier KNeighborsRegressor"},
    "sklearn._radius": {"nearwood.sklearn": "RadiusNeighborsClassifier RadiusNeighborsRegressor"},
    "sklearn._scaling": {_TUPLE: "Scaling"},
    "sklearn._scoring": {_TUPLE: "Labels Units"},
    "sklearn._self_tuning": {"nearwood.sklearn": "Voters"},
    "sklearn._tuned_estimators": {"nearwood.sklearn": "KNeighborsClassifierCV KNeighborsRegressorCV"},
    "sklearn._unsupervised": {
        "nearwood.sklearn": "KNeighborsTransformer NearestNeighbors RadiusNeighborsTransformer "
        "kneighbors_graph radius_neighbors_graph"
    },
}
_OLD_FOLDERS = {name.rpartition(".")[0] for name in _OLD_NAMES if name.startswith("_")}


@cache
def _old_class(module: str, name: str) -> type:
    for kind, names in _OLD_NAMES.get(module.removeprefix("nearwood."), {}).items():
        if name not in names.split():
            continue
        if kind == _TUPLE:
            return type(name, (tuple,), {"__new__": lambda cls, *fields: tuple.__new__(cls, fields)})
        if kind == _OBJECT:  # a Dask partition copies its contents as it loads
            return type(name, (), {"copy": lambda self: self})
        return getattr(import_module(kind), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _OldModules:
    """Finds each old module, as an empty one if it is gone, and has it fall back on `_old_class`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, inside = name.partition(".")
        if package != "nearwood" or not (inside in _OLD_NAMES or inside in _OLD_FOLDERS - {""}):
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and inside in _OLD_FOLDERS:
            return spec
        spec = spec or ModuleSpec(name, None, is_package=True)
        spec.loader_state, spec.loader = (spec.loader, spec.loader_state), self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        spec = vars(module)["__spec__"]
        spec.loader, spec.loader_state = spec.loader_state
        vars(module).update(__loader__=spec.loader, __getattr__=partial(_old_class, spec.name))
        if spec.loader is not None:
            spec.loader.exec_module(module)


def answer_for_old_modules() -> None:
    sys.meta_path.insert(0, _OldModules())


# ---- Estimators


def estimator_state(old: State) -> State:
    """Version 1 of an estimator's state, from its attributes."""
    state, fitted = dict(old), None
    on_tree, _, _ = (state.pop(name, None) for name in ("_index", "_room", "_root"))
    if "_fit_X" in state:
        state.pop("_n_features_out", None)
        search, tree, targets = state.pop("_fit_method"), state.pop("_tree", None), state.pop("_y", None)
        fitted = {"points": state.pop("_fit_X"), "targets": targets}
        fitted |= {"search": "nearwood" if on_tree else search, "lent_tree": None if on_tree else tree}
        if targets is not None and targets.dtype.kind in "mM":
            origin = targets.flat[0] if targets.dtype.kind == "M" else targets.flat[0] * 0
            fitted |= {"origin": origin, "targets": (targets - origin).astype(float)}
    elif state.pop("_electorate", None) is not None:
        fitted = {"kept": state.pop("_kept"), "weightless_points": state.pop("_weightless_points")}
        for name, fields in (
            ("_rows", ("points", "targets", "weights", "class_count")),
            ("_scale", ("offsets", "factors")),
            ("_labels", ("classes", "places")),
            ("_units", ("divisors", "shape")),
        ):
            fitted |= dict(zip(fields, state.pop(name, ()), strict=False))
    return state | {"nearwood": {"version": 1, "fitted": fitted}}


# ---- Trees that were pickled as built


def _leaf_points(tree: tuple) -> "tuple[np.ndarray, np.ndarray]":
    """The points under the root, and their ascending labels. Leaves that were freed may hold old ones."""
    import numpy as np

    points, labels, _, links = tree[:4]
    nodes, leaves = np.zeros(1, int), np.zeros(0, int)
    while len(nodes):  # a node's first row of links holds nodes, the complements of leaves, and zeros
        children = links[nodes, 0].ravel()
        nodes, leaves = children[children > 0], np.append(leaves, ~children[children < 0])
    points, labels = points[leaves].swapaxes(1, 2), labels[leaves]
    filled = labels != 2**31 - 1
    order = labels[filled].argsort()
    return points[filled][order], labels[filled][order]


def tree_state_of_handle(snapshot: tuple) -> State:
    """Version 1 of a tree's state. Under cosine and haversine, only the points' directions were kept."""
    import numpy as np

    tree, norm, space, _, (table, offset), _, _, _, integer_bounds = snapshot[:9]
    points, labels = _leaf_points(tree)
    ids = labels.astype(np.int64) + offset
    ids[labels < len(table)] = table[labels[labels < len(table)]]
    metric, p = ("minkowski", float(norm[0])) if len(norm) else (type(norm).__name__.lower(), None)
    if metric == "haversine":
        x, y, z = points.T
        points = np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))
    fields = {"metric": metric, "p": p, "period": space[0].tolist() if len(space) else None}
    next_id = int(ids.max(initial=-1)) + 1
    fields |= {"split": "variance", "algorithm": "tree", "workers": None, "next_id": next_id}
    arrays = {"points": points if integer_bounds is None else points.astype(np.int64), "ids": ids}
    return {"kind": "tree", "version": 1, "fields": fields, "arrays": arrays}


def dask_tree_state(old: State) -> State:
    """Version 1 of a Dask tree's state, from its attributes."""
    import numpy as np

    partitions, empty = list(dict(old["_held"].dask).values()), old["_atlas"].contents
    if not all(hasattr(partition, "contents") for partition in partitions):
        raise ValueError("the pickle refers to trees that a cluster held, and has no points; build anew")
    geometry, split, algorithm, workers = empty.settings[:4]
    points = np.empty((sum(old["_chunks"]), geometry.axes), empty.dtype)
    for contents in (partition.contents for partition in partitions):
        index = vars(contents.index)
        if (given := index.get("originals")) is None:
            given = _leaf_points(index["tree"])[0] if "tree" in index else index["rows"][0]
        points[contents.naming[0]] = given
    options = {name: getattr(geometry, name) for name in ("metric", "p", "period")}
    options |= {"split": split, "algorithm": algorithm, "workers": workers or -1}
    fields = {"options": options | {"partitions": len(partitions)}, "columns": None, "shuffled": False}
    return {"kind": "Dask tree", "version": 1, "fields": fields, "arrays": {"points": points}}
