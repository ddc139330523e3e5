"""Compiled kernels on disk: one file for each source version, CPU and signature.

Numba's own cache goes stale when a callee's file changes, shares one index between processes,
and raises where nothing is writable. Here a name covers everything that shapes the code, so a file
is never updated, only written whole. A cache that cannot be read or written costs time, no more.
"""

import hashlib
import marshal
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import AppDirs
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from .files import replacing

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = 32
_KEPT_SECONDS = 30 * 24 * 3600

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@cache
def build_id() -> str:
    """A digest of the kernels' sources, the compiler and the target CPU."""
    digest = hashlib.sha256()
    for source in sorted(_PACKAGE.glob("_*/*.py")):  # the private folders hold all compiled code
        digest.update(source.read_bytes())
    target = cpu_target.target_context.codegen().magic_tuple()
    versions = numba.__version__, np.__version__, sys.version
    digest.update(repr((target, versions, numba.config.BOUNDSCHECK, int(numba.config.OPT))).encode())
    return digest.hexdigest()[:16]


def name_for(function: Callable[..., Any], arg_types: tuple) -> str:
    own_code = marshal.dumps(function.__code__.replace(co_filename=""), 2)  # it may be outside those folders
    digest = hashlib.sha256(f"{function.__module__}{arg_types}".encode() + own_code)
    return f"{function.__name__}_{digest.hexdigest()[:20]}_{build_id()}"


def _paths(name: str) -> list[Path]:
    """Where a kernel may be, best place first."""
    if numba.config.CACHE_DIR:
        folders = [Path(numba.config.CACHE_DIR, "nearwood")]
    else:
        folders = [_PACKAGE / "__pycache__", Path(AppDirs("nearwood", False).user_cache_dir)]
    return [folder / f"{name}.kernel" for folder in folders]


def load(name: str) -> Any:
    """The compiled kernel, or None if there is no intact copy."""
    for path in _paths(name):
        with suppress(OSError):
            content = path.read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(payload).digest():
                return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))
    return None


@cache
def _prune(folder: Path) -> None:
    """Delete other builds' kernels once they are old. One that is still in use is only compiled again."""
    for path in folder.glob("*.kernel"):
        with suppress(OSError):
            if build_id() not in path.name and path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()


def save(name: str, compiled: Any) -> None:
    payload = numba.core.serialize.dumps(compiled._reduce())
    for path in _paths(name):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
            _prune(path.parent)
            return
