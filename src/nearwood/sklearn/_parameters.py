"""A drop-in takes the parameters of the installed scikit-learn's class, and `device` after them."""

from inspect import Parameter, signature
from typing import Any, TypeVar

DropInClass = TypeVar("DropInClass", bound=type)

_DEVICE = Parameter("device", Parameter.KEYWORD_ONLY, default="cpu")


def with_device(drop_in: DropInClass) -> DropInClass:
    """Gives a class its constructor. scikit-learn learns the parameters from that signature."""
    inherited = vars(drop_in.__bases__[-1])["__init__"]

    def __init__(self: Any, *args: Any, device: str = "cpu", **parameters: Any) -> None:
        inherited(self, *args, **parameters)
        self.device = device

    theirs = signature(inherited)
    vars(__init__)["__signature__"] = theirs.replace(parameters=[*theirs.parameters.values(), _DEVICE])
    __init__.__qualname__ = f"{drop_in.__name__}.__init__"
    drop_in.__init__ = __init__  # type: ignore[misc]
    return drop_in
