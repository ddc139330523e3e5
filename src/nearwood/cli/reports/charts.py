"""The pictures of learning: the report, and the reasons for one prediction."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..._learn.explanation import Explanation
from ..._learn.scores import Outcomes
from .pictures import drawing, short
from .report import (
    Report,
    is_textbook,
    score_name,
    score_range,
    shown_score,
    tuning_name,
    tuning_score_name,
)

_MOST_DOTS, _MOST_BARS = 5000, 15
_MOST_NAMED_CLASSES = 40
_BLUE, _ORANGE = "#2a6fb0", "#d9730d"


def _draw_curve(axes: Any, report: Report) -> None:
    scores, k = report["score_by_k"], report["settings"]["k"]
    axes.plot(list(scores), list(scores.values()), "o-", color=_BLUE, markersize=4)
    axes.axvline(k, color=_ORANGE, linestyle="--", label=f"chosen: k = {k}")
    low, high = score_range(list(scores.values()))
    axes.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
    axes.set(title=tuning_name(report).capitalize(), xlabel="k", ylabel=tuning_score_name(report))
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    if report["task"] == "classify":
        axes.yaxis.set_major_formatter("{x:.1%}")
    axes.grid(alpha=0.3)
    axes.legend()


def _draw_importances(axes: Any, report: Report) -> None:
    names, shares = zip(*list(report["importances"].items())[:_MOST_BARS], strict=True)
    bars = axes.barh(-np.arange(len(names)), shares, color=_BLUE, tick_label=list(map(short, names)))
    axes.bar_label(bars, fmt="{:.0%}", padding=3)
    axes.set(title="Columns that matter", xlabel="Share of the rise in error when shuffled", xticks=[])
    axes.margins(x=0.1)


def _draw_confusion(axes: Any, report: Report) -> None:
    counts, names = np.array(report["confusion"]), [short(each["name"]) for each in report["classes"]]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.figure.colorbar(image, ax=axes, format="{x:.0%}", label="Share of the actual class", shrink=0.8)
    axes.set(title="Test rows", xlabel="Predicted", ylabel="Actual")
    if len(names) <= _MOST_NAMED_CLASSES:
        size = min(10, 170 / len(names))
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 3 else {}
        axes.set_xticks(range(len(names)), names, fontsize=max(size, 7), **slant)
        axes.set_yticks(range(len(names)), names, fontsize=max(size, 7))
        for actual, guess in np.argwhere(counts):
            colour = "white" if shares[actual, guess] > 0.55 else "black"
            text = str(counts[actual, guess])
            axes.text(guess, actual, text, ha="center", va="center", color=colour, fontsize=size * 0.85)


def _draw_calibration(axes: Any, report: Report) -> None:
    name, bins = report["calibration"]["class"], report["calibration"]["bins"]
    stated, observed, rows = np.array([[b["probability"], b["observed"], b["rows"]] for b in bins]).T
    axes.plot([0, 1], [0, 1], color=_ORANGE, linestyle="--", label="perfectly calibrated")
    axes.plot(stated, observed, color=_BLUE, alpha=0.4)
    axes.scatter(stated, observed, 20 + 180 * rows / rows.max(), _BLUE, zorder=3)
    for x, y, count in zip(stated, observed, rows, strict=True):
        axes.annotate(f"{count:,.0f}", (x, y), (0, 10), textcoords="offset points", ha="center", fontsize=8)
    subject = "the predicted class" if name is None else short(name)
    axes.set(title="Calibration, with the test rows in each bin", xlim=(-0.05, 1.05), ylim=(-0.05, 1.1))
    axes.set_xlabel(f"Probability of {subject}" + ", were the classes equally common" * report["balanced"])
    axes.set_ylabel("Share that was right" if name is None else f"Share that was {subject}")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:.0%}")
    axes.grid(alpha=0.3)
    axes.legend(loc="best")


def _draw_residuals(axes: Any, report: Report, outcomes: Outcomes) -> None:
    rows = np.random.default_rng(0).permutation(len(outcomes.actual))[:_MOST_DOTS]
    predicted, label = outcomes.predicted[rows], short(report["label"], 40)
    size, alpha = (8, 0.3) if len(rows) > 500 else (24, 0.7)
    axes.scatter(predicted, outcomes.actual[rows] - predicted, size, _BLUE, alpha=alpha, lw=0)
    axes.axhline(0, color=_ORANGE)
    axes.set(title="Residuals of test rows", xlabel=f"Predicted {label}", ylabel="Actual minus predicted")
    axes.grid(alpha=0.3)


def draw(report: Report, splits: list[Outcomes], path: Path) -> None:
    panels: list[tuple[Callable[[Any, Report], None], object]] = [
        (_draw_curve, is_textbook(report)),
        (_draw_importances, True),
        (_draw_calibration, report.get("calibration")),
        (_draw_confusion, report.get("confusion")),
        (lambda axes, report: _draw_residuals(axes, report, splits[0]), "mae" in report),
    ]
    drawn = [panel for panel, is_wanted in panels if is_wanted]
    with drawing(path, (6.5 * len(drawn), 5.6)) as figure:
        for panel, axes in zip(drawn, figure.subplots(1, len(drawn), squeeze=False)[0], strict=True):
            panel(axes, report)
        title = f"Predicting {short(report['label'], 40)}"
        if splits:
            score, baseline = (shown_score(report, report[key]) for key in ("score", "baseline"))
            title += f". {score_name(report)} {score} on test rows, baseline {baseline}"
        if later := report["later"]:
            title += f"; {shown_score(report, later['score'])} on later rows"
        figure.suptitle(title, fontsize=13)


def draw_explanation(explanation: Explanation, path: Path) -> None:
    """A waterfall from the baseline to the prediction."""
    reasons, amounts = zip(*explanation.reasons, strict=True)
    levels = np.cumsum([explanation.baseline, *amounts])
    colours = np.where(np.less(amounts, 0), _ORANGE, _BLUE)
    with drawing(path, (9, 4.5)) as figure:
        axes, names = figure.subplots(), [short(reason, 40) for reason in reasons]
        axes.use_sticky_edges = False
        bars = axes.barh(-np.arange(len(names)), amounts, left=levels[:-1], color=colours, tick_label=names)
        axes.bar_label(bars, list(map(explanation.amount_text, amounts)), padding=3)
        axes.axvline(levels[0], color="grey", linestyle=":", label="baseline")
        axes.axvline(levels[-1], color="grey", label="prediction")
        axes.xaxis.set_major_formatter(lambda level, _: explanation.amount_text(float(level), ""))
        axes.margins(x=0.15)
        figure.legend(loc="outside lower center", ncols=2)
        figure.suptitle(short(explanation.headline, 100))
