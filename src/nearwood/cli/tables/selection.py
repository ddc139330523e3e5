"""The user's words for columns."""

from collections.abc import Sequence
from typing import NamedTuple

from .table import Table


class Selection(NamedTuple):
    special: str | None = None  #: the label, or the id
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categories: Sequence[str] = ()
    group: str | None = None
    time: str | None = None

    def candidates(self, table: Table, special: int | None) -> list[int]:
        """The columns named by --columns, or else all but the special one; less those of --ignore."""
        others = [column for column in range(len(table.names)) if column != special]
        ignored = set(table.find_all(self.ignore))
        return [column for column in table.find_all(self.columns) or others if column not in ignored]
