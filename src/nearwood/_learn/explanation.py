"""Why a model predicted what it did for one row: as plain data, and as text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tables.wording import counted, printable, rounded
from .given_cells import Cell

_MAIN_COLUMNS, _LEAST_SHARE = 5, 0.03


def main_columns(contributions: dict[str, Any]) -> list[str]:
    """Those that matter for this prediction, largest first."""
    sizes = {name: np.abs(amount).astype(np.float64).sum() for name, amount in contributions.items()}
    least = _LEAST_SHARE * sum(sizes.values())
    return sorted((name for name in sizes if sizes[name] > least), key=lambda n: -sizes[n])[:_MAIN_COLUMNS]


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]


@dataclass(frozen=True, repr=False)
class Explanation:
    """`baseline` and `contributions` add up to `prediction`, or for a class to its `probability`."""

    prediction: Any
    probability: float | None  #: of the predicted class; None for a number
    baseline: Any  #: the mean prediction for typical training rows
    contributions: dict[str, Any]  #: Shapley values, in the order of the columns
    cells: dict[str, Cell]  #: the row's own
    voters: list[dict[str, Any]]  #: the main ones, each with its `row`, `share`, `label` and `cells`
    voter_count: int
    in_common: dict[str, dict[str, Any]]  #: cells from `low` to `high`, with shares `of_vote` and `of_rows`

    def amount_text(self, amount: Any, sign: str = "+") -> str:
        return rounded(amount, sign) if self.probability is None else f"{amount:{sign}.1%}"

    @property
    def headline(self) -> str:
        chance = "" if self.probability is None else f", with probability {self.probability:.1%}"
        return (
            f"Predicted {rounded(self.prediction)}{chance} (baseline {self.amount_text(self.baseline, '')})"
        )

    @property
    def reasons(self) -> list[tuple[str, Any]]:
        """The main columns with their cells and contributions, and then the sum of the others."""
        main = main_columns(self.contributions)
        others = [amount for name, amount in self.contributions.items() if name not in main]
        captions = [f"{name} = {rounded(self.cells[name])}" if name in self.cells else name for name in main]
        rest = [(counted(len(others), "other column"), np.sum(others, axis=0))] if others else []
        return [*zip(captions, map(self.contributions.__getitem__, main), strict=True), *rest]

    def __repr__(self) -> str:
        reasons = [[reason, self.amount_text(amount)] for reason, amount in self.reasons]
        lines = [self.headline, *_table(reasons), *["", "The voters have in common"] * bool(self.in_common)]
        for name, trait in self.in_common.items():
            cells = " to ".join(dict.fromkeys(map(rounded, (trait["low"], trait["high"]))))
            usual = "under 1%" if trait["of_rows"] < 0.01 else f"{trait['of_rows']:.0%}"
            lines.append(f"  {name}: {cells} in {trait['of_vote']:.0%} of the vote, and {usual} of all rows")
        names = [name for name in main_columns(self.contributions) if name in self.voters[0]["cells"]]
        voters = [["row", "share", "label", *names]]
        for each in self.voters:
            cells_shown = map(rounded, [each["label"], *map(each["cells"].get, names)])
            voters.append([str(each["row"]), f"{100 * each['share']:.3g}%", *cells_shown])
        lines += ["", f"Main voters, {len(self.voters)} of {self.voter_count:,}", *_table(voters), ""]
        return "\n".join(map(printable, lines))
