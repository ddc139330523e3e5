"""Clusters as a picture: a map, two columns, or the two directions in which the rows vary most."""

from pathlib import Path
from typing import Any

import numpy as np

from ..._learn.unsupervised.clustering import NOISE
from ..._learn.unsupervised.features import principal_plane
from ..._tables.column_names import axis_named
from ..coordinates import on_globe
from ..files.file_table import FileTable
from ..files.given_rows import heading
from ..spaces import Space
from .pictures import drawing, short

_MOST_DOTS = 200_000
_MOST_NAMED = 10
_GREY = "#c4c4c4"
_CONTINENT = 45  # degrees
_LEAST_COSINE = 0.2  # keeps a polar map from becoming a sliver


def _map(axes: Any, latitudes: np.ndarray, longitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred, eastward = (longitudes + 180) % 360 - 180, longitudes % 360
    middle = np.radians((latitudes.min() + latitudes.max()) / 2)
    # Filling the frame around a map of continents would show latitudes beyond the poles.
    adjusted = "box" if min(np.ptp(latitudes), np.ptp(longitudes)) > _CONTINENT else "datalim"
    axes.set_aspect(1 / max(np.cos(middle), _LEAST_COSINE), adjusted)
    # Places on both sides of the date line belong together.
    return eastward if np.ptp(eastward) < np.ptp(centred) / 2 else centred, latitudes


def _places(axes: Any, table: FileTable, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Where each row is drawn. This also names the axes."""
    names = [short(heading(table, column), 40) for column in space.columns]
    points = space.features.points
    numbers = [column.values for column in space.prepared if column.form.notation in ("number", "angle")]
    is_pair = not space.prepared and len(names) == 2
    if is_pair and (space.metric == "haversine" or on_globe(table, space.columns)):
        axes.set(xlabel=names[1], ylabel=names[0])
        return _map(axes, *points.T)
    if len(names) == 1 and (numbers or not space.prepared):
        axes.set(xlabel=names[0], ylabel=f"{table.row_word} in the file")
        return np.asarray(numbers[0]) if numbers else points[:, 0], table.lines[space.rows]
    if len(names) == len(numbers) == 2 and not space.features.gaps.any():
        axes.set(xlabel=names[0], ylabel=names[1])
        return np.asarray(numbers[0]), np.asarray(numbers[1])
    if not space.prepared and (len(names) == 2 or all(axis_named(table.names[c]) for c in space.columns)):
        axes.set(xlabel=names[0], ylabel=names[1] + f" (looking along {names[-1]})" * (len(names) > 2))
        axes.set_aspect(1, "datalim")
        return points[:, 0], points[:, 1]
    places, shares, weights = principal_plane(space.features)
    setters = {"First": axes.set_xlabel, "Second": axes.set_ylabel}
    for (nth, setter), share, parts in zip(setters.items(), shares, weights, strict=True):
        leading = [short(names[at]) for at in np.argsort(-parts, kind="stable")[:2] if parts[at] > 0.1]
        led_by = f"\nled by {' and '.join(leading)}" if leading else ""
        setter(f"{nth} principal component, {share:.0%} of the variance{led_by}")
    return places[:, 0], places[:, 1]


def draw_clusters(table: FileTable, space: Space, labels: np.ndarray, title: str, path: Path) -> None:
    from matplotlib import colormaps

    # Each of the largest clusters has a strong colour, and the rest share pale ones. Grey is for noise.
    colours: Any = colormaps["tab20"]
    strong, pale = ([*shades[:7], *shades[8:]] for shades in (colours.colors[::2], colours.colors[1::2]))
    strong.append("black")
    with drawing(path, (10, 7)) as figure:
        axes = figure.subplots()
        x, y = _places(axes, table, space)
        shown = np.zeros(len(labels), np.bool_)
        shown[np.random.default_rng(0).permutation(len(labels))[:_MOST_DOTS]] = True
        size, last = float(np.clip(20_000 / shown.sum(), 1.5, 36)), int(labels.max())
        named = enumerate(strong[: min(last + 1, _MOST_NAMED)])
        layers: list[tuple] = [(labels == number, colour, str(number), 3) for number, colour in named]
        for at, colour in enumerate(pale):
            layers.append(((labels >= _MOST_NAMED) & (labels % len(pale) == at), colour, None, 2))
        for rows, colour, name, height in [*layers, (labels == NOISE, _GREY, "none", 1)]:
            if rows.any():
                dots, label = rows & shown, name and f"{name}: {rows.sum():,}"
                axes.plot(
                    x[dots], y[dots], "o", color=colour, markersize=size**0.5, markeredgewidth=0, label=label,
                    zorder=height, rasterized=len(labels) > 10_000,
                )  # fmt: skip
        others = f"\n({last + 1 - _MOST_NAMED:,} more in pale colours)" * (last >= _MOST_NAMED)
        key = f"Cluster: rows{others}"
        figure.legend(loc="outside right center", title=key, markerscale=7 / size**0.5, frameon=False)
        sample = f"; {_MOST_DOTS:,} rows are drawn" * (not shown.all())
        axes.set_title(f"{short(table.name, 40)}: {title}{sample}", fontsize=11)
