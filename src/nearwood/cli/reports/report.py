"""The report, for a terminal. It shows the same data that --json gives."""

import statistics
from typing import Any, TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..._tables.wording import counted, listed, printable, quoted, rounded

Report = dict[str, Any]

_MOST_CLASSES_SHOWN = 30
_MOST_DROPPED_SHOWN = 30
_MOST_KS_SHOWN = 10
_BAR = 24
_SCALINGS = {"zscore": "z-score scaling", "minmax": "min-max scaling", "none": "no scaling"}
_BLEND_PARTS = {"learned": "neighbours in learned spaces", "plain": "plain KNN", "prior": "prior"}
_KINDS = {
    "number": "numbers",
    "boolean": "true or false",
    "angle": "angles",
    "duration": "times",
    "date": "dates",
    "one-hot": "one-hot",
    "target": "target-encoded",
    "text": "free text",
}


def score_name(report: Report) -> str:
    return "Accuracy" if report["task"] == "classify" else "R²"


def tuning_score_name(report: Report) -> str:
    return "Balanced accuracy" if report["balanced"] else score_name(report)


def shown_score(report: Report, score: float | None) -> str:
    if score is None:
        return "undefined"
    return f"{score:.1%}" if report["task"] == "classify" else f"{round(score, 3) + 0.0:.3f}"


def score_range(scores: list[float]) -> tuple[float, float]:
    """Wide enough that noise looks like noise."""
    return min(*scores, max(scores) - 0.05), max(scores)


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _cell(text: object, style: str = "") -> Text:
    """`Text` is never searched for markup."""
    return Text(printable(str(text)), style)


def _settings(settings: dict[str, Any]) -> list[str]:
    votes = "equal votes" if settings["weights"] == "uniform" else "votes weighted by closeness"
    plain = f"k = {settings['k']}, {settings['metric']}, {_SCALINGS[settings['scaling']]}, {votes}"
    plain += ", weighted columns" * bool(settings["column_weights"])
    if not (blend := settings.get("blend")) or not blend["learned"]:
        return [plain]
    shares = ", ".join(f"{_share(blend[part])} {word}" for part, word in _BLEND_PARTS.items() if blend[part])
    return [f"votes: {shares}", *[f"plain KNN: {plain}"] * bool(blend["plain"])]


def is_textbook(report: Report) -> bool:
    return "blend" not in report["settings"]


def _importances(report: Report) -> list[str]:
    shown = [f"{name} {share:.0%}" for name, share in report["importances"].items() if share >= 0.005]
    return [listed(shown, 8)] if shown and len(report["importances"]) > 1 else []


def _calibration(report: Report) -> list[str]:
    if not report.get("calibration"):
        return []
    bins = report["calibration"]["bins"]
    gap = statistics.fmean((abs(b["probability"] - b["observed"]) for b in bins), [b["rows"] for b in bins])
    return [f"probabilities differ from the shares observed by {100 * gap:.1f} points on average"]


def tuning_name(report: Report) -> str:
    if report["time"]:
        return "on later training rows"
    return f"leaving out {'groups of training rows' if report['group'] else 'one training row at a time'}"


def _split(report: Report) -> list[str]:
    group, time = report["group"], report["time"]
    lines = [f"rows with the same {group} stay together"] * bool(group)
    return lines + [f"later rows are predicted from earlier ones, by {_order(time)}"] * bool(time)


def _order(time: str) -> str:
    return "their order" if time == "rows" else time


def _argument(name: str) -> str:
    return name if name.isidentifier() else quoted(name)


def _later(report: Report) -> list[str]:
    if not (later := report["later"]):
        return []
    score, baseline = (shown_score(report, later[key]) for key in ("score", "baseline"))
    return [
        f"{score} on the last {later['test_rows']:,} by {_order(later['time'])} (baseline {baseline})",
        f"expect this of future rows, since these form a series; see --time {_argument(later['time'])}",
    ]


