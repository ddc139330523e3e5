"""A drop-in takes the parameters of its original in the installed scikit-learn, and `device` after them."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar

DropInClass = TypeVar("DropInClass", bound=type)

_DEVICE = Parameter("device", Parameter.KEYWORD_ONLY, default="cpu")


def _with_device(theirs: Signature) -> Signature:
    return theirs.replace(parameters=[*theirs.parameters.values(), _DEVICE])


def with_device(drop_in: DropInClass) -> DropInClass:
    """Gives a class its constructor. scikit-learn learns the parameters from that signature."""
    inherited = vars(drop_in.__bases__[-1])["__init__"]

    def __init__(self: Any, *args: Any, device: str = "cpu", **parameters: Any) -> None:
        inherited(self, *args, **parameters)
        self.device = device

    vars(__init__)["__signature__"] = _with_device(signature(inherited))
    __init__.__qualname__ = f"{drop_in.__name__}.__init__"
    drop_in.__init__ = __init__  # type: ignore[misc]
    return drop_in


def in_place_of(theirs: Callable[..., Any], device: bool = True) -> Callable[..., Callable[..., Any]]:
    """The function is called as scikit-learn's is, and gets every argument by name, defaults included."""
    parameters = _with_device(signature(theirs)) if device else signature(theirs)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def drop_in(*args: Any, **named: Any) -> Any:
            (given := parameters.bind(*args, **named)).apply_defaults()
            return function(**given.arguments)

        vars(drop_in)["__signature__"] = parameters
        return drop_in

    return decorate
