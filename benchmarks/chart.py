"""The README's chart: a few jobs that users know, each beside its named peers."""

from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.results import duration, speed_up, times

OURS, THEIRS, INK = "#0072b2", "#b8bcc2", "#24292f"
FAMILIAR = "SciPy", "scikit-learn"
# Title, detail, and the workload. Where several are named, the latest result is shown.
JOBS = [
    ("Match two LiDAR frames", "125k points each, the nearest one", ["nearest-real/lidar-k1"]),
    ("Cluster a LiDAR frame", "DBSCAN of 125k points", ["dbscan/lidar-15"]),
    (
        "Search sentence embeddings",
        "10k x 384, 1k queries, the 10 nearest",
        ["scan-batch/sentences-k10", "scan-avx2/sentences-k10"],
    ),
    ("Find the 10 nearest", "1M random 3-D queries; peers sort them", ["nearest-sorted/uniform-k10"]),
    ("Keep a moving map", "1M points; insert, remove and search", ["churn/uniform"]),
    ("Fit and predict with KNN", "100k rows x 10 columns, 10k predictions", ["classify/100000x10"]),
    ("A whole script, first run", "import, load a LiDAR frame, 3 searches", ["scripts/lidar"]),
    ("From CSV to CSV", "the command on 1M rows, 5 nearest each", ["command/neighbors"]),
]


class Panel(NamedTuple):
    title: str
    detail: str
    bars: list[tuple[str, float, str]]  # name, length and text, nearwood's first
    row: dict


def race_panel(title, detail, row):
    """The fastest peer, and then the best known of the other libraries."""
    fastest, *others = sorted(row["peers"].items(), key=lambda peer: peer[1][0])
    others = [peer for peer in others if peer[0].split(",")[0] != fastest[0].split(",")[0]]
    others.sort(key=lambda peer: peer[0] not in FAMILIAR)
    shown = [(name, seconds) for name, (seconds, _) in [fastest, *others[:1]]]
    bars = [(name, seconds, duration(seconds, 2)) for name, seconds in [("nearwood", row["seconds"]), *shown]]
    return Panel(f"{title}: {times(speed_up(row))}", detail, bars, row)


def accuracy_panel(rows):
    """Each peer's bar is one stored ratio turned over, so no bar mixes two runs."""
    peers = {
        "CatBoost": rows["unseen/squared-error-catboost"],
        "scikit-learn's\nboosting": rows["unseen/squared-error-boosting"],
    }
    errors = {"nearwood": 1} | {name: 1 / row["value"] for name, row in peers.items()}
    bars = [(name, error, f"{error:.2f}") for name, error in errors.items()]
    row = peers["CatBoost"]
    return Panel(
        "Prediction error", f"squared error on {row['size'].replace(' ', ' unseen ')}, relative", bars, row
    )


def panels(rows):
    found = []
    for title, detail, names in JOBS:
        if measured := [rows[name] for name in names if name in rows]:
            found.append(race_panel(title, detail, max(measured, key=lambda row: row["date"])))
    return [*found, accuracy_panel(rows)]


def draw(panels, notes):
    """`notes` has the text to put after each panel's detail."""
    drawing = Figure(figsize=(10.5, 4.9), layout="constrained")
    drawing.get_layout_engine().set(h_pad=0.06)
    cells = drawing.subfigures(3, 3).flat
    for cell, panel, note in zip(cells, panels, notes, strict=False):
        names, lengths, texts = zip(*panel.bars, strict=True)
        cell.text(0.02, 0.88, panel.title, size=11, weight="bold", color=INK)
        cell.text(0.02, 0.76, panel.detail + note, size=9, color="#57606a")
        axes = cell.add_axes((0.34, 0.08, 0.64, 0.63))
        bars = axes.barh(range(len(names)), lengths, 0.7, color=[OURS] + [THEIRS] * (len(names) - 1))
        axes.bar_label(bars, texts, padding=3, size=9, color=INK)
        axes.set(xlim=(0, 1.32 * max(lengths)), ylim=(2.5, -0.5), xticks=[])
        axes.set_yticks(range(len(names)), [name.replace(", ", ",\n") for name in names], size=9, color=INK)
        for label in axes.get_yticklabels():
            label.set_linespacing(0.9)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return drawing
