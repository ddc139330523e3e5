"""The CPU levels that kernels are built for, and the one that this process runs."""

import os
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__ as _NUMPY_FEATURES


class Level(NamedTuple):
    name: str
    needs: tuple[str, ...]  #: by NumPy's names, since NumPy has already asked the CPU and the system
    features: str  #: by LLVM's names

    def runs_here(self) -> bool:
        return all(_NUMPY_FEATURES.get(feature) for feature in self.needs)

    def has(self, feature: str) -> bool:
        return feature in self.features.split()


_AVX2 = "avx2 fma bmi bmi2 lzcnt popcnt"
_AVX512 = "avx512f avx512vl avx512bw avx512dq avx512cd avx512vnni"
#: NumPy 2.4 and later also check for BMI, which a virtual machine can hide from a CPU that has AVX2.
_NEEDS_AVX2 = ("X86_V3",) if "X86_V3" in _NUMPY_FEATURES else ("AVX2", "FMA3", "POPCNT")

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
