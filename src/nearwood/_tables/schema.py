"""What a model remembers of its training table, so that it can read another table the same way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.archive import PlainState, check_parts
from .cells import without_values
from .column_names import are_made_up
from .columns import Column, Columns, Form
from .forms import read_like
from .frames import table_of_series
from .spelling import Categories
from .table import Table


class Schema(NamedTuple):
    layout: list[str]  #: the name of every column
    label: int | None  #: None if the label came apart from the table
    inputs: list[str]  #: the columns that the model was offered, with a vector as one
    used: list[int]  #: places in `layout`
    origins: list[int]  #: for each of those, its place in `inputs`
    forms: list[Form]
    has_id: bool = False  #: whether the last column used is an id that repeats. A new table may lack it.
    missing: Sequence[str] = ()  #: the values that stand for none

    @classmethod
    def of(
        cls, table: Table, label: int | None, candidates: list[int], used: dict[int, Column], has_id: bool
    ) -> "Schema":
        place_of = {name: at for at, name in enumerate(dict.fromkeys(table.wholes[c] for c in candidates))}
        origins, forms = [place_of[table.wholes[c]] for c in used], [column.form for column in used.values()]
        return cls(table.names, label, list(place_of), list(used), origins, forms, has_id, table.missing)

    @classmethod
    def of_numbers(cls, names: list[str], used: list[int]) -> "Schema":
        return cls(names, None, names, used, used, [Form("number")] * len(used))

    @property
    def used_names(self) -> list[str]:
        return [self.layout[column] for column in self.used]

    def without_id(self) -> "Schema":
        kept = slice(len(self.used) - self.has_id)
        used, origins, forms = self.used[kept], self.origins[kept], self.forms[kept]
        return self._replace(used=used, origins=origins, forms=forms, has_id=False)

    def places_in(self, table: Table) -> list[int]:
        """Of the columns used. The last is left out if it is an id that the table lacks."""
        by_name = table.has_header and not are_made_up(self.layout)
        if self.has_id and by_name and table.named(self.used_names[-1]) is None:
            return self.without_id().places_in(table)
        knows_units = all(form.unit is not None for form in self.forms)
        return table.counterparts(self.layout, self.used, self.label, "training", knows_units)

    def read(self, table: Table) -> Columns:
        """The table's values for the columns used."""
        table.declare_missing(self.missing)
        if len(columns := self.places_in(table)) < len(self.used):
            no_ids = Categories(np.zeros(len(table), np.intp), [""], [[""]], self.forms[-1].spelling)
            ids = Column(self.used_names[-1], self.forms[-1], no_ids)
            return Columns.of([*self.without_id().read(table), ids])
        advice = "The model was fitted on {}s. Correct it.".format
        pairs = zip(columns, self.forms, strict=True)
        values = [read_like(table, column, form, "training", advice(form.notation)) for column, form in pairs]
        return Columns([table.names[column] for column in columns], self.forms, values)

    def read_matrix(self, matrix: np.ndarray) -> Columns:
        """From floats with a column for each of `inputs`."""
        has_vectors = len(set(self.origins)) < len(self.origins)
        if has_vectors or any(form.notation != "number" for form in self.forms):
            return self.read(self.named_in_order(table_of_series(list(matrix.T), None)))
        used = matrix if len(self.origins) == matrix.shape[1] else matrix[:, self.origins]
        return Columns(self.used_names, self.forms, without_values(used, self.missing).T)

    def named_in_order(self, table: Table) -> Table:
        """For a table whose columns are `inputs`, whatever it calls them."""
        return replace(table, names=self.inputs[:], has_header=True)

    def state(self) -> PlainState:
        return self._asdict() | {"forms": [form.saved() for form in self.forms]}

    @classmethod
    def from_state(cls, state: PlainState) -> "Schema":
        schema = cls(**state)._replace(forms=list(map(Form.from_saved, state["forms"])))
        layout, label, inputs, used, origins, forms, *_ = schema
        positions = used if label is None else [label, *used]
        check_parts(
            all(isinstance(part, list) for part in (layout, inputs, used, origins))
            and all(type(place) is int and 0 <= place < len(layout) for place in positions)
            and all(type(place) is int and 0 <= place < len(inputs) for place in origins)
            and len(set(positions)) == len(positions)
            and len(used) == len(origins) == len(forms)
            and "".join([".", *layout, *inputs, *schema.missing]).encode()
        )
        return schema
