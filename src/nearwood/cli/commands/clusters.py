"""The `cluster` command: a table's rows, each with the number of its cluster."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._learn.unsupervised.clustering import (
    NOISE,
    Density,
    find_clusters,
    k_means,
    repeat_categories,
    traits,
    usual_reach,
)
from ..._tables.spelling import Categories
from ..._tables.wording import InputError, counted, quoted, rounded, shortened
from ..files.file_table import FileFormat, FileTable, Selection
from ..files.given_rows import GivenRows
from ..files.reading import read_table
from ..files.writing import Output, check_paths
from ..reports.cluster_chart import draw_clusters
from ..reports.guesses import note_dropped
from ..reports.pictures import check_can_draw
from ..spaces import Measuring, Space, space_of
from ..terminal import note, progress

_MOST_DESCRIBED, _TRAITS = 10, 3
_MOSTLY_NOISE, _MOSTLY_ONE = 0.75, 0.9
_EARLIER_RESULT = re.compile("(?:new )*cluster")


class Wanted(NamedTuple):
    within: float | None
    min_points: int | None
    min_size: int | None
    clusters: int | None


def _without_earlier_results(table: FileTable, selection: Selection) -> Selection:
    """Trying other settings on an output must not measure the cluster numbers that it holds."""
    wanted = table.find_all([*selection.columns, *selection.keep, *selection.categories, *selection.ignore])
    earlier = [n for c, n in enumerate(table.names) if _EARLIER_RESULT.fullmatch(n) and c not in wanted]
    note_dropped({} if selection.columns else dict.fromkeys(earlier, "an earlier result"))
    return selection._replace(ignore=[*selection.ignore, *earlier])


def _method(density: Density, count: int | None, space: Space) -> str:
    if count:
        return f"k-means with --clusters {count}"
    if density.radius is None:
        return f"HDBSCAN with --min-size {density.min_size} --min-points {density.min_points}"
    return f"DBSCAN with --within {density.radius:g}, in {space.unit}, and --min-points {density.min_points}"


def _outcome(labels: np.ndarray) -> str:
    noise = int(np.count_nonzero(labels == NOISE))
    return f"{counted(int(labels.max()) + 1, 'cluster')}, and {counted(noise, 'row')} in none"


def _advice(labels: np.ndarray, density: Density, space: Space) -> str | None:
    if len(labels) < density.min_points:
        return "There are too few rows for any to be dense. Try a smaller --min-points"
    is_mostly_noise = np.mean(labels == NOISE) > _MOSTLY_NOISE
    if density.radius is None and (is_mostly_noise or labels.max() == 0):
        if len(labels) < 2 * density.min_size:
            return "There are too few rows for two clusters. Try a smaller --min-size, or --clusters N"
        return "The rows hardly fall into groups. Try --clusters N, a smaller --min-size, or fewer --columns"
    if is_mostly_noise and density.radius is not None:
        reach = usual_reach(space.features.points, space.metric, density.min_points)
        if reach <= density.radius:
            return "Most clusters are too small to count. Try a smaller --min-size, or a larger --within"
        rounded = float(f"{reach:.3g}")
        return f"Few rows have enough others in reach. About half would with --within {rounded:g}"
    if density.radius is not None and np.mean(labels == 0) > _MOSTLY_ONE:
        return "Most rows are chained into one cluster. To part them, try a smaller --within"
    for name, _, values in space.prepared if len(space.prepared) > 1 else ():
        if isinstance(values, Categories) and repeat_categories(labels, values.codes):
            return f"The clusters repeat {quoted(name)}. To see what the other columns show, --ignore it"
    return None


def _as_read(cell: str) -> str:
    return rounded(float(cell)) if re.fullmatch(r"-?\d+\.\d{7,}", cell) else shortened(cell) or "empty"


def _describe(table: FileTable, space: Space, labels: np.ndarray) -> None:
    sizes = np.bincount(labels[labels != NOISE])
    described = traits(space.features, space.metric, labels, min(len(sizes), _MOST_DESCRIBED), _TRAITS)
    for cluster, typical in enumerate(described):
        cells = [(space.rows[row], space.columns[column]) for column, row in typical]
        values = (f"{table.names[c]} = {_as_read(table.cell(row, c))}" for row, c in cells)
        note(f"  {cluster}: {counted(sizes[cluster], 'row')}, typically {', '.join(values)}")
    if len(others := sizes[_MOST_DESCRIBED:]):
        note(f"  and {len(others):,} more, of up to {counted(others[0], 'row')}")


def cluster(
    source: str, reading: FileFormat, selection: Selection, measuring: Measuring, wanted: Wanted,
    output_file: Path | None, plot: Path | None,
) -> None:  # fmt: skip
    output, measuring = Output(output_file), measuring.checked()
    if wanted.within is None and wanted.min_size == 1:
        raise InputError("Without --within, a cluster has at least two rows. Raise --min-size.")
    if wanted.clusters and (wanted[:3] != (None,) * 3 or measuring.metric in ("manhattan", "chebyshev")):
        raise InputError(
            "--clusters groups all rows around their means. "
            "Leave out --within, --min-points, --min-size, and --metric manhattan or chebyshev."
        )
    check_can_draw(plot)
    check_paths([source], [output.path, plot])
    output.follow(table := read_table(source, reading))
    output.check_fits(len(table), table.given_width + 1)
    selection = _without_earlier_results(table, selection)
    space = space_of(table, selection, measuring, has_radius=wanted.within is not None)
    density = Density.for_rows(len(space.rows), *wanted[:3])
    note(method := _method(density, wanted.clusters, space))
    with progress("Clustering"):
        if wanted.clusters:
            labels = k_means(space.features.points, space.metric, wanted.clusters)
        else:
            labels = find_clusters(space.features.points, space.metric, density)

    # Files come first, so that a closed pipe cannot cost them.
    if plot:
        draw_clusters(table, space, labels, f"{_outcome(labels)}\n{method}", plot)
    if output.is_terminal:  # the summary would scroll away
        GivenRows(table, output).write_with("cluster", space.rows, labels)
    note(_outcome(labels) + f", marked {NOISE}" * (not wanted.clusters))
    _describe(table, space, labels)
    if not wanted.clusters and (advice := _advice(labels, density, space)):
        note(advice)
    if not output.is_terminal:
        GivenRows(table, output).write_with("cluster", space.rows, labels)
