"""Builds the package `nearwood._built`: for each CPU level, one library with every listed variant.

    python -m nearwood._compiler.build FOLDER [TARGET]

A target such as `aarch64` or `x86_64-macos` gets all levels of that architecture, for this system unless it
names another. `native` gets only the level that this process runs.
The linker comes from the ziglang package, so the system needs no compiler.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from .._runtime import cpu
from .._runtime.machine import default_workers
from .on_demand import start_compiler
from .sources import package_digest
from .variants import GROUPS

# Each import is spelled out, so that tools which freeze a program find the libraries.
_INIT = '''"""The kernels as machine code. This folder is written when the package is built."""

LEVELS = {levels!r}
DIGEST = {digest!r}


def load(level):
{imports}    return library
'''
_IMPORT = "    if level == {0!r}:\n        from . import {0} as library\n"
_SYSTEMS = {"linux": "unknown-linux-gnu", "macos": "apple-macosx11.0", "windows": "w64-windows-gnu"}
_THIS_SYSTEM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")


def levels_for(target: str) -> list[str]:
    """With no target, this CPU's best. AVX2 goes with AVX-512, so that an image also runs on other hosts."""
    if target == "native":
        return [cpu.LEVEL.name]
    if target:
        return [level.name for level in cpu.LEVELS[target]]
    levels = [level.name for level in cpu.LEVELS[cpu.architecture()] if level.runs_here()]
    return levels[: 2 if levels[0] == "avx512_vnni" else 1]


def _machine(level: str) -> str:
    architecture = next(name for name, levels in cpu.LEVELS.items() if cpu.BY_NAME[level] in levels)
    return os.uname().machine if architecture == "other" else architecture


def _link(objects: list[Path], library: Path, machine: str, system: str) -> None:
    if system == "windows":
        python = f"-L{Path(sys.base_prefix, 'libs')}", "-lpython3"
        command = ["cc", "-target", f"{machine}-windows-gnu", "-shared", "-s", *python]
    elif system == "macos":
        command = ["cc", "-target", f"{machine}-macos.11.0", "-shared", "-undefined", "dynamic_lookup"]
    else:  # the few functions of the C library come from the process, as CPython's do
        command = ["ld.lld", "-shared", "-Bsymbolic", "-z", "noexecstack", "--icf=all"]
    subprocess.run([sys.executable, "-m", "ziglang", *command, *objects, "-o", library], check=True)


def build(folder: Path, levels: list[str], system: str) -> None:
    machine, suffix = _machine(levels[0]), ".pyd" if system == "windows" else ".abi3.so"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(default_workers()) as pool:

        def assemble(level: str, group: int) -> Path:
            path = Path(scratch, f"{level}_{group}.o")
            if start_compiler(level, f"{machine}-{_SYSTEMS[system]}", str(group), str(path)).wait():
                raise RuntimeError(f"compiling the kernels for {level} failed")
            return path

        objects = {job: pool.submit(assemble, *job) for job in product(levels, range(len(GROUPS)))}
        for level in levels:
            parts = [objects[level, group].result() for group in range(len(GROUPS))]
            _link(parts, folder / (level + suffix), machine, system)
    imports = "".join(map(_IMPORT.format, levels))
    source = _INIT.format(levels=tuple(levels), digest=package_digest(), imports=imports)
    (folder / "__init__.py").write_text(source)


if __name__ == "__main__":
    target, _, system = "".join(sys.argv[2:]).partition("-")
    build(Path(sys.argv[1]), levels_for(target), system or _THIS_SYSTEM)
