"""The model file, which the estimators and the command share. It holds no pickle.

It holds a model's state, whatever that is made of: arrays, numbers, text, and lists and dicts of these.
Arrays of numbers go to the archive's arrays, under their path in the state, and the rest is JSON.
"""

import os
from typing import Any

import numpy as np

from .._core import archive
from .._indexes.hardware import Hardware
from .model import Model
from .old_models import model_of_file_1, state_of_estimator_1

KIND, VERSION = "model", 3
#: What reading a file can raise if its parts do not agree.
DAMAGE = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError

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


def save_model(model: Model, path: archive.FilePath) -> None:
    arrays: Arrays = {}
    fields = {"state": _packed(model.state(), "", arrays)}
    archive.write(path, archive.Archive(KIND, VERSION, fields, arrays))


def load_model(path: archive.FilePath, hardware: Hardware) -> Model:
    saved = archive.read(path, KIND, VERSION)
    try:
        if saved.version == 1:
            return model_of_file_1(saved, hardware)
        state = dict(_unpacked(saved.fields["state"], saved.arrays))
        if saved.version == 2:
            attributes = state["parameters"] | state["attributes"]
            state = state_of_estimator_1(attributes, state["nearwood"]["fitted"])
        return Model.from_state(state, hardware)
    except DAMAGE as error:
        raise ValueError(f"{os.fspath(path)} is damaged ({error!r:.100}); save the model again") from None
