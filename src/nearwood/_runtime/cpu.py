"""The CPU levels that kernels are built for, and the one that this process runs."""

import os
import sys
from typing import NamedTuple

from .abi import CPU_FEATURES, NUMPY_CORE


class Level(NamedTuple):
    name: str
    needs: tuple[str, ...]  #: by NumPy's names, since NumPy has already asked the CPU and the system
    features: str  #: by LLVM's names

    def runs_here(self) -> bool:
        return _FEATURES.issuperset(self.needs)

    def has(self, feature: str) -> bool:
        return feature in self.features.split()


_AVX2 = "avx2 fma bmi bmi2 lzcnt popcnt"
_AVX512 = "avx512f avx512vl avx512bw avx512dq avx512cd avx512vnni"
#: NumPy 2.4 and later also report the last three, which a virtual machine can hide from a CPU that has AVX2.
_NEEDS_AVX2 = ("AVX2", "FMA3", "POPCNT", *(name for name in ("BMI", "BMI2", "LZCNT") if name in CPU_FEATURES))
_NUMPY_SETTINGS = {"NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES"}

#: For each architecture, best first.
LEVELS = {
    "x86_64": (
        Level(
            "avx512_vnni",
            (*_NEEDS_AVX2, "AVX512VL", "AVX512BW", "AVX512DQ", "AVX512VNNI"),
            f"{_AVX2} {_AVX512}",
        ),
        Level("avx2", _NEEDS_AVX2, _AVX2),
        Level("sse2", ("SSE2",), ""),
    ),
    "aarch64": (Level("neon_dot", ("ASIMDDP",), "neon dotprod"), Level("neon", ("ASIMD",), "neon")),
    "other": (Level("portable", (), ""),),
}
BY_NAME = {level.name: level for levels in LEVELS.values() for level in levels}

#: Names a level in the compiler's own processes, which run no kernel and so may work for any CPU.
TARGET_VARIABLE = "_NEARWOOD_TARGET"
COMPILING = os.environ.get(TARGET_VARIABLE)


def _features() -> set[str]:
    """The CPU's own. Those that a setting hides from this NumPy are asked of one that starts without it."""
    found = {name for name, present in CPU_FEATURES.items() if present}
    started_as = os.path.basename(sys.executable or "")
    if _NUMPY_SETTINGS.isdisjoint(os.environ) or not started_as.startswith("python"):
        return found  # a frozen or embedding program would start itself again
    import subprocess

    program = f"from {NUMPY_CORE} import __cpu_features__ as has; print(*filter(has.get, has))"
    variables = {name: value for name, value in os.environ.items() if name not in _NUMPY_SETTINGS}
    variables["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
    asked = subprocess.run([sys.executable, "-Pc", program], env=variables, capture_output=True, text=True)
    return found.union(asked.stdout.split())


_FEATURES = _features()


def architecture() -> str:
    return next(name for name, levels in LEVELS.items() if levels[-1].runs_here())


def built_levels() -> tuple[str, ...]:
    """Those that the package holds. A checkout has none, and compiles on demand."""
    try:
        from .._built import LEVELS
    except ImportError:
        return ()
    return LEVELS


def _choose() -> Level:
    if COMPILING:
        return BY_NAME[COMPILING]
    built = built_levels()
    usable = [
        level for level in LEVELS[architecture()] if level.runs_here() and level.name in (built or BY_NAME)
    ]
    if not usable:
        raise ImportError(
            f"this nearwood was built for {', '.join(built)}, which this CPU lacks; install a release wheel, "
            "or install from source on this machine"
        )
    wanted, names = os.environ.get("NEARWOOD_CPU"), [level.name for level in usable]
    if wanted and wanted not in names:
        raise ImportError(f"NEARWOOD_CPU must be one of {', '.join(names)} here, not {wanted!r}")
    return BY_NAME[wanted or names[0]]


LEVEL = _choose()
