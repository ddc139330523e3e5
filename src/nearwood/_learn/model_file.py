"""The model file, which the estimators and the command share. It holds no pickle.

Version 2 is an estimator's state, whatever that holds: arrays, numbers, text, and lists and dicts of
these. Arrays of numbers go to the archive's arrays, under their path in the state, and the rest is JSON.
Version 1 held the command's prepared rows and the chosen settings, to be fitted again.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import archive
from .features import Encoding, restore_encoding
from .preparation import Preparation
from .spelling import Spelling

KIND, VERSION = "model", 2
#: What reading a file can raise if its parts do not agree.
DAMAGE = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError

State = dict[str, Any]
Arrays = dict[str, np.ndarray]


def _packed(value: object, path: str, arrays: Arrays) -> object:
    """JSON, in which every object has one key that says what it stands for."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"scalar": _packed(np.array([value]), path, arrays)}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufmM" and value.ndim:
        is_time = value.dtype.kind in "mM"
        arrays[name := f"{len(arrays)}:{path}"] = value.astype(np.int64) if is_time else value
        return {"times": [name, value.dtype.name]} if is_time else {"array": name}
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return {"texts" if value.dtype.kind == "U" else "objects": _packed(value.tolist(), path, arrays)}
    if isinstance(value, list | tuple):
        items = [_packed(item, path, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        pairs = ((key, _packed(item, f"{path}/{key}", arrays)) for key, item in value.items())
        return {"dict": [[_packed(key, path, arrays), item] for key, item in pairs]}
    raise TypeError(
        f"a model file cannot hold {value!r:.60}, at {path.lstrip('/')}; use numbers or text, or a pickle"
    )


def _unpacked(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind, _unpacked(content, arrays):
        case "array", name:
            return np.array(arrays[name])  # kernels are compiled for arrays that are aligned and writable
        case "times", [name, dtype] if np.dtype(dtype).kind in "mM":
            return arrays[name].astype(dtype)
        case "scalar", array:
            return array[0]
        case "texts" | "objects", items:
            return np.array(items, str if kind == "texts" else object)
        case "tuple", items:
            return tuple(items)
        case "dict", pairs:
            return dict(pairs)
    raise ValueError("a value is of no known kind")


def write_state(path: archive.FilePath, state: State) -> None:
    arrays: Arrays = {}
    fields = {"state": _packed(state, "", arrays)}
    archive.write(path, archive.Archive(KIND, VERSION, fields, arrays))


def state_in(saved: archive.Archive) -> State:
    return dict(_unpacked(saved.fields["state"], saved.arrays))


def typed_classes(names: Sequence[str]) -> np.ndarray:
    """A file's class names as a data frame would hold them: as whole numbers, booleans or text."""
    if all(re.fullmatch(r"-?(?:0|[1-9][0-9]{0,14})(?:\.0)?", name) for name in names):
        typed = np.array([int(float(name)) for name in names])
    elif all(name.lower() in ("true", "false") for name in names):
        typed = np.array([name.lower() == "true" for name in names])
    else:
        return np.array(names, object)
    return typed if len(set(typed)) == len(names) else np.array(names, object)


class Version1(NamedTuple):
    preparation: Preparation
    parameters: State
    points: np.ndarray
    y: np.ndarray
    source: State  #: what the command knew of the training file

    @classmethod
    def of(cls, saved: archive.Archive) -> "Version1":
        schema, parameters = dict(saved.fields["schema"]), dict(saved.fields["parameters"])
        points, y, lines = (saved.arrays[name] for name in ("points", "targets", "lines"))
        encodings, start = [], 0
        for feature in saved.fields["features"]:
            encodings.append(_version_1_encoding(feature, points[:, start]))
            start += len(feature["default"])
        preparation, classes = Preparation(encodings), schema["classes"]
        agree = (
            points.shape == (len(y), len(preparation.kinds))
            and y.ndim == 1
            and np.isfinite(points).all()
            and (not classes or (y.dtype.kind == "i" and y.min() >= 0))
            and set(parameters) == {"n_neighbors", "column_weights", "metric", "scaling", "weights"}
            and type(parameters["n_neighbors"]) is int
            and all(isinstance(parameters[name], str) for name in ("metric", "scaling", "weights"))
            and not isinstance(parameters["column_weights"], str)
        )
        if not agree:
            raise ValueError("its parts do not agree")
        y = typed_classes(classes)[y] if classes else y
        return cls(preparation, parameters, points, y, {"schema": schema, "lines": lines})


def _version_1_encoding(feature: State, values: np.ndarray) -> Encoding:
    name, kind, default, lookup = (feature[part] for part in ("name", "kind", "default", "lookup"))
    if kind == "number":
        state = {"type": kind, "fill": default[0], "low": values.min(), "high": values.max(), "cycles": ()}
        return restore_encoding(state | {"name": name, "marks_gaps": len(default) == 2})
    state = {"type": "text", "method": kind, "keys": lookup, "table": [*lookup.values(), default]}
    return restore_encoding(state | {"name": name, "spelling": Spelling()})
