"""Finds a kernel's machine code: in the package's library for this CPU, or in a checkout by compiling it."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import ModuleType
from typing import Any

from . import checkout, cpu
from .signatures import choices_in, describe

#: Each is called with a kernel's name just before a checkout compiles it, which takes a second or so.
compile_listeners: list[Callable[[str], None]] = []
_SECONDS_TO_LOAD = 3600  # a younger copy may be one that another process is about to load


def _load_from_zip(level: str) -> ModuleType:
    """Python cannot import machine code from a zip file, so this takes a temporary copy."""
    import shutil
    import tempfile
    from importlib import resources, util
    from pathlib import Path

    (packed,) = (
        file for file in resources.files("nearwood._built").iterdir() if file.name.startswith(f"{level}.")
    )
    copy = Path(tempfile.mkdtemp(prefix="nearwood-kernels-"), packed.name)
    try:
        copy.write_bytes(packed.read_bytes())
        spec = util.spec_from_file_location(f"nearwood._built.{level}", copy)
        assert spec is not None
        return util.module_from_spec(spec)
    finally:  # Windows cannot delete a library while it is loaded, so there a later run does it
        for folder in copy.parent.parent.glob("nearwood-kernels-*"):
            with suppress(OSError):
                if folder == copy.parent or folder.stat().st_mtime < time.time() - _SECONDS_TO_LOAD:
                    shutil.rmtree(folder)


class _Built:
    """An extension module with a function `kernel_position` for each variant, whose doc is its signature."""

    def __init__(self) -> None:
        from .._built import load

        try:
            self.functions = vars(load(cpu.LEVEL.name))
        except ImportError:
            if not hasattr(__spec__.loader, "archive"):
                raise
            self.functions = vars(_load_from_zip(cpu.LEVEL.name))

    def signatures(self, kernel: str) -> list[str]:
        found: list[str] = []
        while function := self.functions.get(f"{kernel}_{len(found)}"):
            found.append(function.__doc__)
        return found

    def variant(self, kernel: str, position: int) -> Callable[..., Any]:
        return self.functions[f"{kernel}_{position}"]


@cache
def _library() -> checkout.Library:
    return _Built() if cpu.built_levels() else checkout.open_library()


def find(kernel: str, args: tuple) -> Callable[..., Any]:
    description = describe(args)
    for position, signature in enumerate(_library().signatures(kernel)):
        if (choices := choices_in(signature, description)) is not None:
            return partial(_library().variant(kernel, position), choices)
    raise TypeError(f"the kernel {kernel} is not listed for {description}; this is a fault in nearwood")


def _first_fingerprint(args: tuple) -> bytes:
    global fingerprint
    fingerprint = find("fingerprint_of", (object(),))
    return fingerprint(args)


#: Equal for arguments that `describe` cannot tell apart, and far quicker. It is itself a kernel.
fingerprint: Callable[[tuple], bytes] = _first_fingerprint
