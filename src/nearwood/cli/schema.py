"""What a model remembers of the training file, so that it can read another file the same way."""

from typing import Any, NamedTuple

from .._learn.columns import Columns, Values
from .._learn.duration_text import THREE_PARTS, TWO_PARTS
from .._learn.features import Encoding, TextEncoding
from .._learn.spelling import EXACT
from .tables.forms import Form, read_like
from .tables.table import Table, default_names


def typed_columns(names: list[str], forms: list[Form], values: list[Values]) -> Columns:
    types = ["number" if form.notation == "angle" else form.notation for form in forms]
    orders = {
        at: form.unit
        for at, form in enumerate(forms)
        if form.unit and (form.notation == "date" or (form.notation, form.unit) == ("duration", TWO_PARTS))
    }
    return Columns(names, types, values, orders)


class Schema(NamedTuple):
    layout: list[str]  #: the name of every column
    label: int | None  #: None for a model that was fitted in Python
    used: list[int]
    classes: list[str]  #: empty for a numeric label
    row_word: str
    forms: list[Form]  #: of the columns used
    label_form: Form

    @property
    def knows_units(self) -> bool:
        """False for a model of format version 1."""
        return self.label_form.unit is not None

    def inputs_of(self, table: Table, columns: list[int] | None = None) -> Columns:
        """The table's values for the columns used. By default, its columns are matched to ours."""
        columns = columns or table.counterparts(
            self.layout, self.used, self.label, "training", self.knows_units
        )
        values = [read_like(table, c, form, "training") for c, form in zip(columns, self.forms, strict=True)]
        return typed_columns([table.names[column] for column in columns], self.forms, values)

    @classmethod
    def of_frame(cls, encodings: list[Encoding], is_named: bool, classes: list[str]) -> "Schema":
        """For a model that was fitted in Python."""
        layout = [encoding.name for encoding in encodings] if is_named else default_names(len(encodings))
        forms = list(map(_form_for, encodings))
        return cls(
            layout, None, [*range(len(layout))], classes, "row", forms, Form("text" if classes else "number")
        )

    @classmethod
    def from_saved(cls, saved: dict[str, Any], encodings: list[Encoding]) -> "Schema":
        is_text = [encoding.type == "text" for encoding in encodings]
        if "forms" in saved:
            forms, label_form = (
                list(map(Form.from_saved, saved["forms"])),
                Form.from_saved(saved["label_form"]),
            )
        else:  # in version 1, units were taken off unread, and case always counted in short codes
            forms = [Form("text" if text else "number", unit=None) for text in is_text]
            label_form = Form("text" if saved["classes"] else "number", None)
        schema = cls(
            saved["layout"],
            saved["label"],
            saved["used"],
            saved["classes"],
            saved["row_word"],
            forms,
            label_form,
        )
        positions, texts = [schema.label, *schema.used], [*schema.layout, *schema.classes, schema.row_word]
        agree = (
            all(isinstance(part, list) for part in (schema.layout, schema.used, schema.classes))
            and all(type(position) is int and 0 <= position < len(schema.layout) for position in positions)
            and len(set(positions)) == len(encodings) + 1 == len(positions)
            and [form.notation == "text" for form in forms] == is_text
            and "".join(texts).encode()
        )
        if not agree:
            raise ValueError("its parts do not agree")
        return schema


def _form_for(encoding: Encoding) -> Form:
    if isinstance(encoding, TextEncoding) or encoding.type == "boolean":
        return Form("text", spelling=EXACT)
    return Form(
        encoding.type,
        THREE_PARTS if encoding.type == "duration" else encoding.date_order,
        encoding.low,
        encoding.high,
    )
