"""The user's words for columns."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._tables.roles import ColumnChoices
from .file_table import FileTable


class Selection(NamedTuple):
    special: str | None = None  #: the label, or the id
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categories: Sequence[str] = ()
    group: str | None = None
    time: str | None = None

    def candidates(self, table: FileTable, special: int | None) -> list[int]:
        """The columns named by --columns, or else all but the special one; less those of --ignore."""
        others = table.with_items(column for column in range(table.given_width) if column != special)
        ignored = set(table.find_all(self.ignore))
        return [column for column in table.find_all(self.columns) or others if column not in ignored]

    def choices(self, table: FileTable, special: int | None) -> ColumnChoices:
        candidates, as_written = self.candidates(table, special), set(table.find_all(self.keep))
        kept = as_written | set(candidates if self.columns else ())
        categories = set(table.find_all(self.categories))
        return ColumnChoices(candidates, kept, as_written, categories, drops_bad_dates=True)
