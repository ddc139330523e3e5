"""Digests of the source that machine code was made from, so that outdated code is never run."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from importlib.util import resolve_name

from .._runtime import cpu

_IMPORT = re.compile(r"^from (\.[\w.]*) import (?:\(([^)]*)\)|(.*))", re.MULTILINE)


@cache
def _source_of(module: str) -> str | None:
    file = files("nearwood").joinpath(module.removeprefix("nearwood.").replace(".", "/") + ".py")
    return file.read_text(encoding="utf-8") if file.is_file() else None


def digest_of(modules: Iterable[str]) -> str:
    """Of these modules and all that they import from the package, but for the list of variants."""
    sources, waiting = {}, list(modules)
    while waiting:
        module = waiting.pop()
        if module not in sources and ".variants" not in module and (source := _source_of(module)):
            sources[module] = source
            for relative, listed, named in _IMPORT.findall(source):
                base = resolve_name(relative, module.rpartition(".")[0])
                waiting += [base, *(f"{base}.{name}" for name in re.findall(r"\w+", listed or named))]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


@cache
def package_digest() -> str:
    """Of all that `nearwood.numba` compiles into users' functions. A frozen program has no source to read."""
    if cpu.built_levels():
        from .._built import DIGEST

        return DIGEST
    return digest_of(["nearwood._compiler.snapshot"])
