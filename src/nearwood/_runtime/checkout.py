"""Where a checkout, which has no built library, gets its machine code.

The compiler lists every kernel and so stands above them all. The package's `__init__` hands it down.
"""

from collections.abc import Callable
from typing import Any, Protocol


class Library(Protocol):
    def signatures(self, kernel: str) -> list[str]:
        """Of each variant. The first that fits a call is used."""

    def variant(self, kernel: str, position: int) -> Callable[..., Any]:
        """It takes the choices that `choices_in` gave, and then the kernel's arguments."""


open_library: Callable[[], Library]
