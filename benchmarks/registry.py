"""The registry of workloads, their targets, and the options of the current run."""

import importlib
import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "nearwood-benchmarks"
# The OpenMP peers read the same variable, so every side gets this many threads.
THREADS = int(os.environ.get("OMP_NUM_THREADS", joblib.cpu_count()))
DELAY = "µs behind"  # the unit of a result that is our time less the peer's


@dataclass
class Options:
    scale: float = 1.0
    reuse_peers: bool = False
    workload: str = ""
    threads: int = THREADS  # for the current workload


options = Options()


def scaled(count, least=100):
    """A number of points or queries, shrunk by --scale."""
    return max(round(count * options.scale), min(count, least))


class Skip(Exception):
    """This machine lacks something the workload needs; the message says what."""


class Timing(NamedTuple):
    seconds: float
    setting: str = ""


@dataclass
class Result:
    """`value` is held against the target. For a race it is the fastest peer's time over `seconds`."""

    value: float
    size: str
    seconds: float | None = None
    peers: dict[str, Timing] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    value: float
    unit: str = "x"
    is_limit: bool = False

    def met_by(self, value):
        return value <= self.value if self.is_limit else value >= self.value


def faster(times):
    return Target(times)


def at_most(value, unit):
    return Target(value, unit, is_limit=True)


class Workload(NamedTuple):
    name: str
    label: str
    target: Target
    run: Callable[[], Result]


@dataclass
class Group:
    """One table of the report. Creating a group registers it."""

    name: str
    title: str
    method: str
    target: Target | None = None
    order: int = 100
    packages: tuple[str, ...] = ()  # distributions, beyond the usual peers, whose versions are recorded
    device: Callable[[], str] | None = None  # names the accelerator, for a group that the CPU peers sit out
    summarised: bool = False  # so many workloads that the full table begins with a summary by label
    workloads: list[Workload] = field(default_factory=list)

    def __post_init__(self):
        _groups.append(self)

    def add(self, name, label, function, /, *args, target=None, **kwargs):
        """Register `function(*args, **kwargs)`, which returns a Result or raises Skip."""
        run = partial(function, *args, **kwargs)
        self.workloads.append(Workload(f"{self.name}/{name}", label, target or self.target, run))


_groups: list[Group] = []


def groups():
    """The groups of every module in workloads/, in the report's order."""
    for module in pkgutil.iter_modules([ROOT / "benchmarks" / "workloads"]):
        importlib.import_module(f"benchmarks.workloads.{module.name}")
    return sorted(_groups, key=lambda group: group.order)
