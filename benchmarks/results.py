"""The stored results. Each is a whole race from one run, and names the commit and machine of that run."""

import json
import platform
import subprocess
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from benchmarks.registry import DELAY, ROOT, THREADS

RESULTS = ROOT / "benchmarks" / "results.json"
PACKAGES = "numba numpy scipy scikit-learn pykdtree napf flannrust mlpack faiss-cpu"


def source_commit():
    """The last commit that changed the library, with a plus if it has been edited since."""

    def git(*arguments):
        return subprocess.check_output(["git", *arguments, "--", "src"], cwd=ROOT, text=True).strip()

    return git("log", "-1", "--format=%h") + "+" * bool(git("status", "--porcelain"))


@cache
def machine(device=None):
    import cpuinfo

    cpu = cpuinfo.get_cpu_info()
    vectors = [flag for flag in ("asimd", "avx2", "avx512f", "avx512_vnni") if flag in cpu["flags"]]
    family = f" family {cpu['family']} model {cpu['model']}" if "family" in cpu and "model" in cpu else ""
    return (f"{device()}, on " if device else "") + (
        f"{cpu['brand_raw']}{family} ({', '.join(vectors)}), {THREADS} threads, {platform.system()}"
    )


def software(group):
    found = [f"Python {platform.python_version()}"]
    for name in (*(["numba", "numpy"] if group.device else PACKAGES.split()), *group.packages):
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return found


def as_row(group, workload, result, commit, took):
    return asdict(result) | {
        "label": workload.label,
        "target": asdict(workload.target),
        "commit": commit,
        "machine": machine(group.device),
        "software": software(group),
        "date": f"{datetime.now(UTC):%Y-%m-%d %H:%M}",
        "took": round(took, 1),
    }


def is_from(row, commit, group):
    return row["commit"] == commit and row["machine"] == machine(group.device)


def load(path=RESULTS):
    return json.loads(path.read_text("utf-8"))


def save(rows, groups, path=RESULTS):
    """In the order of the groups and their workloads. A group that is gone takes its results along."""
    ordered = {}
    for group in groups:
        ordered |= {
            workload.name: rows[workload.name] for workload in group.workloads if workload.name in rows
        }
        ordered |= of_group(rows, group.name)
    lines = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(row, default=float)}" for name, row in ordered.items()
    )
    draft = path.with_suffix(".tmp")
    draft.write_text(f"{{\n{lines}\n}}\n", "utf-8")  # a line for each workload keeps diffs short
    draft.replace(path)


def of_group(rows, group_name):
    return {name: row for name, row in rows.items() if name.startswith(f"{group_name}/")}


def merged(rows, group, name, row):
    """Results under retired names, such as another seed's, stay until the whole group is measured."""
    rows, current = rows | {name: row}, {workload.name for workload in group.workloads}
    retired = of_group(rows, group.name).keys() - current if current <= rows.keys() else ()
    return {name: row for name, row in rows.items() if name not in retired}


def is_small(row):
    return row["target"]["unit"] == DELAY


def speed_up(row):
    """The fastest peer's time over ours, or None for a result that is not a race against a peer."""
    if not row["peers"] or any(name.startswith("nearwood") for name in row["peers"]):
        return None
    if is_small(row):
        return fastest_peer(row)[1] / row["seconds"]
    return row["value"] if row["target"]["unit"] == "x" and not row["target"]["is_limit"] else None


def fastest_peer(row):
    """(name, seconds, setting)"""
    return min(((name, *timing) for name, timing in row["peers"].items()), key=lambda peer: peer[1])


def figure(value, digits=3):
    return f"{float(f'{value:.{digits}g}'):g}"


def duration(seconds, digits=3):
    unit, name = next((pair for pair in ((1, "s"), (1e-3, "ms")) if seconds >= pair[0]), (1e-6, "µs"))
    return f"{figure(seconds / unit, digits)} {name}"


def with_unit(value, unit):
    return f"{figure(value)}{unit if unit in ('x', '%') else f' {unit}'}"


def times(ratio):
    """Two digits, or as many as it takes for a loss not to look like a tie."""
    digits = next(n for n in range(2, 18) if ratio >= 1 or figure(ratio, n) != "1")
    return f"{figure(ratio, digits)}x" if not 1 <= ratio < 9.95 else f"{ratio:.1f}x"


def rival(row):
    if not row["peers"]:
        return ""
    name, seconds, setting = fastest_peer(row)
    return f"{duration(seconds)}, {name}" + (f" ({setting})" if setting else "")
