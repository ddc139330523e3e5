"""The stored results and their tables and chart. Run this module to redraw without measuring."""

import json
import platform
import re
import tomllib
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from statistics import geometric_mean

import cpuinfo
import numpy as np
from matplotlib.figure import Figure

from benchmarks.registry import DELAY, ROOT, THREADS, Target, groups

RESULTS = ROOT / "benchmarks" / "results.json"
PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "benchmarks.png"
PACKAGES = "numba numpy scipy scikit-learn pykdtree napf flannrust mlpack faiss-cpu"
STYLES = {"meets its target": ("#0072b2", "o"), "short of it": ("#e69f00", "D"), "slower": ("#c00000", "X")}


def installed(names):
    for name in names:
        with suppress(PackageNotFoundError):
            yield f"{name} {version(name)}"


@cache
def machine(extra_packages, device=None):
    cpu = cpuinfo.get_cpu_info()
    vectors = [flag for flag in ("asimd", "avx2", "avx512f", "avx512_vnni") if flag in cpu["flags"]]
    family = f" family {cpu['family']} model {cpu['model']}" if "family" in cpu and "model" in cpu else ""
    usual = ["numba", "numpy"] if device else PACKAGES.split()
    versions = ", ".join(installed((*usual, *extra_packages)))
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    return (f"{device()}, on " if device else "") + (
        f"{cpu['brand_raw']}{family} ({', '.join(vectors)}), {THREADS} threads, {platform.system()}. "
        f"Python {platform.python_version()}, nearwood {ours}, {versions}."
    )


def as_row(workload, result):
    return asdict(result) | {"target": asdict(workload.target)}


def figure(value):
    return f"{float(f'{value:.3g}'):g}"


def duration(seconds):
    unit, name = next((pair for pair in ((1, "s"), (1e-3, "ms")) if seconds >= pair[0]), (1e-6, "µs"))
    return f"{figure(seconds / unit)} {name}"


def verdict(row):
    target = Target(**row["target"])
    if target.met_by(row["value"]):
        return "meets its target"
    return "slower" if not target.is_limit and row["value"] < 1 else "short of it"


def cells(row):
    """Size, our time, the fastest peer, the result and the target, as text."""
    target = Target(**row["target"])
    unit = target.unit if target.unit == "x" else f" {target.unit}"
    rival = ""
    if row["peers"]:
        name, (seconds, setting) = min(row["peers"].items(), key=lambda item: item[1][0])
        rival = f"{duration(seconds)}, {name}" + (f" ({setting})" if setting else "")
    mark = {"meets its target": "", "short of it": " (missed)", "slower": " (slower)"}[verdict(row)]
    return [
        row["size"],
        duration(row["seconds"]) if row["seconds"] else "",
        rival,
        f"{figure(row['value'])}{unit}{mark}",
        f"{'≤' if target.is_limit else '≥'} {target.value:g}{unit}",
    ]


def measured_groups(rows):
    """[(group, [(workload, row)])] for the groups that have results."""
    found = [(group, [(w, rows[w.name]) for w in group.workloads if w.name in rows]) for group in groups()]
    return [(group, measured) for group, measured in found if measured]


