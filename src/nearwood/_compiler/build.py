"""Builds the package `nearwood._built`: for each CPU level, one library with every listed variant.

    python -m nearwood._compiler.build FOLDER [ARCHITECTURE]

Given an architecture, it builds all of its levels.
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


def levels_from_source() -> list[str]:
    """One that every current CPU of this kind has, or else what this one has.

    AVX-512 is added where it runs, and where there are the cores to build it in the same time.
    """
    levels = [level.name for level in cpu.LEVELS[cpu.architecture()] if level.runs_here()]
    if levels[0] != "avx512_vnni":
        return levels[:1]
    return levels[:2] if default_workers() >= 4 else levels[1:2]


def _triple(level: str) -> str:
    architecture = next(name for name, levels in cpu.LEVELS.items() if cpu.BY_NAME[level] in levels)
    systems = {"win32": "w64-windows-gnu", "darwin": "apple-macosx11.0"}
    machine = os.uname().machine if architecture == "other" else architecture
    return f"{machine}-{systems.get(sys.platform, 'unknown-linux-gnu')}"


def _link(objects: list[Path], library: Path, triple: str) -> None:
    machine = triple.split("-")[0]
    if sys.platform == "win32":
        python = f"-L{Path(sys.base_prefix, 'libs')}", "-lpython3"
        command = ["cc", "-target", f"{machine}-windows-gnu", "-shared", "-s", *python]
    elif sys.platform == "darwin":
        command = ["cc", "-target", f"{machine}-macos.11.0", "-shared", "-undefined", "dynamic_lookup"]
    else:  # the few functions of the C library come from the process, as CPython's do
        command = ["ld.lld", "-shared", "-Bsymbolic", "-z", "noexecstack", "--icf=all"]
    subprocess.run([sys.executable, "-m", "ziglang", *command, *objects, "-o", library], check=True)


def build(folder: Path, levels: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(default_workers()) as pool:

        def assemble(level: str, group: int) -> Path:
            path = Path(scratch, f"{level}_{group}.o")
            if start_compiler(level, _triple(level), str(group), str(path)).wait():
                raise RuntimeError(f"compiling the kernels for {level} failed")
            return path

        objects = {job: pool.submit(assemble, *job) for job in product(levels, range(len(GROUPS)))}
        files = [folder / (level + (".pyd" if sys.platform == "win32" else ".abi3.so")) for level in levels]
        for level, library in zip(levels, files, strict=True):
            _link([objects[level, group].result() for group in range(len(GROUPS))], library, _triple(level))
    imports = "".join(map(_IMPORT.format, levels))
    (folder / "__init__.py").write_text(
        _INIT.format(levels=tuple(levels), digest=package_digest(), imports=imports)
    )


if __name__ == "__main__":
    build(
        Path(sys.argv[1]),
        [level.name for level in cpu.LEVELS[sys.argv[2]]] if sys.argv[2:] else levels_from_source(),
    )
