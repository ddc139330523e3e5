"""Clear errors from the classes that offer only a part of `nearwood.KDTree`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

_WAY_OUT = "that needs a nearwood.KDTree, on one machine's CPU"


def _refusing(method: Callable[..., Any], full: Callable[..., Any]) -> Callable[..., Any]:
    """The method, which also takes the other keywords of `full`, but only with their defaults."""
    offered, lacking = inspect.signature(method).parameters, inspect.signature(full).parameters
    defaults = {name: lacking[name].default for name in lacking if name not in offered}

    @wraps(method)
    def checked(self: Any, /, *arguments: Any, **options: Any) -> Any:
        for name, default in defaults.items():
            if type(given := options.pop(name, default)) is not type(default) or given != default:
                raise TypeError(f"{type(self).__module__}.KDTree does not take {name}=; {_WAY_OUT}")
        return method(self, *arguments, **options)

    return checked


def refuse_the_rest(part: Any, full: type) -> None:
    """Have the class `part` explain each attribute and keyword of `full` that it lacks."""

    def explain(self: Any, name: str) -> Any:
        if not name.startswith("_") and hasattr(full, name) and not hasattr(part, name):
            raise AttributeError(f"{part.__module__}.KDTree has no {name}; {_WAY_OUT}")
        return object.__getattribute__(self, name)

    for name, method in list(vars(part).items()):
        if inspect.isfunction(method) and (name == "__init__" or name[0] != "_") and hasattr(full, name):
            setattr(part, name, _refusing(method, getattr(full, name)))
    part.__getattr__ = explain
