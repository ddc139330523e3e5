"""Which rows belong together. Every split asks here, so that no row is scored from its relatives."""

from typing import NamedTuple

import numpy as np


class RowGroups(NamedTuple):
    """Each field has a number for every row, or is None."""

    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "RowGroups":
        return RowGroups(*(None if numbers is None else numbers[rows] for numbers in self))

    @property
    def are_independent(self) -> bool:
        return self.groups is None and self.times is None