def _checks(report: Report) -> list[str]:
    lines = _rare_class(report)
    if names := report["giveaways"]:
        subject = f"each of {listed(names)}" if names[1:] else names[0]
        lines.append(f"{subject} alone gives the label away; --ignore it if new rows will not have it")
    for name, doubt in report["doubts"].items():
        score, argument = shown_score(report, doubt["score_otherwise"]), _argument(name)
        if doubt["used"]:
            lines.append(f"{name} is used, but could be an id; --ignore {argument} scores {score}")
        else:
            lines.append(f"{name} is dropped, but could be a feature; --keep {argument} scores {score}")
    return lines


def _class_scores(report: Report) -> dict[str, list[str]]:
    lines = {"Balanced": [f"{_share(report['balanced_accuracy'])}, the mean of the classes' recalls"]}
    if report["roc_auc"] is not None:
        mean = ", the mean of each class against the rest" if len(report["classes"]) > 2 else ""
        lines["ROC AUC"] = [f"{report['roc_auc']:.3f}{mean} (chance is 0.5)"]
    return lines


def _rare_class(report: Report) -> list[str]:
    """Accuracy hides a rare class that is mostly missed."""
    classes = [each for each in report.get("classes", []) if each["rows"]]
    rare = min(classes, key=lambda each: each["rows"], default=None)
    if report["balanced"] or rare is None or rare["recall"] >= 0.5:
        return []
    advice = f"{rare['name']} is rare and mostly missed; --balanced finds more, with more false alarms"
    return [advice] * (4 * rare["rows"] <= max(each["rows"] for each in classes))


def _scores(report: Report) -> dict[str, list[str]]:
    if not report["splits"]:
        return {score_name(report): ["not measured, since no rows were held out"]}
    score, rows = shown_score(report, report["score"]), counted(report["test_rows"], "test row")
    lines = {score_name(report): [f"{score} on {rows}, after learning from {report['training_rows']:,}"]}
    if len(scores := report["scores"]) > 1:
        spread = shown_score(report, statistics.stdev(scores))
        lines[score_name(report)].append(f"the mean of {len(scores)} splits; standard deviation {spread}")
    if known := report["known_ids"]:
        score, baseline = (shown_score(report, known[key]) for key in ("score", "baseline"))
        lines[score_name(report)][0] += f", for a new {report['group']}"
        lines["Known ids"] = [f"{score} for more rows of a known {report['group']} (baseline {baseline})"]
    lines["Later rows"] = _later(report)
    guess = report.get("commonest", "the mean")
    lines["Baseline"] = [f"{shown_score(report, report['baseline'])} by always answering {guess}"]
    lines |= _class_scores(report) if "classes" in report else {}
    for error in ("mae", "rmse") if "mae" in report else ():
        lines[error.upper()] = [f"{rounded(report[error])} (baseline {rounded(report[f'baseline_{error}'])})"]
    if (share := report["twins"]["share"]) == 1:
        lines["Twins"] = ["every test row repeats a training row, so new rows may do worse"]
    elif share:
        rest = shown_score(report, report["twins"]["score_without"])
        lines["Twins"] = [f"{share:.1%} of test rows repeat a training row; the others score {rest}"]
    return lines


def _overview(report: Report) -> Table:
    lines = _scores(report) | {"Importance": _importances(report), "Calibration": _calibration(report)}
    lines |= {"Split": _split(report), "Check": _checks(report)}
    lines["Settings"] = _settings(report["settings"]) + ["every class weighs the same"] * report["balanced"]
    if final := report.get("final_settings"):
        lines["Final model"] = [f"tuned again on all {report['rows']:,} rows", *_settings(final)]
    kinds = report["columns"]
    by_kind = {word: [name for name in kinds if kinds[name] == kind] for kind, word in _KINDS.items()}
    lines["Columns"] = [f"{word}: {listed(names, 12)}" for word, names in by_kind.items() if names]
    lines["Columns"] += [f"used where it is known: {report['group']}"] * bool(report["known_ids"])
    dropped = [f"{name}: {reason}" for name, reason in report["dropped"].items()]
    hidden = len(dropped) - _MOST_DROPPED_SHOWN
    lines["Dropped"] = dropped[:_MOST_DROPPED_SHOWN] + [f"and {hidden:,} more; see --json"] * (hidden > 0)
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for heading, texts in lines.items():
        for at, text in enumerate(texts):
            style = "bold" if heading == score_name(report) and not at else ""
            table.add_row(_cell("" if at else heading, "cyan"), _cell(text, style))
    return table