def markdown(header, lines):
    lines = [header, ["---"] * len(header), *lines]
    used = [column for column in zip(*lines, strict=True) if any(column[2:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*used, strict=True))


def listing(measured):
    header = ["Workload", "Size", "nearwood", "Fastest other", "Result", "Target"]
    return markdown(header, [[workload.label, *cells(row)] for workload, row in measured])


def digest(label, rows):
    """The speed-ups' count, geometric mean, least and misses, then the delays' count and misses."""
    ratios, delays = ([row for row in rows if row["target"]["is_limit"] is kind] for kind in (False, True))
    values = [row["value"] for row in ratios]
    spread = [f"{figure(value)}x" for value in (geometric_mean(values), min(values))] if values else ["", ""]
    missed = [str(sum(verdict(row) != "meets its target" for row in some)) for some in (ratios, delays)]
    return [label, str(len(ratios)), *spread, missed[0], str(len(delays)), missed[1]]


def digests(by_label):
    header = ["", "Large cells", "Geometric mean", "Worst", "Missed", "Small cells", "Missed"]
    lines = [digest(label, rows) for label, rows in by_label.items()]
    everything = [row for rows in by_label.values() for row in rows]
    return markdown(header, [*lines, digest("All", everything)] if len(lines) > 1 else lines)


def table(group, measured):
    parts = [f"### {group.title}", f"`python -m benchmarks {group.name}`. {group.method}".strip()]
    if group.summarised:
        by_label = defaultdict(list)
        for workload, row in measured:
            by_label[workload.label].append(row)
        parts.append(digests(by_label))
        measured = [pair for pair in measured if verdict(pair[1]) != "meets its target"]
        parts += ["The misses:"] if measured else []
    return "\n\n".join([*parts, listing(measured)] if measured else parts)


def sections(rows):
    measured = measured_groups(rows)
    machines = defaultdict(dict)
    for group, results in measured:
        for _, row in results:
            machines[row["machine"]][f"`{group.name}`"] = None
    hardware = [f"- {text} Groups: {', '.join(names)}." for text, names in machines.items()]
    verdicts = [verdict(row) for _, results in measured for _, row in results]
    rows_behind = [row for row in rows.values() if row["target"]["unit"] == DELAY and row["value"] > 0]
    summary = (
        f"{verdicts.count('meets its target')} of {len(verdicts)} workloads meet their target. "
        f"A peer is faster on {verdicts.count('slower') + len(rows_behind)}."
    )
    unmeasured = []
    for group in groups():
        names = [workload.name for workload in group.workloads if workload.name not in rows]
        unmeasured += [
            f"`{name}`" for name in ([group.name] if len(names) == len(group.workloads) else names)
        ]
    if unmeasured:
        summary += f" Not measured: {', '.join(unmeasured)}."
    return {
        "summary": f"![The fastest peer's time over nearwood's, by group]({CHART.name})\n\n{summary}",
        "sweep": digests(
            {group.title: [row for _, row in results] for group, results in measured if group.summarised}
        ),
        "tables": "\n\n".join(table(*pair) for pair in measured),
        "hardware": "\n".join(hardware) if len(machines) > 1 else "".join(machines),
    }


def chart(rows):
    """One line for each group and speed-up target, and one mark on it for each workload."""
    lines = defaultdict(list)
    for group, measured in measured_groups(rows):
        for _, row in measured:
            if not row["target"]["is_limit"] and row["target"]["unit"] == "x":
                lines[group.title, row["target"]["value"]].append(row)
    drawing = Figure(figsize=(9, 1.4 + 0.34 * len(lines)), layout="constrained")
    axes = drawing.subplots()
    marks = defaultdict(list)
    for y, line in enumerate(lines.values()):
        for offset, row in zip(np.linspace(-0.3, 0.3, len(line) + 2)[1:-1], line, strict=True):
            marks[verdict(row)].append((row["value"], y + offset))
    axes.scatter([target for _, target in lines], range(len(lines)), 330, "black", marker="|", label="target")
    for label, (colour, marker) in STYLES.items():
        if marks[label]:
            axes.scatter(*zip(*marks[label], strict=True), 26, colour, marker=marker, label=label, zorder=3)
    axes.axvline(1, color="grey")
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    ticks = [tick for tick in np.outer(10.0 ** np.arange(-3, 4), [1, 2, 5]).flat if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(
        range(len(lines)),
        [
            title if [other for other, _ in lines].count(title) == 1 else f"{title}, target {target:g}x"
            for title, target in lines
        ],
    )
    axes.invert_yaxis()
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("Fastest peer's time over nearwood's (right of 1x, nearwood is faster)")
    drawing.legend(loc="outside upper right", ncols=4, frameon=False)
    return drawing


def write(new_rows):
    """Merge `new_rows` into the stored results, drop those of retired workloads, and redraw the page."""
    rows = (json.loads(RESULTS.read_text("utf-8")) if RESULTS.exists() else {}) | new_rows
    rows = {workload.name: row for _, measured in measured_groups(rows) for workload, row in measured}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items())
    RESULTS.write_text(f"{{\n{lines}\n}}\n", "utf-8")  # a line for each workload keeps diffs short
    page = PAGE.read_text("utf-8")
    for name, text in sections(rows).items():
        before, _, after = re.split(f"(?s)(?<=<!-- {name} -->)(.*)(?=<!-- /{name} -->)", page)
        page = f"{before}\n{text}\n{after}"
    PAGE.write_text(page, "utf-8")
    chart(rows).savefig(CHART, dpi=110)


if __name__ == "__main__":
    write({})
