"""Draws the walk-throughs' pictures from the results of their own examples.

Run `python docs/pictures/draw.py` in a folder that holds the files which those pages name.
"""

import re
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

PICTURES = Path(__file__).parent
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#d0d3d8"


def results_of(page):
    text, names = (PICTURES.parent / page).read_text("utf-8"), {}
    for example in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(example, names)
    return names


def table(model, why, X, y, district, price, lower, upper, y_test, **_):
    (voters,) = model.voters(district)
    evidence = X.iloc[voters.rows].assign(price=y.iloc[voters.rows], share=voters.shares)
    drawing = Figure(figsize=(12, 3.9), layout="constrained")
    columns, state, votes = drawing.subplots(1, 3, width_ratios=[1.1, 1, 1.1])

    reasons, amounts = zip(*why.reasons, strict=True)
    levels = np.cumsum([why.baseline, *amounts]) / 1000
    columns.use_sticky_edges = False
    bars = columns.barh(reasons, np.diff(levels), left=levels[:-1], color=BLUE)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    columns.bar_label(bars, [f"{step:+.0f}" for step in np.diff(levels)], padding=3, fontsize=9, bbox=backing)
    columns.axvline(levels[0], color="grey", linestyle="--", label="baseline", zorder=0)
    columns.axvline(levels[-1], color=ORANGE, label="prediction", zorder=0)
    columns.set(title="What each column adds", xlabel="price in $1,000", xmargin=0.18)
    columns.invert_yaxis()
    columns.legend(loc="lower left", fontsize=9, framealpha=1, edgecolor="none")

    state.scatter(X.longitude, X.latitude, 2, GREY, linewidths=0)
    state.scatter(evidence.longitude, evidence.latitude, 1500 * evidence.share, BLUE, alpha=0.5, linewidths=0)
    state.scatter(district.longitude, district.latitude, 70, ORANGE, marker="+", label="the district")
    state.scatter([], [], 30, BLUE, alpha=0.5, linewidths=0, label="voters, sized by share")
    state.set(title="Who voted", xlabel="longitude", ylabel="latitude", aspect=1.25)
    state.legend(frameon=False, fontsize=9)

    votes.axvspan(lower / 1000, upper / 1000, color=GREY, alpha=0.5, linewidth=0, label="90% interval")
    votes.hist(evidence.price / 1000, 40, weights=evidence.share, color=BLUE)
    votes.axvline(price / 1000, color=ORANGE, label="prediction")
    votes.axvline(y_test.iloc[0] / 1000, color="black", linestyle=":", label="true price")
    votes.set(title="What they voted for", xlabel="price in $1,000", ylabel="share of the vote")
    votes.legend(frameon=False, fontsize=9)
    for axes in drawing.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return drawing


def scan(points, raised, labels, **_):
    drawing = Figure(figsize=(11, 3.3), layout="constrained")
    before, after = drawing.subplots(1, 2, sharex=True, sharey=True)
    east, north, up = (points - points.min(axis=0)).T
    dots = before.scatter(east, north, 1, up, linewidths=0)
    drawing.colorbar(dots, ax=before, label="feet above the lowest point", shrink=0.7, pad=0.01)
    before.set(title="The scan", xlabel="feet east", ylabel="feet north", aspect=1)

    palette = np.delete(colormaps["tab10"].colors, 7, axis=0)  # grey is for the ground
    colours = np.where(labels[:, None] < 0, 0, palette[labels % len(palette)])
    after.scatter(east[~raised], north[~raised], 1, GREY, linewidths=0)
    after.scatter(east[raised], north[raised], 2, colours, linewidths=0)
    after.set(
        title=f"{labels.max() + 1} clusters; ground in grey, strays in black", xlabel="feet east", aspect=1
    )
    return drawing


if __name__ == "__main__":
    for draw in table, scan:
        drawing = draw(**results_of(f"{draw.__name__}-walkthrough.md"))
        drawing.savefig(PICTURES / f"{draw.__name__}.png", dpi=100)