def _new_table(*headings: str, left: tuple[int, ...] = (0,)) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(headings):
        table.add_column(_cell(heading), justify="left" if at in left else "right", overflow="fold")
    return table


def _classes(report: Report, width: int) -> tuple[str, Table]:
    """The confusion matrix where it fits, and otherwise each class's commonest mistake."""
    classes, matrix = report["classes"], report["confusion"]
    names = [printable(each["name"]) for each in classes]
    texts = ((f"{each['rows']:,}", _share(each["recall"]), _share(each["precision"])) for each in classes)
    facts = [list(map(_cell, row)) for row in texts]
    pooled = f" over {report['splits']} splits" if report["splits"] > 1 else ""
    digits = len(str(max(each["rows"] for each in classes)))
    numbers = [f"#{at + 1}" for at in range(len(names))]
    numbered = [f"{number} {name}" for number, name in zip(numbers, names, strict=True)]
    for down, across in ((names, names), (numbered, numbers)) if len(names) <= _MOST_CLASSES_SHOWN else ():
        needed = max(6, *map(cell_len, down)) + 29 + sum(max(digits, cell_len(name)) + 2 for name in across)
        if needed <= width:
            table = _new_table("Actual", "Rows", "Recall", "Precision", *across)
            for at, counts in enumerate(matrix):
                styles = ["green" if guess == at else "red" if n else "dim" for guess, n in enumerate(counts)]
                table.add_row(_cell(down[at]), *facts[at], *map(_cell, counts, styles))
            return f"Test rows by actual class (down) and predicted class (across){pooled}", table
    order, title = [at for at, each in enumerate(classes) if each["rows"]], f"Test rows by class{pooled}"
    if len(order) > _MOST_CLASSES_SHOWN:
        order = sorted(order, key=lambda at: classes[at]["recall"])[:_MOST_CLASSES_SHOWN]
        title = f"The {len(order)} hardest of {len(classes):,} classes{pooled}"
    table = _new_table("Actual", "Rows", "Recall", "Precision", "Most often mistaken for", left=(0, 4))
    for at in order:
        table.add_row(_cell(names[at]), *facts[at], _cell(classes[at]["mistaken_for"] or ""))
    return f"{title} (--plot and --json give the confusion matrix)", table


def _curve(report: Report, block: str) -> Table:
    scores, chosen = report["score_by_k"], report["settings"]["k"]
    ks = list(scores)
    if len(ks) > _MOST_KS_SHOWN:  # the score moves most at small k
        places = (round(len(ks) ** (step / (_MOST_KS_SHOWN - 1))) - 1 for step in range(_MOST_KS_SHOWN))
        ks = sorted({chosen, *(ks[place] for place in places)})
    low, high = score_range([scores[k] for k in ks])
    scale = f"From {shown_score(report, low)} to {shown_score(report, high)}"
    table = _new_table("k", tuning_score_name(report), scale, left=(2,))
    for k in ks:
        bar = block * (1 + round((_BAR - 1) * (scores[k] - low) / (high - low)))
        cells = k, shown_score(report, scores[k]), f"{bar} chosen" if k == chosen else bar
        table.add_row(*(_cell(cell, "bold" if k == chosen else "") for cell in cells))
    return table


def print_report(report: Report, file: TextIO) -> None:
    console = Console(file=file, highlight=False)
    skipped = f" ({report['unlabelled_rows']:,} more have no label)" if report["unlabelled_rows"] else ""
    title = f"Predicting {report['label']} from {counted(report['rows'], 'row')}{skipped}"
    sections = [(title, _overview(report))]
    if "classes" in report:
        sections.append(_classes(report, console.width))
    if is_textbook(report) and len(report["score_by_k"]) > 1:
        title = f"{tuning_score_name(report)} against k, {tuning_name(report)}"
        sections.append((title, _curve(report, "#" if console.options.ascii_only else "▇")))
    with console.capture() as captured:
        for title, table in sections:
            console.print("", _cell(title, "bold"), table, sep="\n")
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), end="\n\n", file=file, flush=True)
