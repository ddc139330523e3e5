"""Writes every figure in the README and the benchmark pages from the stored results. Measures nothing."""

import argparse
import re
import textwrap
from collections import Counter, defaultdict
from pathlib import Path
from statistics import geometric_mean
from string import ascii_uppercase

from benchmarks import chart, results
from benchmarks.registry import ROOT, groups
from benchmarks.results import duration, fastest_peer, is_small, of_group, speed_up, times, with_unit

README = ROOT / "README.md"
SUMMARY = ROOT / "docs" / "benchmarks.md"
TABLES = ROOT / "docs" / "benchmark-results.md"
CHART = ROOT / "docs" / "pictures" / "benchmarks.png"
#: The groups that a user would look for first.
SUMMARISED = """
    nearest-real nearest-sorted nearest-shuffled one-query build-large range churn neighbourhoods dbscan
    hdbscan scan-batch million centres fingerprints corners-kdtree scipy classify command-jobs scripts gpu
""".split()  # noqa: SIM905


def markdown(header, lines):
    lines = [header, ["---"] * len(header), *lines]
    used = [column for column in zip(*lines, strict=True) if any(column[2:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*used, strict=True))


def paragraph(text):
    return textwrap.fill(text, 120, break_on_hyphens=False, break_long_words=False)


def in_words(items):
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def link(group):
    anchor = re.sub(r"[^\w -]", "", group.title.lower()).replace(" ", "-")
    return f"[{group.title}]({TABLES.name}#{anchor})"


def marked(ratio):
    return f"**{times(ratio)}**" if ratio < 1 else times(ratio)


def sorted_into(rows, key):
    piles = defaultdict(list)
    for row in rows:
        piles[key(row)].append(row)
    return piles


def is_exact(group):
    return not group.name.startswith("approximate")


def races(rows):
    return [row for row in rows if speed_up(row) is not None]


def losses(rows):
    return sorted((row for row in races(rows) if speed_up(row) < 1), key=speed_up)


class Report:
    def __init__(self, rows, groups):
        self.rows = rows
        self.groups = [(group, list(of_group(rows, group.name).values())) for group in groups]
        latest_first = sorted(rows.values(), key=lambda row: row["date"], reverse=True)
        self.by_machine = sorted_into(latest_first, lambda row: row["machine"])
        self.letters = dict(zip(self.by_machine, ascii_uppercase, strict=False))

    def run_of(self, row):
        return f"{self.letters[row['machine']]} `{row['commit']}`"

    def spread(self, rows):
        """Cells for the peers, the speed-ups and the losses of races from one run."""
        ratios = [speed_up(row) for row in rows]
        winners = Counter(fastest_peer(row)[0] for row in rows).most_common(3)
        extremes = dict.fromkeys(times(ratio) for ratio in (min(ratios), max(ratios)))
        return [
            ", ".join(name for name, _ in winners),
            times(geometric_mean(ratios)),
            " to ".join(extremes),
            f"{len(losses(rows))} of {len(rows)}",
            self.run_of(rows[0]),
        ]

    def overview(self, named_rows):
        """A line for each name, run and class of size. Races from different runs are never averaged."""
        lines = []
        for name, rows in named_rows:
            piles = sorted_into(races(rows), lambda row: (is_small(row), self.run_of(row)))
            lines += [
                [name + ", under 10k points" * small, *self.spread(piles[small, run])]
                for small, run in sorted(piles)
            ]
        return markdown(["Job", "Fastest peers", "Speed-up", "Range", "Lost", "Run"], lines)

    def listing(self, rows):
        def line(row):
            ratio = speed_up(row)
            result = marked(ratio) if ratio is not None else with_unit(row["value"], row["target"]["unit"])
            ours = duration(row["seconds"]) if row["seconds"] else ""
            return [row["label"], row["size"], ours, results.rival(row), result, self.run_of(row)]

        return markdown(["Workload", "Size", "nearwood", "Fastest other", "Result", "Run"], map(line, rows))

    def machines(self):
        return "\n".join(f"- **{letter}**: {machine}." for machine, letter in self.letters.items())

    def versions(self):
        lines = []
        for machine, rows in self.by_machine.items():
            packages = dict.fromkeys(package for row in rows for package in row["software"])
            lines.append(f"- **{self.letters[machine]}**: {machine}. {', '.join(packages)}.")
        return "\n".join(lines)

    def tables(self):
        parts = []
        for group, rows in self.groups:
            parts += [f"## {group.title}", paragraph(f"`python -m benchmarks {group.name}`. {group.method}")]
            if group.summarised and rows:
                parts.append(self.overview(sorted_into(rows, lambda row: row["label"]).items()))
            parts.append(self.listing(rows) if rows else "Not measured.")
            absent = [f"`{each.name}`" for each in group.workloads if each.name not in self.rows]
            if rows and absent and not group.summarised:
                parts.append(paragraph(f"Not measured: {', '.join(absent)}."))
        return "\n\n".join(parts)

    def summary(self):
        by_name = {group.name: (group, rows) for group, rows in self.groups}
        chosen = (by_name[name] for name in SUMMARISED)
        return self.overview(
            (link(group), [row for row in rows if not is_small(row)]) for group, rows in chosen
        )

    def worst_losses(self, count):
        """The worst of each group, among jobs on 10,000 points or more."""
        worst = [(group, losses(row for row in rows if not is_small(row))) for group, rows in self.groups]
        return sorted(((g.title, lost[0]) for g, lost in worst if lost), key=lambda p: speed_up(p[1]))[:count]

    def count_of_losses(self):
        lost = losses(self.rows.values())
        return (
            f"A peer is faster in {len(lost)} of the {len(races(self.rows.values()))} races, and "
            f"{sum(map(is_small, lost))} of those are random calls on fewer than 10,000 points."
        )

    def by_interface(self):
        """The random calls' means, each from the run that has the most of them."""
        means = []
        for group, rows in self.groups:
            large = [row for row in rows if group.summarised and not is_small(row)]
            if large:
                run = max(sorted_into(large, self.run_of).values(), key=len)
                interface = group.title.removeprefix("Random calls to ")
                means.append(f"{times(geometric_mean(map(speed_up, run)))} through {interface}")
        return f"On random calls with awkward data, the mean speed-up is {in_words(means)}."

    def losses_in_brief(self):
        worst = [
            f"{times(speed_up(row))} ({title.replace('Random calls', 'a random call')})"
            for title, row in self.worst_losses(3)
        ]
        return paragraph(
            f"{self.by_interface()} {self.count_of_losses()} The other losses go down to {in_words(worst)}."
        )

    def losses_listed(self):
        rows = [row | {"label": f"{title}: {row['label']}"} for title, row in self.worst_losses(8)]
        lead = paragraph(f"{self.count_of_losses()} Of the others, these are the worst of each kind:")
        return f"{lead}\n\n{self.listing(rows)}"

    def accuracy(self):
        def value(name):
            return self.rows[f"unseen/{name}"]["value"]

        return paragraph(
            f"On {self.rows['unseen/squared-error-catboost']['size']} that nothing was tuned on, the "
            f"self-tuning estimators have {value('squared-error-catboost'):.2f} times the squared error of "
            f"CatBoost and {value('squared-error-boosting'):.2f} times that of scikit-learn's boosting, all "
            f"at their defaults. They take {value('fit-catboost'):.2f} times CatBoost's time to fit, and "
            f"{value('predict-catboost'):.0f} times its time to predict."
        )

    def dask(self):
        scipy, alone = (self.rows[f"dask/{name}"] for name in ("scipy", "one-process"))
        return paragraph(
            f"On {scipy['size']}, two Dask workers are {times(scipy['value'])} as fast as one SciPy tree, "
            f"but {times(alone['value'])} as fast as nearwood in one process with the same two cores. So a "
            "cluster pays once the points outgrow one machine's memory, or for a job of this size, once it "
            f"has over {1 / alone['value']:.1f} times that machine's cores. That assumes perfect scaling, "
            "which was not measured."
        )

    def against_approximate(self):
        """A line for each data set, so that the size where exact search falls behind can be read off."""
        lines = []
        for group, rows in self.groups:
            piles = {} if is_exact(group) else sorted_into(rows, lambda row: (row["label"], self.run_of(row)))
            for (label, run), sizes in piles.items():
                ratios = [f"{row['size'].split(' x ')[0]}: {marked(speed_up(row))}" for row in sizes]
                lines.append([link(group), label, ", ".join(ratios), run])
        return markdown(["Job", "Data", "Vectors: speed-up", "Run"], lines) if lines else "Not measured."

    def chart(self):
        """The picture, and a caption that says where each panel was measured."""
        panels = chart.panels(self.rows)
        by_machine = sorted_into([panel.row for panel in panels], lambda row: row["machine"])
        mixed = len(by_machine) > 1
        places = [
            f"[{self.letters[machine]}] " * mixed
            + f"{machine}, at {in_words(list(dict.fromkeys(row['commit'] for row in rows)))}"
            for machine, rows in by_machine.items()
        ]
        notes = [f"  [{self.letters[panel.row['machine']]}]" * mixed for panel in panels]
        return chart.draw(panels, notes), paragraph(f"The chart was measured on {'; '.join(places)}.")


def fill(page, **sections):
    """Replace what stands between <!-- name --> and <!-- /name -->."""
    text = page.read_text("utf-8")
    for name, section in sections.items():
        before, _, after = re.split(f"(?s)(?<=<!-- {name} -->)(.*)(?=<!-- /{name} -->)", text)
        text = f"{before}\n{section}\n{after}"
    page.write_text(text, "utf-8")


def write():
    report = Report(results.load(), groups())
    drawing, caption = report.chart()
    drawing.savefig(CHART, dpi=110)
    fill(README, measured=caption, accuracy=report.accuracy(), losses=report.losses_in_brief())
    fill(
        SUMMARY,
        machines=report.machines(),
        summary=report.summary(),
        accuracy=report.accuracy(),
        dask=report.dask(),
        approximate=report.against_approximate(),
        losses=report.losses_listed(),
    )
    fill(TABLES, versions=report.versions(), tables=report.tables())


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("--merge", type=Path, help="first take the later results from another results.json")
    if other := parser.parse_args().merge:
        both = [*results.load().items(), *results.load(other).items()]
        results.save(dict(sorted(both, key=lambda item: item[1]["date"])), groups())
    write()


if __name__ == "__main__":
    main()
