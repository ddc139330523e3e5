"""How much of the machine this process may use: threads and memory, under containers and schedulers."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import threadpoolctl

_MEMBERSHIP, _GROUPS = "/proc/self/cgroup", "/sys/fs/cgroup"


def _read(folder: str, name: str) -> list[str]:
    with open(os.path.join(folder, name), encoding="ascii") as file:
        return file.read().split()


def _control_groups(controller: str) -> Iterator[tuple[str, int]]:
    """The folder and cgroup version of each group that holds this process. Any of them may set a limit."""
    with suppress(OSError), open(_MEMBERSHIP, "rb") as membership:
        for line in map(os.fsdecode, membership.read().splitlines()):
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root = os.path.join(_GROUPS, controller) if controllers else _GROUPS
                names = [name for name in path.split("/") if name]
                for depth in range(len(names) + 1):
                    yield os.path.join(root, *names[:depth]), 1 if controllers else 2


def available_memory() -> int:
    """Bytes that can still be filled. Cached files do not count as used, since they give way."""
    import psutil  # slow to import, and rarely needed

    available = psutil.virtual_memory().available
    for folder, version in _control_groups("memory"):
        with suppress(OSError, ValueError):
            limit = int(_read(folder, "memory.limit_in_bytes" if version == 1 else "memory.max")[0])
            words = _read(folder, "memory.stat")
            uses = dict(zip(words[::2], map(int, words[1::2]), strict=True))
            held = ("total_rss", "total_shmem") if version == 1 else ("anon", "shmem")
            available = min(available, limit - sum(uses.get(name, 0) for name in held))
    return available


@cache
def _cpu_quota() -> int:
    cores = sys.maxsize
    for folder, version in _control_groups("cpu"):
        with suppress(OSError, ValueError):
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
            quota, period = (int(word) for name in names for word in _read(folder, name))
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


class _ThreadLimits:
    """What the user has asked for."""

    omp_num_threads: str | None = None
    threadpoolctl = sys.maxsize


def _dask_set_the_environment() -> bool:
    """Starting a Dask cluster sets its workers' variables in the client too, and leaves them there."""
    if "distributed.nanny" not in sys.modules:
        return False
    variables = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ", {})
    is_dasks = os.environ.get("OMP_NUM_THREADS") == str(variables.get("OMP_NUM_THREADS"))
    return is_dasks and all(name in os.environ for name, value in variables.items() if value is not None)


def _omp_limit() -> int:
    if not _dask_set_the_environment():
        _ThreadLimits.omp_num_threads = os.environ.get("OMP_NUM_THREADS", "")
    elif _ThreadLimits.omp_num_threads is None:
        import psutil

        # As the process was started: in a Dask worker that has the limit, and in the client it does not.
        _ThreadLimits.omp_num_threads = psutil.Process().environ().get("OMP_NUM_THREADS", "")
    limit = (_ThreadLimits.omp_num_threads or "").split(",")[0].strip()
    return int(limit) if limit.isdecimal() and int(limit) > 0 else sys.maxsize


def _allowed_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _cpu_quota(), _omp_limit())


def default_workers() -> int:
    """The cores that this process may use, limited by a CPU quota, OMP_NUM_THREADS and threadpoolctl."""
    return min(_allowed_workers(), _ThreadLimits.threadpoolctl)


class _Controller(threadpoolctl.LibController):
    """Lets `threadpool_limits` reach our threads. It finds pools by a loaded library, so we name NumPy's."""

    user_api = internal_api = "nearwood"
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        return default_workers()

    def set_num_threads(self, num_threads: int) -> None:
        # Leaving a `with` block sets the number that was read on entering it, which must lift the limit.
        _ThreadLimits.threadpoolctl = num_threads if 0 < num_threads < _allowed_workers() else sys.maxsize

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)
_omp_limit()  # before a cluster can change it
