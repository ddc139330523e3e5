"""The build backend: Hatchling, with the kernels compiled into every wheel but an editable one.

NEARWOOD_RELEASE=x86_64 or aarch64 builds for every CPU of that kind, on a machine of either.
With `-macos` after it, any system builds the wheel for Macs.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

import hatchling.build
from hatchling.build import *  # noqa: F403 (the rest of the backend)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
NUMBA = PROJECT["project"]["optional-dependencies"]["numba"]


def get_requires_for_build_wheel(config_settings: dict | None = None) -> list[str]:
    return [
        *hatchling.build.get_requires_for_build_wheel(config_settings),
        *NUMBA,
        *PROJECT["dependency-groups"]["kernels"],
    ]


def _platform_tag(release: str) -> str:
    machine, _, system = release.partition("-")
    if system == "macos" or sys.platform == "darwin":
        return f"macosx_11_0_{(machine or os.uname().machine).replace('aarch64', 'arm64')}"
    if machine and sys.platform == "linux":  # the libraries ask for no version of the C library
        return f"manylinux_2_17_{machine}.musllinux_1_2_{machine}"
    return sysconfig.get_platform().replace("-", "_")


class Kernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if version == "editable":  # a checkout compiles on demand
            build_data["dependencies"] += NUMBA
            return
        self.scratch, release = tempfile.TemporaryDirectory(), os.environ.get("NEARWOOD_RELEASE", "")
        if not re.fullmatch("((x86_64|aarch64)(-macos)?)?", release):
            raise ValueError(
                f"NEARWOOD_RELEASE must be x86_64 or aarch64, with or without -macos, not {release!r}"
            )
        command = [sys.executable, "-B", "-m", "nearwood._compiler.build", self.scratch.name, release]
        subprocess.run(
            command,
            cwd=ROOT / "src",
            env=os.environ | {"NEARWOOD_CPU": "", "NUMBA_BOUNDSCHECK": "0"},
            check=True,
        )
        for file in Path(self.scratch.name).iterdir():
            if file.suffix in (".py", ".so", ".pyd"):
                build_data["force_include"][str(file)] = f"nearwood/_built/{file.name}"
        build_data["pure_python"], build_data["tag"] = False, f"cp311-abi3-{_platform_tag(release)}"

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        if version != "editable":
            self.scratch.cleanup()
